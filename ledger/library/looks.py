"""One look, at a cluster or at a snapshot: a ledger in memory that holds a single moment."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from typing import ClassVar

from ledger.errors import LedgerError
from ledger.journal.database import Database
from ledger.quota.rules import Rules

Tell = Callable[[str], None]


@dataclass(frozen=True)
class LiveLook:
    name: ClassVar = "a live look"
    remedy: ClassVar = "Use credentials that may list every kind that the quotas count."

    kubeconfig: str | None
    context: str | None
    settle: int | None
    rules: Rules | None

    def default_namespace(self) -> str:
        """Where kubectl would put a manifest that names none."""
        from ledger.sources.live.api import Api

        return Api(self.kubeconfig, self.context).namespace

    def has_rights_everywhere(self) -> bool:
        from ledger.sources.live.api import Api
        from ledger.sources.live.survey import may_list_quotas

        return may_list_quotas(Api(self.kubeconfig, self.context), None)

    def take(
        self, cluster: str | None, namespace: str | None, tell: Tell, warn: Tell, *, confirm: bool
    ) -> AbstractContextManager[Database]:
        """With `confirm`, a difference is kept as a finding only if it outlasts the settling time."""
        from ledger.sources.live.api import Api
        from ledger.sources.live.one_look import look_at_cluster

        api = Api(self.kubeconfig, self.context)
        return look_at_cluster(
            api, cluster or api.cluster, namespace, tell, warn, confirm=confirm, settle=self.settle, rules=self.rules
        )


@dataclass(frozen=True)
class SnapshotLook:
    """It confirms no finding, since the two counts differ briefly all the time."""

    name: ClassVar = "the snapshot"
    remedy: ClassVar = "Use --live, or a snapshot of the quotas and every kind that they count."

    path: str
    rules: Rules | None

    @contextmanager
    def take(self, cluster: str | None, *_: object, confirm: bool) -> Iterator[Database]:
        from ledger.sources.importer import import_inputs

        with Database.in_memory() as database:
            for summary in import_inputs(database, self.path, cluster=cluster, rules=self.rules, settle=0):
                if summary.problems:
                    raise LedgerError(summary.problems[0])
                if any(batch.source != "snapshot" for batch in summary.batches):
                    raise LedgerError(f"{summary.name} is an audit log, not a snapshot: record it with `ledger import`")
            yield database
