"""One look, at a cluster or at a snapshot: a ledger in memory that holds a single moment."""

import re
import shlex
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING, ClassVar

from ledger.books.findings import Finding
from ledger.errors import LedgerError
from ledger.journal.database import Database
from ledger.library.arguments import Duration, File, duration, path_of
from ledger.quota.rules import Rules
from ledger.sources.live.client.access import Access

if TYPE_CHECKING:
    from ledger.explain.answers import Explanation
    from ledger.sources.live.api import Api

__all__ = ["Access", "LiveLook", "SnapshotLook", "Tell", "access_of", "connect", "context_names"]

Tell = Callable[[str], None]

_KUBECTL = re.compile(r"`(kubectl [^`]*)`")
_END_OF_COMMAND = re.compile(r"(?= && (?:[^']*'[^']*')*[^']*$)|$")  # Outside quotes.


def access_of(
    kubeconfig: File | None,
    context: str | None,
    as_user: str | None,
    as_groups: Sequence[str],
    as_uid: str | None,
    request_timeout: Duration,
) -> Access:
    return Access(path_of(kubeconfig), context, as_user, tuple(as_groups), as_uid, duration(request_timeout))


def connect(access: Access) -> "Api":
    from ledger.sources.live.api import Api

    return Api(*access)


def context_names(kubeconfig: str | None) -> list[str]:
    from ledger.sources.live.client.kubeconfig import Kubeconfig

    return Kubeconfig(kubeconfig).context_names()


@dataclass(frozen=True)
class LiveLook:
    name: ClassVar = "a live look"
    remedy: ClassVar = "Use credentials that may list every kind that the quotas count, or look again if a list failed."

    access: Access
    all_namespaces: bool
    settle: int | None
    rules: Rules | None

    @cached_property
    def _api(self) -> "Api":
        """One for all questions, so that a credential plugin runs once."""
        return connect(self.access)

    def default_namespace(self) -> str:
        """Where kubectl would put a manifest that names none."""
        return self._api.namespace

    def has_rights_everywhere(self) -> bool:
        from ledger.sources.live.survey import may_list_quotas

        return may_list_quotas(self._api, None)

    def take(
        self, cluster: str | None, namespace: str | None, tell: Tell, warn: Tell, *, confirm: bool
    ) -> AbstractContextManager[Database]:
        """With `confirm`, a difference is kept as a finding only if it outlasts the settling time."""
        from ledger.sources.live.one_look import look_at_cluster

        return look_at_cluster(
            self._api,
            cluster or self._api.cluster,
            namespace,
            tell,
            warn,
            confirm=confirm,
            all_namespaces=self.all_namespaces,
            settle=self.settle,
            rules=self.rules,
        )

    def aim_finding(self, finding: Finding) -> Finding:
        return replace(finding, advice=self._aim(finding.advice))

    def aim_explanation(self, one: "Explanation") -> "Explanation":
        advice, caveats = (tuple(map(self._aim, texts)) for texts in (one.advice, one.caveats))
        return replace(one, advice=advice, caveats=caveats, findings=tuple(map(self.aim_finding, one.findings)))

    def _aim(self, advice: str) -> str:
        """Give its kubectl commands this look's flags, or they would change the current context's cluster."""
        # In a pod, kubectl forgets the service account once it is given a timeout.
        flags = "".join(f" {shlex.quote(word)}" for word in self.access._replace(request_timeout=None).flags)
        return _KUBECTL.sub(lambda found: f"`{_END_OF_COMMAND.sub(lambda _: flags, found[1])}`", advice)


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
            for summary in import_inputs(
                database, self.path, cluster=cluster, rules=self.rules, settle=0, prefer_snapshots=True
            ):
                if summary.problems:
                    raise LedgerError(summary.problems[0])
                if any(batch.source != "snapshot" for batch in summary.batches):
                    raise LedgerError(f"{summary.name} is an audit log, not a snapshot: record it with `ledger import`")
            yield database
