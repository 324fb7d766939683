# One of a replicated pair, with pair-tokyo.yaml in another cluster. Both clusters have the Secrets paris-root and
# tokyo-root. Once both sites are up, run this against paris:
#   stowd admin replication add media --to tokyo --deletes
root:
  existingSecret: paris-root

config:
  region: eu-west-3
  site: {name: paris, primary: paris, peers: [tokyo]}

remoteTargets:
  tokyo:
    endpoint: https://tokyo.example.net
    existingSecret: tokyo-root

# Tokyo gets these from the primary.
buckets:
  media: {versioning: true}

users:
  app:
    existingSecret: stowd-app
    policies: [readwrite]

ingress:
  enabled: true
  hosts: [paris.example.net]
  tls:
    existingSecret: paris-example-net
