"""Findings, one to a line."""

from ledger.books.findings import Finding
from ledger.results import Rows
from ledger.terminal.output import quota_cell, say, show_freshness, show_table
from ledger.times import format_duration, format_time


def show_finding_rows(findings: list[Finding], *, with_cluster: bool = False, indent: str = "") -> None:
    rows = [
        [
            *([f.cluster] if with_cluster else []),
            *(
                f.id,
                f.namespace or "(all)",
                quota_cell(f.quota, f.part_of, shared=f.shared),
                f.kind + (f" x{f.count}" if f.count > 1 else ""),
                f.cause if f.confirmed else f"{f.cause} (unconfirmed)",
                format_time(f.since),
            ),
            "open" if f.until is None else format_duration(f.until - f.since),
        ]
        for f in findings
    ]
    headings = [*(["CLUSTER"] if with_cluster else []), "ID", "NAMESPACE", "QUOTA", "KIND", "CAUSE", "SINCE", "LASTED"]
    show_table(headings, rows, indent)


def show_findings(findings: Rows[Finding], *, has_database: bool) -> None:
    show_finding_rows(findings, with_cluster=len(findings.horizons) > 1)
    if findings and has_database:
        say(f"For what happened and what to do: ledger explain {findings[0].id}")
    show_freshness(findings.horizons)
