{{- with .Values.archive }}
{{- if .destination }}
{{ include "quota-ledger.cronJob" (list $ "archive") }}
          {{- /* As an init container, the archive must succeed before the prune starts. */}}
          {{ ternary "initContainers" "containers" .prune }}:
            - name: archive
              args:
                - archive
                - {{ quote .destination }}
                - --before={{ .before }}
                {{ include "quota-ledger.jobScope" $ }}
              {{- include "quota-ledger.jobContainer" (list $ "auditor") | nindent 14 }}
          {{- if .prune }}
          containers:
            - name: prune
              args:
                - prune
                - {{ print "--archive=" .destination | quote }}
                - --before={{ .before }}
                {{ include "quota-ledger.jobScope" $ }}
              {{- include "quota-ledger.jobContainer" (list $ "owner") | nindent 14 }}
          {{- end }}
{{- end }}
{{- end }}
