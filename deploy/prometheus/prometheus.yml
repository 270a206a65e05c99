global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: tenantbleed  # tenantbleed run PLAN --metrics :9464
    static_configs:
      - targets: ["127.0.0.1:9464"]

  - job_name: pushgateway  # tenantbleed run PLAN --pushgateway http://127.0.0.1:9091
    honor_labels: true
    static_configs:
      - targets: ["127.0.0.1:9091"]
