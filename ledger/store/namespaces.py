"""The list of a cluster's namespaces, and what each one's row says of it."""

from collections.abc import Sequence
from typing import NamedTuple

from sqlalchemy import ColumnElement, Table, bindparam, exists, select

from ledger.journal.database import in_slices
from ledger.journal.observations import CLUSTER_WIDE, EVERY_NAMESPACE
from ledger.quota.objects import QUOTAS
from ledger.quota.refusals import OTHER
from ledger.quota.shared import SHARED_KINDS
from ledger.store import tables
from ledger.store.records import Bookmark
from ledger.store.store import Store, own
from ledger.times import FOREVER


class Signs(NamedTuple):
    """What is or was wrong in a namespace, gravest first."""

    open_finding: bool
    refusal: bool
    recent_finding: bool


def read_namespaces(store: Store, holding: str | None = None) -> list[str]:
    """Every one that an entry names, or those in which an object with this key was seen or refused."""
    table, versions, denials = tables.namespaces, tables.versions, tables.denials
    query = select(table.c.namespace).where(own(table), table.c.namespace.not_in([CLUSTER_WIDE, EVERY_NAMESPACE]))
    if holding:
        seen = _has(table, versions, versions.c.object == holding)
        query = query.where(seen | _has(table, denials, denials.c.name == holding.partition("/")[2]))
    return list(store.run(query.order_by(table.c.namespace)).scalars())


def read_latest(store: Store) -> dict[str, int]:
    """The last moment at which anything happened in each."""
    c = tables.namespaces.c
    query = select(c.namespace, c.latest_at).where(own(tables.namespaces))
    return dict(store.run(query.where(c.namespace.not_in([CLUSTER_WIDE, EVERY_NAMESPACE]))).all())


def read_figures(store: Store, namespace: str | None = None) -> dict[str, str]:
    """By namespace, as the text that `figures_from` reads."""
    table = tables.namespaces
    query = select(table.c.namespace, table.c.figures).where(own(table))
    return dict(store.run(query if namespace is None else query.where(table.c.namespace == namespace)).all())


def read_signs(store: Store, since: int, until: int) -> dict[str, Signs]:
    table, findings, denials = tables.namespaces, tables.findings, tables.denials
    query = select(
        table.c.namespace,
        _has(table, findings, findings.c.since <= until, findings.c.until > until),
        _has(
            table,
            denials,
            denials.c.reason != OTHER,
            denials.c.at.between(since, until),
            denials.c.namespace != CLUSTER_WIDE,
        ),
        _has(table, findings, findings.c.since <= until, findings.c.until >= since),
    ).where(own(table))
    return {name: Signs(*map(bool, signs)) for name, *signs in store.run(query)}


def with_changed_quotas(store: Store, since: int) -> list[str]:
    """Not those that a shared quota generates, whose limits move all the time."""
    table, charges = tables.namespaces, tables.charges
    labels = (kind.part_label for kind in SHARED_KINDS.values() if kind.part_label)
    own_limits = (~charges.c.labels.contains(f'"{label}"') for label in labels)
    changed = _has(
        table, charges, charges.c.closed_at.between(since, FOREVER - 1), charges.c.resource == QUOTAS, *own_limits
    )
    return list(store.run(select(table.c.namespace).where(own(table), changed)).scalars())


def has_open_doubts(store: Store) -> bool:
    table, doubts = tables.namespaces, tables.doubts
    in_doubt = _has(table, doubts, doubts.c.closed_at == FOREVER, doubts.c.until == FOREVER)
    return store.run(select(table.c.namespace).where(own(table), in_doubt).limit(1)).first() is not None


def changed_after(store: Store, position: int) -> list[str]:
    return list(store.run(_prepared.changed, position=position).scalars())


def waiting_since(store: Store, since: int) -> list[str]:
    """Those to judge again, now that a live source has caught up from a moment on."""
    return list(store.run(_prepared.waiting, since=since).scalars()) if since < FOREVER else []


def read_bookmarks(store: Store, names: Sequence[str] | None, due_by: int) -> dict[str, Bookmark]:
    """Of the named namespaces and those that time alone has changed, or with no `names` of all."""
    rows = store.run(_prepared.bookmarks if names is None else _prepared.due, horizon=due_by).all()
    for some in in_slices(names or ()):
        rows += store.run(_prepared.named, names=some).all()
    return {row.namespace: Bookmark(row.latest_at, row.serial) for row in rows}


def _has(namespaces: Table, table: Table, *conditions: ColumnElement[bool]) -> ColumnElement[bool]:
    return exists().where(own(table), table.c.namespace == namespaces.c.namespace, *conditions)


class _Prepared:
    def __init__(self) -> None:
        c = tables.namespaces.c
        names = select(c.namespace).where(own(tables.namespaces))
        self.changed = names.where(c.changed_by > bindparam("position"))
        self.waiting = names.where(c.pending_at >= bindparam("since"))
        self.bookmarks = names.add_columns(c.latest_at, c.serial)
        self.due = self.bookmarks.where(c.due <= bindparam("horizon"))
        self.named = self.bookmarks.where(c.namespace.in_(bindparam("names", expanding=True)))


_prepared = _Prepared()
