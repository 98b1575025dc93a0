# Written by scripts/render-deploy from deploy/chart/templates/watch.yaml.
# It listens on no port, so it has no probe: the alert QuotaLedgerBehind shows when it stops recording.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quota-ledger-watch
  namespace: "quota-ledger"
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: quota-ledger
      app.kubernetes.io/component: watch
  template:
    metadata:
      labels:
        app.kubernetes.io/name: quota-ledger
        app.kubernetes.io/component: watch
    spec:
      serviceAccountName: quota-ledger
      containers:
        - name: watch
          args:
            - watch
            - "--cluster=default"
          image: "quota-ledger:1.1.0"
          env:
            - name: LEDGER_DB
              valueFrom:
                secretKeyRef: {name: "quota-ledger-database", key: url}
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 100m
              memory: 256Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      volumes:
        # A long recount is built in a scratch file.
        - {name: tmp, emptyDir: {}}
