{{- if .Values.web.enabled }}
{{- $name := include "quota-ledger.name" . }}
{{- if .Values.database.secret }}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "quota-ledger.metadata" (list . "-web") | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "quota-ledger.metadata" (list . "-web") | nindent 2 }}
spec:
  replicas: {{ .Values.web.replicas }}
  {{- include "quota-ledger.selectedPods" (list . "web") | nindent 2 }}
    spec:
      serviceAccountName: {{ $name }}-web
      containers: {{- include "quota-ledger.web" . | nindent 8 }}
      {{- include "quota-ledger.pod" . | trim | nindent 6 }}
        {{- include "quota-ledger.webVolumes" . | nindent 8 }}
---
{{- end }}
# It asks the API server who each visitor is, and what they may see.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name }}-web
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: "system:auth-delegator"}
subjects:
  - kind: ServiceAccount
    {{- include "quota-ledger.metadata" (list . (empty .Values.database.secret | ternary "" "-web")) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "quota-ledger.metadata" (list . "-web") | nindent 2 }}
  labels: {{- include "quota-ledger.labels" (list . "web") | nindent 4 }}
  {{- with .Values.web.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.web.service.type }}
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "quota-ledger.selector" (list . "web") | nindent 4 }}
  ports:
    - {name: {{ empty .Values.web.tlsSecret | ternary "http" "https" }}, port: 8081, targetPort: web}
{{- end }}
