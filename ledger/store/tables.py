"""The projections' tables. A replay can rebuild every one of them from the entries.

A row says when the entry that opened or closed it happened (`opened_at`, `closed_at`), apart from the period that it
speaks of (`since`, `until`). So a namespace can be wound back to any moment by those two columns alone.
"""

from functools import cache
from typing import Any

from sqlalchemy import Index, MetaData, Table

from ledger.journal.schema import cluster_table, metadata, numbers, texts


class Tables:
    """One generation of them. The live one has no name, and is the one that the migrations make and the views read."""

    def __init__(self, generation: str) -> None:
        self.metadata, suffix = (MetaData(), f"_{generation}") if generation else (metadata, "")

        def table(name: str, *columns: Any, clustered: bool = True) -> Table:
            return cluster_table(name + suffix, *columns, clustered=clustered, within=self.metadata)

        self.batches = table(
            "stored_batches",
            *numbers("batch", key=True),
            *texts("source", "origin", "by"),
            *numbers("recorded", "entries", "repeated", "position"),
            *texts("vouches"),
            *numbers("retracted_at"),
            *texts("retracted_by", "reason"),
        )
        # The entries that only retracted batches hold.
        self.voided = table("voided", *numbers("position", key=True))
        self.gaps = table(
            "stored_gaps",
            *numbers("number", key=True),
            *texts("namespace", "resource"),
            *numbers("since", "until"),
            *texts("reason"),
        )
        # Quota predicates, and the scope sets that each one matches.
        self.matches = table("matches", *texts("predicate", "resource", "scopes", key=True), *numbers("matched"))
        self.namespaces = table(
            "namespaces",
            *texts("namespace", key=True),
            *numbers("latest_at", "due", "serial", "changed_by"),
            *texts("figures"),
            *numbers("pending_at", "marked_at"),
            Index(f"namespaces_due{suffix}", "cluster_id", "due"),
            clustered=False,
        )
        # The judge's open episodes at a moment: the places from which a namespace can be taken up again.
        self.marks = table(
            "marks", *texts("namespace", key=True), *numbers("at", key=True), *texts("state"), clustered=False
        )
        # `state` is empty where the object is simply the one in the entry at `position`.
        self.versions = table(
            "versions",
            *texts("namespace", "object", key=True),
            *numbers("at", key=True),
            *numbers("position"),
            *texts("state"),
        )
        self.charges = table(
            "stored_charges",
            *texts("namespace", key=True),
            *numbers("serial", key=True),
            *texts("resource", "name", "uid"),
            *numbers("since", "until", "opened_at", "closed_at", "opened_by", "closed_by"),
            *texts("status", "cost", "amounts", "scopes"),
            *numbers("expires", "lingers"),
            *texts("labels", "owner", "spec", "predicate", "limits"),
            Index(f"charges_by_end{suffix}", "cluster_id", "namespace", "closed_at"),
            clustered=False,
        )
        self.doubts = table(
            "doubts",
            *texts("namespace", key=True),
            *numbers("serial", key=True),
            *texts("resource", "name", "aspect", "scopes", "reason"),
            *numbers("since", "until", "opened_at", "closed_at", "withdrawn", "position"),
            Index(f"doubts_by_end{suffix}", "cluster_id", "namespace", "closed_at"),
        )
        self.anchors = table(
            "anchors", *texts("namespace", key=True), *numbers("at", "serial", key=True), *texts("resources")
        )
        self.denials = table(
            "stored_denials",
            *texts("namespace", key=True),
            *numbers("at", "position", key=True),
            *texts("type", "resource", "name", "operation", "workload", "actor", "reason", "quota", "message"),
            clustered=False,
        )
        self.findings = table(
            "stored_findings",
            *texts("namespace", "id", key=True),
            *texts("quota", "kind", "cause"),
            *numbers("since", "until", "closed_at", "count"),
            *texts("amounts", "numbers", "evidence", "subjects", "reasons"),
            *numbers("confirmed"),
            clustered=False,
        )
        self.by_namespace = (
            self.namespaces, self.marks, self.versions, self.charges, self.doubts, self.anchors, self.denials,
            self.findings,
        )  # fmt: skip


tables_of = cache(Tables)
LIVE = tables_of("")
