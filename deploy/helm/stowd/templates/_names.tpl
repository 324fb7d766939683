{{/* Short enough for a suffix, and for the hash that a StatefulSet adds to it in a label. */}}
{{- define "stowd.name" -}}
{{- $name := contains "stowd" .Release.Name | ternary .Release.Name (print .Release.Name "-stowd") -}}
{{- $name = .Values.fullnameOverride | default $name -}}
{{- if not (regexMatch "^[a-z]([-a-z0-9]{0,50}[a-z0-9])?$" $name) -}}
  {{- fail (printf "%q cannot name a Service and its pods: set fullnameOverride to at most 52 lower-case letters, digits and dashes, starting with a letter" $name) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{- define "stowd.selector" -}}
app.kubernetes.io/name: stowd
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end -}}

{{- define "stowd.labels" -}}
{{ include "stowd.selector" . }}
app.kubernetes.io/version: {{ quote .Chart.AppVersion }}
app.kubernetes.io/managed-by: {{ quote .Release.Service }}
{{- end -}}

{{- define "stowd.metadata" -}}
name: {{ include "stowd.name" . | quote }}
namespace: {{ quote .Release.Namespace }}
labels:
  {{- include "stowd.labels" . | nindent 2 }}
{{- end -}}

{{- define "stowd.scheme" -}}
{{- if .Values.tls.existingSecret }}https{{ else }}http{{ end -}}
{{- end -}}

{{- define "stowd.ingressHosts" -}}
{{- range .Values.ingress.hosts }}
- {{ quote . }}
{{- if $.Values.ingress.wildcard }}
- {{ print "*." . | quote }}
{{- end }}
{{- end }}
{{- end -}}
