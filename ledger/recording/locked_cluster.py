"""A cluster while a writer holds its lock, with what that writer remembers of it from one commit to the next."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from ledger.coverage.spans import Coverage
from ledger.journal.batches import Chunk
from ledger.journal.chain import seal
from ledger.journal.clusters import save_cluster
from ledger.journal.entries import EntryWriter, find_stored
from ledger.journal.observations import CHUNK, Entry, Observation
from ledger.quota.rules import Rules
from ledger.recording.projector import Projector
from ledger.store.batches import BatchRecord, coverage_of, read_batches, save_batches, save_gaps
from ledger.store.store import Store


class SortedOut(NamedTuple):
    """Observations that are new, given their places, with their digests; and the positions of those that aren't."""

    fresh: list[Entry]
    digests: list[bytes]
    repeats: list[int]


class LockedCluster:
    """All that it remembers is void after a rollback or a rebuild."""

    def __init__(self, store: Store, rules: Rules) -> None:
        self.store, self.rebuilds, self._position = store, store.cluster.rebuilds, store.cluster.position
        self.projector, self._writer = Projector(rules), EntryWriter()
        self.batches = read_batches(store)
        self.coverage = coverage_of(self.batches.values())

    def resume(self, store: Store) -> None:
        """Go on in a new transaction, after whatever other writers have appended."""
        store.reader, self.store = self.store.reader, store
        if store.cluster.position != self._position:
            self.projector.forget_changed(store, self._position)
            self.batches |= read_batches(store, self._position)
            self._position, self.coverage = store.cluster.position, coverage_of(self.batches.values())

    @property
    def any_retracted(self) -> bool:
        return any(batch.retracted_at for batch in self.batches.values())

    def counting_batch(self, number: int | None) -> BatchRecord | None:
        batch = self.batches.get(number or 0)
        return None if batch is None or batch.retracted_at else batch

    def sort_out(self, observations: Sequence[Observation], digests: Sequence[bytes], batch: int) -> SortedOut:
        stored = find_stored(self.store.connection, self.store.cluster, observations)
        fresh, fresh_digests, repeats, position = [], {}, set(), self.store.cluster.position
        for observation, digest in zip(observations, digests, strict=True):
            if stored and (found := stored.get((observation.at, observation.fingerprint))):
                repeats.add(found)
            elif digest not in fresh_digests:
                fresh_digests[digest] = position = position + 1
                observation.position, observation.batch = position, batch
                fresh.append(observation)
        return SortedOut(fresh, list(fresh_digests), sorted(repeats))

    def append(self, new: SortedOut, chunk: Chunk, batch: BatchRecord, coverage: Coverage) -> None:
        """The fresh entries, and then the one that closes their chunk. `batch` and `coverage` already include it."""
        connection, cluster = self.store.connection, self.store.cluster
        at = max((span.until for span in chunk.spans), default=chunk.recorded)
        detail = msgspec.json.encode(chunk).decode()
        closing = Observation(CHUNK, at, detail=detail, position=batch.position, batch=batch.batch)
        self._writer.append(connection, cluster, [*new.fresh, closing], [*new.digests, seal(closing)])
        cluster.batches, cluster.horizon = max(cluster.batches, batch.batch), coverage.horizon
        if coverage.gaps != self.coverage.gaps:
            save_gaps(self.store, coverage)
        save_batches(self.store, [batch])
        save_cluster(connection, cluster)
        self.batches[batch.batch], self.coverage, self._position = batch, coverage, batch.position
