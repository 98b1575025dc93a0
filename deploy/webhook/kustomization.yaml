# The base, with the admission webhook turned on. Change enforce to warn to try it first.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../base
  - configuration.yaml
patches:
  - target: {kind: Deployment, name: quota-ledger-serve}
    patch: |-
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --webhook=enforce}
