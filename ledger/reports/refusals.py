"""Refused requests, with the retries of one workload and actor folded into one row."""

from collections import defaultdict

from ledger.books.history import NamespaceHistory
from ledger.reports.rows import RefusalRow


def refusal_rows(history: NamespaceHistory) -> list[RefusalRow]:
    """Most refused first. `message` is the latest one."""
    alike = defaultdict(list)
    for one in history.denials:
        workload = history.workload_of(one.workload, one.at) or f"{one.resource}/{one.name}".rstrip("/")
        alike[workload, one.actor, one.reason, one.quota].append(one)
    rows = (
        RefusalRow(
            cluster=history.cluster.name,
            namespace=history.namespace,
            workload=workload,
            actor=actor or None,
            reason=reason,
            quota=quota or None,
            count=len(denials),
            first_at=denials[0].at,
            last_at=denials[-1].at,
            first_position=denials[0].position,
            last_position=denials[-1].position,
            message=denials[-1].message or None,
        )
        for (workload, actor, reason, quota), denials in alike.items()
    )
    return sorted(rows, key=lambda row: -row.count)
