apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - cronjob.yaml
images:
  - name: tenantbleed
    newName: registry.example.com/tenantbleed
    newTag: 0.1.0
