# Needs three Secrets in the namespace: see docs/deploy.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - namespace.yaml
  - rbac.yaml
  - watch.yaml
  - serve.yaml
images:
  - name: quota-ledger
    newTag: 1.1.0
