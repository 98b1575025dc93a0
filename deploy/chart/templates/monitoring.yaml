{{- define "quota-ledger.monitoringMetadata" -}}
{{ include "quota-ledger.metadata" (list . "") }}
{{- with .Values.monitoring.labels }}
labels: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{- if .Values.monitoring.serviceMonitor }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "quota-ledger.monitoringMetadata" . | nindent 2 }}
spec:
  selector:
    matchLabels: {{- include "quota-ledger.labels" (list . "serve") | nindent 6 }}
  endpoints:
    - port: https
      scheme: https
      # Or Prometheus would replace a quota's `namespace` with the server's.
      honorLabels: true
      tlsConfig:
        {{- with .Values.monitoring.tlsConfig }}{{ toYaml . | nindent 8 }}
        {{- else }}
        serverName: {{ include "quota-ledger.host" . }}
        ca:
          secret: {name: {{ include "quota-ledger.tlsSecret" . | quote }}, key: ca.crt}
        {{- end }}
{{- end }}
{{- if .Values.monitoring.rules }}
{{- $linked := "http://localhost:8081" }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "quota-ledger.monitoringMetadata" . | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | replace $linked (.Values.web.url | default $linked | trimSuffix "/") | nindent 2 }}
{{- end }}
