global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yml]
scrape_configs:
  - job_name: triagate
    authorization:
      credentials_file: monitor.key  # holds a key with the role monitor
    static_configs:
      - targets: ["127.0.0.1:8000"]  # every replica, and not a load balancer
