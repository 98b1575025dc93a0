# Written by scripts/render-deploy from deploy/chart/templates/read-secrets.yaml.
# Opt in to complete figures for quotas that count Secrets.
# The ledger asks for their metadata alone, but RBAC can't limit it to that: this account could read every Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: quota-ledger-read-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: quota-ledger-read-secrets
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: quota-ledger-read-secrets
subjects:
  - kind: ServiceAccount
    name: quota-ledger
    namespace: "quota-ledger"
