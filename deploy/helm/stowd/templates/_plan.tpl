{{/*
Works out, as JSON, all that several templates must agree on:
  config   stowd's config file, which holds no secret
  secrets  for each file in /etc/stowd/secrets, the `name` and `key` of the Secret that it comes from
  inline   the contents of the chart's own Secret
  volumes  the persistent volumes, each with its `name`, `path` and `claim`, and `new` settings if the chart makes it
*/}}
{{- define "stowd.plan" -}}
{{- $values := .Values -}}
{{- $name := include "stowd.name" . -}}
{{- $config := deepCopy $values.config -}}
{{- $plan := dict "name" $name "config" $config "secrets" dict "inline" dict "volumes" list -}}
{{- $keyPair := list "accessKey" "secretKey" -}}

{{- include "stowd.set" (list $config "version" "34" "the chart") -}}
{{- include "stowd.set" (list $config "address" ($values.ipv6 | ternary "[::]:9000" "0.0.0.0:9000") "service.port or ipv6") -}}
{{- include "stowd.set" (list $config "limits.shutdownGrace" (printf "%ds" (int $values.shutdown.graceSeconds)) "shutdown.graceSeconds") -}}

{{- $tls := dict -}}
{{- if $values.tls.existingSecret -}}
  {{- $tls = dict "cert" "/etc/stowd/tls/tls.crt" "key" "/etc/stowd/tls/tls.key" -}}
{{- end -}}
{{- include "stowd.set" (list $config "tls" $tls "tls.existingSecret") -}}

{{- if and $values.ingress.enabled $values.ingress.wildcard -}}
  {{- $_ := set $config "domains" (concat ($config.domains | default list) $values.ingress.hosts | uniq) -}}
{{- end -}}

{{- $root := deepCopy $values.root -}}
{{- if compact (values $root) -}}
  {{- include "stowd.secrets" (list $plan "root" $root $keyPair) -}}
{{- else -}}
  {{- $root = dict -}}
{{- end -}}
{{- include "stowd.set" (list $config "credential" $root "root") -}}

{{- $users := deepCopy $values.users -}}
{{- $policies := deepCopy $values.policies -}}
{{- range $user, $block := $users -}}
  {{- include "stowd.secrets" (list $plan (print "users." $user) $block $keyPair) -}}
{{- end -}}
{{- if $values.serviceMonitor.enabled -}}
  {{- if or (hasKey $users "metrics-reader") (hasKey $policies "metrics-reader") -}}
    {{- fail "the user and the policy metrics-reader are made for serviceMonitor: give yours another name" -}}
  {{- end -}}
  {{- $reader := deepCopy $values.serviceMonitor.credential -}}
  {{- include "stowd.secrets" (list $plan "serviceMonitor.credential" $reader $keyPair) -}}
  {{- $_ := set $users "metrics-reader" (set $reader "policies" (list "metrics-reader")) -}}
  {{- $statement := dict "Effect" "Allow" "Action" "admin:Prometheus" "Resource" "*" -}}
  {{- $_ := set $policies "metrics-reader" (dict "Version" "2012-10-17" "Statement" (list $statement)) -}}
{{- end -}}
{{- include "stowd.set" (list $config "provision.buckets" $values.buckets "buckets") -}}
{{- include "stowd.set" (list $config "provision.policies" $policies "policies") -}}
{{- include "stowd.set" (list $config "provision.users" $users "users") -}}

{{- $targets := deepCopy $values.remoteTargets -}}
{{- range $target, $block := $targets -}}
  {{- include "stowd.secrets" (list $plan (print "remoteTargets." $target) $block $keyPair) -}}
{{- end -}}
{{- include "stowd.set" (list $config "remoteTargets" $targets "remoteTargets") -}}

{{- $keys := dict -}}
{{- range $key, $block := deepCopy $values.masterKeys -}}
  {{- include "stowd.secrets" (list $plan (print "masterKeys." $key) $block (list "key")) -}}
  {{- $_ := set $keys $key $block.key -}}
{{- end -}}
{{- include "stowd.set" (list $config "kms.keys" $keys "masterKeys") -}}

