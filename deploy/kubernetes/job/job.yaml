apiVersion: batch/v1
kind: Job
metadata:
  name: tenantbleed
spec:
  backoffLimit: 0  # a second try that passed would hide a finding
  activeDeadlineSeconds: 3600
  template:
    metadata:
      labels:
        tenantbleed/role: coordinator
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9464"
    spec:
      restartPolicy: Never
      terminationGracePeriodSeconds: 120  # to clean up and write the report
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: tenantbleed
          image: tenantbleed:0.1.0
          args:
            - run
            - /plan/plan.toml
            - --out=/results/$(POD_NAME)
            - --duration=2m
            - --rate=200
            - --workers=1  # the default counts the node's CPUs, not the pod's
            - --metrics=0.0.0.0:9464
          env:
            - name: POD_NAME
              valueFrom:
                fieldRef: {fieldPath: metadata.name}
          envFrom:
            - secretRef: {name: tenantbleed}
          ports:
            - {name: tenantbleed, containerPort: 9464}
          resources:  # no CPU limit: throttling would show as the target's latency
            requests: {cpu: "1", memory: 512Mi}
            limits: {memory: 1Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: plan, mountPath: /plan, readOnly: true}
            - {name: results, mountPath: /results}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: plan
          configMap: {name: tenantbleed-plan}
        - name: results
          persistentVolumeClaim: {claimName: tenantbleed-results}
        - name: tmp
          emptyDir: {}
