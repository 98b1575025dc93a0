"""All that one namespace wanted in a period, and may yet want."""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, cached_property, partial

from ledger.admission.cluster import ClusterState
from ledger.admission.recorded import read_state
from ledger.books.cluster import ClusterBooks
from ledger.books.history import NamespaceHistory
from ledger.books.period import Period
from ledger.books.recent import RecentHistory
from ledger.books.shared import ClusterAt
from ledger.explain.blocked import Blockages
from ledger.quota.objects import AUTOSCALERS, WORKLOADS
from ledger.quota.quotas import Quota
from ledger.quota.refusals import EXCEEDED
from ledger.sizing.growth import Growth, Surge, largest_surge
from ledger.sizing.requests import RefusedRequests
from ledger.sizing.wants import Peak, Want, peak_of
from ledger.sizing.workloads import MOST_SPELLS, Families, spells_in, want_of, wanting


class ClusterNeeds:
    """What its namespaces share: the cluster as it stood at the end of the period."""

    def __init__(self, books: ClusterBooks, period: Period) -> None:
        self.last = period.measured_until - 1
        self.whole = ClusterAt(books, self.last)
        self.state: Callable[[], ClusterState] = cache(partial(read_state, books, self.last, books.rules))


class Needs:
    def __init__(self, history: NamespaceHistory, cluster: ClusterNeeds) -> None:
        self._history, self._cluster, self._families = history, cluster, Families(history)
        self._has_workloads = any(charge.resource in WORKLOADS.values() for charge in history.charges)

    def demand(self, quota: Quota, name: str) -> Peak:
        """The most that it held and lacked at once."""
        return self._peak(quota, name, self._wants[0])

    def peak(self, quota: Quota, name: str) -> Peak:
        """The most that it held."""
        return self._peak(quota, name, [])

    def autoscaled(self, quota: Quota, name: str) -> Peak:
        """Its demand, had every autoscaler been at its most."""
        return self._peak(quota, name, self._wants[0] + self._growth[0])

    def surge(self, quota: Quota, name: str) -> tuple[int, str]:
        return largest_surge(self._growth[1], quota, name)

    @property
    def is_exact(self) -> bool:
        """False where some workload may want more than can be told."""
        return self._wants[1] and self._growth[2]

    @property
    def may_have_autoscalers(self) -> bool:
        """That are not on record."""
        last = self._cluster.last
        return bool(self._growth[1] and self._at_the_end.workloads.recent.now.completeness.of_kind(AUTOSCALERS, last))

    def _peak(self, quota: Quota, name: str, wants: list[Want]) -> Peak:
        held_by = self._families.held_by if any(want.holder for want in wants) else {}
        return peak_of(self._history, quota, name, wants, held_by)

    @cached_property
    def _wants(self) -> tuple[list[Want], bool]:
        """And whether they are exact. A workload that can't be read counts with the one object that it was refused."""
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
        return [*wants, *requests.wants(sorted(unread), owned=True)], not unread

    @cached_property
    def _growth(self) -> tuple[list[Want], list[Surge], bool]:
        if not self._has_workloads:
            return [], [], True
        growth = Growth(self._at_the_end.workloads, self._at_the_end.estimator)
        return list(growth.autoscaled(self._history.period)), list(growth.surges()), growth.exact

    @cached_property
    def _at_the_end(self) -> Blockages:
        return self._blockages_at(self._cluster.last)

    def _blockages_at(self, at: int) -> Blockages:
        history, whole = self._history, self._cluster.whole if at == self._cluster.last else None
        return Blockages(
            RecentHistory(history.books, history.namespace, at, whole, history.charges), self._cluster.state
        )
