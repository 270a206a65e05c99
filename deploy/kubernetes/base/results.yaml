apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: tenantbleed-results
spec:
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 5Gi
