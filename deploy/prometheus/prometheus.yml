global:
  scrape_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: retina-screen
    authorization:
      credentials_file: /run/secrets/metrics-key
    static_configs:
      # List each replica, never the balancer in front of them.
      - targets: ["retina-screen:8000"]
