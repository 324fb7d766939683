{{/* The pod of both modes. */}}
{{- define "stowd.pod" -}}
{{- $values := .Values -}}
{{- $plan := include "stowd.plan" . | fromJson -}}
{{- $scheme := include "stowd.scheme" . | upper -}}
{{- $image := print $values.image.repository ":" ($values.image.tag | default .Chart.AppVersion) -}}
{{- $checksums := dict "checksum/config" (list $plan.config $plan.inline | toJson | sha256sum) -}}
metadata:
  labels:
    {{- merge (include "stowd.labels" . | fromYaml) $values.podLabels | toYaml | nindent 4 }}
  annotations:
    {{- merge $checksums $values.podAnnotations | toYaml | nindent 4 }}
spec:
  serviceAccountName: {{ quote $plan.name }}
  automountServiceAccountToken: false
  # A Service named stowd or minio would add variables such as STOWD_PORT, among the names that the server reads.
  enableServiceLinks: false
  # Ten seconds are left for closing the index.
  terminationGracePeriodSeconds: {{ add $values.shutdown.drainSeconds $values.shutdown.graceSeconds 10 }}
  securityContext: {{ toJson $values.podSecurityContext }}
  {{- with $values.image.pullSecrets }}
  imagePullSecrets:
    {{- range . }}
    - name: {{ quote . }}
    {{- end }}
  {{- end }}
  {{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
  {{- with get $values $key }}
  {{ $key }}: {{ toJson . }}
  {{- end }}
  {{- end }}
  {{- if eq $values.mode "gateway" }}
  topologySpreadConstraints:
    {{- range $key, $strictness := dict "topology.kubernetes.io/zone" $values.gateway.zoneSpread "kubernetes.io/hostname" "ScheduleAnyway" }}
    - topologyKey: {{ $key }}
      maxSkew: 1
      whenUnsatisfiable: {{ $strictness }}
      # Pods of the old revision are about to go, so they do not count.
      matchLabelKeys: [pod-template-hash]
      labelSelector:
        matchLabels:
          {{- include "stowd.selector" $ | nindent 10 }}
    {{- end }}
  {{- end }}
  containers:
    - name: stowd
      image: {{ list $image $values.image.digest | compact | join "@" | quote }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args: [serve, --config, /etc/stowd/config/stowd.json, --data, /data]
      {{- with $values.extraEnv }}
      env: {{ toJson . }}
      {{- end }}
      ports:
        - name: s3
          containerPort: 9000
      startupProbe:
        httpGet: {path: /_stowd/health/live, port: s3, scheme: {{ $scheme }}}
        periodSeconds: 2
        timeoutSeconds: 2
        failureThreshold: {{ div (add1 $values.startupSeconds) 2 }}
      livenessProbe:
        httpGet: {path: /_stowd/health/live, port: s3, scheme: {{ $scheme }}}
        periodSeconds: 10
        timeoutSeconds: 5
        failureThreshold: 6
      readinessProbe:
        httpGet: {path: /_stowd/health/ready, port: s3, scheme: {{ $scheme }}}
        periodSeconds: 5
        timeoutSeconds: 5
        failureThreshold: 3
      {{- with $values.shutdown.drainSeconds }}
      lifecycle:
        preStop:
          sleep:
            seconds: {{ int . }}
      {{- end }}
      # So that `kubectl describe` shows why a start was refused.
      terminationMessagePolicy: FallbackToLogsOnError
      resources: {{ toJson $values.resources }}
      securityContext: {{ toJson $values.securityContext }}
      volumeMounts:
        - {name: config, mountPath: /etc/stowd/config, readOnly: true}
        {{- if $plan.secrets }}
        - {name: secrets, mountPath: /etc/stowd/secrets, readOnly: true}
        {{- end }}
        {{- if $values.tls.existingSecret }}
        - {name: tls, mountPath: /etc/stowd/tls, readOnly: true}
        {{- end }}
        {{- range $number, $secret := $values.extraSecrets }}
        - {name: extra-{{ $number }}, mountPath: {{ print "/etc/stowd/extra/" $secret | quote }}, readOnly: true}
        {{- end }}
        {{- range $plan.volumes }}
        - {name: {{ .name }}, mountPath: {{ .path }}}
        {{- else }}
        - {name: scratch, mountPath: /data}
        {{- end }}
  volumes:
    - name: config
      configMap: {name: {{ quote $plan.name }}}
    {{- with $plan.secrets }}
    - name: secrets
      projected:
        sources:
          {{- range $file, $source := . }}
          - secret:
              name: {{ quote $source.name }}
              items: [{key: {{ quote $source.key }}, path: {{ quote $file }}}]
          {{- end }}
    {{- end }}
    {{- with $values.tls.existingSecret }}
    - name: tls
      secret: {secretName: {{ quote . }}}
    {{- end }}
    {{- range $number, $secret := $values.extraSecrets }}
    - name: extra-{{ $number }}
      secret: {secretName: {{ quote $secret }}}
    {{- end }}
    {{- range $plan.volumes }}
    - name: {{ .name }}
      persistentVolumeClaim: {claimName: {{ quote .claim }}}
    {{- else }}
    - name: scratch
      emptyDir: {sizeLimit: {{ quote $values.gateway.scratchSize }}}
    {{- end }}
{{- end -}}
