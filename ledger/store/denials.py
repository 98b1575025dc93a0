"""The refused requests."""

from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, case, func, select

from ledger.fold.state import Denial
from ledger.journal.observations import REFUSAL, Entry
from ledger.journal.schema import select_columns
from ledger.store import tables
from ledger.store.namespace import NamespaceStore, here
from ledger.store.store import Store, own

_ALIKE = ("workload", "resource", "operation", "reason", "quota")


class DenialGroup(NamedTuple):
    """One workload's refusals for one reason, or else one object's. `at` is the time of the latest."""

    name: str
    workload: str
    resource: str
    operation: str
    reason: str
    quota: str
    times: int
    since: int
    at: int


def read_denials(stored: NamespaceStore, since: int, until: int) -> list[Denial]:
    """Oldest first."""
    table = tables.denials
    query = select_columns(table, Denial._fields).where(here(table), table.c.at.between(since, until))
    return list(map(Denial._make, stored.run(query.order_by(table.c.at, table.c.position))))


def group_denials(stored: NamespaceStore, since: int, until: int) -> list[DenialGroup]:
    table = tables.denials
    # A controller retries under a new name each time.
    name = case((table.c.workload == "", table.c.name), else_="").label("name")
    wanted = (here(table), table.c.at.between(since, until))
    rows = select_columns(table, ("at", *_ALIKE)).add_columns(name).where(*wanted).subquery()
    keys = [rows.c[column] for column in ("name", *_ALIKE)]
    query = select(*keys, func.count(), func.min(rows.c.at), func.max(rows.c.at)).group_by(*keys)
    return list(map(DenialGroup._make, stored.run(query)))


def latest_of(stored: NamespaceStore, group: DenialGroup) -> Entry:
    table = tables.denials
    position = stored.run(select(func.max(table.c.position)).where(*_within(table, group, group.at))).scalar()
    return stored.entries_at([position])[position]


def first_of(stored: NamespaceStore, group: DenialGroup, since: int) -> int:
    """When it was first refused from a moment on, which is not after its latest refusal."""
    table = tables.denials
    return int(stored.run(select(func.min(table.c.at)).where(*_within(table, group, since))).scalar())


def events_of(stored: NamespaceStore, group: DenialGroup) -> list[Entry]:
    """Those of its refusals that are known from a controller's Events."""
    table = tables.denials
    query = select(table.c.position).where(*_within(table, group, group.since), table.c.type == REFUSAL)
    return list(stored.entries_at(stored.run(query).scalars().all()).values())


def _within(table: Table, group: DenialGroup, since: int) -> list[ColumnElement[bool]]:
    same = (table.c[column] == getattr(group, column) for column in (*_ALIKE, *["name"] * (not group.workload)))
    return [here(table), table.c.at.between(since, group.at), *same]


def count_denials(store: Store) -> dict[tuple[str, ...], int]:
    """By namespace, quota and reason."""
    table = tables.denials
    alike = (table.c.namespace, table.c.quota, table.c.reason)
    rows = store.run(select(*alike, func.count()).where(own(table)).group_by(*alike))
    return {tuple(names): count for *names, count in rows}
