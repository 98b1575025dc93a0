"""Bringing projections that were built beside the live ones up to date, by doing again what the recorders did."""

import msgspec

from ledger.errors import LedgerError
from ledger.journal.batches import Chunk, in_ranges
from ledger.journal.observations import BOOKKEEPING, CHUNK, Entry
from ledger.recording.locked_cluster import LockedCluster
from ledger.recording.projector import Reopened
from ledger.store.voiding import revive, void


def catch_up(locked: LockedCluster, size: int) -> None:
    """Take whole chunks that follow the store's head, up to about `size` entries, and move that head past them."""
    store, cluster = locked.store, locked.store.cluster
    fresh: list[Entry] = []
    in_chunk: list[Entry] = []
    reopened, reached = Reopened(), cluster.position
    for entry in store.reader.stream(store.connection, after=cluster.position):
        if entry.type not in BOOKKEEPING:
            in_chunk.append(entry)
            continue
        if entry.type == CHUNK:
            chunk = msgspec.json.decode(entry.detail, type=Chunk)
            # What it revives has to be read from the journal, and so must lie before the head.
            if any(last > cluster.position for _, last in chunk.repeats):
                break
            fresh += _take_chunk(locked, entry, chunk, in_chunk, reopened)
        in_chunk, reached = [], entry.position
        if reached - cluster.position >= size:
            break
    locked.project(fresh, reopened, locked.coverage, reached)
    locked.move_head(reached)
    locked.judge_shared()


def _take_chunk(
    locked: LockedCluster, closing: Entry, chunk: Chunk, entries: list[Entry], reopened: Reopened
) -> list[Entry]:
    """Returns those of its entries that count."""
    store, step = locked.store, locked.foresee(closing.batch, chunk, closing.position)
    locked.accept(step)
    if step.batch.retracted_at or chunk.deferred:
        void(store, [entry.position for entry in [*entries, *[closing] * bool(step.batch.retracted_at)]])
        return []
    revived = revive(store, in_ranges(chunk.repeats))
    if any(at < store.cluster.pruned_before for at in [*(at for _, at in revived), *(entry.at for entry in entries)]):
        raise LedgerError(f"evidence for the time to be pruned reached cluster {store.cluster.name}: archive it again")
    reopened.add([*step.reopened, *revived])
    return entries
