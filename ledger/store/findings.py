"""The findings, as the judge left them."""

from ledger.journal.schema import select_columns
from ledger.store import tables
from ledger.store.records import FINDING_COLUMNS, StoredFinding
from ledger.store.store import Store, own


def find_findings(store: Store, since: int | None, until: int | None, **equal: str | None) -> list[StoredFinding]:
    """Those that lasted into a period, oldest first. A filter that is None keeps all."""
    table = tables.findings
    query = select_columns(table, FINDING_COLUMNS).where(own(table))
    query = query.where(*(table.c[column] == value for column, value in equal.items() if value is not None))
    query = query if since is None else query.where(table.c.until >= since)
    query = query if until is None else query.where(table.c.since <= until)
    order = (table.c[column] for column in ("since", "namespace", "quota", "kind", "id"))
    return list(map(StoredFinding._make, store.run(query.order_by(*order))))


def keep_only_findings(store: Store, ids: list[str], since: int) -> None:
    """For a ledger in memory, whose findings an earlier look has borne out."""
    table = tables.findings
    store.run(table.delete().where(own(table), table.c.id.not_in(ids)))
    store.run(table.update().where(own(table)).values(since=since))
