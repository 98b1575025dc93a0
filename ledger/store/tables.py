"""The projections' tables. A replay can rebuild every one of them from the entries.

A row says when the entry that opened or closed it happened (`opened_at`, `closed_at`), apart from the period that it
speaks of (`since`, `until`). So a namespace can be wound back to any moment by those two columns alone.

Here `cluster_id` is the cluster's id times its `generation`, which is 1 or -1. A replay files its rows under the other
sign, and so replaces all of them at once by changing that one number.
"""

from typing import Any

from sqlalchemy import Index, Table, text

from ledger.journal.schema import cluster_table, numbers, texts

ALL: list[Table] = []
# A query has to say these in so many words, if it is to use their indexes.
OF_QUOTAS = text("resource = 'resourcequotas'")
HAS_SPEC = text("spec <> ''")


def _table(name: str, *columns: Any, clustered: bool = True) -> Table:
    ALL.append(cluster_table(name, *columns, clustered=clustered))
    return ALL[-1]


batches = _table(
    "stored_batches",
    *numbers("batch", key=True),
    *texts("source", "origin", "by"),
    *numbers("recorded", "entries", "repeated", "position"),
    *texts("vouches"),
    *numbers("retracted_at"),
    *texts("retracted_by", "reason"),
    Index("batches_by_position", "cluster_id", "position"),
)
# What the batches vouched for at a position, summed up so that few of them need be read. At 0, the pruned ones.
summaries = _table("summaries", *numbers("position", key=True), *texts("summary"), clustered=False)
# The entries that no batch counts: it was retracted, or has deferred them.
voided = _table("voided", *numbers("position", key=True))
gaps = _table(
    "stored_gaps",
    *numbers("number", key=True),
    *texts("namespace", "resource"),
    *numbers("since", "until"),
    *texts("reason"),
)
# Quota predicates, and the scope sets that each one matches.
matches = _table("matches", *texts("predicate", "resource", "scopes", key=True), *numbers("matched"))
namespaces = _table(
    "namespaces",
    *texts("namespace", key=True),
    *numbers("latest_at", "due", "serial", "changed_by"),
    *texts("figures"),
    *numbers("pending_at", "marked_at"),
    Index("namespaces_due", "cluster_id", "due"),
    clustered=False,
)
# The judge's open episodes at a moment: the places from which a namespace can be taken up again.
marks = _table("marks", *texts("namespace", key=True), *numbers("at", key=True), *texts("state"), clustered=False)
# `state` is empty where the object is simply the one in the entry at `position`.
versions = _table(
    "versions",
    *texts("namespace", "object", key=True),
    *numbers("at", key=True),
    *numbers("position"),
    *texts("state"),
)
charges = _table(
    "stored_charges",
    *texts("namespace", key=True),
    *numbers("serial", key=True),
    *texts("resource", "name", "uid"),
    *numbers("since", "until", "opened_at", "closed_at", "opened_by", "closed_by"),
    *texts("status", "cost", "amounts", "scopes"),
    *numbers("expires", "lingers"),
    *texts("labels", "owner", "spec", "predicate", "limits"),
    Index("charges_by_end", "cluster_id", "namespace", "closed_at"),
    # The migrations make these partial on PostgreSQL too. Saying so here would have every command load its dialect.
    Index("quota_versions", "cluster_id", "namespace", "name", "since", sqlite_where=OF_QUOTAS),
    Index("governing", "cluster_id", "resource", "namespace", "closed_at", sqlite_where=HAS_SPEC),
    clustered=False,
)
doubts = _table(
    "doubts",
    *texts("namespace", key=True),
    *numbers("serial", key=True),
    *texts("resource", "name", "aspect", "scopes", "reason"),
    *numbers("since", "until", "opened_at", "closed_at", "withdrawn", "position"),
    Index("doubts_by_end", "cluster_id", "namespace", "closed_at"),
)
anchors = _table("anchors", *texts("namespace", key=True), *numbers("at", "serial", key=True), *texts("resources"))
denials = _table(
    "stored_denials",
    *texts("namespace", key=True),
    *numbers("at", "position", key=True),
    *texts("type", "resource", "name", "operation", "workload", "actor", "reason", "quota", "message"),
    clustered=False,
)
# `shared` is the resource of a quota that spans namespaces. Such a finding is not its namespace's judge's.
findings = _table(
    "stored_findings",
    *texts("namespace", "id", key=True),
    *texts("quota", "kind", "cause"),
    *numbers("since", "until", "closed_at", "count"),
    *texts("amounts", "numbers", "evidence", "subjects", "reasons"),
    *numbers("confirmed"),
    *texts("shared"),
    clustered=False,
)
# Of the quotas that span namespaces, each by its key: what was open at a moment, each member and the total at the
# horizon, and who was a member when.
shared_marks = _table("shared_marks", *numbers("at", key=True), *texts("state"), clustered=False)
shares = _table("shares", *texts("quota", "namespace", key=True), *texts("figures", "state"), clustered=False)
memberships = _table(
    "memberships",
    *texts("namespace", "quota", key=True),
    *numbers("since", key=True),
    *texts("name"),
    *numbers("until", "opened_by", "closed_by"),
    *texts("limits", "predicate"),
)
# The pruned entries that an opening balance carries, since a row above names their position. `entry` is JSON.
carried = _table(
    "carried", *texts("namespace", key=True), *numbers("position", key=True), *texts("entry"), clustered=False
)
