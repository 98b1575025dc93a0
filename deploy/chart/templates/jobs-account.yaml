{{- if or .Values.import.urls .Values.checkpoints.enabled .Values.archive.destination }}
# It has no rights in the cluster. A cloud's workload identity can be given to it.
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "quota-ledger.metadata" (list . "-jobs") | nindent 2 }}
  {{- with .Values.jobs.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
{{- end }}
