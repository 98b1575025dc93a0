"""Building a cluster's projections beside the live ones, catching up with what was recorded meanwhile, and switching.

The work is done in memory and in a scratch file. The ledger's lock is taken for a moment at a time.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace

from ledger.books.cluster import ClusterBooks
from ledger.errors import DatabaseError, LedgerError
from ledger.journal.clusters import Cluster, lock_cluster, read_cluster, save_cluster
from ledger.journal.database import Database, in_slices
from ledger.journal.long_work import Busy, alone, briefly, following, give_back_space, update_statistics
from ledger.recording.catching_up import catch_up
from ledger.recording.locked_cluster import LOADED_AT_ONCE, LockedCluster
from ledger.recording.rebuilding import Rebuild
from ledger.recording.shared.rebuilding import rebuild_shared, rebuild_shared_in_place
from ledger.store.generations import copy_rows, has_rows, other_generation, remove_rows, scratch_store
from ledger.store.saving import NewRows
from ledger.store.shares import SharedRows
from ledger.store.store import Store

_ENTRIES_A_ROUND = 1000
# Each commit waits for the disk, and empties the cache of every connection that reads entries.
_ROWS_AT_ONCE = 20_000


class Beside:
    """One piece of long work on a cluster. A dry run keeps all that it builds in its scratch file."""

    def __init__(self, database: Database, cluster: Cluster, held: ExitStack, *, dry_run: bool) -> None:
        self.database, self.name, self._held, self._dry_run = database, cluster.name, held, dry_run
        self._journal = held.enter_context(following(database) if dry_run else alone(database, cluster))
        self._gathered = NewRows({})

    @contextmanager
    def live(self) -> Iterator[Store]:
        """A snapshot. Write nothing to the ledger while it is open, or SQLite's log would grow by all of that."""
        with self.database.reading() as connection:
            yield Store(connection, read_cluster(connection, self.name))

    def workspace(self, head: Cluster) -> Store:
        """An empty store for the entries up to this head."""
        return Store(self._held.enter_context(scratch_store()), other_generation(head), journal=self._journal)

    def keep(self, rebuild: Rebuild, rows: NewRows | None) -> None:
        if rows and self._dry_run:
            rows.insert_into(rebuild.store)
        elif rows:
            self._gathered.extend(rows)
            if self._gathered.count() > _ROWS_AT_ONCE:
                self._keep_the_gathered(rebuild)

    def _keep_the_gathered(self, rebuild: Rebuild) -> None:
        rows, self._gathered = self._gathered, NewRows({})
        if rows.count():
            with briefly(self.database) as connection:
                rows.insert_into(Store(connection, rebuild.store.cluster))

    def keep_the_rest(self, rebuild: Rebuild) -> None:
        if not self._dry_run:
            self._keep_the_gathered(rebuild)
            copy_rows(rebuild.store, self.database)

    def judge_shared(self, rebuild: Rebuild) -> None:
        """Once every namespace's rows are kept."""

        @contextmanager
        def reading() -> Iterator[ClusterBooks]:
            with self.built(rebuild) as built:
                yield rebuild.books(built)

        def save(rows: SharedRows) -> None:
            with briefly(self.database) as connection:
                rows.save(Store(connection, rebuild.store.cluster))

        if self._dry_run:
            rebuild_shared_in_place(rebuild.books())
        else:
            rebuild_shared(reading, save)

    @contextmanager
    def built(self, rebuild: Rebuild) -> Iterator[Store]:
        """All that was kept, for reading."""
        with self.database.reading() as connection:
            yield rebuild.store if self._dry_run else Store(connection, rebuild.store.cluster)

    def switch(self, rebuild: Rebuild, finish: Callable[[Store], None]) -> None:
        """Make all that was kept the live projections. `finish` is a part of the same transaction."""
        cluster, locked, size, behind = rebuild.store.cluster, None, _ENTRIES_A_ROUND, None
        update_statistics(self.database, cluster.position - cluster.pruned_position)
        unloaded = list(in_slices(sorted(rebuild.sizes), LOADED_AT_ONCE))
        while True:
            with briefly(self.database) as connection:
                head, store = lock_cluster(connection, self.name), Store(connection, cluster)
                if head.rebuilds + 1 != cluster.rebuilds:
                    raise LedgerError(f"an export was restored into cluster {self.name} meanwhile: try again")
                locked = locked or LockedCluster(store, rebuild.rules, rebuild.opening)
                locked.resume(store)
                if unloaded and head.position > cluster.position:
                    locked.load(unloaded.pop())
                    continue
                # Where the recorders are gaining, they have to wait longer.
                size *= 2 if behind is not None and head.position - cluster.position >= behind else 1
                behind = head.position - cluster.position
                catch_up(locked, size)
                if cluster.position == head.position:
                    store = Store(
                        connection, replace(cluster, hash=head.hash, parts=head.parts, latest_at=head.latest_at)
                    )
                    finish(store)
                    save_cluster(connection, store.cluster)
                    return


@contextmanager
def beside(database: Database, name: str, *, dry_run: bool = False) -> Iterator[Beside]:
    """Unless it is a dry run, it waits for other such work, and removes whichever generation is not live at its end."""
    with database.reading() as connection:
        cluster = read_cluster(connection, name)
    with ExitStack() as held:
        work = Beside(database, cluster, held, dry_run=dry_run)
        if dry_run:
            yield work
            return
        _remove_unused(database, name)
        try:
            yield work
        except BaseException:
            with suppress(DatabaseError):
                _remove_unused(database, name)
            raise
        if _remove_unused(database, name):
            give_back_space(database)


def clear_up(database: Database, name: str) -> None:
    """After long work that was killed."""
    with suppress(Busy):
        if unused := _unused(database, name):
            with alone(database, unused, wait=False):
                _remove_unused(database, name)
                give_back_space(database)


def _unused(database: Database, name: str) -> Cluster | None:
    with database.reading() as connection:
        other = other_generation(read_cluster(connection, name))
        return other if has_rows(Store(connection, other)) else None


def _remove_unused(database: Database, name: str) -> bool:
    if unused := _unused(database, name):
        remove_rows(database, unused)
    return unused is not None
