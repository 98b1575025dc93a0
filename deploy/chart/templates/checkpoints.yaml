{{- if .Values.checkpoints.enabled }}
{{ include "quota-ledger.cronJob" (list . "checkpoints") }}
            - {name: script, configMap: {name: {{ include "quota-ledger.name" . }}-checkpoints}}
            {{- with .Values.checkpoints.keySecret }}
            - {name: key, secret: {secretName: {{ quote . }}}}
            {{- end }}
          containers:
            - name: checkpoint
              command: [python3, /etc/quota-ledger/script/checkpoint.py]
              args:
                - {{ print "--destination=" .Values.checkpoints.destination | quote }}
                {{ include "quota-ledger.jobScope" . }}
                {{- if .Values.checkpoints.keySecret }}
                - --key=/etc/quota-ledger/key/key.pem
                {{- end }}
              {{- include "quota-ledger.jobContainer" (list . "auditor") | nindent 14 }}
                - {name: script, mountPath: /etc/quota-ledger/script, readOnly: true}
                {{- if .Values.checkpoints.keySecret }}
                - {name: key, mountPath: /etc/quota-ledger/key, readOnly: true}
                {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "quota-ledger.metadata" (list . "-checkpoints") | nindent 2 }}
data: {{- (.Files.Glob "files/checkpoint.py").AsConfig | nindent 2 }}
{{- end }}
