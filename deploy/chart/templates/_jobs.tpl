{{/* A CronJob, ending with its pod's list of volumes. Takes the root, and the name of the job's values. */}}
{{- define "quota-ledger.cronJob" -}}
{{- $ := first . -}}
apiVersion: batch/v1
kind: CronJob
metadata: {{- include "quota-ledger.metadata" (list $ (print "-" (last .))) | nindent 2 }}
spec:
  schedule: {{ (get $.Values (last .)).schedule | quote }}
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      backoffLimit: 1
      # A run that hangs would hold up all later ones. Each job is safe to stop.
      activeDeadlineSeconds: 86400
      template:
        metadata:
          labels:
            {{- include "quota-ledger.labels" . | nindent 12 }}
            {{- with $.Values.jobs.podLabels }}{{ toYaml . | nindent 12 }}{{ end }}
          {{- with $.Values.podAnnotations }}
          annotations: {{- toYaml . | nindent 12 }}
          {{- end }}
        spec:
          restartPolicy: Never
          serviceAccountName: {{ include "quota-ledger.name" $ }}-jobs
          automountServiceAccountToken: false
          {{- if not $.Values.database.secret }}
          # Only processes on one machine can share a SQLite file.
          affinity:
            podAffinity:
              requiredDuringSchedulingIgnoredDuringExecution:
                - topologyKey: kubernetes.io/hostname
                  labelSelector:
                    matchLabels: {{- include "quota-ledger.labels" (list $ "all") | nindent 22 }}
          {{- end }}
          {{- include "quota-ledger.pod" $ | trim | nindent 10 }}
            {{- with $.Values.jobs.volumes }}{{ toYaml . | nindent 12 }}{{ end }}
{{- end }}

{{/* A job's container, ending with its list of mounts. Takes the root and the database role. */}}
{{- define "quota-ledger.jobContainer" -}}
{{- $ := first . -}}
{{- with $.Values.jobs.envSecret -}}
envFrom:
  - secretRef: {name: {{ quote . }}}
{{ end -}}
{{ include "quota-ledger.container" (list $ (last .) $.Values.jobs.resources) }}
  {{- with $.Values.jobs.volumeMounts }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end }}

{{/* An item of `args` that keeps a job to this cluster, or nothing. */}}
{{- define "quota-ledger.jobScope" -}}
{{ if not .Values.jobs.allClusters }}- {{ print "--cluster=" .Values.cluster | quote }}{{ end }}
{{- end }}
