{{- if .Values.serviceMonitor.enabled -}}
{{- $monitor := .Values.serviceMonitor -}}
{{- $plan := include "stowd.plan" . | fromJson -}}
{{- if and .Values.tls.existingSecret (not $monitor.tlsConfig) -}}
  {{- fail "serviceMonitor.tlsConfig needs the serverName in the certificate, since pods are scraped by address" -}}
{{- end -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ quote $plan.name }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (include "stowd.labels" . | fromYaml) $monitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "stowd.selector" . | nindent 6 }}
  endpoints:
    - port: s3
      path: /_stowd/metrics
      scheme: {{ include "stowd.scheme" . }}
      interval: {{ quote $monitor.interval }}
      basicAuth:
        username: {{ get $plan.secrets "serviceMonitor.credential.accessKey" | toJson }}
        password: {{ get $plan.secrets "serviceMonitor.credential.secretKey" | toJson }}
      {{- with $monitor.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
{{- end }}
