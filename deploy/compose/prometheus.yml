global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [/etc/prometheus/rules.yml]
scrape_configs:
  - job_name: triagate
    authorization:
      credentials_file: /run/triagate/monitor.key
    static_configs:
      - targets: ["triagate:8000"]
