"""The steps that a workload's controller would take: which pods it ends and makes, and in what order."""

from collections.abc import Generator, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ledger.admission.namespace import Key, Namespace
from ledger.journal.template_digest import DIGEST
from ledger.quota.kinds import WORKLOAD_KINDS
from ledger.quota.objects import (
    CLAIMS,
    JOBS,
    PODS,
    REPLICA_SETS,
    RESOURCE_CLAIM_TEMPLATES,
    RESOURCE_CLAIMS,
    WORKLOADS,
    Object,
    dig,
)
from ledger.quota.pods import is_finished
from ledger.quota.workloads import (
    Pace,
    claim_from,
    claims_of,
    is_due_for_update,
    ordinals_of,
    pace_of,
    pods_of_job,
    revision_of,
    updated_ordinals,
)

KEPT_REVISIONS = 10
MOST_PODS = 20_000


class Template(NamedTuple):
    """An object to write. A `numbered` one's name ends in its ordinal; a `generated` one's in whatever is free.

    One that is `of_pod` belongs to the pod that was written just before it, and its name follows that pod's.
    """

    resource: str
    name: str
    object: Object
    numbered: bool = False
    generated: bool = False
    of_pod: bool = False

    def name_of(self, ordinal: int) -> str:
        return f"{self.name}{ordinal}" if self.numbered else self.name


class ControllerStep(NamedTuple):
    """First the `released` objects go. Then all that is `made` is written once for each ordinal.

    In between, so many `stopgaps` are made, or with a negative number go: pods that don't outlast the rollout.
    """

    released: tuple[Key, ...] = ()
    made: tuple[Template, ...] = ()
    ordinals: range = range(1)
    stopgaps: tuple[Template, int] | None = None

    def names(self, ordinal: int, pod: str) -> Iterator[str]:
        """Of what is made, as far as they are known. `pod` is the manifest's name, where no step made the pod."""
        for template in self.made:
            name = template.name_of(ordinal)
            pod = name if template.resource == PODS else pod
            yield pod + name if template.of_pod else name


