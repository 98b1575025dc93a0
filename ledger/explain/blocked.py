"""Which workloads lack something now because of a quota, and what it would take for each to finish."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cached_property, reduce
from typing import NamedTuple

from ledger.admission.cluster import ClusterState
from ledger.admission.verdict import unspecified
from ledger.books.cluster import ClusterBooks
from ledger.books.counts import QuotaCount
from ledger.books.recent import RecentHistory
from ledger.books.shared import ClusterAt
from ledger.errors import LedgerError
from ledger.explain.answers import Blocked, Rollout, Standing
from ledger.explain.appetite import Appetite, Estimator
from ledger.explain.demand import Demand, Workloads
from ledger.journal.observations import read_part
from ledger.quota.costs import is_tracked
from ledger.quota.holdings import Holding
from ledger.quota.kinds import shown
from ledger.quota.objects import CLAIMS, DEPLOYMENTS, JOBS, PODS, REPLICA_SETS, created_at
from ledger.quota.quantity import ZERO, Amounts, add, largest
from ledger.quota.refusals import EXCEEDED, LIMIT_RANGE, MUST_SPECIFY, OTHER, STATUS_UNKNOWN, UNCOVERED
from ledger.quota.workloads import Pace
from ledger.store.denials import DenialGroup, first_of
from ledger.store.namespaces import read_signs
from ledger.times import HOUR, SECOND


class _Obstacle(NamedTuple):
    quota: str | None
    reason: str
    next: str
    requested: Amounts


def blocked_in_cluster(books: ClusterBooks) -> Iterator[tuple[str, Blocked]]:
    """By namespace. A blocked controller tries again every 17 minutes at most, so only those with refusals are read."""
    whole = ClusterAt(books)
    for name, signs in sorted(read_signs(books.store, books.cluster.present - HOUR, books.cluster.present).items()):
        if signs.refusal and name:
            yield from ((name, one) for one in Blockages(RecentHistory(books, name, None, whole)).by_workload.values())


class Blockages:
    def __init__(self, recent: RecentHistory, cluster: Callable[[], ClusterState] | None = None) -> None:
        self.workloads = Workloads(recent)
        self._recent, self.estimator = recent, Estimator(recent, cluster)
        self._undecided: set[str] = set()

    @cached_property
    def by_workload(self) -> dict[str, Blocked]:
        """Those that a limit stops for good come first, and then those that lack most."""
        found: dict[str, Blocked] = {}
        for demand in self.workloads.lacking():
            try:
                one = self._blocked(demand)
            except LedgerError:  # Its template can't be costed, or the cluster's own rules are not at hand.
                self._undecided.add(demand.workload)
                continue
            if one:
                found[demand.workload] = self._merged(found[demand.workload], one) if demand.workload in found else one
        return dict(sorted(found.items(), key=lambda pair: _urgency(pair[1])))

    def standing(self, group: DenialGroup) -> Standing | None:
        """How the workload behind a refusal stands now, if that can be told."""
        asker = self.workloads.asker(group)
        is_followed = group.resource in (PODS, CLAIMS, REPLICA_SETS, JOBS)
        workload = self.workloads.topmost(asker) if is_followed and group.operation == "create" else None
        if workload is None or asker.partition("/")[0] == PODS:
            return None
        if workload in self.by_workload:
            return "blocked"
        if self.workloads.is_gone(workload):
            return "gone"
        if self.workloads.has_failed(asker):
            return "failed"
        if (demands := self.workloads.demands(workload)) is None or workload in self._undecided:
            return None
        if lacking := [demand for demand in demands if demand.missing]:
            return "waiting" if any(demand.asking for demand in lacking) else "rolling"
        return "stopped" if self.workloads.is_stopped(workload) else "satisfied"

    def appetites(self, workload: str) -> list[Appetite] | None:
        """For all that a workload lacks. None where that can't be told."""
        if (demands := self.workloads.demands(workload)) is None:
            return None
        try:
            return [self._appetite(one, self._standing(one)) for one in demands if one.missing]
        except LedgerError:
            return None

    def _standing(self, demand: Demand) -> list[DenialGroup]:
        """Its controller's refusals that nothing has overcome, the latest first."""
        changed = self.workloads.last_change(demand)
        return [group for group in self.workloads.refusals(demand.controller) if group.at >= changed]

    def _appetite(self, demand: Demand, standing: list[DenialGroup]) -> Appetite:
        is_for_room = standing and standing[0].reason == EXCEEDED
        return self.estimator.appetite(demand, self._recent.last_denied(standing[0]) if is_for_room else None)

    def _blocked(self, demand: Demand) -> Blocked | None:
        refusals, standing = self.workloads.refusals(demand.controller), self._standing(demand)
        latest = standing[0] if standing else None
        if not self._recent.counts and not latest:
            return None
        if latest and latest.reason in (OTHER, LIMIT_RANGE):
            self._undecided.add(demand.workload)
            return None
        appetite = self._appetite(demand, standing)
        growth = self._growth(appetite, demand.pace)
        short = self._short(growth)
        obstacle = self._rule_in_the_way(latest, appetite) or self._limit_in_the_way(appetite, is_refused=bool(latest))
        if obstacle is None and short and refusals:
            obstacle = _Obstacle(next(iter(short)), EXCEEDED, appetite.next[0][0], {})
        is_counted = not any(growth.get(c.quota.name, {}).keys() & c.total.shortfalls for c in self._recent.counts)
        if obstacle is None:
            if short or not is_counted:
                self._undecided.add(demand.workload)
            return None
        changed = self.workloads.last_change(demand)
        return Blocked(
            shown(demand.workload),
            demand.desired,
            len(demand.pods),
            obstacle.quota,
            min((first_of(self._recent.stored, group, changed) for group in standing), default=None),
            reduce(largest, short.values(), {}),
            obstacle.reason,
            shown(demand.controller),
            obstacle.next,
            obstacle.requested,
            growth,
            appetite.exact and is_counted,
            self._rollout(appetite, demand.pace, is_short=bool(short)) if demand.pace else None,
            appetite.injected,
        )

    def _rule_in_the_way(self, latest: DenialGroup | None, appetite: Appetite) -> _Obstacle | None:
        """The last refusal's reason, if that was no lack of room, and still holds."""
        if latest is None:
            return None
        name = self._recent.quota_behind(latest.quota)
        count = next((count for count in self._recent.counts if count.quota.name == name), None)
        if count and latest.reason == STATUS_UNKNOWN:
            holds = any(is_tracked(one) and one not in count.reported for one in count.quota.hard)
        elif count and latest.reason == MUST_SPECIFY:
            words = set(re.split("[ ,;]", read_part(self._recent.last_denied(latest).detail)["message"]))
            unsized = self.estimator.with_defaults(PODS, {"spec": {"containers": [{"name": "any"}]}})
            holds = bool(unspecified({one: hard for one, hard in count.quota.hard.items() if one in words}, unsized))
        else:
            holds = latest.reason == UNCOVERED and not self._has_new_quota(appetite.pod[0], latest.at)
        return _Obstacle(name or None, latest.reason, appetite.next[0][0], {}) if holds else None

    def _has_new_quota(self, pod: Holding, since: int) -> bool:
        quotas = [charge for charge in self._recent.now.quotas if charge.quota.share(pod)]
        return any(created_at(quota) + SECOND > since for quota in self._recent.objects(quotas).values())

    def _limit_in_the_way(self, appetite: Appetite, *, is_refused: bool) -> _Obstacle | None:
        """By the ledger's count, or once it has been refused, by Kubernetes' own."""
        for count in self._recent.counts if appetite.demand.asking else ():
            room = self._room(count, as_enforced=is_refused)
            for name, held in appetite.next:
                asked = {resource: amount for resource, amount in count.quota.share(held).items() if resource in room}
                if over := {
                    resource: amount for resource, amount in asked.items() if amount and room[resource] < amount
                }:
                    return _Obstacle(count.quota.name, EXCEEDED, name, dict(sorted(over.items())))
                room = add(room, {resource: amount * -1 for resource, amount in asked.items()})
        return None

    def _room(self, count: QuotaCount, *, as_enforced: bool) -> Amounts:
        hard, total = count.quota.hard, count.total
        room = {name: hard[name] - total.used[name] for name in hard if name not in total.shortfalls}
        enforced = (self._recent.enforced(count.quota) or {}) if as_enforced else {}
        theirs = {name: enforced[name] - used for name, used in count.reported.items() if name in enforced}
        return {name: min(one[name] for one in (room, theirs) if name in one) for name in room | theirs}

    def _growth(self, appetite: Appetite, pace: Pace | None) -> dict[str, Amounts]:
        return {c.quota.name: growth for c in self._recent.counts if (growth := appetite.growth(c.quota, pace))}

    def _short(self, growth: dict[str, Amounts]) -> dict[str, Amounts]:
        """By quota, each limit that is too low, as it would have to be."""
        short: dict[str, Amounts] = {}
        for count in self._recent.counts:
            for name, more in sorted(growth.get(count.quota.name, {}).items()):
                needed, hard = more + count.total.used.get(name, ZERO), count.quota.hard.get(name)
                if hard is not None and name not in count.total.shortfalls and hard < needed:
                    short.setdefault(count.quota.name, {})[name] = needed.spelt_like(hard)
        return short

    def _rollout(self, appetite: Appetite, pace: Pace, *, is_short: bool) -> Rollout:
        demand = appetite.demand
        if not (is_short and demand.workload.startswith(DEPLOYMENTS)) or self._short(self._growth(appetite, None)):
            return Rollout(*pace, False, None, demand.paused)

        def gets_through(unavailable: int) -> bool:
            return not self._short(self._growth(appetite, pace._replace(unavailable=unavailable)))

        return Rollout(*pace, True, bisect_left(range(demand.desired), True, key=gets_through), demand.paused)

    def _merged(self, first: Blocked, other: Blocked) -> Blocked:
        """A CronJob may have several Jobs that wait."""
        quotas = first.growth | other.growth
        growth = {name: add(first.growth.get(name, {}), other.growth.get(name, {})) for name in quotas}
        return replace(
            first,
            desired=first.desired + other.desired,
            existing=first.existing + other.existing,
            since=min(filter(None, (first.since, other.since)), default=None),
            needs=reduce(largest, self._short(growth).values(), {}),
            growth=growth,
            exact=first.exact and other.exact,
        )


def _urgency(one: Blocked) -> tuple[bool, int, str]:
    return one.reason == EXCEEDED and not one.needs, one.existing - one.desired, one.subject
