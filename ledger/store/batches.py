"""The batches of a cluster as its chunk and retraction entries describe them, and which entries still count."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import msgspec
from sqlalchemy import func, select

from ledger.coverage.spans import Coverage, Gap, Vouching
from ledger.journal.batches import Chunk, Retraction
from ledger.journal.database import in_slices
from ledger.journal.observations import CHUNK, CLUSTER_WIDE, RETRACTION, Entry
from ledger.journal.schema import journal, select_columns
from ledger.store.store import Store, own
from ledger.times import FOREVER

_decode_vouching = msgspec.json.Decoder(Vouching).decode


@dataclass(frozen=True)
class BatchRecord:
    """`entries` were new with this batch and `repeated` were there before. `retracted_at` is 0 while it counts."""

    batch: int
    source: str
    origin: str
    by: str
    recorded: int
    entries: int
    repeated: int
    position: int
    vouches: Vouching
    retracted_at: int = 0
    retracted_by: str = ""
    reason: str = ""


_COLUMNS = tuple(BatchRecord.__dataclass_fields__)


def read_batches(store: Store, after_position: int = 0) -> dict[int, BatchRecord]:
    table = store.tables.batches
    query = select_columns(table, _COLUMNS).where(own(table), table.c.position > after_position)
    rows = store.run(query.order_by(table.c.batch)).mappings()
    return {row["batch"]: BatchRecord(**{**row, "vouches": _decode_vouching(row["vouches"])}) for row in rows}


def coverage_of(batches: Iterable[BatchRecord]) -> Coverage:
    return Coverage(batch.vouches for batch in batches if not batch.retracted_at)


def with_chunk(batch: BatchRecord | None, number: int, chunk: Chunk, position: int) -> BatchRecord:
    if batch is None:
        vouches = Vouching(chunk.source, chunk.join)
        batch = BatchRecord(number, chunk.source, chunk.origin, chunk.by, chunk.recorded, 0, 0, 0, vouches)
    repeated = batch.repeated + sum(last - first + 1 for first, last in chunk.repeats)
    entries = batch.entries + chunk.entries
    return replace(batch, entries=entries, repeated=repeated, position=position, vouches=batch.vouches.extended(chunk))


def save_batches(store: Store, batches: Iterable[BatchRecord]) -> None:
    table = store.tables.batches
    for batch in batches:
        store.run(table.delete().where(own(table), table.c.batch == batch.batch))
        stored = vars(batch) | {"vouches": msgspec.json.encode(batch.vouches).decode()}
        store.insert(table, list(stored), [list(stored.values())])


def save_gaps(store: Store, coverage: Coverage) -> None:
    store.clear(store.tables.gaps)
    store.insert(store.tables.gaps, ("number", *Gap._fields), ((n, *gap) for n, gap in enumerate(coverage.gaps)))


def count_gaps(store: Store, namespace: str | None) -> int:
    """Those that have ended, and that touch the namespace."""
    table = store.tables.gaps
    query = select(func.count()).where(own(table), table.c.until < FOREVER)
    return int(store.run(query if namespace is None else query.where(table.c.namespace.in_(["", namespace]))).scalar())


def rebuild_batches(store: Store) -> dict[int, BatchRecord]:
    """Project the batches, and the entries that no longer count, from the journal alone."""
    batches: dict[int, BatchRecord] = {}
    for entry in _bookkeeping(store):
        if entry.type == CHUNK:
            chunk = msgspec.json.decode(entry.detail, type=Chunk)
            batches[entry.batch] = with_chunk(batches.get(entry.batch), entry.batch, chunk, entry.position)
        else:
            undo = msgspec.json.decode(entry.detail, type=Retraction)
            batches[undo.batch] = replace(
                batches[undo.batch],
                position=entry.position,
                retracted_at=undo.recorded,
                retracted_by=undo.by,
                reason=undo.reason,
            )
    store.clear(store.tables.batches, store.tables.voided)
    save_batches(store, batches.values())
    if retracted := {number for number, batch in batches.items() if batch.retracted_at}:
        _void(store, retracted)
    return batches


def _bookkeeping(store: Store) -> Iterator[Entry]:
    wanted = select(journal.c.position).where(
        own(journal), journal.c.namespace == CLUSTER_WIDE, journal.c.type.in_([CHUNK, RETRACTION])
    )
    for some in in_slices(sorted(store.run(wanted).scalars())):
        yield from store.entries_at(some).values()


def _void(store: Store, retracted: set[int]) -> None:
    """An entry counts while any batch that holds it is not retracted, be that its own or one that repeated it."""
    chunks = [(e.batch, msgspec.json.decode(e.detail, type=Chunk)) for e in _bookkeeping(store) if e.type == CHUNK]
    held = select(journal.c.position).where(own(journal), journal.c.batch.in_(retracted), journal.c.type != RETRACTION)
    voided = sorted(store.run(held).scalars())
    alive: set[int] = set()
    for number, chunk in chunks:
        for first, last in chunk.repeats if number not in retracted else ():
            alive.update(voided[bisect_right(voided, first - 1) : bisect_right(voided, last)])
    store.insert(store.tables.voided, ["position"], ([position] for position in voided if position not in alive))


def revive(store: Store, positions: Sequence[int]) -> list[tuple[str, int]]:
    """Let entries that only retracted batches held count again. Returns the namespace and time of each."""
    voided, revived = store.tables.voided, []
    same = (journal.c.cluster_id == voided.c.cluster_id, journal.c.position == voided.c.position)
    for some in in_slices(positions):
        here = (own(voided), voided.c.position.in_(some))
        revived += store.run(select(journal.c.namespace, journal.c.at).where(*here, *same)).all()
        store.run(voided.delete().where(*here))
    return revived
