# Resolves to every coordinator that is running, for a Prometheus that discovers by DNS or by Service.
apiVersion: v1
kind: Service
metadata:
  name: tenantbleed-metrics
  labels:
    app.kubernetes.io/name: tenantbleed
spec:
  clusterIP: None
  selector:
    tenantbleed/role: coordinator
  ports:
    - name: metrics
      port: 9464
      targetPort: tenantbleed
