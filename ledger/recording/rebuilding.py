"""Making all of a cluster's projections afresh from its entries."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import chain

from ledger.books.cluster import ClusterBooks
from ledger.journal.database import Database
from ledger.journal.observations import CHUNK, EVERY_NAMESPACE, RETRACTION, Entry
from ledger.journal.schema import PROJECTION_VERSION
from ledger.judge.marks import Inspector
from ledger.processes import HAS_SECOND_PROCESS
from ledger.quota.rules import BUILT_IN, Rules
from ledger.recording.parallel_replay import Assignment, Turn, shared_out
from ledger.recording.projector import PAGE, Projection, Projector
from ledger.recording.shared.rebuilding import rebuild_shared_in_place
from ledger.store.batches import Vouchers, save_batches, save_gaps, save_summary, with_entry
from ledger.store.chain import bookkeeping, extent_of_namespaces
from ledger.store.openings import ClusterBalance, Opening
from ledger.store.saving import NewRows
from ledger.store.store import Store
from ledger.store.voiding import void_afresh
from ledger.times import BEGINNING

Progress = Callable[[int, int], None]

# Namespaces are rebuilt in groups of about this many entries, which bounds the memory for comparing old and new.
_GROUP = 1_000
_WORTH_SHARING = 40_000


class Rebuild:
    """Into a store that holds nothing. Making one rebuilds what is the whole cluster's: its batches, gaps and head.

    A `pending` chunk or retraction is taken to follow the head, and a new `opening` to be in force.
    """

    def __init__(
        self,
        store: Store,
        rules: Rules,
        *,
        pending: Entry | None = None,
        opening: Opening | None = None,
        inspector: Inspector | None = None,
    ) -> None:
        self.store, self.rules, self.opening = store, rules, opening or Opening.of(store)
        self._inspector, self.vouchers = inspector, self._rebuild_batches([pending] if pending else [])
        self.coverage = self.vouchers.coverage()
        save_gaps(store, self.coverage.gaps, [])
        cluster = store.cluster
        cluster.rules, cluster.rules_version, cluster.rebuilds = rules.name, rules.version, cluster.rebuilds + 1
        cluster.horizon, cluster.projection_version = self.coverage.horizon, PROJECTION_VERSION

        self.extents = extent_of_namespaces(store)
        self.sizes = dict.fromkeys(self.opening.namespaces(store) if self.opening else (), 0)
        self.sizes |= {namespace: extent.entries for namespace, extent in self.extents.items()}
        self._any_broadcast = self.sizes.pop(EVERY_NAMESPACE, None) is not None
        self.groups = _groups(self.sizes)

    def _rebuild_batches(self, pending: list[Entry]) -> Vouchers:
        store = self.store
        start = self.opening.of_cluster(store) if self.opening else ClusterBalance()
        batches = {batch.batch: batch for batch in start.batches}
        for entry in chain(bookkeeping(store, (CHUNK, RETRACTION)), pending):
            if entry.position > start.position:
                batches[entry.batch] = with_entry(batches.get(entry.batch), entry)
        store.cluster.batches = max([start.last_batch, *batches])
        save_batches(store, batches.values())
        if self.opening:
            save_summary(store, 0, start.dropped)
        retracted = {number for number, batch in batches.items() if batch.retracted_at}
        void_afresh(store, chain(bookkeeping(store, [CHUNK]), pending), retracted)
        vouchers = Vouchers(store)
        vouchers.sum_up(store, store.cluster.position)
        return vouchers

    def projection(self) -> Projection:
        projector = Projector(self.rules, self.opening, self._inspector)
        projection = Projection(projector, self.store, self.coverage, changed_by=self.store.cluster.position)
        if self._any_broadcast:
            projection.saver.note_broadcast()
            projection.saver.flush()
        return projection

    def run(
        self, progress: Progress | None = None, shared: Database | None = None
    ) -> Iterator[tuple[list[str], NewRows | None]]:
        """Each group of namespaces, in no order, with its rows. Where that is None, they are in the store already.

        A second process may help if it can read the entries in the `shared` database.
        """
        projection, done, total = self.projection(), 0, sum(self.sizes.values())
        url = shared.full_url if shared and HAS_SECOND_PROCESS and total > _WORTH_SHARING else None
        can_share = self.rules in BUILT_IN.values() and not projection.any_voided
        with self._in_turns(url if can_share else None) as turns:
            for group, rows in turns:
                if self._fits_in_memory(group):
                    rows = rows or projection.afresh(group)
                    projection.saver.note_matches(rows)
                else:
                    projection.on_reread = progress and _counting_from(done - projection.reread, total, progress)
                    projection.advance([], dict.fromkeys(group, BEGINNING))
                    projection.projector.judges.clear()
                yield group, rows
                done += sum(self.sizes[namespace] for namespace in group)
                if progress:
                    progress(done, total)

    def _in_turns(self, url: str | None) -> AbstractContextManager[Iterable[Turn]]:
        small = [group for group in self.groups if self._fits_in_memory(group)]
        if not (url and small):
            return nullcontext((group, None) for group in self.groups)
        assignment = Assignment(url, self.store.cluster, self.vouchers.summary().vouchings, small)
        return shared_out(assignment, [group for group in self.groups if not self._fits_in_memory(group)])

    def books(self, store: Store | None = None) -> ClusterBooks:
        """Of what it has built, in its own store or wherever that was kept."""
        return ClusterBooks.as_of(store or self.store, self.coverage, self.opening)

    def _fits_in_memory(self, group: list[str]) -> bool:
        """An opening balance is taken up from stored rows."""
        return not self.opening and all(self.sizes[namespace] <= PAGE for namespace in group)


def rebuild(store: Store, rules: Rules, progress: Progress | None = None, inspector: Inspector | None = None) -> None:
    """In place, for a store that nobody else can see."""
    store.clear()
    work = Rebuild(store, rules, inspector=inspector)
    for _, rows in work.run(progress):
        if rows:
            rows.insert_into(store)
    rebuild_shared_in_place(work.books(), inspector)


def _counting_from(start: int, total: int, progress: Progress) -> Callable[[int], None]:
    return lambda reread: progress(min(start + reread, total), total)


def _groups(entries: dict[str, int]) -> list[list[str]]:
    groups: list[list[str]] = []
    size = 0
    for namespace in sorted(entries):
        if not groups or size >= _GROUP or len(groups[-1]) >= 1000:
            groups.append([])
            size = 0
        groups[-1].append(namespace)
        size += entries[namespace]
    return groups
