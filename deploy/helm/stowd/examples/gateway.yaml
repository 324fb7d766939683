# Three to twelve gateways behind an Ingress. The database and the pool's bucket exist already.
mode: gateway

root:
  existingSecret: stowd-root

gateway:
  database:
    # postgres://stowd:PASSWORD@db-1,db-2/stowd?sslmode=verify-full&sslrootcert=/etc/stowd/extra/database-ca/ca.crt
    existingSecret: stowd-database
  pool:
    url: s3://pool/stowd
    endpoint: http://seaweedfs-s3.storage.svc:8333
    existingSecret: stowd-pool
  autoscaling:
    minReplicas: 3
    maxReplicas: 12

extraSecrets: [database-ca]

config:
  # Where the ingress controller's pods have their addresses.
  trustedProxies: [10.244.0.0/16]
  logger:
    console: {format: json}

buckets:
  media: {versioning: true}

users:
  app:
    existingSecret: stowd-app
    policies: [readwrite]

ingress:
  enabled: true
  className: nginx
  hosts: [s3.example.net]
  tls:
    existingSecret: s3-example-net
  annotations:
    nginx.ingress.kubernetes.io/proxy-body-size: "0"
    nginx.ingress.kubernetes.io/proxy-request-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-buffering: "off"
    nginx.ingress.kubernetes.io/proxy-buffer-size: 32k
    nginx.ingress.kubernetes.io/proxy-read-timeout: "900"

serviceMonitor:
  enabled: true
  credential:
    existingSecret: stowd-metrics

networkPolicy:
  enabled: true
  from:
    - namespaceSelector:
        matchExpressions:
          - {key: kubernetes.io/metadata.name, operator: In, values: [ingress-nginx, monitoring]}
  egress:
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: storage}
