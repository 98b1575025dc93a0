{{- if .Values.watch.readSecrets }}
# Opt in to complete figures for quotas that count Secrets.
# The ledger asks for their metadata alone, but RBAC can't limit it to that: this account could read every Secret.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "quota-ledger.name" . }}-read-secrets
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "quota-ledger.name" . }}-read-secrets
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "quota-ledger.name" . }}-read-secrets
subjects:
  - kind: ServiceAccount
    name: {{ include "quota-ledger.name" . }}
    namespace: {{ .Release.Namespace | quote }}
{{- end }}
