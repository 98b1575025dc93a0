# The API server picks the user by the webhook's host name.
apiVersion: v1
kind: Config
users:
  - name: quota-ledger.quota-ledger.svc
    user:
      tokenFile: /etc/kubernetes/quota-ledger/token
