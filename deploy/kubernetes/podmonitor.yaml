# For the Prometheus Operator. Apply it apart from the rest: a cluster without the operator refuses it.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: tenantbleed
spec:
  selector:
    matchLabels:
      tenantbleed/role: coordinator
  podMetricsEndpoints:
    - port: tenantbleed
      interval: 5s
