{{- if not .Values.database.secret }}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "quota-ledger.metadata" (list . "") | nindent 2 }}
spec:
  replicas: 1
  # The old version must have stopped before the new one upgrades the file.
  strategy: {type: Recreate}
  {{- include "quota-ledger.selectedPods" (list . "all") | nindent 2 }}
    spec:
      serviceAccountName: {{ include "quota-ledger.name" . }}
      terminationGracePeriodSeconds: 60
      initContainers:
        - name: upgrade
          args: [db, upgrade]
          {{- include "quota-ledger.container" (list . "owner" .Values.watch.resources) | nindent 10 }}
      containers:
        {{- include "quota-ledger.watch" . | nindent 8 }}
        {{- if .Values.serve.enabled }}{{ include "quota-ledger.serve" . | nindent 8 }}{{ end }}
        {{- if .Values.web.enabled }}{{ include "quota-ledger.web" . | nindent 8 }}{{ end }}
      {{- include "quota-ledger.pod" . | trim | nindent 6 }}
        {{- if .Values.serve.enabled }}{{ include "quota-ledger.serveVolumes" . | nindent 8 }}{{ end }}
        {{- if .Values.web.enabled }}{{ include "quota-ledger.webVolumes" . | nindent 8 }}{{ end }}
{{- if not .Values.sqlite.existingClaim }}
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "quota-ledger.metadata" (list . "") | nindent 2 }}
  # The books outlive the release.
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.sqlite.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.sqlite.size }}}
{{- end }}
{{- end }}
