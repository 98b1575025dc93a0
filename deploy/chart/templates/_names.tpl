{{- define "quota-ledger.name" -}}
{{ contains "quota-ledger" .Release.Name | ternary .Release.Name (print .Release.Name "-quota-ledger") }}
{{- end }}

{{/* Takes the root, and the suffix of the object's name. */}}
{{- define "quota-ledger.metadata" -}}
{{- $ := first . -}}
name: {{ include "quota-ledger.name" $ }}{{ last . }}
namespace: {{ $.Release.Namespace | quote }}
{{- end }}

{{/* Takes the root and a component. A selector can't be changed, so these must stay what version 1.0.0 had. */}}
{{- define "quota-ledger.labels" -}}
app.kubernetes.io/name: {{ include "quota-ledger.name" (first .) }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The labels of the pods in which a component runs. On SQLite they all share one. */}}
{{- define "quota-ledger.selector" -}}
{{- $ := first . -}}
{{ include "quota-ledger.labels" (list $ (empty $.Values.database.secret | ternary "all" (last .))) }}
{{- end }}

{{- define "quota-ledger.host" -}}
{{ include "quota-ledger.name" . }}.{{ .Release.Namespace }}.svc
{{- end }}

{{- define "quota-ledger.tlsSecret" -}}
{{ .Values.serve.tlsSecret | default (print (include "quota-ledger.name" .) "-generated-tls") }}
{{- end }}

{{- define "quota-ledger.tokensSecret" -}}
{{ .Values.serve.tokensSecret | default (print (include "quota-ledger.name" .) "-generated-tokens") }}
{{- end }}
