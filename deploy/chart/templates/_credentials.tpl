{{/*
The data of the Secrets that the chart makes, as JSON. Several templates need the same data, so it is made once and
noted in the values. An upgrade keeps what the cluster already has.
*/}}
{{- define "quota-ledger.generatedTLS" -}}
{{- if not .Values.generatedTLS }}
  {{- $hosts := prepend .Values.serve.hosts (include "quota-ledger.host" .) }}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace (include "quota-ledger.tlsSecret" .)).data | default dict }}
  {{- $listed := join " " $hosts | b64enc }}
  {{- if ne (get $data "hosts") $listed }}
    {{- $addresses := list }}
    {{- $names := list }}
    {{- range $hosts }}
      {{- if regexMatch "^[0-9.]+$|:" . }}{{ $addresses = append $addresses . }}
      {{- else }}{{ $names = append $names . }}{{ end }}
    {{- end }}
    {{- $authority := genCA "quota-ledger authority" 3650 }}
    {{- $pair := genSignedCert "quota-ledger" $addresses $names 3650 $authority }}
    {{- $data = dict "tls.crt" (b64enc $pair.Cert) "tls.key" (b64enc $pair.Key) "ca.crt" (b64enc $authority.Cert) "hosts" $listed }}
  {{- end }}
  {{- $_ := set .Values "generatedTLS" $data }}
{{- end }}
{{- toJson .Values.generatedTLS }}
{{- end }}

{{- define "quota-ledger.generatedTokens" -}}
{{- if not .Values.generatedTokens }}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace (include "quota-ledger.tokensSecret" .)).data | default dict }}
  {{- $token := get $data "token" | b64dec | default (randAlphaNum 48) }}
  {{- $_ := set .Values "generatedTokens" (dict "token" (b64enc $token) "tokens" (print .Values.cluster " " $token | b64enc)) }}
{{- end }}
{{- toJson .Values.generatedTokens }}
{{- end }}

{{/* The server reads its files at the start, so it must be restarted when the chart changes one. */}}
{{- define "quota-ledger.serveChecksum" -}}
{{- $files := .Values.serve.globalQuotas }}
{{- if not .Values.serve.tlsSecret }}{{ $files = append $files (include "quota-ledger.generatedTLS" .) }}{{ end }}
{{- if not .Values.serve.tokensSecret }}{{ $files = append $files (include "quota-ledger.generatedTokens" .) }}{{ end }}
{{- with $files }}{{ toJson . | sha256sum }}{{ end }}
{{- end }}
