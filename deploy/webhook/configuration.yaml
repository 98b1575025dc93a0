# Written by scripts/render-deploy from deploy/chart/templates/webhook.yaml.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: quota-ledger
webhooks:
  - name: admit.quota-ledger.local
    admissionReviewVersions: [v1]
    clientConfig:
      # Add caBundle: the base64 of the certificate that signed the server's.
      service:
        name: quota-ledger
        namespace: "quota-ledger"
        path: /admit/default
    # Fail open: an outage of the ledger must not stop a cluster from starting pods. docs/webhook.md has the price.
    failurePolicy: Ignore
    timeoutSeconds: 5
    sideEffects: NoneOnDryRun
    namespaceSelector:
      matchExpressions:
        - {key: kubernetes.io/metadata.name, operator: NotIn, values: [kube-system, "quota-ledger"]}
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
