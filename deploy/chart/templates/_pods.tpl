{{/* What every pod's spec has, ending with its list of volumes, to which the caller may add. */}}
{{- define "quota-ledger.pod" -}}
{{- with .Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "priorityClassName" }}
{{- with get $.Values $key }}
{{ dict $key . | toYaml }}
{{- end }}
{{- end }}
securityContext: {{- toYaml .Values.podSecurityContext | nindent 2 }}
volumes:
  # A long recount is built in a scratch file.
  - {name: tmp, emptyDir: {}}
  {{- if not .Values.database.secret }}
  - name: data
    persistentVolumeClaim:
      claimName: {{ .Values.sqlite.existingClaim | default (include "quota-ledger.name" .) | quote }}
  {{- end }}
  {{- with .Values.volumes }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/*
What every container has, ending with its list of mounts, to which the caller may add.
Takes the root, the database role (writer, owner or auditor) and the resources.
*/}}
{{- define "quota-ledger.container" -}}
{{- $ := first . -}}
image: "{{ $.Values.image.repository }}:{{ $.Values.image.tag | default $.Chart.AppVersion }}"
{{- /* Kubernetes' own default says the same, except for the tag `latest`. */}}
{{- if or (ne $.Values.image.pullPolicy "IfNotPresent") (eq $.Values.image.tag "latest") }}
imagePullPolicy: {{ $.Values.image.pullPolicy }}
{{- end }}
env:
  - name: LEDGER_DB
    {{- with get $.Values.database (print (index . 1) "Secret") | default $.Values.database.secret }}
    valueFrom:
      secretKeyRef: {name: {{ quote . }}, key: url}
    {{- else }}
    value: /data/ledger.db
    {{- end }}
  {{- with $.Values.env }}{{ toYaml . | nindent 2 }}{{ end }}
resources: {{- toYaml (last .) | nindent 2 }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
volumeMounts:
  - {name: tmp, mountPath: /tmp}
  {{- if not $.Values.database.secret }}
  - {name: data, mountPath: /data}
  {{- end }}
  {{- with $.Values.volumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* Takes the port's name and the scheme. */}}
{{- define "quota-ledger.probes" -}}
startupProbe:
  httpGet: {path: /healthz, port: {{ first . }}, scheme: {{ last . }}}
  periodSeconds: 2
  failureThreshold: 150
livenessProbe:
  httpGet: {path: /healthz, port: {{ first . }}, scheme: {{ last . }}}
  timeoutSeconds: 5
readinessProbe:
  httpGet: {path: /readyz, port: {{ first . }}, scheme: {{ last . }}}
  timeoutSeconds: 5
{{- end }}

{{/* A Deployment's selector and its pods' metadata. Takes the root and the component. */}}
{{- define "quota-ledger.selectedPods" -}}
{{- $ := first . -}}
{{- $annotations := deepCopy $.Values.podAnnotations }}
{{- if and $.Values.serve.enabled (has (last .) (list "serve" "all")) }}
{{- with include "quota-ledger.serveChecksum" $ }}{{ $_ := set $annotations "checksum/serve" . }}{{ end }}
{{- end -}}
selector:
  matchLabels: {{- include "quota-ledger.labels" . | nindent 4 }}
template:
  metadata:
    labels: {{- include "quota-ledger.labels" . | nindent 6 }}
    {{- with $annotations }}
    annotations: {{- toYaml . | nindent 6 }}
    {{- end }}
{{- end }}
