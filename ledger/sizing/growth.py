"""What a namespace's workloads may yet ask for: as their specs and autoscalers allow, and while they roll out."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from ledger.books.period import Period
from ledger.errors import LedgerError
from ledger.explain.appetite import Estimator
from ledger.explain.demand import Demand, Workloads
from ledger.quota.costs import cost
from ledger.quota.holdings import Holding
from ledger.quota.kinds import shown
from ledger.quota.objects import AUTOSCALERS, CLAIMS, CRON_JOBS, DEPLOYMENTS, JOBS, PODS, REPLICA_SETS, Object, dig
from ledger.quota.quantity import ONE, ZERO, Amounts, total
from ledger.quota.quotas import Quota
from ledger.quota.workloads import claims_of, has_succeeded, pace_of, pods_of_job, template_of
from ledger.sizing.wants import Want
from ledger.sizing.workloads import wanting
from ledger.times import BEGINNING

_LONGEST_HISTORY = 100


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
            if key in workloads.objects:
                self._most[key] = max(dig(autoscaler, "spec", "maxReplicas") or 0, workloads.replicas(key))
            else:
                # A custom kind has no template to go by.
                self.exact &= key not in self._recent.live
        # An autoscaler leaves alone what is scaled to zero.
        self._scaling = {key: most for key, most in self._most.items() if not workloads.is_stopped(key)}
        self._workloads = Workloads(self._recent, self._scaling)

    def autoscaled(self, period: Period) -> Iterator[Want]:
        """As if each had been at its most all along."""
        for key in self._scaling:
            try:
                demands = self._workloads.demands(key)
                appetites = [self._estimator.appetite(one, None) for one in demands or () if one.missing]
            except LedgerError:
                demands, appetites = None, []
            self.exact &= demands is not None
            yield wanting(key, appetites, period.since, period.until, self._recent.at)

    def surges(self) -> Iterator[Surge]:
        for key, spec in self._standing():
            pace = pace_of(key.partition("/")[0], spec, replicas := self._replicas(key))
            if pace and pace.surge:
                with suppress(LedgerError):
                    demand, *_ = self._workloads.demands(key) or [Demand(key, key, template_of(spec), replicas, [])]
                    yield Surge(key, min(pace.surge, replicas), self._estimator.appetite(demand, None).pod)

    def declared(self, period: Period) -> Iterator[Want]:
        """What each spec asks for, even if it is suspended, paused, scaled to zero or not yet due."""
        for key, spec in self._standing():
            job = dig(spec, "jobTemplate", "spec") or spec
            is_job = key.startswith((JOBS, CRON_JOBS))
            count = pods_of_job(job | {"suspend": False}) if is_job else self._most.get(key, self._replicas(key))
            try:
                pod = self._estimator.appetite(Demand(key, key, template_of(spec), 1, []), None).pod
                pod += [self._estimator.cost(CLAIMS, claim) for claim in claims_of("", spec).values()]
            except LedgerError:
                self.exact = False
                continue
            more = partial(share_of, [(held, max(count, 1)) for held in pod])
            yield Want(shown(key), period.since, period.until, more, key, BEGINNING)

    def history_to_come(self) -> Iterator[tuple[Holding, int]]:
        """The old releases and runs that controllers will yet keep, and the one that each makes before it tidies up."""
        for key, spec in self._standing():
            if key.startswith(DEPLOYMENTS):
                resource, kept = REPLICA_SETS, spec.get("revisionHistoryLimit", 10) + 1
            elif key.startswith(CRON_JOBS):
                resource, kept = JOBS, spec.get("successfulJobsHistoryLimit", 3) + spec.get("failedJobsHistoryLimit", 1)
            else:
                continue
            # A limit of two billion means that history is never dropped, and no quota can allow for that.
            count = max(min(kept, _LONGEST_HISTORY) + 1 - len(self._recent.owned_by(key, resource)), 1)
            yield Holding(resource, (), cost(resource, {})), count
            if resource == JOBS:
                pods = max(dig(spec, "jobTemplate", "spec", "completions") or 0, 1)
                with suppress(LedgerError):
                    pod = self._estimator.cost(PODS, template_of(spec))
                    yield pod._replace(amounts={f"count/{PODS}": ONE}), count * pods

    def _standing(self) -> Iterator[tuple[str, Object]]:
        """The spec of each topmost workload that has neither ended nor been deleted."""
        for key, workload in self._workloads.objects.items():
            has_ended = key.startswith(JOBS) and has_succeeded(workload) is not None
            if self._workloads.topmost(key) == key and not (has_ended or self._workloads.is_gone(key)):
                yield key, workload.get("spec") or {}

    def _replicas(self, key: str) -> int:
        return dig(self._workloads.objects[key], "status", "desiredNumberScheduled") or self._workloads.replicas(key)


def share_of(holdings: Iterable[tuple[Holding, int]], quota: Quota) -> Amounts:
    """Of so many of each."""
    return total({name: one * count for name, one in quota.share(held).items()} for held, count in holdings)


def largest_surge(surges: list[Surge], quota: Quota, name: str) -> tuple[int, str]:
    """In nano-units, and whose it is."""
    shares = (
        (share_of([(held, one.pods) for held in one.pod], quota).get(name, ZERO).nanos, shown(one.workload))
        for one in surges
    )
    return max(shares, default=(0, ""))
