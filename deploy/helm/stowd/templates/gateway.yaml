{{- if eq .Values.mode "gateway" -}}
{{- $gateway := .Values.gateway -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "stowd.metadata" . | nindent 2 }}
spec:
  {{- if not $gateway.autoscaling.enabled }}
  replicas: {{ int $gateway.replicas }}
  {{- end }}
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 25%
  selector:
    matchLabels:
      {{- include "stowd.selector" . | nindent 6 }}
  template:
    {{- include "stowd.pod" . | nindent 4 }}
{{- if $gateway.autoscaling.enabled }}
{{- if gt (int $gateway.autoscaling.minReplicas) (int $gateway.autoscaling.maxReplicas) }}
  {{- fail "gateway.autoscaling.minReplicas is above maxReplicas" }}
{{- end }}
{{- if not (or ((.Values.resources).requests).cpu ((.Values.resources).limits).cpu) }}
  {{- fail "gateway.autoscaling needs resources.requests.cpu, of which its target is a share" }}
{{- end }}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  {{- include "stowd.metadata" . | nindent 2 }}
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: {{ include "stowd.name" . | quote }}
  minReplicas: {{ int $gateway.autoscaling.minReplicas }}
  maxReplicas: {{ int $gateway.autoscaling.maxReplicas }}
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: {{ int $gateway.autoscaling.targetCPUPercent }}
{{- end }}
{{- if $gateway.disruptionBudget.enabled }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "stowd.metadata" . | nindent 2 }}
spec:
  maxUnavailable: {{ toJson $gateway.disruptionBudget.maxUnavailable }}
  # No gateway is ready while the database is down, which must not stop a node from being drained.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "stowd.selector" . | nindent 6 }}
{{- end }}
{{- end }}
