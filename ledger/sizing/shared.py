"""All that the members of a shared quota wanted together."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from ledger.books.history import History, NamespaceHistory
from ledger.books.shared_history import SharedHistory
from ledger.fold.charges import Charge
from ledger.quota.quotas import Quota
from ledger.sizing.needs import Ahead, ClusterNeeds, NamespaceNeeds, Needs
from ledger.sizing.wants import Want


class SharedNeeds(Needs):
    """What a namespace wanted counts while it was a member, and what it may yet want if it still is one."""

    def __init__(self, history: SharedHistory, cluster: ClusterNeeds, bans: Sequence[Quota] = ()) -> None:
        super().__init__(history, cluster, bans)
        self._periods = history.memberships
        self._members = {name: NamespaceNeeds(own, cluster) for name, own in history.members.items()}
        last = {name for name, own in self._periods.items() if any(m.since <= cluster.last < m.until for m in own)}
        self._remaining = {name: needs for name, needs in self._members.items() if name in last}

    def default_pod(self, name: str) -> int:
        return max((needs.default_pod(name) for needs in self._remaining.values()), default=0)

    @property
    def may_have_autoscalers(self) -> bool:
        return any(needs.may_have_autoscalers for needs in self._remaining.values())

    @cached_property
    def held_by(self) -> Mapping[str, Sequence[Charge]]:
        return {f"{name}/{key}": held for name, needs in self._members.items() for key, held in needs.held_by.items()}

    @cached_property
    def wants(self) -> tuple[list[Want], bool]:
        wants = [want for name, needs in self._members.items() for want in self._as_a_member(name, needs.wants[0])]
        return wants, all(needs.wants[1] for needs in self._members.values())

    @cached_property
    def ahead(self) -> Ahead:
        every = [(name, needs.ahead) for name, needs in self._remaining.items()]
        return Ahead(
            [want for name, own in every for want in self._as_a_member(name, own.autoscaled)],
            [want for name, own in every for want in self._as_a_member(name, own.declared)],
            [surge._replace(workload=f"{surge.workload} in {name}") for name, own in every for surge in own.surges],
            [held for _, own in every for held in own.history],
            all(own.exact for _, own in every),
        )

    def _as_a_member(self, name: str, wants: list[Want]) -> list[Want]:
        return [
            want._replace(
                subject=f"{want.subject} in {name}",
                holder=want.holder and f"{name}/{want.holder}",
                since=max(want.since, period.since),
                until=min(want.until, period.until),
            )
            for want in wants
            for period in self._periods[name]
            if want.since < period.until and period.since < want.until
        ]


def needs_of(history: History, cluster: ClusterNeeds, bans: Sequence[Quota] = ()) -> Needs:
    if isinstance(history, SharedHistory):
        return SharedNeeds(history, cluster, bans)
    assert isinstance(history, NamespaceHistory)
    return NamespaceNeeds(history, cluster, bans)
