"""How a Ledger gets at its books, and tells of its progress."""

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import Self

from ledger.books.cluster import ClusterBooks
from ledger.errors import LedgerError
from ledger.journal.clusters import SANDBOX, Cluster, find_clusters, only_cluster
from ledger.journal.database import Database
from ledger.journal.prunings import read_pruning, refuse_pruned
from ledger.journal.rule_choice import version_problem
from ledger.library.arguments import Duration, File, checked, duration
from ledger.library.looks import LiveLook, SnapshotLook, Tell, access_of
from ledger.quota.quotas import GivenQuotas
from ledger.quota.rules import Rules
from ledger.results import Result
from ledger.times import format_time

_QUIET_SECONDS = 2


class Connected:
    _only: frozenset[str] | None = None

    @checked
    def __init__(
        self,
        db: File = "ledger.db",
        *,
        create: bool = False,
        rules: Rules | None = None,
        progress: Tell | None = None,
        lazy: bool = False,
    ) -> None:
        self._location, self._create, self._rules = os.fspath(db), create, rules
        self._tell: Tell = progress or (lambda _line: None)
        self._look: LiveLook | SnapshotLook | None = None
        self._opened = None if lazy else Database(self._location, create=create, tell=self._tell)

    @classmethod
    @checked
    def live(
        cls,
        *,
        kubeconfig: File | None = None,
        context: str | None = None,
        as_user: str | None = None,
        as_groups: Sequence[str] = (),
        as_uid: str | None = None,
        request_timeout: Duration = None,
        all_namespaces: bool = False,
        settle: Duration = None,
        rules: Rules | None = None,
        progress: Tell | None = None,
    ) -> Self:
        """With no database: each question lists the cluster as it is now."""
        books = cls(rules=rules, progress=progress, lazy=True)
        access = access_of(kubeconfig, context, as_user, as_groups, as_uid, request_timeout)
        books._look = LiveLook(access, all_namespaces, duration(settle), rules)
        return books

    @classmethod
    @checked
    def snapshot(cls, path: File, *, rules: Rules | None = None) -> Self:
        """With no database: each question reads the output of `kubectl get -o json`."""
        books = cls(rules=rules, lazy=True)
        books._look = SnapshotLook(os.fspath(path), rules)
        return books

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        if self._opened:
            self._opened.close()

    def _database(self) -> Database:
        self._refuse_look()
        self._opened = self._opened or Database(self._location, create=self._create, tell=self._tell)
        return self._opened

    def _refuse_look(self) -> None:
        if self._look:
            raise LedgerError(f"that needs a ledger's database, and {self._look.name} has none")

    def _refuse_history(self, **times: object) -> None:
        for flag, value in times.items():
            if value is not None and self._look:
                raise LedgerError(f"--{flag} needs a ledger's history: --live and --snapshot show only one moment")

    @contextmanager
    def _reading(
        self,
        result: Result,
        cluster: str | None,
        *,
        at: int | None = None,
        period: tuple[int | None, int | None] | None = None,
        given: GivenQuotas | None = None,
        within: str | None = None,
        confirm: bool = False,
        only_one: bool = False,
    ) -> Iterator[list[ClusterBooks]]:
        """The books of the named cluster or of all, from one snapshot. The result is told how far to trust each.

        A question about history gives its `period`. A live look lists only the namespace `within`, unless `given`
        quotas need them all.
        """
        look = self._look
        with ExitStack() as stack:
            taken = look and look.take(cluster, None if given else within, self._tell, result.warn, confirm=confirm)
            connection = stack.enter_context((stack.enter_context(taken) if taken else self._database()).reading())
            clusters = [only_cluster(connection, cluster)] if only_one else find_clusters(connection, cluster)
            for one in clusters:
                result.horizons[one.name] = one.horizon
                result.warn(*_warnings(one, at))
                refuse_pruned(connection, one, at, *period or ())
                if period and period[0] is None and (pruning := read_pruning(connection, one)):
                    result.notes.append(f"This leaves out what is no longer here: {pruning.describe(one.name)}.")
            remedy = look.remedy if look else None
            every = [ClusterBooks.through(connection, one, given, remedy, self._rules) for one in clusters]
            for books in every:
                books.only = self._only
            yield every

    def _now_and_then(self, describe: Callable[..., str]) -> Callable[..., None]:
        """A callback for work that may turn out to be long."""
        told = time.monotonic()

        def tell(*state: object) -> None:
            nonlocal told
            if time.monotonic() - told >= _QUIET_SECONDS:
                told = time.monotonic()
                self._tell(describe(*state))

        return tell

    def _counting(self, activity: str, things: str = "entries") -> Callable[[int, int], None]:
        return self._now_and_then(lambda done, total: f"{activity}: {done:,} of {total:,} {things}")


def _warnings(cluster: Cluster, at: int | None) -> Iterator[str]:
    if problem := version_problem(cluster):
        yield problem
    if at is not None and cluster.horizon is not None and at > cluster.horizon and cluster.name != SANDBOX:
        yield (
            f"the data of cluster {cluster.name} ends at {format_time(cluster.horizon)}, before {format_time(at)}: "
            "this is its last known state"
        )
