# It listens on no port, so it has no probe: the alert QuotaLedgerBehind shows when it stops recording.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quota-ledger-watch
  namespace: quota-ledger
spec:
  replicas: 1
  selector:
    matchLabels: {app.kubernetes.io/name: quota-ledger, app.kubernetes.io/component: watch}
  template:
    metadata:
      labels: {app.kubernetes.io/name: quota-ledger, app.kubernetes.io/component: watch}
    spec:
      serviceAccountName: quota-ledger
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        fsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: watch
          image: quota-ledger
          # Clusters that share a database each need a name of their own.
          args: [watch, --cluster=default]
          env:
            - name: LEDGER_DB
              valueFrom:
                secretKeyRef: {name: quota-ledger-database, key: url}
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
      volumes:
        - {name: tmp, emptyDir: {}}
