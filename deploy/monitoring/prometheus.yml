# Scrapes stowd as a user who may do nothing else. docs/monitoring.md shows how to make one.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: stowd
    metrics_path: /_stowd/metrics
    # The secret is sent with each scrape.
    scheme: https
    tls_config:
      # Leave it out if the system trusts the certificate.
      ca_file: stowd-ca.pem
    basic_auth:
      username: prometheus
      password_file: stowd-secret
    static_configs:
      # Each server and each gateway, not their load balancer.
      - targets: ["stowd.example.net:9000"]
