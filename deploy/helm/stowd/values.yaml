# Every block that holds secrets takes them in one of two ways:
#   - as values, which the chart puts in a Secret of its own;
#   - from `existingSecret`, whose keys have the names of the fields unless `existingSecretKeys` gives others,
#     as in {accessKey: AWS_ACCESS_KEY_ID}.

# `single` is one server with volumes. `gateway` is any number of servers over PostgreSQL and another object store.
mode: single

image:
  # A released chart names the released image here.
  repository: stowd
  # The chart's appVersion, if empty.
  tag: ""
  digest: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# The name of the Service and of all else. By default the release's name, followed by -stowd unless it has that word.
fullnameOverride: ""

# Fields: accessKey, secretKey. With none, the first start makes a credential and prints it once.
root: {}

# NAME: {} or NAME: {versioning: true}
buckets: {}
# NAME: a policy document
policies: {}
# NAME: {policies: [readwrite], existingSecret: NAME}. Fields: accessKey, secretKey.
users: {}
# NAME: {endpoint: URL, existingSecret: NAME}, with any other key of a remote target. Fields: accessKey, secretKey.
remoteTargets: {}
# NAME: {existingSecret: NAME}. Field: key, the base64 of 32 bytes. With none, the first start makes one.
masterKeys: {}

# Any other key of stowd's config file, such as region, site, notify or trustedProxies. It goes into a ConfigMap, so
# give its secrets as {file: PATH} with `extraSecrets`, or as {env: NAME} with `extraEnv`.
config: {}
# Names of Secrets, each of which is mounted at /etc/stowd/extra/NAME.
extraSecrets: []
extraEnv: []

single:
  # The whole store; or, with drives, only the label that tells unmounted drives from new ones.
  data:
    size: 20Gi
    # The cluster's default, if empty.
    storageClass: ""
    existingClaim: ""
  # An erasure-coded pool, of `count` new claims followed by `existingClaims`. Choose before the first start.
  drives:
    count: 0
    size: 100Gi
    storageClass: ""
    existingClaims: []

gateway:
  # Field: url, which starts with postgres://. Also `connections`, for each gateway, and `lease`.
  database: {}
  # The shared pool: url, endpoint, region, caFile. Fields: accessKey, secretKey.
  pool: {}
  # Used without autoscaling.
  replicas: 2
  autoscaling:
    enabled: true
    minReplicas: 2
    maxReplicas: 6
    # Of resources.requests.cpu.
    targetCPUPercent: 70
  disruptionBudget:
    enabled: true
    maxUnavailable: 1
  # ScheduleAnyway prefers an even spread over zones, and DoNotSchedule insists on it.
  zoneSpread: ScheduleAnyway
  # The limit on uploads that have spilled to a gateway's disk.
  scratchSize: 10Gi

shutdown:
  # How long a pod that is told to stop goes on accepting, while load balancers take it out.
  drainSeconds: 10
  # How long requests in progress may go on after that.
  graceSeconds: 25

# How long a start may take. A gateway waits for its database, and a server may have an index to recover.
startupSeconds: 600

tls:
  # A Secret with tls.crt and tls.key, with which the pods serve HTTPS. A renewal needs no restart.
  existingSecret: ""

# Listen on [::], for a cluster whose pods have IPv6 addresses.
ipv6: false

service:
  type: ClusterIP
  port: 9000
  annotations: {}

ingress:
  enabled: false
  className: ""
  annotations: {}
  hosts: []
  # Also route BUCKET.HOST, and add each host to stowd's `domains`.
  wildcard: true
  tls:
    # Its certificate must cover the wildcards too.
    existingSecret: ""

serviceMonitor:
  enabled: false
  # The key of a user that the chart makes, who may only read the metrics. Fields: accessKey, secretKey.
  credential: {}
  interval: 30s
  labels: {}
  # Needed with tls.existingSecret, since pods are scraped by address: {serverName: NAME}, and perhaps `ca`.
  tlsConfig: {}

networkPolicy:
  enabled: false
  # Who may connect. Add the namespaces of the ingress controller, of Prometheus and of other sites.
  from:
    - podSelector: {}
  # With any rule here, the pods can reach only these and DNS.
  egress: []

resources:
  requests:
    cpu: 500m
    memory: 256Mi

podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  # Otherwise every start would first walk through every object's file.
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile:
    type: RuntimeDefault

securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
