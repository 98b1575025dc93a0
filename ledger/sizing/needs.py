"""All that one namespace wanted in a period, and may yet want."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cache, cached_property, partial
from typing import NamedTuple

from ledger.admission.cluster import ClusterState
from ledger.admission.recorded import read_state
from ledger.books.cluster import ClusterBooks
from ledger.books.history import History, NamespaceHistory
from ledger.books.period import Period
from ledger.books.recent import RecentHistory
from ledger.books.shared import ClusterAt
from ledger.errors import LedgerError
from ledger.explain.blocked import Blockages
from ledger.fold.charges import Charge
from ledger.quota.holdings import Holding
from ledger.quota.objects import AUTOSCALERS, DEPLOYMENTS, LIMIT_RANGES, PODS, STATEFUL_SETS, WORKLOADS
from ledger.quota.quantity import ZERO
from ledger.quota.quotas import Quota
from ledger.quota.refusals import EXCEEDED
from ledger.sizing.growth import Growth, Surge, largest_surge, share_of
from ledger.sizing.requests import RefusedRequests
from ledger.sizing.wants import Peak, Want, peak_of
from ledger.sizing.workloads import MOST_SPELLS, Families, spells_in, want_of, wanting


class ClusterNeeds:
    """What its namespaces share: the cluster as it stood at the end of the period."""

    def __init__(self, books: ClusterBooks, period: Period) -> None:
        self.last = period.measured_until - 1
        self.whole = ClusterAt(books, self.last)
        self.state: Callable[[], ClusterState] = cache(partial(read_state, books, self.last, books.rules))


class Ahead(NamedTuple):
    """All that `Growth` tells."""

    autoscaled: list[Want]
    declared: list[Want]
    surges: list[Surge]
    history: list[tuple[Holding, int]]
    exact: bool


class Needs(ABC):
    """What a zero in one of the `bans` would go on refusing counts toward no other limit."""

    def __init__(self, history: History, cluster: ClusterNeeds, bans: Sequence[Quota] = ()) -> None:
        self._history, self._cluster = history, cluster
        self._bans = [(quota, name) for quota in bans for name, hard in quota.hard.items() if not hard]

    def demand(self, quota: Quota, name: str) -> Peak:
        """The most that it held and lacked at once."""
        return self._peak(quota, name, self.wants[0])

    def peak(self, quota: Quota, name: str) -> Peak:
        """The most that it held."""
        return self._peak(quota, name, [])

    def autoscaled(self, quota: Quota, name: str) -> Peak:
        """Its demand, had every autoscaler been at its most."""
        return self._peak(quota, name, self.wants[0] + self.ahead.autoscaled)

    def declared(self, quota: Quota, name: str) -> Peak:
        """Its demand, had every workload run at once."""
        return self._peak(quota, name, self.wants[0] + self.ahead.autoscaled + self.ahead.declared)

    def surge(self, quota: Quota, name: str) -> tuple[int, str]:
        return largest_surge(self.ahead.surges, quota, name)

    def history_to_come(self, quota: Quota, name: str) -> int:
        return share_of(self.ahead.history, quota).get(name, ZERO).nanos

    @property
    def is_exact(self) -> bool:
        """False where some workload or request may want more than can be told."""
        return self.wants[1] and self.ahead.exact

    def _peak(self, quota: Quota, name: str, wants: list[Want]) -> Peak:
        if self._bans and quota.hard[name]:
            wants = [want for want in wants if not any(want.more(ban).get(zero) for ban, zero in self._bans)]
        held_by = self.held_by if any(want.holder for want in wants) else {}
        return peak_of(self._history, quota, name, wants, held_by)

    @abstractmethod
    def default_pod(self, name: str) -> int:
        """What the LimitRanges give to a pod that asks for nothing."""

    @property
    @abstractmethod
    def may_have_autoscalers(self) -> bool:
        """That are not on record."""

    @property
    @abstractmethod
    def held_by(self) -> Mapping[str, Sequence[Charge]]: ...

    @property
    @abstractmethod
    def wants(self) -> tuple[list[Want], bool]:
        """And whether they are exact."""

    @property
    @abstractmethod
    def ahead(self) -> Ahead: ...


class NamespaceNeeds(Needs):
    _history: NamespaceHistory

    def __init__(self, history: NamespaceHistory, cluster: ClusterNeeds, bans: Sequence[Quota] = ()) -> None:
        super().__init__(history, cluster, bans)
        self._families = Families(history)
        self._has_workloads = any(charge.resource in WORKLOADS.values() for charge in history.charges)

    def default_pod(self, name: str) -> int:
        if not any(charge.resource == LIMIT_RANGES for charge in self._history.charges):
            return 0
        with suppress(LedgerError):
            return self._at_the_end.estimator.cost(PODS, {"spec": {"containers": [{}]}}).amounts.get(name, ZERO).nanos
        return 0

    @property
    def may_have_autoscalers(self) -> bool:
        if not any(charge.resource in (DEPLOYMENTS, STATEFUL_SETS) for charge in self._history.charges):
            return False
        return bool(self._at_the_end.workloads.recent.now.completeness.of_kind(AUTOSCALERS, self._cluster.last))

    @property
    def held_by(self) -> Mapping[str, Sequence[Charge]]:
        return self._families.held_by

    @cached_property
    def wants(self) -> tuple[list[Want], bool]:
        """A workload that can't be read counts with the one object that it was refused."""
        history, last, refused = self._history, self._cluster.last, defaultdict(list)
        for denial in history.denials:
            if denial.reason == EXCEEDED and denial.at <= last:
                refused[self._families.behind(denial)].append(denial)
        requests, unread = RefusedRequests(history, self._cluster.state), []
        wants = list(requests.wants(refused.pop("", [])))
        for number, spell in enumerate(spells_in(history, refused)):
            if number < MOST_SPELLS and (want := want_of(spell, self._blockages_at)):
                wants.append(want)
            else:
                unread += spell.denials
        # No refusal need be on record: a snapshot shows as well who is blocked.
        for workload in self._at_the_end.by_workload if self._has_workloads else ():
            wants.append(wanting(workload, self._at_the_end.appetites(workload) or [], last, last + 1, last))
        return [*wants, *requests.wants(sorted(unread), owned=True)], requests.exact and not unread

    @cached_property
    def ahead(self) -> Ahead:
        if not self._has_workloads:
            return Ahead([], [], [], [], True)
        growth = Growth(self._at_the_end.workloads, self._at_the_end.estimator)
        autoscaled, declared = (list(wants(self._history.period)) for wants in (growth.autoscaled, growth.declared))
        return Ahead(autoscaled, declared, list(growth.surges()), list(growth.history_to_come()), growth.exact)

    @cached_property
    def _at_the_end(self) -> Blockages:
        return self._blockages_at(self._cluster.last)

    def _blockages_at(self, at: int) -> Blockages:
        history, whole = self._history, self._cluster.whole if at == self._cluster.last else None
        return Blockages(
            RecentHistory(history.books, history.namespace, at, whole, history.charges), self._cluster.state
        )
