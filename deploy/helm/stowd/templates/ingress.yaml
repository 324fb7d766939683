{{- if .Values.ingress.enabled -}}
{{- if not .Values.ingress.hosts -}}
  {{- fail "ingress.hosts needs a name, such as s3.example.net" -}}
{{- end -}}
{{- $hosts := include "stowd.ingressHosts" . | fromYamlArray -}}
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata:
  {{- include "stowd.metadata" . | nindent 2 }}
  {{- with .Values.ingress.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- with .Values.ingress.className }}
  ingressClassName: {{ quote . }}
  {{- end }}
  {{- with .Values.ingress.tls.existingSecret }}
  tls:
    - secretName: {{ quote . }}
      hosts: {{ toJson $hosts }}
  {{- end }}
  rules:
    {{- range $hosts }}
    - host: {{ quote . }}
      http:
        paths:
          - path: /
            pathType: Prefix
            backend:
              service:
                name: {{ include "stowd.name" $ | quote }}
                port:
                  name: s3
    {{- end }}
{{- end }}
