{{/* The long-running containers and their volumes. On PostgreSQL each has a Deployment, and on SQLite they share one. */}}
{{- define "quota-ledger.watch" -}}
- name: watch
  args:
    - watch
    - {{ print "--cluster=" .Values.cluster | quote }}
  {{- include "quota-ledger.container" (list . "writer" .Values.watch.resources) | nindent 2 }}
{{- end }}

{{- define "quota-ledger.serve" -}}
- name: serve
  args:
    - serve
    - "--host=::"
    - --port=8443
    - --tls-cert=/etc/quota-ledger/tls/tls.crt
    - --tls-key=/etc/quota-ledger/tls/tls.key
    - --tokens=/etc/quota-ledger/tokens/tokens
    # Under audit-policy.yaml a post comes every 30 s, and only an outage of over 80 s drops one.
    - --silence=75s
    {{- if .Values.webhook.enabled }}
    - --webhook={{ .Values.webhook.mode }}
    {{- if .Values.webhook.anonymous }}
    - --anonymous-webhook
    {{- end }}
    {{- end }}
    {{- if .Values.serve.globalQuotas }}
    - --global-quota=/etc/quota-ledger/quotas/quotas.yaml
    {{- end }}
    {{- with .Values.serve.extraArgs }}{{ toYaml . | nindent 4 }}{{ end }}
  ports:
    - {name: https, containerPort: 8443}
  {{- include "quota-ledger.probes" (list "https" "HTTPS") | nindent 2 }}
  lifecycle:
    # The Service needs a moment to stop sending requests here.
    preStop:
      exec: {command: [sleep, "5"]}
  {{- include "quota-ledger.container" (list . "writer" .Values.serve.resources) | nindent 2 }}
    - {name: tls, mountPath: /etc/quota-ledger/tls, readOnly: true}
    - {name: tokens, mountPath: /etc/quota-ledger/tokens, readOnly: true}
    {{- if .Values.serve.globalQuotas }}
    - {name: quotas, mountPath: /etc/quota-ledger/quotas, readOnly: true}
    {{- end }}
{{- end }}

{{- define "quota-ledger.serveVolumes" -}}
- {name: tls, secret: {secretName: {{ include "quota-ledger.tlsSecret" . | quote }}}}
- {name: tokens, secret: {secretName: {{ include "quota-ledger.tokensSecret" . | quote }}}}
{{- if .Values.serve.globalQuotas }}
- {name: quotas, configMap: {name: {{ include "quota-ledger.name" . }}-quotas}}
{{- end }}
{{- end }}

{{- define "quota-ledger.web" -}}
- name: web
  args:
    - web
    - "--host=::"
    - --port=8081
    - --auth=kubernetes
    - {{ print "--cluster=" .Values.cluster | quote }}
    {{- if .Values.web.tlsSecret }}
    - --tls-cert=/etc/quota-ledger/web-tls/tls.crt
    - --tls-key=/etc/quota-ledger/web-tls/tls.key
    {{- end }}
    {{- with .Values.web.extraArgs }}{{ toYaml . | nindent 4 }}{{ end }}
  ports:
    - {name: web, containerPort: 8081}
  {{- include "quota-ledger.probes" (list "web" (empty .Values.web.tlsSecret | ternary "HTTP" "HTTPS")) | nindent 2 }}
  {{- include "quota-ledger.container" (list . "auditor" .Values.web.resources) | nindent 2 }}
    {{- if .Values.web.tlsSecret }}
    - {name: web-tls, mountPath: /etc/quota-ledger/web-tls, readOnly: true}
    {{- end }}
{{- end }}

{{- define "quota-ledger.webVolumes" -}}
{{- with .Values.web.tlsSecret }}- {name: web-tls, secret: {secretName: {{ quote . }}}}{{ end }}
{{- end }}
