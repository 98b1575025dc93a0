"""The charges of many namespaces at once."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from sqlalchemy import Select, Table, bindparam, func, select

from ledger.coverage.doubts import Anchor, Doubt
from ledger.fold.charges import Charge, HoldingKey
from ledger.journal.database import in_slices
from ledger.journal.observations import read_part
from ledger.journal.schema import select_columns
from ledger.quota.quotas import parent_of
from ledger.quota.scopes import SCOPED_RESOURCES
from ledger.store import tables
from ledger.store.records import CHARGE_COLUMNS, DOUBT_COLUMNS, ChargePeriod, anchor_from, charge_from
from ledger.store.store import Store, own
from ledger.times import FOREVER

_NAMES: Any = bindparam("names", expanding=True)


@dataclass
class Contents:
    """A namespace's open charges, counted by holding and by when that expires, and how well they are known."""

    alike: dict[tuple[HoldingKey, int], int] = field(default_factory=dict)
    anchors: list[Anchor] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)


def open_charges(store: Store, names: Sequence[str], resources: Sequence[str]) -> Iterator[Charge]:
    for some in in_slices(names):
        yield from map(charge_from, store.run(_prepared.open, names=some, resources=resources))


def read_parent(store: Store, namespace: str, quota: str) -> str | None:
    """The name of the shared quota that generated a ResourceQuota, by its latest version."""
    c = tables.charges.c
    query = select(c.labels).where(own(tables.charges), tables.OF_QUOTAS, c.namespace == namespace, c.name == quota)
    parent = parent_of(read_part(store.run(query.order_by(c.since.desc()).limit(1)).scalar() or ""))
    return parent[1] if parent else None


def read_contents(store: Store, names: Sequence[str]) -> dict[str, Contents]:
    found = {name: Contents() for name in names}
    for some in in_slices(names):
        for name, resource, scopes, cost, expires, count in store.run(_prepared.totals, names=some):
            found[name].alike[HoldingKey(resource, scopes, cost), expires] = count
        for row in store.run(_prepared.anchors, names=some):
            found[row.namespace].anchors.append(anchor_from(row))
        for row in store.run(_prepared.doubts, names=some):
            found[row.namespace].doubts.append(Doubt(*row))
    return found


def read_charge_periods(store: Store, names: Sequence[str]) -> list[tuple[Any, ...]]:
    """Each has the fields of a ChargePeriod. There are too many to make one of each."""
    with store.run(_prepared.periods, names=names) as result:
        return list(result.cursor.fetchall())


def read_scoped_charges(store: Store, namespace: str | None) -> Iterator[Charge]:
    """Those whose scope set is known, a namespace at a time and in the order in which they were opened."""
    table, c = tables.charges, tables.charges.c
    query = select_columns(table, CHARGE_COLUMNS).where(own(table), c.resource.in_(SCOPED_RESOURCES), c.scopes != "")
    query = query if namespace is None else query.where(c.namespace == namespace)
    return map(charge_from, store.run(query.order_by(c.namespace, c.serial)))


class _Prepared:
    def __init__(self) -> None:
        def still_open(table: Table, names: Sequence[str]) -> Select[Any]:
            wanted = (own(table), table.c.namespace.in_(_NAMES), table.c.closed_at == FOREVER)
            return select_columns(table, names).where(*wanted)

        of_kinds = tables.charges.c.resource.in_(bindparam("resources", expanding=True))
        self.open = still_open(tables.charges, CHARGE_COLUMNS).where(of_kinds)
        alike = still_open(tables.charges, ("namespace", "resource", "scopes", "cost", "expires"))
        self.totals = alike.add_columns(func.count()).group_by(*alike.selected_columns)
        named = tables.charges.c.namespace.in_(_NAMES)
        self.periods = select_columns(tables.charges, ChargePeriod._fields).where(own(tables.charges), named)
        self.doubts = still_open(tables.doubts, DOUBT_COLUMNS)
        c = tables.anchors.c
        newest = select(c.namespace, c.resources, func.max(c.at).label("at")).group_by(c.namespace, c.resources)
        self.anchors = newest.where(own(tables.anchors), c.namespace.in_(_NAMES))


_prepared = _Prepared()
