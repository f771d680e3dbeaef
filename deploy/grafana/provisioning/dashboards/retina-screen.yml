apiVersion: 1
providers:
  - name: Retina Screen
    type: file
    options:
      path: /etc/grafana/dashboards
