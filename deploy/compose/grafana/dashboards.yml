apiVersion: 1
providers:
  - name: triagate
    type: file
    options:
      path: /etc/grafana/dashboards
