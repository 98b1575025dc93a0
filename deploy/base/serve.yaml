# Written by scripts/render-deploy from deploy/chart/templates/serve.yaml.
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: quota-ledger-serve
  namespace: "quota-ledger"
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: quota-ledger
      app.kubernetes.io/component: serve
---
apiVersion: v1
kind: Service
metadata:
  name: quota-ledger
  namespace: "quota-ledger"
  labels:
    app.kubernetes.io/name: quota-ledger
    app.kubernetes.io/component: serve
spec:
  ipFamilyPolicy: PreferDualStack
  selector:
    app.kubernetes.io/name: quota-ledger
    app.kubernetes.io/component: serve
  ports:
    - {name: https, port: 443, targetPort: https}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: quota-ledger-serve
  namespace: "quota-ledger"
spec:
  replicas: 2
  # While one server is always listening, an update leaves no gap.
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  selector:
    matchLabels:
      app.kubernetes.io/name: quota-ledger
      app.kubernetes.io/component: serve
  template:
    metadata:
      labels:
        app.kubernetes.io/name: quota-ledger
        app.kubernetes.io/component: serve
    spec:
      # It never calls the API server.
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              app.kubernetes.io/name: quota-ledger
              app.kubernetes.io/component: serve
      containers:
        - name: serve
          args:
            - serve
            - "--host=::"
            - --port=8443
            - --tls-cert=/etc/quota-ledger/tls/tls.crt
            - --tls-key=/etc/quota-ledger/tls/tls.key
            - --tokens=/etc/quota-ledger/tokens/tokens
            # Under audit-policy.yaml a post comes every 30 s, and only an outage of over 80 s drops one.
            - --silence=75s
          ports:
            - {name: https, containerPort: 8443}
          startupProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            periodSeconds: 2
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /healthz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: https, scheme: HTTPS}
            timeoutSeconds: 5
          lifecycle:
            # The Service needs a moment to stop sending requests here.
            preStop:
              exec: {command: [sleep, "5"]}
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
            - {name: tls, mountPath: /etc/quota-ledger/tls, readOnly: true}
            - {name: tokens, mountPath: /etc/quota-ledger/tokens, readOnly: true}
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
        - {name: tls, secret: {secretName: "quota-ledger-tls"}}
        - {name: tokens, secret: {secretName: "quota-ledger-tokens"}}
