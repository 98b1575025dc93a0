"""Refused requests, with the retries of one workload and actor folded into one row."""

from sqlalchemy import select

from ledger.books.history import NamespaceHistory
from ledger.reports.numbers import Row
from ledger.store import tables
from ledger.times import format_time


def read_refusals(history: NamespaceHistory) -> list[Row]:
    """Most refused first. `message` is the latest one."""
    d = tables.denials.c
    query = select(tables.denials).where(
        history.here(tables.denials), d.at >= history.period.since, d.at < history.period.until
    )
    folded: dict[tuple[str, ...], Row] = {}
    for denial in history.connection.execute(query.order_by(d.at, d.position)).all():
        workload = history.workload_of(denial.workload) or f"{denial.resource}/{denial.name}".rstrip("/")
        at = format_time(denial.at)
        first = {
            "cluster": history.cluster.name,
            "namespace": history.namespace,
            "workload": workload,
            "actor": denial.actor or None,
            "reason": denial.reason,
            "quota": denial.quota or None,
            "count": 0,
            "first_at": at,
            "first_position": denial.position,
        }
        row = folded.setdefault((workload, denial.actor, denial.reason, denial.quota), first)
        row.update(count=row["count"] + 1, last_at=at, last_position=denial.position, message=denial.message or None)
    return sorted(folded.values(), key=lambda row: -row["count"])
