# See docs/deployment.md. Every port is on loopback, and no password has a default.
name: retina-screen

x-always: &always
  restart: unless-stopped
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: local

services:
  retina-screen:
    <<: *always
    build:
      context: .
      target: cpu
    environment:
      RETINA_TIME_ZONE: "${RETINA_TIME_ZONE:?set it to the clinic's time zone, such as Europe/Oslo}"
      RETINA_DATABASE_URL: postgresql://retina@postgres/retina
      PGPASSWORD: &database-password "${POSTGRES_PASSWORD:?choose the database's password}"
    ports: ["127.0.0.1:8000:8000"]
    volumes: ["data:/data"]
    cap_drop: [ALL]
    stop_grace_period: 1m
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    <<: *always
    image: postgres:17
    environment:
      POSTGRES_USER: retina
      POSTGRES_PASSWORD: *database-password
    # An error's detail quotes the row, and so a patient's id.
    command: [postgres, -c, log_error_verbosity=terse]
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, --host=127.0.0.1, --username=retina]
      interval: 5s
      start_period: 1m

  prometheus:
    <<: *always
    image: prom/prometheus:v3.5.0
    command:
      - --config.file=/etc/prometheus/prometheus.yml
      - --storage.tsdb.path=/prometheus
      - --storage.tsdb.retention.time=90d
    secrets: [metrics-key]
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["./deploy/prometheus:/etc/prometheus:ro", "prometheus:/prometheus"]

  grafana:
    <<: *always
    image: grafana/grafana:12.1.0
    environment:
      GF_SECURITY_ADMIN_PASSWORD: "${GRAFANA_PASSWORD:?choose the password of Grafana's admin}"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/retina-screen.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana

  proxy:
    <<: *always
    profiles: [tls]
    image: caddy:2.10
    environment:
      TLS_NAME: "${TLS_NAME:-localhost}"
      TLS_CERTIFICATE: "${TLS_CERTIFICATE:-internal}"
    ports: ["${TLS_ADDRESS:-127.0.0.1}:443:443"]
    volumes: ["./deploy/Caddyfile:/etc/caddy/Caddyfile:ro", "proxy:/data"]

secrets:
  metrics-key:
    environment: METRICS_KEY

volumes:
  data:
  postgres:
  prometheus:
  grafana:
  proxy:
