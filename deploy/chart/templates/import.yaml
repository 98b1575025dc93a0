{{- if .Values.import.urls }}
{{ include "quota-ledger.cronJob" (list . "import") }}
          containers:
            - name: import
              args:
                - import
                - {{ print "--cluster=" .Values.cluster | quote }}
                {{- concat .Values.import.extraArgs .Values.import.urls | toYaml | nindent 16 }}
              {{- include "quota-ledger.jobContainer" (list . "writer") | nindent 14 }}
{{- end }}
