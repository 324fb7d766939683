{{- if eq .Values.mode "single" -}}
apiVersion: apps/v1
kind: StatefulSet
metadata:
  {{- include "stowd.metadata" . | nindent 2 }}
spec:
  replicas: 1
  serviceName: {{ include "stowd.name" . | quote }}
  # With the default, a pod that a bad config keeps from starting is not replaced when the config is mended.
  podManagementPolicy: Parallel
  selector:
    matchLabels:
      {{- include "stowd.selector" . | nindent 6 }}
  template:
    {{- include "stowd.pod" . | nindent 4 }}
{{- /* A StatefulSet's claim templates cannot be changed, so with them no volume could grow and no drive be added. */}}
{{- range $volume := (include "stowd.plan" . | fromJson).volumes }}
{{- with $volume.new }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: {{ quote $volume.claim }}
  namespace: {{ quote $.Release.Namespace }}
  labels:
    {{- include "stowd.labels" $ | nindent 4 }}
  annotations:
    helm.sh/resource-policy: keep
    argocd.argoproj.io/sync-options: Prune=false,Delete=false
spec:
  accessModes: [ReadWriteOnce]
  {{- with .storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests:
      storage: {{ quote .size }}
{{- end }}
{{- end }}
{{- end }}
