"""The batches of a cluster as its chunk and retraction entries describe them, and which entries still count."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from dataclasses import astuple, dataclass, replace

import msgspec
from sqlalchemy import Connection, select

from ledger.coverage.spans import Coverage, Vouching
from ledger.journal.batches import Chunk, Retraction
from ledger.journal.clusters import Cluster
from ledger.journal.database import in_slices, insert_rows
from ledger.journal.entries import EntryReader
from ledger.journal.observations import CHUNK, CLUSTER_WIDE, RETRACTION, Entry
from ledger.journal.schema import journal
from ledger.store import tables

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


def read_batches(connection: Connection, cluster: Cluster, after_position: int = 0) -> dict[int, BatchRecord]:
    table = tables.batches
    query = select(*list(table.columns)[1:]).where(table.c.cluster_id == cluster.id, table.c.position > after_position)
    rows = connection.execute(query.order_by(table.c.batch)).mappings()
    return {row["batch"]: BatchRecord(**{**row, "vouches": _decode_vouching(row["vouches"])}) for row in rows}


def coverage_of(batches: Iterable[BatchRecord]) -> Coverage:
    return Coverage(batch.vouches for batch in batches if not batch.retracted_at)


def read_coverage(connection: Connection, cluster: Cluster) -> Coverage:
    return coverage_of(read_batches(connection, cluster).values())


def with_chunk(batch: BatchRecord | None, number: int, chunk: Chunk, position: int) -> BatchRecord:
    if batch is None:
        vouches = Vouching(chunk.source, chunk.join)
        batch = BatchRecord(number, chunk.source, chunk.origin, chunk.by, chunk.recorded, 0, 0, 0, vouches)
    repeated = batch.repeated + sum(last - first + 1 for first, last in chunk.repeats)
    entries = batch.entries + chunk.entries
    return replace(batch, entries=entries, repeated=repeated, position=position, vouches=batch.vouches.extended(chunk))


def save_batches(connection: Connection, cluster: Cluster, batches: Iterable[BatchRecord]) -> None:
    table = tables.batches
    for batch in batches:
        connection.execute(table.delete().where(table.c.cluster_id == cluster.id, table.c.batch == batch.batch))
        stored = replace(batch, vouches=msgspec.json.encode(batch.vouches).decode())  # type: ignore[arg-type]
        insert_rows(connection, table, [(cluster.id, *astuple(stored))])


def save_gaps(connection: Connection, cluster: Cluster, coverage: Coverage) -> None:
    connection.execute(tables.gaps.delete().where(tables.gaps.c.cluster_id == cluster.id))
    insert_rows(connection, tables.gaps, [(cluster.id, number, *gap) for number, gap in enumerate(coverage.gaps)])


def rebuild_batches(connection: Connection, cluster: Cluster) -> dict[int, BatchRecord]:
    """Project the batches, and the entries that no longer count, from the journal alone."""
    batches: dict[int, BatchRecord] = {}
    for entry in _bookkeeping(connection, cluster):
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
    for table in (tables.batches, tables.voided):
        connection.execute(table.delete().where(table.c.cluster_id == cluster.id))
    save_batches(connection, cluster, batches.values())
    if retracted := {number for number, batch in batches.items() if batch.retracted_at}:
        _void(connection, cluster, retracted)
    return batches


def _bookkeeping(connection: Connection, cluster: Cluster) -> Iterator[Entry]:
    wanted = select(journal.c.position).where(
        journal.c.cluster_id == cluster.id, journal.c.namespace == CLUSTER_WIDE, journal.c.type.in_([CHUNK, RETRACTION])
    )
    reader = EntryReader(cluster.id)
    for some in in_slices(sorted(connection.execute(wanted).scalars())):
        yield from reader.at_positions(connection, some)


def _void(connection: Connection, cluster: Cluster, retracted: set[int]) -> None:
    """An entry counts while any batch that holds it is not retracted, be that its own or one that repeated it."""
    chunks = [
        (e.batch, msgspec.json.decode(e.detail, type=Chunk))
        for e in _bookkeeping(connection, cluster)
        if e.type == CHUNK
    ]
    own = select(journal.c.position).where(
        journal.c.cluster_id == cluster.id, journal.c.batch.in_(retracted), journal.c.type != RETRACTION
    )
    voided = sorted(connection.execute(own).scalars())
    alive: set[int] = set()
    for number, chunk in chunks:
        for first, last in chunk.repeats if number not in retracted else ():
            alive.update(voided[bisect_right(voided, first - 1) : bisect_right(voided, last)])
    insert_rows(connection, tables.voided, [(cluster.id, position) for position in voided if position not in alive])
