# The bundled service with a fault, a soak against it, Prometheus and Grafana.
# The service listens only on loopback, so all four share its network namespace and meet on 127.0.0.1.
name: tenantbleed

x-tenantbleed: &tenantbleed
  build:
    context: ../..
    dockerfile: workers/Dockerfile

x-beside-demo: &beside-demo
  network_mode: service:demo
  depends_on:
    demo:
      condition: service_healthy

services:
  demo:
    <<: *tenantbleed
    command: [serve, --port=8000, "--fault=${FAULT:-no-tenant-filter}"]
    ports:
      - 127.0.0.1:3000:3000  # Grafana
      - 127.0.0.1:9090:9090  # Prometheus
    healthcheck:
      test: [CMD, python3, -c, "import socket; socket.create_connection(('127.0.0.1', 8000), 2)"]
      interval: 5s
      retries: 12

  tester:
    <<: [*tenantbleed, *beside-demo]
    command:
      - run
      - /etc/tenantbleed/plan.toml
      - --out=/tmp/run
      - --duration=${DURATION:-30m}
      - --rate=${RATE:-200}
      - --metrics=:9464
    environment:
      TENANTBLEED_DEMO_URL: http://127.0.0.1:8000
    volumes:
      - ../../src/tenantbleed/demo/plan.toml:/etc/tenantbleed/plan.toml:ro
    stop_grace_period: 1m  # to clean up and write the report

  prometheus:
    <<: *beside-demo
    image: prom/prometheus:v2.42.0
    volumes:
      - ../prometheus:/etc/prometheus:ro

  grafana:
    <<: *beside-demo
    image: grafana/grafana:12.2.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_AUTH_ANONYMOUS_ORG_ROLE: Viewer
      GF_AUTH_DISABLE_LOGIN_FORM: "true"
      GF_AUTH_BASIC_ENABLED: "false"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/tenantbleed/dashboards/leaks.json
      # Each of these would call out to the internet.
      GF_ANALYTICS_REPORTING_ENABLED: "false"
      GF_ANALYTICS_CHECK_FOR_UPDATES: "false"
      GF_ANALYTICS_CHECK_FOR_PLUGIN_UPDATES: "false"
      GF_NEWS_NEWS_FEED_ENABLED: "false"
      GF_PLUGINS_PREINSTALL_DISABLED: "true"
      GF_PLUGINS_PUBLIC_KEY_RETRIEVAL_DISABLED: "true"
      GF_SECURITY_DISABLE_GRAVATAR: "true"
    volumes:
      - ../../grafana/provisioning:/etc/grafana/provisioning:ro
      - ../../grafana/dashboards:/etc/tenantbleed/dashboards:ro