@dataclass(frozen=True)
class Workload:
    """With `replaced`, the pods that it has now give way to pods of this spec.

    A `patient` rollout makes each pod only when all that may have gone by then are gone, as retries bring about.
    """

    resource: str
    name: str
    spec: Object
    namespace: Namespace
    replaced: bool
    patient: bool = False

    @property
    def kind(self) -> str:
        return WORKLOAD_KINDS[self.resource]

    def running(self) -> list[Key]:
        """Its pods, less those that have finished or are on their way out, which no controller counts."""
        pods = [(key, self.namespace.get(key) or {}) for key in self._owned(PODS)]
        return [key for key, pod in pods if not is_finished(pod) and not dig(pod, "metadata", "deletionTimestamp")]

    def wanted(self) -> int | None:
        """How many pods it asks for at once. None for a new DaemonSet, whose nodes the ledger doesn't know."""
        if self.kind == "DaemonSet":
            return len(self.running()) or None
        if self.kind not in ("Job", "CronJob"):
            replicas: int | None = self.spec.get("replicas")
            return len(self.running()) or 1 if replicas is None else replicas
        return 0 if self.spec.get("suspend") else pods_of_job(self._job_spec())

    def is_rolling(self) -> bool:
        rolls = pace_of(self.resource, self.spec, 1) is not None
        return rolls and not self.spec.get("paused") and bool(self.outdated())

    def outdated(self) -> list[Key]:
        """The running pods that have to give way. In a rollback, or during a rollout, some are right already."""
        if revision := self._revision():
            right = set(self.namespace.dependants(revision))
            return [key for key in self.running() if key not in right]
        return self.running() if self.replaced else []

    def terminating(self) -> list[Key]:
        return [key for key in self._owned(PODS) if dig(self.namespace.get(key), "metadata", "deletionTimestamp")]

    def _revision(self) -> Key | None:
        """A Deployment's ReplicaSet with this very template. A restart makes another, so it is the latest."""
        digest = self.spec.get(DIGEST) if self.kind == "Deployment" else None
        alike = (key for key in self._owned(REPLICA_SETS) if dig(self.namespace.get(key), "spec", DIGEST) == digest)
        return max(alike, key=lambda key: revision_of(self.namespace.get(key) or {}), default=None) if digest else None

    def steps(self, replicas: int) -> Iterator[ControllerStep]:
        return (with_claims(step, self.namespace) for step in self._steps(replicas))

    def _steps(self, replicas: int) -> Iterator[ControllerStep]:
        if self.kind == "StatefulSet":
            return self._stateful_steps(replicas)
        if self.kind == "CronJob":
            return self._scheduled_steps(replicas)
        if self.kind == "Deployment":
            return self._deployment_steps(replicas)
        pod = self._pod(self.spec, self.kind, self.name)
        if self.kind == "Job":
            done = sum(dig(self.namespace.get(key), "status", "phase") == "Succeeded" for key in self._owned(PODS))
            replicas = min(replicas, pods_of_job(self.spec, done))
        return self._roll(pod, replicas) if self.is_rolling() else self._scale(pod, replicas)

    def _deployment_steps(self, replicas: int) -> Iterator[ControllerStep]:
        revisions = self._owned(REPLICA_SETS)
        if self.spec.get("paused") and not revisions and not self.running():
            return
        present = self._revision() or (revisions[-1] if revisions and not self.replaced else None)
        if revisions and self.spec.get("paused"):
            present = revisions[-1]
        kept = {name: self.spec[name] for name in ("template", DIGEST) if name in self.spec}
        revision = self._child(REPLICA_SETS, {"replicas": replicas} | kept)
        pod = self._pod(self.spec, "ReplicaSet", present[1] if present else revision.name)
        yield ControllerStep(made=() if present else (revision,))
        if self.is_rolling():
            yield from self._roll(pod, replicas)
        elif self.spec.get("paused") or not (outdated := self.outdated()):
            yield from self._scale(pod, replicas)
        else:
            yield ControllerStep(tuple(outdated), (pod,), range(len(self.running()) - len(outdated), replicas))
        yield ControllerStep(() if present else tuple(revisions[:-KEPT_REVISIONS]))

    def _scale(self, pod: Template, replicas: int) -> Iterator[ControllerStep]:
        running = self.running()
        yield ControllerStep(tuple(running[replicas:]), (pod,), range(len(running), replicas))

    def _roll(self, pod: Template, replicas: int) -> Iterator[ControllerStep]:
        pace = pace_of(self.resource, self.spec, replicas)
        assert pace is not None
        new = len(self.running()) - len(self.outdated())
        return (self._one_by_one if self.patient else self._in_waves)(pod, replicas, pace, new)

    def _one_by_one(self, pod: Template, replicas: int, pace: Pace, made: int) -> Iterator[ControllerStep]:
        yield ControllerStep(tuple(self.terminating()))
        old = yield from self._scale_old_pods(pace.old_pods_kept(replicas, 0))
        for new in range(made, replicas):
            ending = max(0, len(old) - pace.old_pods_kept(replicas, new))
            yield _ending(old[:ending])._replace(made=(pod,))
            old = old[ending:]
        yield _ending(old)

    def _in_waves(self, pod: Template, replicas: int, pace: Pace, new: int) -> Iterator[ControllerStep]:
        """The controller ignores a terminating pod, so each wave starts while the one that it replaces is held."""
        old = yield from self._scale_old_pods(replicas)
        while old or new < replicas:
            ending = max(0, len(old) - pace.old_pods_kept(replicas, new))
            ended, old = old[:ending], old[ending:]
            starting = max(0, min(replicas, replicas + pace.surge - len(old)) - new)
            # A DaemonSet that may not surge waits for each node's pod to go.
            waits = self.kind == "DaemonSet" and not pace.surge
            yield _ending([one for one in ended if waits or self._has_no_grace(one)])._replace(
                made=(pod,), ordinals=range(starting)
            )
            yield _ending([one for one in ended if not (waits or self._has_no_grace(one))])
            new += starting

    def _scale_old_pods(self, wanted: int) -> Generator[ControllerStep, None, list[Key | Template]]:
        """A Deployment that is given more replicas along with a new template first makes them from the old one."""
        running = self.outdated()
        more = min(wanted, MOST_PODS) - len(running) if self.kind == "Deployment" and not self._revision() else 0
        stopgap = Template(PODS, f"{self.name}-old-", self.namespace.get(running[-1]) or {}, generated=True)
        yield ControllerStep(stopgaps=(stopgap, more) if more > 0 else None)
        return [*[stopgap] * more, *running]

    def _stateful_steps(self, replicas: int) -> Iterator[ControllerStep]:
        """It scales first. Then it replaces one pod at a time, each under its own name and so after the old is gone."""
        ordinals = ordinals_of(self.spec, replicas)
        first = ordinals.start
        pod = self._pod(self.spec, self.kind, self.name)._replace(numbered=True, generated=False)
        claims = [
            Template(CLAIMS, name, claim, numbered=True) for name, claim in claims_of(self.name, self.spec).items()
        ]
        there = {each.name: self.namespace.ordinals(each.resource, each.name) for each in (*claims, pod)}
        alive = set(self.running())
        running = {ordinal for ordinal in there[pod.name] if (PODS, pod.name_of(ordinal)) in alive}
        for ordinal in sorted({each for taken in there.values() for each in taken if each in ordinals}):
            yield ControllerStep(made=(*claims, pod), ordinals=range(first, ordinal))
            made = [claim for claim in claims if ordinal not in there[claim.name]] + [pod] * (ordinal not in running)
            stale = ((PODS, pod.name_of(ordinal)),) if ordinal in there[pod.name] and ordinal not in running else ()
            yield ControllerStep(stale, tuple(made), range(ordinal, first := ordinal + 1))
        yield ControllerStep(made=(*claims, pod), ordinals=range(first, ordinals.stop))
        yield ControllerStep(tuple((PODS, pod.name_of(ordinal)) for ordinal in running if ordinal not in ordinals))
        stored = self.namespace.get((self.resource, self.name)) or {}
        for ordinal in sorted(
            (each for each in running if each in updated_ordinals(self.spec, ordinals)), reverse=True
        ):
            key = (PODS, pod.name_of(ordinal))
            if self.replaced or is_due_for_update(self.namespace.get(key) or {}, stored):
                yield ControllerStep((key,), (pod,), range(ordinal, ordinal + 1))

    def _scheduled_steps(self, replicas: int) -> Iterator[ControllerStep]:
        """Its next run, which overlaps the present one unless that is forbidden."""
        running = tuple(self.running())
        if self.spec.get("suspend") or (running and not self.replaced):
            return
        waits = self.spec.get("concurrencyPolicy") == "Forbid"
        job = self._child(JOBS, self._job_spec())
        yield ControllerStep(running if waits else (), (job,))
        yield ControllerStep(made=(self._pod(self._job_spec(), "Job", job.name),), ordinals=range(replicas))
        yield ControllerStep(() if waits else running)

    def _owned(self, resource: str) -> list[Key]:
        return [key for key in self.namespace.dependants((self.resource, self.name)) if key[0] == resource]

    def _job_spec(self) -> Object:
        return dig(self.spec, "jobTemplate", "spec") or self.spec

    def _has_no_grace(self, pod: Key | Template) -> bool:
        obj = pod.object if isinstance(pod, Template) else self.namespace.get(pod)
        return bool(dig(obj, "spec", "terminationGracePeriodSeconds") == 0)

    def _pod(self, spec: Object, kind: str, name: str) -> Template:
        metadata = (spec["template"].get("metadata") or {}) | owned_by(kind, name)
        return Template(PODS, f"{self.name}-", spec["template"] | {"metadata": metadata}, generated=True)

    def _child(self, resource: str, spec: Object) -> Template:
        taken = self.namespace.ordinals(resource, f"{self.name}-")
        name = f"{self.name}-{max(taken, default=0) + 1}"
        return Template(resource, name, {"metadata": owned_by(self.kind, self.name), "spec": spec})


