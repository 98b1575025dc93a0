"""One cluster's writer."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

from ledger.errors import LedgerError
from ledger.journal.batches import Source
from ledger.journal.clusters import Cluster, find_clusters, lock_cluster, read_cluster
from ledger.journal.cursors import read_cursors
from ledger.journal.database import Database, in_slices
from ledger.journal.observations import Entry
from ledger.journal.rule_choice import rules_for
from ledger.quota.rules import Rules
from ledger.recording.amending import amend
from ledger.recording.batch import Batch
from ledger.recording.locked_cluster import LOADED_AT_ONCE, LockedCluster
from ledger.recording.rebuilding import Progress
from ledger.store.namespaces import has_open_doubts, read_namespaces
from ledger.store.store import Store
from ledger.times import format_duration


class Recorder:
    """For one thread at a time. `rules` and `settle` must be the cluster's, unless it is new."""

    def __init__(
        self,
        database: Database,
        cluster: str,
        rules: Rules | None = None,
        settle: int | None = None,
        recounting: Progress | None = None,
    ) -> None:
        self.database, self.name, self._rules, self._settle = database, cluster, rules, settle
        self._known: LockedCluster | None = None
        self._recounting, self.holds_lock = recounting, False
        # Whether a rebuild has voided what it had loaded, until it warms up again.
        self.is_cold = False

    def batch(self, source: Source, origin: str, join: int | None = None) -> Batch:
        return Batch(self, source, origin, join)

    def another(self) -> "Recorder":
        """For another thread."""
        return Recorder(self.database, self.name, self._rules, self._settle, self._recounting)

    def has_doubts(self) -> bool:
        """Whether a listing might settle anything. For any thread."""
        with self.database.reading() as connection:
            clusters = [found for found in find_clusters(connection) if found.name == self.name]
            return not clusters or has_open_doubts(Store(connection, clusters[0]))

    def cursors(self) -> dict[str, str]:
        with self.database.reading() as connection:
            return read_cursors(connection, self.name)

    @contextmanager
    def locked(self) -> Iterator[LockedCluster]:
        """The cluster's write lock. Whatever is recorded inside commits at the end, or not at all."""
        if self.holds_lock and self._known:
            yield self._known
            return
        try:
            with self.database.writing() as connection:
                store = Store(connection, lock_cluster(connection, self.name, self._rules, self._settle))
                self._check_settle(store.cluster)
                if self._known is None or self._known.rebuilds != store.cluster.rebuilds:
                    self.is_cold |= self._known is not None
                    self._known = LockedCluster(store, rules_for(store.cluster, self._rules))
                self._known.resume(store)
                self.holds_lock = True
                yield self._known
        except BaseException:
            self._known = None
            raise
        finally:
            self.holds_lock = False

    def amend(self, entry: Entry, check: Callable[[Store], None], cursors: Mapping[str, str]) -> None:
        amend(self.database, self.name, entry, check, self._rules, self._recounting, cursors)

    def warm_up(self) -> Iterator[None]:
        """Load the namespaces, so that a server's requests don't wait for that. It holds no lock between its steps."""
        self.is_cold = False
        with self.database.reading() as connection:
            names = read_namespaces(Store(connection, read_cluster(connection, self.name)))
        for some in in_slices(names, LOADED_AT_ONCE):
            with self.locked() as locked:
                locked.load(some)
            yield

    def _check_settle(self, cluster: Cluster) -> None:
        if self._settle not in (None, cluster.settle):
            raise LedgerError(
                f"cluster {cluster.name} is judged with a settling time of {format_duration(cluster.settle)}: "
                "change that with `ledger replay --settle DURATION`"
            )
