{{- if .Values.database.secret }}
# It listens on no port, so it has no probe: the alert QuotaLedgerBehind shows when it stops recording.
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "quota-ledger.metadata" (list . "-watch") | nindent 2 }}
spec:
  replicas: 1
  {{- include "quota-ledger.selectedPods" (list . "watch") | nindent 2 }}
    spec:
      serviceAccountName: {{ include "quota-ledger.name" . }}
      containers: {{- include "quota-ledger.watch" . | nindent 8 }}
      {{- include "quota-ledger.pod" . | trim | nindent 6 }}
{{- end }}
