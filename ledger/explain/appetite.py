"""How much quota it would take to meet a workload's demand."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, partial
from itertools import accumulate

from ledger.admission.cluster import ClusterState
from ledger.admission.defaults import for_create
from ledger.admission.recorded import read_state
from ledger.admission.workloads import claims_made_for
from ledger.books.recent import RecentHistory
from ledger.explain.demand import Demand
from ledger.fold.charges import Charge
from ledger.journal.observations import Entry, read_part
from ledger.quota.costs import is_count
from ledger.quota.holdings import Holding, holding
from ledger.quota.kinds import shown
from ledger.quota.objects import (
    CLAIMS,
    DAEMON_SETS,
    LIMIT_RANGES,
    PODS,
    RESOURCE_CLAIM_TEMPLATES,
    RESOURCE_CLAIMS,
    STATEFUL_SETS,
    Object,
    dig,
)
from ledger.quota.pods import all_containers
from ledger.quota.quantity import ZERO, Amounts, parse_amounts, total
from ledger.quota.quotas import Quota
from ledger.quota.refusals import parse_refusal
from ledger.quota.workloads import Pace


@dataclass(frozen=True)
class Appetite:
    """`next` is what the controller would make first, by name and in order. `pod` is one pod with its own claims.

    It is not `exact` where a webhook is seen to enlarge the pods, and no pod shows by how much.
    """

    demand: Demand
    next: list[tuple[str, Holding]]
    pod: list[Holding]
    once: list[tuple[Holding, int]]
    old: list[list[Holding]]
    injected: tuple[str, ...]
    exact: bool

    def growth(self, quota: Quota, pace: Pace | None) -> Amounts:
        """The most that it adds to each count that it raises, if it waits for all that may go at that pace."""
        desired, existing = self.demand.desired, len(self.demand.pods)
        pod, old = _share(quota, self.pod), [_share(quota, held) for held in self.old]
        once = [{name: one * times for name, one in quota.share(held).items()} for held, times in self.once]
        base, growth = total(once), {}
        # Only while old pods are going can the count fall, so its peak lies there or at the end.
        going = range(desired - pace.unavailable - len(old), desired - pace.unavailable + 1) if pace else ()
        steps = [new for new in (existing, *going, desired - 1) if existing <= new < desired]
        for name in (name for part in (pod, *once) for name, amount in part.items() if amount.nanos > 0):
            # Nothing says which of the old pods go first, so it counts on the smallest.
            freed = [ZERO, *accumulate(sorted(share.get(name, ZERO) for share in old))]
            ended = (max(0, len(old) - pace.old_pods_kept(desired, new)) if pace else len(old) for new in steps)
            counts = (
                pod.get(name, ZERO) * (new + 1 - existing) - freed[n] for new, n in zip(steps, ended, strict=True)
            )
            growth[name] = base.get(name, ZERO) + max(counts)
        return growth


def _share(quota: Quota, holdings: list[Holding]) -> Amounts:
    return total(map(quota.share, holdings))


class Estimator:
    """A pod costs what its newest sibling does, and with none, what its template would after the defaults."""

    def __init__(self, recent: RecentHistory, cluster: Callable[[], ClusterState] | None = None) -> None:
        self._recent = recent
        self._cluster = cluster or cache(partial(read_state, recent.books, recent.at, recent.books.rules))

    def appetite(self, demand: Demand, refused: Entry | None) -> Appetite:
        """`refused` is its controller's latest request, if that still stands."""
        sibling = self._sibling(demand)
        pod = self._held_by(sibling[0])[0] if sibling else self.cost(PODS, demand.template)
        claims = list(claims_made_for(demand.template, self._device_templates))
        own, exact = [pod, *(self.cost(claim.resource, claim.object) for claim in claims)], True
        if refused and refused.resource == PODS and (refusal := parse_refusal(read_part(refused.detail)["message"])):
            own[0] = pod._replace(amounts=pod.amounts | refusal.requested)
            exact = own[0] == pod or sibling is not None
        first = [(each, self.cost(each.resource, each.object)) for each in demand.prerequisites]
        leaving = [(held, -1) for charge in (*demand.leaving, *demand.starved) for held in self._held_by(charge)]
        named = [(each.resource, each.name, held) for each, held in first if each.is_next] + [(PODS, "", own[0])]
        if demand.starved:
            named = [
                (CLAIMS, demand.starved[0].name + c.name, held)
                for c, held in zip(claims, own[1:], strict=True)
                if c.resource == CLAIMS
            ]
        finished = pod._replace(amounts={name: amount for name, amount in pod.amounts.items() if is_count(name)})
        return Appetite(
            demand,
            [(shown(f"{resource}/{name}").removesuffix("/(unnamed)"), held) for resource, name, held in named],
            own,
            [(held, each.times) for each, held in first] + leaving + [(finished, demand.later)],
            list(map(self._held_by, demand.old)),
            tuple(sorted(_sizes(sibling[1]).keys() - _sizes(demand.template).keys())) if sibling else (),
            exact,
        )

    def _sibling(self, demand: Demand) -> tuple[Charge, Object] | None:
        pods = self._recent.objects([*demand.pods, *demand.starved])
        # These two keep pods of an earlier template.
        if demand.controller.startswith((STATEFUL_SETS, DAEMON_SETS)):
            pods = {key: pod for key, pod in pods.items() if _is_sized_like(pod, demand.template)}
        newest = max(pods, key=lambda key: dig(pods[key], "metadata", "creationTimestamp") or "", default=None)
        return (self._recent.live[newest], pods[newest]) if newest else None

    def _held_by(self, pod: Charge) -> list[Holding]:
        claims = (claim for kind in (CLAIMS, RESOURCE_CLAIMS) for claim in self._recent.owned_by(pod.key, kind))
        return [charge.holding_at(self._recent.at).read() for charge in (pod, *claims)]

    def cost(self, resource: str, obj: Object) -> Holding:
        return holding(resource, self.with_defaults(resource, obj), self._recent.at, self._cluster().rules)

    def with_defaults(self, resource: str, obj: Object) -> Object:
        ranges = {one.name: read_part(one.terms.spec) for one in self._recent.now.of(LIMIT_RANGES)}
        return for_create(resource, "", obj, ranges, self._cluster().classes())

    @cached_property
    def _device_templates(self) -> dict[str, Object]:
        found = self._recent.objects(self._recent.now.of(RESOURCE_CLAIM_TEMPLATES))
        return {obj["metadata"]["name"]: obj for obj in found.values()}


def _sizes(pod: Object) -> dict[str, set[tuple[str, str, int]]]:
    return {
        container.get("name") or "": {
            (side, name, amount.nanos)
            for side in ("requests", "limits")
            for name, amount in parse_amounts(dig(container, "resources", side)).items()
        }
        for container in all_containers(pod)
    }


def _is_sized_like(pod: Object, template: Object) -> bool:
    sizes = _sizes(pod)
    return all(name in sizes and asked <= sizes[name] for name, asked in _sizes(template).items())
