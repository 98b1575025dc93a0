"""One cluster's writer."""

from collections.abc import Iterator
from contextlib import contextmanager

from ledger.errors import LedgerError
from ledger.journal.batches import Source
from ledger.journal.clusters import Cluster, lock_cluster
from ledger.journal.cursors import read_cursors
from ledger.journal.database import Database
from ledger.journal.rule_choice import rules_for
from ledger.quota.rules import Rules
from ledger.recording.batch import Batch
from ledger.recording.locked_cluster import LockedCluster
from ledger.store.store import Store
from ledger.times import format_duration


class Recorder:
    """For one thread at a time. `rules` and `settle` must be the cluster's, unless it is new."""

    def __init__(self, database: Database, cluster: str, rules: Rules | None = None, settle: int | None = None) -> None:
        self.database, self.name, self._rules, self._settle = database, cluster, rules, settle
        self._known: LockedCluster | None = None
        self._holds_lock = False

    def batch(self, source: Source, origin: str, join: int | None = None) -> Batch:
        return Batch(self.locked, source, origin, join)

    def cursors(self) -> dict[str, str]:
        with self.database.reading() as connection:
            return read_cursors(connection, self.name)

    @contextmanager
    def locked(self) -> Iterator[LockedCluster]:
        """The cluster's write lock. Whatever is recorded inside commits at the end, or not at all."""
        if self._holds_lock and self._known:
            yield self._known
            return
        try:
            with self.database.writing() as connection:
                store = Store(connection, lock_cluster(connection, self.name, self._rules, self._settle))
                self._check_settle(store.cluster)
                if self._known is None or self._known.rebuilds != store.cluster.rebuilds:
                    self._known = LockedCluster(store, rules_for(store.cluster, self._rules))
                self._known.resume(store)
                self._holds_lock = True
                yield self._known
        except BaseException:
            self._known = None
            raise
        finally:
            self._holds_lock = False

    def warm_up(self) -> None:
        """Load the namespaces now, so that a server's first request doesn't wait for that."""
        with self.locked() as locked:
            locked.projector.warm_up(locked.store, locked.coverage)

    def _check_settle(self, cluster: Cluster) -> None:
        if self._settle not in (None, cluster.settle):
            raise LedgerError(
                f"cluster {cluster.name} is judged with a settling time of {format_duration(cluster.settle)}: "
                "change that with `ledger replay --settle DURATION`"
            )
