# What quota-ledger needs from kube-apiserver's audit log. The first rule that matches a request decides.
apiVersion: audit.k8s.io/v1
kind: Policy
# Only the last stage has a result.
omitStages: [RequestReceived]
omitManagedFields: true
rules:
  # Reads change nothing.
  - level: None
    verbs: [get, list, watch]

  # No quota counts these.
  - level: None
    resources:
      - {group: "", resources: [events, nodes, nodes/status]}
      - {group: events.k8s.io}
      - {group: authentication.k8s.io}
      - {group: authorization.k8s.io}

  # Their bodies hold secrets, and a quota only counts them.
  - level: Metadata
    resources:
      - {group: "", resources: [secrets, configmaps, serviceaccounts/token]}

  # Renewals are frequent and change no count. They also show that a quiet cluster's log was running.
  - level: Metadata
    verbs: [update]
    resources:
      - {group: coordination.k8s.io, resources: [leases]}

  # The response is the object as admitted, which is what a quota charges. Any kind can have a count/ quota.
  - level: RequestResponse
    verbs: [create, update, patch, delete, deletecollection]
