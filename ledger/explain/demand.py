"""What each workload wants, compared with what it has."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import chain

from ledger.books.recent import RecentHistory
from ledger.explain.origins import acts_for_owners, edits, scaled_to
from ledger.fold.charges import Charge
from ledger.journal.observations import LISTED
from ledger.journal.template_digest import DIGEST
from ledger.quota.objects import (
    CLAIMS,
    CRON_JOBS,
    DAEMON_SETS,
    DEPLOYMENTS,
    JOBS,
    PODS,
    REPLICA_SETS,
    STATEFUL_SETS,
    WORKLOADS,
    Object,
    created_at,
    dig,
)
from ledger.quota.workloads import (
    Pace,
    claims_of,
    has_succeeded,
    is_due_for_update,
    ordinals_of,
    pace_of,
    pods_of_job,
    revision_of,
    template_of,
    updated_ordinals,
)
from ledger.store.denials import DenialGroup
from ledger.times import BEGINNING, FOREVER


@dataclass(frozen=True)
class Prerequisite:
    """What a controller has to make before pods: so many alike, of which `name` is the first."""

    resource: str
    name: str
    object: Object
    times: int = 1
    is_next: bool = True


@dataclass(frozen=True)
class Demand:
    """`controller` makes the pods of `workload`, from `template`. `pods` are those that count toward `desired`.

    `old` pods give way to them at the `pace` of a rollout, and `leaving` ones are on their way out already. Between
    the steps of a rollout it is not `asking` for any. `starved` pods exist, but lack their ephemeral volumes. A Job
    makes so many `later` pods as these finish.
    """

    workload: str
    controller: str
    template: Object
    desired: int
    pods: list[Charge]
    leaving: tuple[Charge, ...] = ()
    prerequisites: tuple[Prerequisite, ...] = ()
    old: tuple[Charge, ...] = ()
    pace: Pace | None = None
    asking: bool = True
    starved: tuple[Charge, ...] = ()
    later: int = 0
    paused: bool = False

    @property
    def missing(self) -> int:
        return max(0, self.desired - len(self.pods))


class Workloads:
    """Those of one namespace, by their keys. Some can be taken as `scaled` to other numbers of replicas."""

    def __init__(self, recent: RecentHistory, scaled: Mapping[str, int] | None = None) -> None:
        self.recent, self.demands, self._scaled = recent, cache(self._demands), scaled or {}

    @cached_property
    def objects(self) -> dict[str, Object]:
        return self.recent.objects(self.recent.now.of(*WORKLOADS.values()))

    def topmost(self, key: str) -> str | None:
        """The highest workload at or above an object. An operator's own kind says nothing of what it wants."""
        return next((one for one in reversed(self.recent.lineage(key)) if _resource(one) in WORKLOADS.values()), None)

    def lacking(self) -> Iterator[Demand]:
        for key in self.objects:
            if not self._is_under_a_workload(key):
                yield from (demand for demand in self.demands(key) or () if demand.missing)

    def is_gone(self, key: str) -> bool:
        if key in self.recent.live:
            return bool(dig(self.objects.get(key), "metadata", "deletionTimestamp"))
        version = self.recent.version(key, self.recent.at)
        return (
            bool(version.gone) if version else not self.recent.now.completeness.of_kind(_resource(key), self.recent.at)
        )

    def asker(self, group: DenialGroup) -> str:
        """The controller behind a refusal, if any. A StatefulSet's claims have no owner, so they go by their names."""
        owner = self.recent.key_of(group.workload)
        if group.resource != CLAIMS or group.operation != "create":
            return owner
        if owner:
            return (_resource(owner) == PODS and self.recent.owner_of(owner)) or owner
        stem, dash, ordinal = group.name.rpartition("-")
        sets = (key for key in self.objects if _resource(key) == STATEFUL_SETS and ordinal.isdecimal())
        named = next((key for key in sets if stem + dash in claims_of(_name(key), self._spec(key))), "")
        return named if named and acts_for_owners(self.recent.last_denied(group).actor) else ""

    def has_failed(self, key: str) -> bool:
        return _resource(key) == JOBS and has_succeeded(self.objects.get(key, {})) is False

    def is_stopped(self, key: str) -> bool:
        return bool(self._spec(key).get("suspend")) or ("replicas" in self._spec(key) and not self.replicas(key))

    def refusals(self, controller: str) -> list[DenialGroup]:
        """Of what it tried to make lately, the latest first."""
        return self._refusals.get(controller, [])

    def last_change(self, demand: Demand) -> int:
        """When it last got a pod, or was changed. An earlier refusal may have been overcome."""
        made = map(created_at, self.recent.objects(demand.pods).values())
        return max([self._edited_at(demand.workload), *made])

    @cached_property
    def _refusals(self) -> dict[str, list[DenialGroup]]:
        found: dict[str, list[DenialGroup]] = {}
        for group in sorted(self.recent.denials(self.recent.since), key=lambda group: -group.at):
            if group.operation == "create":
                found.setdefault(self.asker(group), []).append(group)
        return found

    def _is_under_a_workload(self, key: str) -> bool:
        return self.recent.live[key].terms.owner.partition("/")[0] in ("Deployment", "CronJob")

    def _demands(self, key: str) -> list[Demand] | None:
        """None where that can't be told."""
        now = self.recent.now
        if key not in self.objects or now.completeness.of_count(PODS, (), now.at):
            return None
        if self.is_gone(key):
            return []
        readers = {
            DEPLOYMENTS: self._of_deployment,
            STATEFUL_SETS: self._of_stateful_set,
            DAEMON_SETS: self._of_daemon_set,
            JOBS: self._of_job,
            CRON_JOBS: self._of_cron_job,
        }
        demands = readers.get(_resource(key), self._of_replica_set)(key)
        is_news = self.refusals(key) or any(one.missing or self.refusals(one.controller) for one in demands or ())
        return None if is_news and not now.is_current(key) else demands

    def _of_replica_set(self, key: str) -> list[Demand]:
        return [self._plain(key, self.replicas(key))]

    def _of_deployment(self, key: str) -> list[Demand] | None:
        spec, revisions = self._spec(key), self._children(key, REPLICA_SETS)
        parts = {one: self._plain(one, self._spec(one).get("replicas") or 0) for one in revisions}
        if spec.get("paused") and not parts:
            return None
        knows_revisions = not self.recent.now.completeness.of_kind(REPLICA_SETS, self.recent.at)
        if not parts and not knows_revisions:
            return None if self.refusals(key) else self._of_unrecorded_revisions(key)
        if parts and not self._awaits(key, REPLICA_SETS):

            def recency(one: str) -> tuple[int, bool, bool, int]:
                obj, part = self.objects[one], parts[one]
                return revision_of(obj), bool(part.missing), bool(part.desired), created_at(obj)

            new = parts.pop(max(parts, key=recency))
        else:
            new = Demand(key, key, template_of(spec), 1, [], prerequisites=(Prerequisite(REPLICA_SETS, "", {}),))
        replicas = self.replicas(key)
        old = tuple(chain.from_iterable(part.pods for part in parts.values()))
        leaving = (*new.leaving, *chain.from_iterable(part.leaving for part in parts.values()))
        pace = pace_of(DEPLOYMENTS, spec, replicas) if old else None
        demand = replace(new, workload=key, desired=replicas, asking=bool(new.missing), paused=bool(spec.get("paused")))
        return [
            replace(demand, old=old, leaving=leaving, pace=pace) if pace else replace(demand, leaving=leaving + old)
        ]

    def _of_unrecorded_revisions(self, key: str) -> list[Demand] | None:
        """With no ReplicaSet on record, a full set of pods may yet be that of a release which is to be replaced."""
        owners = {self.recent.key_of(pod.terms.owner) for pod in self.recent.now.of(PODS)} | self._refusals.keys()
        own = [one for one in owners if _resource(one) == REPLICA_SETS and self.recent.owner_of(one) == key]
        if len(own) != 1:
            return None
        running, leaving = self._pods(own[0])
        return [Demand(key, own[0], template_of(self._spec(key)), self.replicas(key), running, leaving)]

    def _of_stateful_set(self, key: str) -> list[Demand] | None:
        """It makes a pod again only once the old one has gone."""
        name, spec = _name(key), self._spec(key)
        ordinals, claims = ordinals_of(spec, self.replicas(key)), claims_of(name, spec)
        if claims and self.recent.now.completeness.of_kind(CLAIMS, self.recent.at):
            return None
        owned = self.recent.owned_by(key, PODS)
        pods = {_ordinal(pod.name, f"{name}-"): pod for pod in owned if PODS in pod.cost_at(BEGINNING)}
        pods = {ordinal: pod for ordinal, pod in pods.items() if ordinal in ordinals}
        prerequisites, first = [], next((ordinal for ordinal in ordinals if ordinal not in pods), None)
        for stem, claim in claims.items() if first is not None else ():
            there = {_ordinal(one.name, stem) for one in self.recent.now.of(CLAIMS)} | pods.keys()
            if lacked := len(ordinals) - sum(ordinal in ordinals for ordinal in there):
                prerequisites.append(Prerequisite(CLAIMS, f"{stem}{first}", claim, lacked, first not in there))
        seen, updated = self.recent.objects(list(pods.values())), updated_ordinals(spec, ordinals)
        due = [
            n for n, pod in pods.items() if n in updated and is_due_for_update(seen.get(pod.key, {}), self.objects[key])
        ]
        old = tuple(map(pods.pop, due))
        demand = Demand(key, key, template_of(spec), len(ordinals), list(pods.values()), (), tuple(prerequisites), old)
        return [self._with_starved(replace(demand, pace=Pace(0, 1) if old else None, asking=first is not None))]

    def _of_daemon_set(self, key: str) -> list[Demand] | None:
        nodes = dig(self.objects[key], "status", "desiredNumberScheduled")
        if nodes is None:
            return None
        demand, pace = self._plain(key, nodes), pace_of(DAEMON_SETS, self._spec(key), nodes)
        demand = replace(demand, pods=[*demand.pods, *demand.leaving], leaving=())
        # With a surge, it may have a pod on every node and still wait to start a second.
        return None if pace and pace.surge and not demand.missing else [demand]

    def _of_job(self, key: str) -> list[Demand] | None:
        job, spec = self.objects[key], self._spec(key)
        if has_succeeded(job) is not None:
            return []
        version = self.recent.version(key, self.recent.at)
        # One that seems idle may have ended unseen, unless it was just refused or was listed with its status.
        if not self.refusals(key) and not (version and version.type == LISTED and DIGEST in spec):
            return None
        pods = self.recent.objects(self.recent.owned_by(key, PODS)).values()
        succeeded = sum(dig(pod, "status", "phase") == "Succeeded" for pod in pods)
        succeeded = max(succeeded, dig(job, "status", "succeeded") or 0)
        demand = self._plain(key, pods_of_job(spec, succeeded))
        return [replace(demand, later=max(0, (spec.get("completions") or 0) - succeeded - demand.desired))]

    def _of_cron_job(self, key: str) -> list[Demand] | None:
        spec, runs = self._spec(key), [self.demands(job) for job in self._children(key, JOBS)]
        demands = [replace(demand, workload=key) for run in runs for demand in run or ()]
        if not spec.get("suspend") and self._awaits(key, JOBS):
            pods = max(1, pods_of_job(dig(spec, "jobTemplate", "spec") or {}))
            demands.append(Demand(key, key, template_of(spec), pods, [], (), (Prerequisite(JOBS, "", {}),)))
        return demands

    def _plain(self, key: str, desired: int) -> Demand:
        return self._with_starved(Demand(key, key, template_of(self._spec(key)), desired, *self._pods(key)))

    def _with_starved(self, demand: Demand) -> Demand:
        volumes = [one.get("name") for one in dig(demand.template, "spec", "volumes") or () if one.get("ephemeral")]
        if not volumes or self.recent.now.completeness.of_kind(CLAIMS, self.recent.at):
            return demand
        fed = {
            pod.key for pod in demand.pods if all(f"{CLAIMS}/{pod.name}-{name}" in self.recent.live for name in volumes)
        }
        starved = tuple(pod for pod in demand.pods if pod.key not in fed)
        pods = [pod for pod in demand.pods if pod.key in fed]
        return replace(demand, pods=pods, starved=starved, asking=demand.asking or bool(starved))

    def _pods(self, key: str) -> tuple[list[Charge], tuple[Charge, ...]]:
        """Those that a controller counts, and those that are terminating."""
        pods = [pod for pod in self.recent.owned_by(key, PODS) if PODS in pod.cost_at(self.recent.at)]
        running = [pod for pod in pods if pod.terms.expires == FOREVER]
        return running, tuple(pod for pod in pods if pod.terms.expires < FOREVER)

    def _children(self, key: str, resource: str) -> list[str]:
        return [charge.key for charge in self.recent.owned_by(key, resource) if charge.key in self.objects]

    def _awaits(self, key: str, resource: str) -> bool:
        """Whether it was refused a ReplicaSet or a Job, and has neither made one nor been changed since."""
        refusal = next((group for group in self.refusals(key) if group.resource == resource), None)
        if refusal is None or self._edited_at(key) > refusal.at:
            return False
        made = self.recent.stored.charges(refusal.at, begun_by=self.recent.at, resources=[resource], owned=True)
        own = {charge.key: charge for charge in made if self.recent.key_of(charge.terms.owner) == key}
        born = (created_at(self.objects[one]) if one in self.objects else own[one].since for one in own)
        # A creationTimestamp is floored, so within one second only the name tells.
        return self.recent.last_denied(refusal).key not in own and all(at <= refusal.at for at in born)

    def _edited_at(self, key: str) -> int:
        return next((entry.received or entry.at for entry, _ in edits(self.recent, key, self.recent.at)), BEGINNING)

    def replicas(self, key: str) -> int:
        """A scale answers without the object, so the stored spec may be behind it."""
        last = next(iter(self.recent.writes(key, self.recent.at)), None)
        scaled = scaled_to(last) if last and last.subresource == "scale" else None
        return next(
            count for count in (self._scaled.get(key), scaled, self._spec(key).get("replicas"), 1) if count is not None
        )

    def _spec(self, key: str) -> Object:
        return self.objects[key].get("spec") or {}


def _resource(key: str) -> str:
    return key.partition("/")[0]


def _name(key: str) -> str:
    return key.partition("/")[2]


def _ordinal(name: str, stem: str) -> int:
    """-1 for a name that is not the stem and a number."""
    ending = name.removeprefix(stem)
    return int(ending) if name.startswith(stem) and ending.isdecimal() else -1
