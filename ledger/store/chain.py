"""Questions about the whole of the chain that a store stands on."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sqlalchemy import func, select

from ledger.journal.database import in_slices
from ledger.journal.observations import BALANCE, BOOKKEEPING, CLUSTER_WIDE, Entry
from ledger.journal.schema import journal
from ledger.store.store import Store, own
from ledger.times import FOREVER

_EVIDENCE = (own(journal), journal.c.type.not_in(BOOKKEEPING))
_DATED = (own(journal), journal.c.type != BALANCE)


class Extent(NamedTuple):
    """How many entries a namespace has, and the times of its first and last."""

    entries: int
    since: int
    until: int


def extent_of_namespaces(store: Store) -> dict[str, Extent]:
    query = select(journal.c.namespace, func.count(), func.min(journal.c.at), func.max(journal.c.at))
    rows = store.run_on_journal(query.where(own(journal)).group_by(journal.c.namespace))
    return {namespace: Extent(*extent) for namespace, *extent in rows}


def bookkeeping(store: Store, types: Collection[str]) -> Iterator[Entry]:
    """The ledger's own entries of these types, in order."""
    wanted = (own(journal), journal.c.namespace == CLUSTER_WIDE, journal.c.type.in_(types))
    for some in in_slices(sorted(store.run_on_journal(select(journal.c.position).where(*wanted)).scalars())):
        yield from store.entries_at(some).values()


def positions_between(store: Store, since: int, until: int) -> tuple[int, int] | None:
    """The first and last position of the evidence that is dated in a period, both ends included."""
    position = journal.c.position + 0
    query = select(func.min(position), func.max(position)).where(*_EVIDENCE, journal.c.at.between(since, until))
    first, last = store.run_on_journal(query).one()
    return None if first is None else (first, last)


def nth_time(store: Store, since: int, count: int) -> int:
    """When the entry is dated that has so many before it from a moment on, or FOREVER."""
    query = (
        select(journal.c.at).where(own(journal), journal.c.at >= since).order_by(journal.c.at).offset(count).limit(1)
    )
    found = store.run_on_journal(query).scalar()
    return FOREVER if found is None else int(found)


def last_position_before(store: Store, at: int) -> int:
    """Of the entries that are dated before a moment, or 0. A balance is dated at its cut, however late it was made."""
    query = select(func.max(journal.c.position + 0)).where(*_DATED, journal.c.at < at)
    return store.run_on_journal(query).scalar() or 0


def earliest_after(store: Store, position: int) -> int:
    """The earliest time of the entries that follow a position, or FOREVER."""
    query = select(func.min(journal.c.at + 0)).where(*_DATED, journal.c.position > position)
    earliest = store.run_on_journal(query).scalar()
    return FOREVER if earliest is None else int(earliest)


def batches_before(store: Store, at: int) -> set[int]:
    """Those that recorded evidence from before a moment."""
    return set(store.run_on_journal(select(journal.c.batch).where(*_EVIDENCE, journal.c.at < at).distinct()).scalars())
