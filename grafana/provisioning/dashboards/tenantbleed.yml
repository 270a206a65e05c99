apiVersion: 1
providers:
  - name: tenantbleed
    folder: tenantbleed
    type: file
    options:
      path: /etc/tenantbleed/dashboards  # where grafana/dashboards is mounted or copied