def _ending(pods: list[Key | Template]) -> ControllerStep:
    stopgaps = [pod for pod in pods if isinstance(pod, Template)]
    released = tuple(pod for pod in pods if not isinstance(pod, Template))
    return ControllerStep(released, stopgaps=(stopgaps[0], -len(stopgaps)) if stopgaps else None)


def with_claims(step: ControllerStep, namespace: Namespace) -> ControllerStep:
    """A pod's ephemeral volumes and device claims come after it, and go with it."""
    owned = (each for key in step.released if key[0] == PODS for each in namespace.dependants(key))
    templates = namespace.objects(RESOURCE_CLAIM_TEMPLATES)
    claims = (each for pod in step.made if pod.resource == PODS for each in claims_made_for(pod.object, templates))
    return step._replace(released=(*step.released, *owned), made=(*step.made, *claims))


def claims_made_for(pod: Object, device_templates: Mapping[str, Object]) -> Iterator[Template]:
    for volume in dig(pod, "spec", "volumes") or ():
        if template := dig(volume, "ephemeral", "volumeClaimTemplate"):
            yield Template(CLAIMS, f"-{volume.get('name')}", claim_from(template), of_pod=True)
    for claim in dig(pod, "spec", "resourceClaims") or ():
        if template := device_templates.get(claim.get("resourceClaimTemplateName")):
            spec = template["spec"].get("spec") or {}
            yield Template(RESOURCE_CLAIMS, f"-{claim.get('name')}", {"metadata": {}, "spec": spec}, of_pod=True)


def owned_by(kind: str, name: str) -> Object:
    version = f"{WORKLOADS.get(kind, '').partition('.')[2]}/v1".lstrip("/")
    return {"ownerReferences": [{"apiVersion": version, "kind": kind, "name": name, "controller": True}]}
