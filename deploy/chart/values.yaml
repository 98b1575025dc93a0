# docs/chart.md shows how these fit together. Each Secret that is named here must be in the release's namespace.

# The cluster's name in the ledger. Clusters that share a database each need their own.
cluster: default

image:
  repository: quota-ledger
  tag: "" # The chart's appVersion, unless given. Quote one of digits alone, or give it with --set-string.
  pullPolicy: IfNotPresent
  pullSecrets: [] # Names of Secrets.

# Names of Secrets whose key `url` holds a postgresql:// URL. With none, the ledger is a SQLite file on a volume.
database:
  secret: "" # For recording, and for whatever has no Secret below.
  ownerSecret: "" # For upgrades and prunes.
  auditorSecret: "" # For the web pages, checkpoints and archives.

sqlite:
  size: 10Gi
  storageClass: "" # The cluster's default, unless given. It must not be a network file system such as NFS.
  existingClaim: ""

watch:
  readSecrets: false # For quotas that count Secrets. It lets the watcher's account read every Secret.
  extraRules: [] # Further kinds that your quotas count, as in {apiGroups: [example.com], resources: [widgets]}.
  resources: &resources
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 2Gi}

# The metrics, the audit sink and the webhook's server.
serve:
  enabled: false
  replicas: 2 # On PostgreSQL.
  tlsSecret: "" # With tls.crt and tls.key. The chart makes one, unless given.
  hosts: [] # Further names and addresses for the certificate that the chart makes.
  tokensSecret: "" # With `tokens`: on each line a cluster's name and a token. The chart makes one, unless given.
  globalQuotas: [] # Manifests of quotas across namespaces, as for --global-quota.
  allowFrom: [] # NetworkPolicy peers. If any are given, no others can reach the server.
  extraArgs: []
  service: {type: ClusterIP, annotations: {}}
  resources: *resources

webhook:
  enabled: false
  mode: enforce # Or warn.
  anonymous: false # For a control plane that can't be given a token. It needs serve.allowFrom.
  caBundle: "" # With serve.tlsSecret: the certificate that signed the server's, in PEM.
  annotations: {} # Such as cert-manager.io/inject-ca-from, in place of caBundle.
  extraRules: [] # Admission rules for further kinds that a shared quota counts.

# The read-only pages. Each visitor needs a Kubernetes token.
web:
  enabled: false
  replicas: 1 # On PostgreSQL.
  url: "" # Where people reach the pages, for the links in alerts.
  tlsSecret: "" # With tls.crt and tls.key. Without one it speaks HTTP, so put TLS in front.
  extraArgs: []
  service: {type: ClusterIP, annotations: {}}
  resources: *resources

import:
  urls: [] # Buckets of audit logs, as in s3://BUCKET/PREFIX. Any turns the job on.
  schedule: "*/5 * * * *"
  extraArgs: []

checkpoints:
  enabled: false
  schedule: "10 0 * * *"
  keySecret: "" # With key.pem, to sign them.
  destination: "" # A bucket's URL, or a folder in jobs.volumeMounts. Without one, they are only in the job's log.

archive:
  destination: "" # A bucket's URL, or a folder in jobs.volumeMounts. It turns the job on.
  schedule: "10 2 * * 0"
  before: 90d
  prune: false # Then drop what was archived from the database.

# For the import, the checkpoints and the archive.
jobs:
  allClusters: false # Checkpoint, archive and prune every cluster in the database, not only this one.
  envSecret: "" # Its keys become variables, such as AWS_ACCESS_KEY_ID.
  serviceAccountAnnotations: {} # For a cloud's workload identity.
  podLabels: {}
  volumes: []
  volumeMounts: []
  resources: *resources

# These need the Prometheus Operator.
monitoring:
  serviceMonitor: false
  rules: false
  labels: {} # Those by which your Prometheus selects them.
  tlsConfig: {} # How to trust a serve.tlsSecret that has no ca.crt.

# For every pod.
env: []
volumes: []
volumeMounts: []
podAnnotations: {}
nodeSelector: {}
tolerations: []
priorityClassName: ""
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: {type: RuntimeDefault}