{{- $pool := dict -}}
{{- $drives := $values.single.drives -}}
{{- if eq $values.mode "gateway" -}}
  {{- if or $drives.count $drives.existingClaims $values.single.data.existingClaim -}}
    {{- fail "a gateway has no volumes: remove the values under single, or set mode to single" -}}
  {{- end -}}
  {{- $database := deepCopy $values.gateway.database -}}
  {{- include "stowd.secrets" (list $plan "gateway.database" $database (list "url")) -}}
  {{- include "stowd.set" (list $config "metadata" (set $database "engine" "postgres") "gateway.database") -}}
  {{- $pool = deepCopy $values.gateway.pool -}}
  {{- if not $pool.url -}}
    {{- fail "gateway.pool.url is needed: the store that all gateways share, as in s3://BUCKET/PREFIX" -}}
  {{- end -}}
  {{- include "stowd.secrets" (list $plan "gateway.pool" $pool (hasPrefix "gs://" $pool.url | ternary (list "secretKey") $keyPair)) -}}
{{- else -}}
  {{- if or $values.gateway.database $values.gateway.pool -}}
    {{- fail "gateway.database and gateway.pool count only in the other mode: set mode to gateway, or remove them" -}}
  {{- end -}}
  {{- $data := dict "name" "data" "path" "/data" "claim" $values.single.data.existingClaim -}}
  {{- if not $data.claim -}}
    {{- $_ := set (set $data "claim" (print $name "-data")) "new" $values.single.data -}}
  {{- end -}}
  {{- $volumes := list $data -}}
  {{- $paths := list -}}
  {{- range until (add $drives.count (len $drives.existingClaims) | int) -}}
    {{- $drive := printf "drive-%d" (add1 .) -}}
    {{- $volume := dict "name" $drive "path" (print "/mnt/" $drive) -}}
    {{- if lt . (int $drives.count) -}}
      {{- $_ := set (set $volume "claim" (print $name "-" $drive)) "new" $drives -}}
    {{- else -}}
      {{- $_ := set $volume "claim" (index $drives.existingClaims (sub . $drives.count)) -}}
    {{- end -}}
    {{- $volumes = append $volumes $volume -}}
    {{- $paths = append $paths $volume.path -}}
    {{- $_ := set $pool "drives" $paths -}}
  {{- end -}}
  {{- $_ := set $plan "volumes" $volumes -}}
{{- end -}}
{{- include "stowd.set" (list $config "pools.default" $pool "single.drives or gateway.pool") -}}

{{- toJson $plan -}}
{{- end -}}

{{/*
Takes a config, a key of one or two levels, its value, and the name of the chart's value that it comes from.
An empty value sets nothing, but the key is the chart's all the same.
*/}}
{{- define "stowd.set" -}}
{{- $config := index . 0 -}}
{{- $path := index . 1 -}}
{{- $source := index . 3 -}}
{{- $steps := splitList "." $path -}}
{{- $holder := $config -}}
{{- if eq (len $steps) 2 -}}
  {{- $holder = get $config (first $steps) | default dict -}}
{{- end -}}
{{- range keys $holder -}}
  {{- if eq (lower .) (lower (last $steps)) -}}
    {{- fail (printf "config.%s is set by %s: remove it from config" $path $source) -}}
  {{- end -}}
{{- end -}}
{{- with index . 2 -}}
  {{- $_ := set $holder (last $steps) . -}}
  {{- if eq (len $steps) 2 -}}
    {{- $_ := set $config (first $steps) $holder -}}
  {{- end -}}
{{- end -}}
{{- end -}}

{{/*
Takes the plan, the name of a block of values, a copy of that block, and its secret fields. Turns the copy into a block
of the config, whose secrets are files, and notes in the plan where each file comes from.
*/}}
{{- define "stowd.secrets" -}}
{{- $plan := index . 0 -}}
{{- $where := index . 1 -}}
{{- $block := index . 2 -}}
{{- $fields := index . 3 -}}
{{- $renamed := $block.existingSecretKeys | default dict -}}
{{- range keys $renamed | sortAlpha -}}
  {{- if not (and $block.existingSecret (has . $fields)) -}}
    {{- fail (printf "%s.existingSecretKeys.%s has no effect: it needs existingSecret, and must be %s" $where . (join " or " $fields)) -}}
  {{- end -}}
{{- end -}}
{{- /* A Secret's keys take fewer characters than a user's name does. */ -}}
{{- $stem := regexReplaceAll "[^-._a-zA-Z0-9]" $where "_" | trunc 200 -}}
{{- if ne $stem $where -}}
  {{- $stem = print $stem "-" (sha256sum $where | trunc 8) -}}
{{- end -}}
{{- range $field := $fields -}}
  {{- $file := print $stem "." $field -}}
  {{- $given := get $block $field -}}
  {{- if and $given $block.existingSecret -}}
    {{- fail (printf "%s has both %s and existingSecret: remove one" $where $field) -}}
  {{- else if $given -}}
    {{- $_ := set $plan.inline $file (b64enc $given) -}}
    {{- $_ := set $plan.secrets $file (dict "name" $plan.name "key" $file) -}}
  {{- else if $block.existingSecret -}}
    {{- $_ := set $plan.secrets $file (dict "name" $block.existingSecret "key" (get $renamed $field | default $field)) -}}
  {{- else -}}
    {{- fail (printf "%s needs existingSecret, or %s" $where (join " and " $fields)) -}}
  {{- end -}}
  {{- $_ := set $block $field (dict "file" (print "/etc/stowd/secrets/" $file)) -}}
{{- end -}}
{{- $_ := unset (unset $block "existingSecret") "existingSecretKeys" -}}
{{- end -}}
