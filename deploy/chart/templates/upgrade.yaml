{{- define "quota-ledger.upgradeHelper" -}}
{{ include "quota-ledger.metadata" (list . "-upgrade") }}
annotations:
  helm.sh/hook: pre-install,pre-upgrade
  helm.sh/hook-weight: "-1"
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end }}

{{- if .Values.database.secret }}
{{- $name := include "quota-ledger.name" . }}
{{- $deployments := list (print $name "-watch") (print $name "-serve") (print $name "-web") }}
{{- $cronJobs := list (print $name "-import") (print $name "-checkpoints") (print $name "-archive") }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "quota-ledger.metadata" (list . "-upgrade") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-install,pre-upgrade
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  backoffLimit: 1
  # Its log says what a replay changed, so it stays for a week.
  ttlSecondsAfterFinished: 604800
  template:
    metadata:
      labels: {{- include "quota-ledger.labels" (list . "upgrade") | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name }}-upgrade
      containers:
        - name: upgrade
          command: [python3, /etc/quota-ledger/upgrade/upgrade.py]
          args:
            - --namespace={{ .Release.Namespace }}
            {{- range $deployments }}
            - --deployment={{ . }}
            {{- end }}
            {{- range $cronJobs }}
            - --cron-job={{ . }}
            {{- end }}
            {{- if or .Values.database.ownerSecret .Values.database.auditorSecret }}
            - --roles=/etc/quota-ledger/upgrade/roles.sql
            {{- end }}
          {{- include "quota-ledger.container" (list . "owner" .Values.jobs.resources) | nindent 10 }}
            - {name: upgrade, mountPath: /etc/quota-ledger/upgrade, readOnly: true}
      {{- include "quota-ledger.pod" . | trim | nindent 6 }}
        - {name: upgrade, configMap: {name: {{ $name }}-upgrade}}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "quota-ledger.upgradeHelper" . | nindent 2 }}
data: {{- (.Files.Glob "files/{upgrade.py,roles.sql}").AsConfig | nindent 2 }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "quota-ledger.upgradeHelper" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "quota-ledger.upgradeHelper" . | nindent 2 }}
rules:
  - {apiGroups: [apps], resources: [deployments], resourceNames: {{ toJson $deployments }}, verbs: [get, delete]}
  - {apiGroups: [batch], resources: [cronjobs], resourceNames: {{ toJson $cronJobs }}, verbs: [get, delete]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "quota-ledger.upgradeHelper" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }}-upgrade}
subjects:
  - kind: ServiceAccount
    {{- include "quota-ledger.metadata" (list . "-upgrade") | nindent 4 }}
{{- end }}
