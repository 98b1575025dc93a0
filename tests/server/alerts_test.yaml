rule_files: [../../deploy/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a healthy ledger
    interval: 1m
    input_series:
      - {series: quota_ledger_database_up, values: 1x60}
      - {series: 'quota_ledger_horizon_age_seconds{cluster="prod"}', values: 140x60}
      - {series: 'quota_ledger_horizon_age_seconds{cluster="sandbox"}', values: 9000x60}
      - {series: 'quota_ledger_blocked_pods{workload="deployment/brief"}', values: _x10 1 stale}
      - {series: 'quota_ledger_used{quota="banned"}', values: 0x60}
      - {series: 'quota_ledger_hard{quota="banned"}', values: 0x60}
      - {series: 'quota_ledger_complete{quota="banned"}', values: 1x60}
      - {series: 'quota_ledger_audit_posts_total{code="200"}', values: 0+2x60}
      - {series: 'quota_ledger_audit_posts_total{code="503"}', values: 4x60}
      - {series: 'quota_ledger_admission_reviews_total{answer="refused"}', values: 0+2x60}
    promql_expr_test:
      - {expr: ALERTS, eval_time: 50m, exp_samples: []}
      - {expr: 'max_over_time(ALERTS{alertstate="firing"}[50m])', eval_time: 50m, exp_samples: []}

  - name: a workload that is blocked for three minutes
    interval: 1m
    input_series:
      - {series: 'quota_ledger_blocked_pods{namespace="web", workload="deployment/front"}', values: 26x3}
    promql_expr_test:
      - expr: count by (alertname, workload) (ALERTS{alertstate="firing"})
        eval_time: 3m
        exp_samples: [{labels: '{alertname="QuotaBlocksWorkload", workload="deployment/front"}', value: 1}]

  - name: everything at once, where an incomplete figure is never called full
    interval: 1m
    input_series:
      - {series: quota_ledger_database_up, values: 0x60}
      - {series: 'quota_ledger_open_findings{instance="a", kind="double-charge"}', values: 1x60}
      - {series: 'quota_ledger_open_findings{instance="b", kind="double-charge"}', values: 1x60}
      - {series: 'quota_ledger_open_findings{kind="wrongful-denial"}', values: 1x60}
      - {series: 'quota_ledger_loosened_limits{how="raised"}', values: 1x60}
      - {series: 'quota_ledger_horizon_age_seconds{cluster="prod"}', values: 0+60x60}
      - {series: 'quota_ledger_used{quota="full"}', values: 19x60}
      - {series: 'quota_ledger_hard{quota="full"}', values: 20x60}
      - {series: 'quota_ledger_complete{quota="full"}', values: 1x60}
      - {series: 'quota_ledger_used{quota="unsure"}', values: 19x60}
      - {series: 'quota_ledger_hard{quota="unsure"}', values: 20x60}
      - {series: 'quota_ledger_complete{quota="unsure"}', values: 0x60}
      - {series: 'quota_ledger_audit_posts_total{code="503"}', values: 0+1x60}
      - {series: 'quota_ledger_admission_reviews_total{answer="unchecked"}', values: 0+2x60}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 50m
        exp_samples:
          - {labels: '{alertname="QuotaMiscounted"}', value: 1}
          - {labels: '{alertname="QuotaMiscountDoesHarm"}', value: 1}
          - {labels: '{alertname="QuotaLimitLoosened"}', value: 1}
          - {labels: '{alertname="QuotaNearlyFull"}', value: 1}
          - {labels: '{alertname="QuotaLedgerIncomplete"}', value: 1}
          - {labels: '{alertname="QuotaLedgerBehind"}', value: 1}
          - {labels: '{alertname="QuotaLedgerRefusesPosts"}', value: 1}
          - {labels: '{alertname="QuotaLedgerAdmitsUnchecked"}', value: 1}
          - {labels: '{alertname="QuotaLedgerDown"}', value: 1}
