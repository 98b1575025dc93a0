{{- /* Makes no object. It refuses values that would install, and then not work. values.schema.json checks their types. */}}
{{- $name := include "quota-ledger.name" . }}
{{- $bucket := "^(s3|gs|az)://[^/:?]+(/[^?]*)?$" }}
{{- $problems := list }}
{{- with .Values }}

{{- if not (regexMatch "^[a-z][a-z0-9-]{0,39}$" $name) }}
  {{- $problems = printf "The release's name gives objects the name %s: it must start with a letter, and have no dot and at most 40 characters." $name | append $problems }}
{{- end }}
{{- if or (not (regexMatch "^[^\\s#]\\S*$" .cluster)) (eq .cluster "sandbox") }}
  {{- $problems = append $problems "cluster must be a name with no spaces, other than sandbox." }}
{{- end }}
{{- if regexMatch ":[^/]*$" .image.repository }}
  {{- $problems = append $problems "image.repository has a tag: give that as image.tag." }}
{{- end }}

{{- if or (hasKey .database "url") (contains "://" (print .database.secret .database.ownerSecret .database.auditorSecret)) }}
  {{- $problems = append $problems "A database's URL holds a password, so it is no value: put it in a Secret under the key url, and give that Secret's name as database.secret." }}
{{- else if and (not .database.secret) (or .database.ownerSecret .database.auditorSecret) }}
  {{- $problems = append $problems "database.ownerSecret and database.auditorSecret need database.secret, or the ledger would be on SQLite." }}
{{- end }}

{{- range $value, $isOn := dict "webhook.enabled" .webhook.enabled "monitoring.serviceMonitor" .monitoring.serviceMonitor "monitoring.rules" .monitoring.rules "serve.globalQuotas" .serve.globalQuotas }}
  {{- if and $isOn (not $.Values.serve.enabled) }}
    {{- $problems = print $value " needs the server: set serve.enabled=true." | append $problems }}
  {{- end }}
{{- end }}
{{- if and .serve.tlsSecret .serve.hosts }}
  {{- $problems = append $problems "serve.hosts is for the certificate that the chart makes: leave out either it or serve.tlsSecret." }}
{{- end }}

{{- if .webhook.enabled }}
  {{- if not (regexMatch "^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$" .cluster) }}
    {{- $problems = append $problems "cluster is part of the webhook's path, where Kubernetes allows only lowercase letters, digits, dots and hyphens." }}
  {{- end }}
  {{- if and .webhook.anonymous (not .serve.allowFrom) }}
    {{- $problems = append $problems "webhook.anonymous lets whoever reaches the server reserve all of a shared quota: list the control plane and Prometheus in serve.allowFrom." }}
  {{- end }}
  {{- if and .serve.tlsSecret (not (or .webhook.caBundle (keys .webhook.annotations | toString | contains "inject"))) }}
    {{- $problems = append $problems "The API server would not trust serve.tlsSecret: give webhook.caBundle, or webhook.annotations that have it injected." }}
  {{- end }}
  {{- if and .webhook.caBundle (not (and .serve.tlsSecret (contains "-----BEGIN CERTIFICATE-----" .webhook.caBundle))) }}
    {{- $problems = append $problems "webhook.caBundle must be the certificate that signed serve.tlsSecret, in PEM and not in base64." }}
  {{- end }}
{{- end }}

{{- if and .web.url (not (regexMatch "^https?://[^\\s\"'?#]+$" .web.url)) }}
  {{- $problems = append $problems "web.url must be an address such as https://quotas.example.com." }}
{{- end }}

{{- /* A folder that is on no volume can't be written, or is lost with the job's pod. */}}
{{- $mounts := concat .jobs.volumeMounts .volumeMounts }}
{{- range $value, $places := dict "import.urls" .import.urls "checkpoints.destination" (list .checkpoints.destination) "archive.destination" (list .archive.destination) }}
  {{- range $place := compact $places }}
    {{- $isKept := regexMatch $bucket $place }}
    {{- range $mounts }}
      {{- $isKept = or $isKept (hasPrefix (print (clean .mountPath) "/") (print (clean $place) "/")) }}
    {{- end }}
    {{- if not $isKept }}
      {{- $problems = print $value " must be s3://BUCKET/PREFIX, gs://... or az://..., with no credentials, or a folder in jobs.volumeMounts." | append $problems }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if and (not .checkpoints.enabled) (or .checkpoints.destination .checkpoints.keySecret) }}
  {{- /* Otherwise someone would believe that checkpoints are being made. */}}
  {{- $problems = append $problems "checkpoints.destination and checkpoints.keySecret need checkpoints.enabled=true." }}
{{- end }}
{{- if and .archive.prune (not .archive.destination) }}
  {{- $problems = append $problems "archive.prune drops only what an archive holds: give archive.destination." }}
{{- end }}
{{- if not (regexMatch "^([0-9]+[wdhms])+$" .archive.before) }}
  {{- $problems = append $problems "archive.before must be an age, such as 90d or 12w." }}
{{- end }}

{{- end }}
{{- with $problems }}{{ join "\n" . | print "\n" | fail }}{{ end }}
