# One of a replicated pair, with pair-paris.yaml in another cluster. Both clusters have the Secrets paris-root and
# tokyo-root. Once both sites are up, run this against paris:
#   stowd admin replication add media --to tokyo --deletes
root:
  existingSecret: tokyo-root

config:
  region: ap-northeast-1
  site: {name: tokyo, primary: paris, peers: [paris]}

remoteTargets:
  paris:
    endpoint: https://paris.example.net
    existingSecret: paris-root

ingress:
  enabled: true
  hosts: [tokyo.example.net]
  tls:
    existingSecret: tokyo-example-net
