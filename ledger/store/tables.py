"""The projections' tables. A replay can rebuild every one of them from the entries.

A row says when the entry that opened or closed it happened (`opened_at`, `closed_at`), apart from the period that it
speaks of (`since`, `until`). So a namespace can be wound back to any moment by those two columns alone.
"""

from sqlalchemy import Index

from ledger.journal.schema import cluster_table, numbers, texts

batches = cluster_table(
    "stored_batches",
    *numbers("batch", key=True),
    *texts("source", "origin", "by"),
    *numbers("recorded", "entries", "repeated", "position"),
    *texts("vouches"),
    *numbers("retracted_at"),
    *texts("retracted_by", "reason"),
)

# The entries that only retracted batches hold.
voided = cluster_table("voided", *numbers("position", key=True))

gaps = cluster_table(
    "stored_gaps",
    *numbers("number", key=True),
    *texts("namespace", "resource"),
    *numbers("since", "until"),
    *texts("reason"),
)

# Quota predicates, and the scope sets that each one matches.
matches = cluster_table("matches", *texts("predicate", "resource", "scopes", key=True), *numbers("matched"))

namespaces = cluster_table(
    "namespaces",
    *texts("namespace", key=True),
    *numbers("latest_at", "due", "serial", "changed_by"),
    *texts("figures"),
    *numbers("pending_at", "marked_at"),
    Index("namespaces_due", "cluster_id", "due"),
    clustered=False,
)

# The judge's open episodes at a moment: the places from which a namespace can be taken up again.
marks = cluster_table(
    "marks", *texts("namespace", key=True), *numbers("at", key=True), *texts("state"), clustered=False
)

# `state` is empty where the object is simply the one in the entry at `position`.
versions = cluster_table(
    "versions", *texts("namespace", "object", key=True), *numbers("at", key=True), *numbers("position"), *texts("state")
)

charges = cluster_table(
    "stored_charges",
    *texts("namespace", key=True),
    *numbers("serial", key=True),
    *texts("resource", "name", "uid"),
    *numbers("since", "until", "opened_at", "closed_at", "opened_by", "closed_by"),
    *texts("status", "cost", "amounts", "scopes"),
    *numbers("expires", "lingers"),
    *texts("labels", "owner", "spec", "predicate", "limits"),
    Index("charges_by_end", "cluster_id", "namespace", "closed_at"),
    clustered=False,
)

doubts = cluster_table(
    "doubts",
    *texts("namespace", key=True),
    *numbers("serial", key=True),
    *texts("resource", "name", "aspect", "scopes", "reason"),
    *numbers("since", "until", "opened_at", "closed_at", "withdrawn", "position"),
    Index("doubts_by_end", "cluster_id", "namespace", "closed_at"),
)

anchors = cluster_table(
    "anchors", *texts("namespace", key=True), *numbers("at", "serial", key=True), *texts("resources")
)

denials = cluster_table(
    "stored_denials",
    *texts("namespace", key=True),
    *numbers("at", "position", key=True),
    *texts("type", "resource", "name", "operation", "workload", "actor", "reason", "quota", "message"),
    clustered=False,
)

findings = cluster_table(
    "stored_findings",
    *texts("namespace", "id", key=True),
    *texts("quota", "kind", "cause"),
    *numbers("since", "until", "closed_at", "count"),
    *texts("amounts", "numbers", "evidence", "subjects", "reasons"),
    *numbers("confirmed"),
    clustered=False,
)

BY_NAMESPACE = (namespaces, marks, versions, charges, doubts, anchors, denials, findings)
