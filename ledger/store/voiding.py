"""Which entries don't count. One does while any batch that holds it does, be that its own or one that repeated it."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

import msgspec
from sqlalchemy import func, select

from ledger.journal.batches import Chunk
from ledger.journal.database import in_slices
from ledger.journal.observations import CHUNK, Entry
from ledger.journal.schema import journal
from ledger.store import tables
from ledger.store.store import Store, own

_VOIDED = select(tables.voided.c.position).where(own(tables.voided))


def has_voided(store: Store) -> bool:
    return store.run(_VOIDED.limit(1)).first() is not None


def tally_voided(store: Store) -> tuple[int, int]:
    """How many there are, and the sum of their positions: enough to see that they changed."""
    query = select(func.count(), func.sum(tables.voided.c.position)).where(own(tables.voided))
    count, total = store.run(query).one()
    return count, int(total or 0)


def voided_among(store: Store, positions: Sequence[int]) -> set[int]:
    queries = (_VOIDED.where(tables.voided.c.position.in_(some)) for some in in_slices(positions))
    return {position for query in queries for position in store.run(query).scalars()}


def void(store: Store, positions: Iterable[int]) -> None:
    store.insert(tables.voided, ["position"], ([position] for position in positions))


def revive(store: Store, positions: Sequence[int]) -> list[tuple[str, int]]:
    """Let any of these entries count that didn't. Returns the namespace and time of each."""
    voided, revived = tables.voided, []
    for some in in_slices(sorted(voided_among(store, positions))):
        places = select(journal.c.namespace, journal.c.at).where(own(journal), journal.c.position.in_(some))
        revived += store.run_on_journal(places).all()
        store.run(voided.delete().where(own(voided), voided.c.position.in_(some)))
    return revived


def last_bearing_on(bookkeeping: Iterable[Entry], position: int) -> int:
    """How far a chain must be read to know which of the entries up to a position count."""
    first_of: dict[int, int] = {}
    deferred_from: dict[int, int] = {}
    reaches, any_retracted = list[tuple[int, int]](), False
    for entry in bookkeeping:
        if entry.type != CHUNK:
            reaches.append((first_of.get(entry.batch, 0), entry.position))
            any_retracted = True
            continue
        chunk = msgspec.json.decode(entry.detail, type=Chunk)
        first_of.setdefault(entry.batch, first := entry.position - chunk.entries)
        if chunk.deferred:
            deferred_from.setdefault(entry.batch, first)
        elif entry.batch in deferred_from:
            reaches.append((deferred_from.pop(entry.batch), entry.position))
        if any_retracted and chunk.repeats:
            reaches.append((min(chunk.repeats)[0], entry.position))
    for earliest, deciding in sorted(reaches):
        position = max(position, deciding) if 0 < position >= earliest else position
    return position


def void_afresh(store: Store, bookkeeping: Iterable[Entry], retracted: Collection[int]) -> None:
    """From all of the chain's chunks, in order."""
    uncounted: dict[int, list[int]] = defaultdict(list)
    repeats: list[tuple[int, int]] = []
    for entry in (entry for entry in bookkeeping if entry.type == CHUNK):
        chunk = msgspec.json.decode(entry.detail, type=Chunk)
        if entry.batch in retracted or chunk.deferred:
            first = max(entry.position - chunk.entries, store.cluster.pruned_position + 1)
            uncounted[entry.batch] += range(first, entry.position + (entry.batch in retracted))
        else:
            uncounted.pop(entry.batch, None)
            repeats += chunk.repeats
    voided = sorted(position for positions in uncounted.values() for position in positions)
    alive = {one for first, last in repeats for one in voided[bisect_left(voided, first) : bisect_right(voided, last)]}
    void(store, (position for position in voided if position not in alive))
