{{- if .Values.serve.enabled }}
{{- if .Values.database.secret }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "quota-ledger.metadata" (list . "-serve") | nindent 2 }}
spec:
  replicas: {{ .Values.serve.replicas }}
  # While one server is always listening, an update leaves no gap.
  strategy:
    rollingUpdate: {maxUnavailable: 0}
  {{- include "quota-ledger.selectedPods" (list . "serve") | nindent 2 }}
    spec:
      # It never calls the API server.
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 60
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "quota-ledger.labels" (list . "serve") | nindent 14 }}
      containers: {{- include "quota-ledger.serve" . | nindent 8 }}
      {{- include "quota-ledger.pod" . | trim | nindent 6 }}
        {{- include "quota-ledger.serveVolumes" . | nindent 8 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "quota-ledger.metadata" (list . "-serve") | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "quota-ledger.labels" (list . "serve") | nindent 6 }}
---
{{- end }}
apiVersion: v1
kind: Service
metadata:
  {{- include "quota-ledger.metadata" (list . "") | nindent 2 }}
  labels: {{- include "quota-ledger.labels" (list . "serve") | nindent 4 }}
  {{- with .Values.serve.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  {{- /* Left out by default, so that applying deploy/base again keeps a type that was set by hand. */}}
  {{- if ne .Values.serve.service.type "ClusterIP" }}
  type: {{ .Values.serve.service.type }}
  {{- end }}
  ipFamilyPolicy: PreferDualStack
  selector: {{- include "quota-ledger.selector" (list . "serve") | nindent 4 }}
  ports:
    - {name: https, port: 443, targetPort: https}
{{- end }}
