# Prometheus alert rules. Scrape with honor_labels: true, so that `namespace` is the quota's and not the server's.
# Every server gives the same figures, hence max().
# Each dashboard_url is a page of `ledger web`. Replace http://localhost:8081 with the address that your people use.
groups:
  - name: quota-ledger
    rules:
      - alert: QuotaMiscounted
        # No `for`: a finding has already outlasted the settling time.
        expr: max by (cluster, namespace, quota, kind, cause) (quota_ledger_open_findings{kind=~".+-charge"}) > 0
        labels: {severity: warning}
        annotations:
          summary: Kubernetes miscounts quota {{ $labels.namespace }}/{{ $labels.quota }} ({{ $labels.cause }}).
          description: Run `ledger explain --cluster {{ $labels.cluster }} -n {{ $labels.namespace }}`.
          dashboard_url: >-
            http://localhost:8081/{{ with $labels.namespace }}namespaces/{{ . }}/quota/{{ $labels.quota }}{{ end }}?cluster={{ $labels.cluster | urlquery }}

      - alert: QuotaMiscountDoesHarm
        expr: max by (cluster, namespace, quota, kind, cause) (quota_ledger_open_findings{kind!~".+-charge"}) > 0
        labels: {severity: critical}
        annotations:
          summary: Kubernetes gave a wrong verdict in namespace {{ $labels.namespace }} ({{ $labels.kind }}).
          description: Run `ledger findings --cluster {{ $labels.cluster }} -n {{ $labels.namespace }}`.
          dashboard_url: >-
            http://localhost:8081/{{ with $labels.namespace }}namespaces/{{ . }}{{ end }}?cluster={{ $labels.cluster | urlquery }}

      - alert: QuotaBlocksWorkload
        # Without the quota's name, so that the wait doesn't start again when another quota takes over.
        expr: max by (cluster, namespace, workload) (quota_ledger_blocked_pods) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A quota keeps {{ $value }} pods from {{ $labels.workload }} in namespace {{ $labels.namespace }}.
          description: Run `ledger explain --cluster {{ $labels.cluster }} -n {{ $labels.namespace }}`.
          dashboard_url: >-
            http://localhost:8081/{{ with $labels.namespace }}namespaces/{{ . }}/{{ $labels.workload }}{{ end }}?cluster={{ $labels.cluster | urlquery }}

      - alert: QuotaLimitLoosened
        # From the record, so that a removal between two scrapes shows too. It resolves an hour after the change.
        expr: max by (cluster, namespace, quota, resource, how) (quota_ledger_loosened_limits) > 0
        labels: {severity: warning}
        annotations:
          summary: "Quota {{ $labels.namespace }}/{{ $labels.quota }} was loosened on {{ $labels.resource }}: {{ $labels.how }}."
          description: Run `ledger report --cluster {{ $labels.cluster }} -n {{ $labels.namespace }} --since 1d --section limit-changes`.
          dashboard_url: >-
            http://localhost:8081/{{ with $labels.namespace }}namespaces/{{ . }}{{ end }}?cluster={{ $labels.cluster | urlquery }}

      - alert: QuotaNearlyFull
        expr: |
          max by (cluster, namespace, quota, resource) (
            quota_ledger_used / (quota_ledger_hard > 0) and quota_ledger_complete == 1
          ) > 0.9
        for: 15m
        labels: {severity: info}
        annotations:
          summary: Quota {{ $labels.quota }} has used {{ $value | humanizePercentage }} of its {{ $labels.resource }}.
          dashboard_url: >-
            http://localhost:8081/{{ with $labels.namespace }}namespaces/{{ . }}/quota/{{ $labels.quota }}{{ end }}?cluster={{ $labels.cluster | urlquery }}

      - alert: QuotaLedgerIncomplete
        expr: count by (cluster) (min by (cluster, namespace, quota, resource) (quota_ledger_complete) == 0)
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} figures of cluster {{ $labels.cluster }} are incomplete, and so are not compared."
          description: "`ledger usage --cluster {{ $labels.cluster }}` says how to complete them."
          dashboard_url: http://localhost:8081/?cluster={{ $labels.cluster | urlquery }}

      - alert: QuotaLedgerBehind
        expr: min by (cluster) (quota_ledger_horizon_age_seconds{cluster!="sandbox"}) > 300
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The record of cluster {{ $labels.cluster }} is {{ $value | humanizeDuration }} behind.
          description: Read the logs of `ledger watch`, and of the API server's audit webhook.
          dashboard_url: http://localhost:8081/?cluster={{ $labels.cluster | urlquery }}

      - alert: QuotaLedgerRefusesPosts
        expr: sum by (code) (increase(quota_ledger_audit_posts_total{code!="200"}[10m])) > 0
        labels: {severity: warning}
        annotations:
          summary: The audit sink answers with {{ $labels.code }}, so events may be lost.

      - alert: QuotaLedgerAdmitsUnchecked
        expr: sum by (cluster) (rate(quota_ledger_admission_reviews_total{answer="unchecked"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The webhook admits writes that it can't check, so a shared quota may be overspent.

      - alert: QuotaLedgerDown
        expr: absent(quota_ledger_database_up == 1)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No server of the ledger answers, or none can read its database.
