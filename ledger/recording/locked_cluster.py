"""A cluster while a writer holds its lock, with what that writer remembers of it from one commit to the next."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from ledger.books.cluster import ClusterBooks
from ledger.coverage.spans import Coverage
from ledger.journal.batches import Chunk
from ledger.journal.chain import seal
from ledger.journal.clusters import save_cluster
from ledger.journal.entries import EntryWriter, find_stored
from ledger.journal.inserting import Insert, insert_rows
from ledger.journal.observations import CLUSTER_WIDE, Entry, Observation
from ledger.quota.rules import Rules
from ledger.quota.shared import SHARED_KINDS
from ledger.recording.projector import CAUGHT_UP, Append, LongRecount, Projection, Projector, Reopened
from ledger.recording.shared.judging import judge_shared
from ledger.store.batches import BatchRecord, Vouchers, save_gaps, with_chunk
from ledger.store.chain import nth_time
from ledger.store.changes import Changes
from ledger.store.namespaces import waiting_since
from ledger.store.openings import Opening
from ledger.store.shares import were_judged, were_left_open
from ledger.store.store import Store
from ledger.times import FOREVER

LOADED_AT_ONCE = 50
_CHEAPER_THAN_A_FOLD = 10


class SortedOut(NamedTuple):
    """Observations that are new, given their places, with their digests; and the positions of those that aren't."""

    fresh: list[Entry]
    digests: list[bytes]
    repeats: list[int]


class Step(NamedTuple):
    """A batch and the coverage after one more chunk, and from when each namespace must then be judged again."""

    batch: BatchRecord
    coverage: Coverage
    reopened: list[tuple[str | None, int]]
    vouches_for_more: bool


class LockedCluster:
    """All that it remembers is void after a rollback or a rebuild."""

    def __init__(self, store: Store, rules: Rules, opening: Opening | None = None) -> None:
        self.store, self.rebuilds, self._position = store, store.cluster.rebuilds, store.cluster.position
        self.projector, self._writer = Projector(rules, opening or Opening.of(store)), EntryWriter()
        self._vouchers = Vouchers(store)
        self.coverage, self._has_shared = self._vouchers.coverage(), were_judged(store)
        self._changes: Changes | None = None
        self._judged = (self._position, store.cluster.present)

    def resume(self, store: Store) -> None:
        """Go on in a new transaction, after whatever other writers have appended."""
        store.reader, self.store = self.store.reader, store
        if store.cluster.position != self._position:
            self.projector.forget_changed(store, self._position)
            self._vouchers.catch_up(store, self._position)
            self._position, self.coverage = store.cluster.position, self._vouchers.coverage()
            self._has_shared, self._judged = were_judged(store), (self._position, store.cluster.present)

    def counting_batch(self, number: int | None) -> BatchRecord | None:
        batch = self._vouchers.get(self.store, number) if number else None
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

    def foresee(self, number: int, chunk: Chunk, position: int) -> Step:
        batch = with_chunk(self._vouchers.get(self.store, number), number, chunk, position)
        coverage = self._vouchers.coverage_with(self.store, batch)
        reopened, caught_up = coverage.changes_from(self.coverage, chunk)
        waiting = [(namespace, caught_up) for namespace in waiting_since(self.store, caught_up)]
        is_more = bool(reopened) or caught_up < FOREVER or coverage.horizon != self.coverage.horizon
        return Step(batch, coverage, [*reopened.items(), *waiting, (CAUGHT_UP, caught_up)], is_more)

    def project(
        self,
        fresh: Sequence[Entry],
        reopened: Reopened,
        coverage: Coverage,
        position: int,
        limit: int | None = None,
        append: Append | None = None,
    ) -> int:
        """Returns how many stored entries it had to fold again. Past the `limit` of those, it raises LongRecount."""
        # What is read back from the journal may hold the first shared quota, too.
        if self._has_shared or CLUSTER_WIDE in reopened or any(one.resource in SHARED_KINDS for one in fresh):
            self._changes = self._changes or Changes(everyone=not self._has_shared)
        projection = Projection(
            self.projector, self.store, coverage, changed_by=position, limit=limit, changes=self._changes
        )
        projection.advance(fresh, reopened, append)
        return projection.reread

    def judge_shared(self, limit: int | None = None) -> None:
        """Before each commit, once its entries are appended. A recount far past the `limit` raises LongRecount."""
        changes, self._changes, cluster = self._changes, None, self.store.cluster
        (position, horizon), self._judged = self._judged, (cluster.position, cluster.present)
        if changes is None or not (changes.namespaces or changes.everyone or were_left_open(self.store)):
            return
        changes.note(horizon + 1)
        most = None if limit is None else limit * _CHEAPER_THAN_A_FOLD + cluster.position - position
        if most and self._has_shared and nth_time(self.store, changes.since, most) < FOREVER:
            raise LongRecount
        if rows := judge_shared(
            ClusterBooks.as_of(self.store, self.coverage, self.projector.opening), changes, cluster.present
        ):
            rows.save(self.store)
            self._has_shared = True

    def load(self, namespaces: Sequence[str]) -> None:
        """Into memory, so that a change of the gaps, which concerns them all, doesn't hold the lock for that."""
        position = self.store.cluster.position
        Projection(self.projector, self.store, self.coverage, changed_by=position).load(namespaces)

    def accept(self, step: Step) -> None:
        cluster = self.store.cluster
        cluster.batches, cluster.horizon = max(cluster.batches, step.batch.batch), step.coverage.horizon
        save_gaps(self.store, step.coverage.gaps, self.coverage.gaps)
        self._vouchers.save(self.store, step.batch)
        self.coverage = step.coverage

    def append(self, new: SortedOut, chunk: Chunk, step: Step) -> None:
        """A chunk that is not projected now."""
        self._insert(new, chunk, step, insert_rows)
        self._close(step)

    def append_and_project(
        self, new: SortedOut, chunk: Chunk, step: Step, reopened: Reopened, limit: int | None
    ) -> int:
        """Returns what `project` does."""
        append = partial(self._insert, new, chunk, step)
        reread = self.project(new.fresh, reopened, step.coverage, step.batch.position, limit, append)
        self._close(step)
        return reread

    def _insert(self, new: SortedOut, chunk: Chunk, step: Step, insert: Insert) -> None:
        """The fresh entries, and then the one that closes their chunk."""
        closing = chunk.as_entry(step.batch.batch, step.batch.position)
        entries, digests = [*new.fresh, closing], [*new.digests, seal(closing)]
        self._writer.append(self.store.connection, self.store.cluster, entries, digests, insert)

    def _close(self, step: Step) -> None:
        self.accept(step)
        self.move_head(step.batch.position)
        save_cluster(self.store.connection, self.store.cluster)

    def move_head(self, position: int) -> None:
        self._position = self.store.cluster.position = position
