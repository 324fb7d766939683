# One server that outlives any two of its six volumes, serves HTTPS, and is watched by Prometheus.
root:
  existingSecret: stowd-root

single:
  data:
    size: 1Gi
  drives:
    count: 6
    size: 1Ti
    storageClass: local-disks

config:
  storageclass: {standard: "EC:2"}

tls:
  existingSecret: stowd-tls

masterKeys:
  main:
    existingSecret: stowd-master-key

buckets:
  media: {}

users:
  app:
    existingSecret: stowd-app
    existingSecretKeys: {accessKey: AWS_ACCESS_KEY_ID, secretKey: AWS_SECRET_ACCESS_KEY}
    policies: [readwrite]

serviceMonitor:
  enabled: true
  credential:
    existingSecret: stowd-metrics
  tlsConfig:
    serverName: s3.example.net
