"""The batches of a cluster as its chunk and retraction entries describe them, and the time that they vouch for."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace

import msgspec
from sqlalchemy import ColumnElement, func, select

from ledger.coverage.spans import Coverage, Gap
from ledger.coverage.vouching import Summary, Vouching
from ledger.journal.batches import Chunk, Retraction
from ledger.journal.database import in_slices
from ledger.journal.observations import CHUNK, Entry
from ledger.journal.schema import select_columns
from ledger.store import tables
from ledger.store.store import Store, own
from ledger.times import FOREVER

# Once this many batches have changed since the stored summary, another is stored.
_MOST_RECENT = 64
_decode_vouching = msgspec.json.Decoder(Vouching).decode
_decode_summary = msgspec.json.Decoder(Summary).decode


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


def read_batches(store: Store, after_position: int = -1) -> dict[int, BatchRecord]:
    return _read(store, tables.batches.c.position > after_position)


def read_batch(store: Store, number: int) -> BatchRecord | None:
    return _read(store, tables.batches.c.batch == number).get(number)


def _read(store: Store, wanted: ColumnElement[bool]) -> dict[int, BatchRecord]:
    rows = store.run(select_columns(tables.batches, _COLUMNS).where(own(tables.batches), wanted)).mappings()
    batches = (BatchRecord(**{**row, "vouches": _decode_vouching(row["vouches"])}) for row in rows)
    return {batch.batch: batch for batch in sorted(batches, key=lambda batch: batch.batch)}


def with_chunk(batch: BatchRecord | None, number: int, chunk: Chunk, position: int) -> BatchRecord:
    if batch is None:
        vouches = Vouching(chunk.source, chunk.join)
        batch = BatchRecord(number, chunk.source, chunk.origin, chunk.by, chunk.recorded, 0, 0, 0, vouches)
    repeated = batch.repeated + sum(last - first + 1 for first, last in chunk.repeats)
    entries = batch.entries + chunk.entries
    return replace(batch, entries=entries, repeated=repeated, position=position, vouches=batch.vouches.extended(chunk))


def with_entry(batch: BatchRecord | None, entry: Entry) -> BatchRecord:
    """After a chunk or a retraction."""
    if entry.type == CHUNK:
        return with_chunk(batch, entry.batch, msgspec.json.decode(entry.detail, type=Chunk), entry.position)
    if batch is None:
        raise LookupError(f"a retraction of batch {entry.batch}")
    undo = msgspec.json.decode(entry.detail, type=Retraction)
    return replace(batch, position=entry.position, retracted_at=undo.recorded, retracted_by=undo.by, reason=undo.reason)


def save_batches(store: Store, batches: Iterable[BatchRecord]) -> None:
    table = tables.batches
    for some in in_slices(list(batches)):
        store.run(table.delete().where(own(table), table.c.batch.in_([batch.batch for batch in some])))
        stored = (vars(batch) | {"vouches": msgspec.json.encode(batch.vouches).decode()} for batch in some)
        store.insert(table, _COLUMNS, (list(row.values()) for row in stored))


def save_summary(store: Store, position: int, summary: Summary) -> None:
    table = tables.summaries
    store.run(table.delete().where(own(table), table.c.position > 0))
    store.insert(table, ("position", "summary"), [(position, msgspec.json.encode(summary).decode())])


def vouchings_of(batches: Iterable[BatchRecord]) -> dict[int, Vouching]:
    return {batch.batch: batch.vouches for batch in batches if not batch.retracted_at}


class Vouchers:
    """All of a cluster's batches, as a summary and the few that have changed since. Good until a rebuild."""

    def __init__(self, store: Store, *, summarised: bool = True) -> None:
        self._load(store, FOREVER if summarised else 0)

    def _load(self, store: Store, latest: int) -> None:
        table = tables.summaries
        query = select(table.c.position, table.c.summary).where(own(table), table.c.position <= latest)
        position, text = store.run(query.order_by(table.c.position.desc()).limit(1)).first() or (0, "{}")
        self._summary, self._recent = _decode_summary(text), dict[int, BatchRecord]()
        self.catch_up(store, position)

    def catch_up(self, store: Store, after_position: int) -> None:
        changed = read_batches(store, after_position)
        self._recent |= changed
        if any(map(self._outdates_the_summary, changed.values())):
            self._load(store, 0)

    def _outdates_the_summary(self, batch: BatchRecord) -> bool:
        """A log that was merged into it may go on, and turn out to be damaged."""
        return self._summary.has_merged(batch.batch) and not (batch.vouches.is_plain or batch.retracted_at)

    def get(self, store: Store, number: int) -> BatchRecord | None:
        return self._recent.get(number) or (read_batch(store, number) if number <= store.cluster.batches else None)

    def summary(self) -> Summary:
        return self._summary.including(vouchings_of(self._recent.values()))

    def coverage(self) -> Coverage:
        return Coverage(self.summary().vouchings)

    def coverage_with(self, store: Store, batch: BatchRecord) -> Coverage:
        if self._outdates_the_summary(batch):
            self._load(store, 0)
        return Coverage(self._summary.including(vouchings_of((self._recent | {batch.batch: batch}).values())).vouchings)

    def save(self, store: Store, batch: BatchRecord) -> None:
        save_batches(store, [batch])
        self._recent[batch.batch] = batch
        self.sum_up(store, batch.position)

    def sum_up(self, store: Store, position: int) -> None:
        if len(self._recent) >= _MOST_RECENT:
            self._summary, self._recent = self.summary(), {}
            save_summary(store, position, self._summary)


def save_gaps(store: Store, gaps: list[Gap], stored: list[Gap]) -> None:
    """In place of the `stored` ones, of which the first are often the same."""
    table, same = tables.gaps, 0
    while same < min(len(gaps), len(stored)) and gaps[same] == stored[same]:
        same += 1
    if same < len(stored):
        store.run(table.delete().where(own(table), table.c.number >= same))
    store.insert(table, ("number", *Gap._fields), ((number, *gap) for number, gap in enumerate(gaps[same:], same)))


def count_gaps(store: Store, namespaces: Collection[str] | None) -> int:
    """Those that have ended since the books began, and that touch these namespaces, or any."""
    table = tables.gaps
    ended = (table.c.until < FOREVER, table.c.until > store.cluster.pruned_before)
    counts = store.run(select(table.c.namespace, func.count()).where(own(table), *ended).group_by(table.c.namespace))
    return sum(count for name, count in counts if namespaces is None or not name or name in namespaces)
