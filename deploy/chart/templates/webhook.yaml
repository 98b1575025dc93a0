{{- if .Values.webhook.enabled }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ include "quota-ledger.name" . }}
  {{- with .Values.webhook.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
webhooks:
  - name: admit.quota-ledger.local
    admissionReviewVersions: [v1]
    clientConfig:
      {{- if not .Values.serve.tlsSecret }}
      caBundle: {{ get (include "quota-ledger.generatedTLS" . | fromJson) "ca.crt" }}
      {{- else if .Values.webhook.caBundle }}
      caBundle: {{ b64enc .Values.webhook.caBundle }}
      {{- end }}
      service:
        {{- include "quota-ledger.metadata" (list . "") | nindent 8 }}
        path: /admit/{{ .Values.cluster }}
    # Fail open: an outage of the ledger must not stop a cluster from starting pods. docs/webhook.md has the price.
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, {{ quote .Release.Namespace }}]}
    # Add any other kind that a shared quota counts.
    rules:
      - apiGroups: [""]
        apiVersions: [v1]
        operations: [CREATE, UPDATE]
        resources: [pods, pods/resize, services, persistentvolumeclaims]
        scope: Namespaced
      - apiGroups: [resource.k8s.io]
        apiVersions: ["*"]
        operations: [CREATE]
        resources: [resourceclaims]
        scope: Namespaced
      {{- with .Values.webhook.extraRules }}{{ toYaml . | nindent 6 }}{{ end }}
{{- end }}
