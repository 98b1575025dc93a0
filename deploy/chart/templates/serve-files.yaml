{{- if .Values.serve.enabled }}
{{- if not .Values.serve.tlsSecret }}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata: {{- include "quota-ledger.metadata" (list . "-generated-tls") | nindent 2 }}
data: {{ include "quota-ledger.generatedTLS" . }}
{{- end }}
{{- if not .Values.serve.tokensSecret }}
---
apiVersion: v1
kind: Secret
metadata: {{- include "quota-ledger.metadata" (list . "-generated-tokens") | nindent 2 }}
data: {{ include "quota-ledger.generatedTokens" . }}
{{- end }}
{{- with .Values.serve.globalQuotas }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "quota-ledger.metadata" (list $ "-quotas") | nindent 2 }}
data:
  quotas.yaml: | {{- dict "apiVersion" "v1" "kind" "List" "items" . | toYaml | nindent 4 }}
{{- end }}
{{- end }}
