apiVersion: v1
kind: Service
metadata:
  {{- include "stowd.metadata" . | nindent 2 }}
  {{- with .Values.service.annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  selector:
    {{- include "stowd.selector" . | nindent 4 }}
  ports:
    - name: s3
      port: {{ int .Values.service.port }}
      targetPort: s3
      appProtocol: {{ include "stowd.scheme" . }}
