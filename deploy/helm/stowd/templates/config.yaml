{{- $plan := include "stowd.plan" . | fromJson -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "stowd.metadata" . | nindent 2 }}
data:
  {{- dict "stowd.json" (toPrettyJson $plan.config) | toYaml | nindent 2 }}
{{- with $plan.inline }}
---
apiVersion: v1
kind: Secret
metadata:
  {{- include "stowd.metadata" $ | nindent 2 }}
data:
  {{- toYaml . | nindent 2 }}
{{- end }}
