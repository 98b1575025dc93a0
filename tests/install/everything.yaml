# Every value that makes an object or changes one, but for the database.
cluster: prod
image: {repository: "registry.example.com:5000/quota-ledger", tag: next, pullPolicy: Always, pullSecrets: [registry]}
sqlite: {size: 1Gi, storageClass: fast}
watch:
  readSecrets: true
  extraRules: [{apiGroups: [example.com], resources: [widgets]}]
serve:
  enabled: true
  hosts: [quota-ledger.example.com, 192.0.2.10, "2001:db8::10"]
  globalQuotas:
    - apiVersion: capsule.clastix.io/v1beta2
      kind: GlobalResourceQuota
      metadata: {name: green}
      spec:
        namespaceSelectors: [{matchLabels: {tenant: green}}]
        quota: {hard: {pods: "2"}}
  allowFrom: [{ipBlock: {cidr: 192.0.2.0/24}}]
  extraArgs: [--reservation=3m]
  service: {type: NodePort, annotations: {example.com/internal: "true"}}
webhook:
  enabled: true
  anonymous: true
  annotations: {example.com/owner: platform}
  extraRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [configmaps]}]
web:
  enabled: true
  url: https://quotas.example.com/
  tlsSecret: web-tls
  service: {annotations: {example.com/internal: "true"}}
import:
  urls: [s3://logs/prod, gs://logs/prod]
  extraArgs: [--join=10m]
checkpoints: {enabled: true, keySecret: signing-key, destination: /books/checkpoints}
archive: {destination: az://books/fleet, prune: true}
jobs:
  envSecret: cloud
  serviceAccountAnnotations: {example.com/role: books}
  podLabels: {example.com/identity: "true"}
  volumes: [{name: books, persistentVolumeClaim: {claimName: books}}]
  volumeMounts: [{name: books, mountPath: /books}]
monitoring: {serviceMonitor: true, rules: true, labels: {release: prometheus}}
env: [{name: PGSSLROOTCERT, value: /etc/database/ca.crt}]
volumes: [{name: database, configMap: {name: database}}]
volumeMounts: [{name: database, mountPath: /etc/database}]
podAnnotations: {example.com/owner: platform}
nodeSelector: {kubernetes.io/os: linux}
tolerations: [{key: dedicated, operator: Exists}]
priorityClassName: system-cluster-critical
