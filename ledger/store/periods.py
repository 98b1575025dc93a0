"""What many namespaces held and how well that is known, in a period that includes both of its ends."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from operator import attrgetter
from typing import Any, TypeVar

from sqlalchemy import ColumnElement, Select, Table, case, func, select

from ledger.coverage.doubts import ALL_KINDS, Anchor, Doubt
from ledger.fold.charges import Charge
from ledger.fold.state import Denial
from ledger.journal.database import in_slices
from ledger.journal.observations import CLUSTER_WIDE
from ledger.journal.schema import select_columns
from ledger.quota.objects import NAMESPACES
from ledger.quota.refusals import EXCEEDED
from ledger.quota.shared import SHARED_KINDS
from ledger.store import tables
from ledger.store.records import CHARGE_COLUMNS, DOUBT_COLUMNS, charge_from
from ledger.store.store import Store, own
from ledger.times import BEGINNING, FOREVER

# None stands for every namespace.
Names = Collection[str] | None
_Record = TypeVar("_Record", Charge, Doubt)


def read_shared_quotas(store: Store, since: int = BEGINNING, until: int = FOREVER) -> dict[str, list[Charge]]:
    """By key, the versions that were seen whole, oldest first."""
    return _grouped("key", _governing(store, [CLUSTER_WIDE], SHARED_KINDS, since, until))


def read_lives(store: Store, names: Names, since: int = BEGINNING, until: int = FOREVER) -> dict[str, list[Charge]]:
    """By name, the versions of each namespace itself that were seen whole, oldest first."""
    return _grouped("namespace", _governing(store, names, [NAMESPACES], since, until))


def read_charges(store: Store, names: Names, since: int, until: int) -> list[Charge]:
    """With those that ended at the start."""
    query = select_columns(tables.charges, CHARGE_COLUMNS)
    return list(map(charge_from, _rows(store, tables.charges, names, query.where(*_standing(since - 1, until)))))


def read_holdings(store: Store, names: Names, since: int, until: int) -> Iterator[Any]:
    """The namespace, resource, scopes and cost of the charges that stood still throughout, and how many are alike."""
    c = tables.charges.c
    alike = select(c.namespace, c.resource, c.scopes, c.cost, c.expires <= since)
    query = alike.add_columns(func.count()).where(*_standing(since, until), ~_moving(since, until))
    return _rows(store, tables.charges, names, query.group_by(*alike.selected_columns[:4], c.expires))


def read_moves(store: Store, names: Names, since: int, until: int) -> Iterator[Any]:
    """The same of each other charge, and then its start, end and expiry, and the position that was seen to open it."""
    c = tables.charges.c
    seen_by = case((c.opened_at == c.since, c.opened_by), else_=0)
    query = select(c.namespace, c.resource, c.scopes, c.cost, c.since, c.until, c.expires, seen_by)
    return _rows(store, tables.charges, names, query.where(*_standing(since, until), _moving(since, until)))


def read_extents(store: Store, names: Names, since: int, until: int) -> dict[str, tuple[int, int]]:
    """When the first charge of each namespace that held any began, and when its last ended."""
    c = tables.charges.c
    query = select(c.namespace, func.min(c.since), func.max(c.until)).where(*_standing(since, until))
    return {
        name: (first, last) for name, first, last in _rows(store, tables.charges, names, query.group_by(c.namespace))
    }


def read_doubts(store: Store, names: Names, since: int, resource: str | None = None) -> dict[str, list[Doubt]]:
    c = tables.doubts.c
    query = select_columns(tables.doubts, DOUBT_COLUMNS).where(
        c.closed_at > since, *[c.resource == resource] * bool(resource)
    )
    return _grouped("namespace", (Doubt(*row) for row in _rows(store, tables.doubts, names, query)))


def read_anchors(store: Store, names: Names, since: int, until: int, resource: str = "") -> dict[str, list[Anchor]]:
    """Oldest first. Of those outside the period, only the nearest for each list of kinds can bear on it."""
    c, found = tables.anchors.c, defaultdict(set)
    place = case((c.at < since, BEGINNING), (c.at > until, FOREVER), else_=c.at).label("place")
    query = select(c.namespace, c.resources, place, func.min(c.at), func.max(c.at)).group_by(
        c.namespace, c.resources, "place"
    )
    query = query.where((c.resources == ALL_KINDS) | c.resources.contains(resource)) if resource else query
    for name, resources, where, first, last in _rows(store, tables.anchors, names, query):
        found[name].add(Anchor(first if where == FOREVER else last, tuple(resources.split())))
    return {name: sorted(anchors) for name, anchors in found.items()}


def read_refusals(
    store: Store, names: Names, quotas: Collection[str], since: int, until: int
) -> list[tuple[str, Denial]]:
    """For lack of room under quotas of these names, each with its namespace."""
    table, c = tables.denials, tables.denials.c
    query = select_columns(table, ("namespace", *Denial._fields)).where(
        c.at.between(since, until), c.reason == EXCEEDED
    )
    return [(name, Denial._make(rest)) for name, *rest in _rows(store, table, names, query) if rest[-2] in quotas]


def _governing(store: Store, names: Names, resources: Collection[str], since: int, until: int) -> list[Charge]:
    table = tables.charges
    query = select_columns(table, CHARGE_COLUMNS).where(tables.HAS_SPEC, table.c.resource.in_(resources))
    charges = map(charge_from, _rows(store, table, names, query.where(*_standing(since, until))))
    return sorted(charges, key=attrgetter("since", "serial"))


def _standing(since: int, until: int) -> tuple[ColumnElement[bool], ...]:
    c = tables.charges.c
    return c.closed_at > since, c.until > since, c.since <= until, c.since < c.until


def _moving(since: int, until: int) -> ColumnElement[bool]:
    c = tables.charges.c
    return (c.since > since) | (c.until <= until) | c.expires.between(since + 1, until)


def _rows(store: Store, table: Table, names: Names, query: Select[*tuple[Any, ...]]) -> Iterator[Any]:
    query = query.where(own(table))
    if names is None:
        yield from store.run(query).all()
    for some in in_slices(sorted(names or ())):
        yield from store.run(query.where(table.c.namespace.in_(some))).all()


def _grouped(field: str, records: Iterable[_Record]) -> dict[str, list[_Record]]:
    grouped = defaultdict(list)
    for record in records:
        grouped[getattr(record, field)].append(record)
    return dict(grouped)
