# Where kube-apiserver posts its audit events. Start it with:
#   --audit-policy-file=/etc/kubernetes/quota-ledger/audit-policy.yaml
#   --audit-webhook-config-file=/etc/kubernetes/quota-ledger/audit-webhook.yaml
#   --audit-webhook-truncate-enabled --audit-webhook-truncate-max-event-size=8388608
# The last two split a batch at 10 MiB, so that no post is too large for the sink.
apiVersion: v1
kind: Config
current-context: quota-ledger
contexts:
  - name: quota-ledger
    context: {cluster: quota-ledger, user: kube-apiserver}
clusters:
  - name: quota-ledger
    cluster:
      # An address that the control plane's hosts can reach: they don't resolve a Service's name.
      # The path ends with the cluster's name in the ledger.
      server: https://quota-ledger.example.com/audit/default
      certificate-authority: /etc/kubernetes/quota-ledger/ca.crt
users:
  - name: kube-apiserver
    user:
      tokenFile: /etc/kubernetes/quota-ledger/token
