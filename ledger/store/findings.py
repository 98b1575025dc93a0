"""The findings, as the judge left them."""

from collections.abc import Iterator

from ledger.fold.charges import Charge
from ledger.journal.observations import read_part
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


def find_disputes(store: Store, quota: Charge, since: int, until: int) -> Iterator[tuple[str, list[str], int, int]]:
    """A shared quota's unconfirmed miscounts in a period: the namespace, the names, and from when until when."""
    for one in find_findings(store, since + 1, until, quota=quota.name, shared=quota.resource):
        if not one.confirmed:
            yield one.namespace, list(read_part(one.amounts)), one.since, one.until


def keep_only_findings(store: Store, ids: list[str], since: int) -> None:
    """For a ledger in memory, whose findings an earlier look has borne out."""
    table = tables.findings
    store.run(table.delete().where(own(table), table.c.id.not_in(ids)))
    store.run(table.update().where(own(table)).values(since=since))
