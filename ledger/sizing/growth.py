"""What a namespace's workloads may yet ask for: as their autoscalers allow, and while they roll out."""

from collections.abc import Iterator
from contextlib import suppress
from typing import NamedTuple

from ledger.books.period import Period
from ledger.errors import LedgerError
from ledger.explain.appetite import Estimator
from ledger.explain.demand import Demand, Workloads
from ledger.quota.holdings import Holding
from ledger.quota.kinds import shown
from ledger.quota.objects import AUTOSCALERS, DEPLOYMENTS, REPLICA_SETS, dig
from ledger.quota.quantity import UNIT, ZERO
from ledger.quota.quotas import Quota
from ledger.quota.workloads import pace_of, template_of
from ledger.sizing.wants import Want
from ledger.sizing.workloads import wanting


class Surge(NamedTuple):
    """So many more pods run while a workload rolls out. `pod` is one of them, with its claims."""

    workload: str
    pods: int
    pod: list[Holding]


class Growth:
    """It is not `exact` once a workload's pods could not be costed."""

    def __init__(self, workloads: Workloads, estimator: Estimator) -> None:
        self._recent, self._estimator, self.exact = workloads.recent, estimator, True
        self._most: dict[str, int] = {}
        for autoscaler in self._recent.objects(self._recent.now.of(AUTOSCALERS)).values():
            target = dig(autoscaler, "spec", "scaleTargetRef") or {}
            key = self._recent.key_of(f"{target.get('kind')}/{target.get('name')}")
            if key not in workloads.objects:
                # A custom kind has no template to go by.
                self.exact &= key not in self._recent.live
            # An autoscaler leaves alone what is scaled to zero.
            elif not workloads.is_stopped(key):
                self._most[key] = max(dig(autoscaler, "spec", "maxReplicas") or 0, workloads.replicas(key))
        self._workloads = Workloads(self._recent, self._most)

    def autoscaled(self, period: Period) -> Iterator[Want]:
        """As if each had been at its most all along."""
        for key in self._most:
            try:
                demands = self._workloads.demands(key)
                appetites = [self._estimator.appetite(one, None) for one in demands or () if one.missing]
            except LedgerError:
                demands, appetites = None, []
            self.exact &= demands is not None
            yield wanting(key, appetites, period.since, period.until, self._recent.at)

    def surges(self) -> Iterator[Surge]:
        for key, workload in self._workloads.objects.items():
            resource, spec = key.partition("/")[0], workload.get("spec") or {}
            replicas = dig(workload, "status", "desiredNumberScheduled") or self._workloads.replicas(key)
            pace = pace_of(resource, spec, replicas)
            if (resource == DEPLOYMENTS or (pace and pace.surge)) and not self._workloads.is_gone(key):
                with suppress(LedgerError):
                    demand, *_ = self._workloads.demands(key) or [Demand(key, key, template_of(spec), replicas, [])]
                    yield Surge(
                        key, min(pace.surge, replicas) if pace else 0, self._estimator.appetite(demand, None).pod
                    )


def largest_surge(surges: list[Surge], quota: Quota, name: str) -> tuple[int, str]:
    """In nano-units, and whose it is. The ReplicaSets that rollouts make outlast them, so those add up."""
    if name == f"count/{REPLICA_SETS}" and not quota.scopes:
        return sum(one.workload.startswith(DEPLOYMENTS) for one in surges) * UNIT, "each deployment"
    shares = (
        (one.pods * sum(quota.share(held).get(name, ZERO).nanos for held in one.pod), shown(one.workload))
        for one in surges
    )
    return max(shares, default=(0, ""))
