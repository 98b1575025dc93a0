{{- if and .Values.serve.enabled .Values.serve.allowFrom }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "quota-ledger.metadata" (list . "-serve") | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "quota-ledger.selector" (list . "serve") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 8443}]
      from: {{- toYaml .Values.serve.allowFrom | nindent 8 }}
    {{- if and .Values.web.enabled (not .Values.database.secret) }}
    # The pages are in the same pod, and check each visitor themselves.
    - ports: [{port: 8081}]
    {{- end }}
{{- end }}
