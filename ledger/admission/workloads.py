"""The steps that a workload's controller would take: which pods it ends and makes, and in what order."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from ledger.admission.namespace import Key, Namespace
from ledger.quota.kinds import WORKLOAD_KINDS
from ledger.quota.objects import CLAIMS, PODS, WORKLOADS, Object, dig
from ledger.quota.pods import is_finished

KEPT_REVISIONS = 10

_REPLICA_SETS, _JOBS = WORKLOADS["ReplicaSet"], WORKLOADS["Job"]


class Template(NamedTuple):
    """An object to write. A `numbered` one's name ends in its ordinal; a `generated` one's in whatever is free."""

    resource: str
    name: str
    object: Object
    numbered: bool = False
    generated: bool = False

    def name_of(self, ordinal: int) -> str:
        return f"{self.name}{ordinal}" if self.numbered else self.name


class ControllerStep(NamedTuple):
    """First the `released` objects go. Then all that is `made` is written once for each ordinal."""

    released: tuple[Key, ...] = ()
    made: tuple[Template, ...] = ()
    ordinals: range = range(1)


@dataclass(frozen=True)
class Workload:
    """With `replaced`, the pods that it has now give way to pods of this spec."""

    resource: str
    name: str
    spec: Object
    namespace: Namespace
    replaced: bool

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
        job = self._job_spec()
        if self.spec.get("suspend") or job.get("suspend"):
            return 0
        parallelism: int = 1 if job.get("parallelism") is None else job["parallelism"]
        return parallelism if job.get("completions") is None else min(parallelism, int(job["completions"]))

    def is_rolling(self) -> bool:
        rolls = self.kind in ("Deployment", "DaemonSet") and self._strategy().get("type") in (None, "RollingUpdate")
        return rolls and self.replaced and not self.spec.get("paused") and bool(self.running())

    def steps(self, replicas: int) -> Iterator[ControllerStep]:
        if self.kind == "StatefulSet":
            return self._stateful_steps(replicas)
        if self.kind == "CronJob":
            return self._scheduled_steps(replicas)
        if self.kind == "Deployment":
            return self._deployment_steps(replicas)
        pod = self._pod(self.spec, self.kind, self.name)
        if self.kind == "Job":
            # A pod that has succeeded is not made again.
            done = sum(dig(self.namespace.get(key), "status", "phase") == "Succeeded" for key in self._owned(PODS))
            left = (self.spec.get("completions") or (0 if done else replicas)) - done
            replicas = max(0, min(replicas, left))
        return self._roll(pod, replicas, 0, 1) if self.is_rolling() else self._scale(pod, replicas)

    def _deployment_steps(self, replicas: int) -> Iterator[ControllerStep]:
        revisions = self._owned(_REPLICA_SETS)
        if self.spec.get("paused") and not revisions and not self.running():
            return
        if revisions and (not self.replaced or self.spec.get("paused")):
            yield from self._scale(self._pod(self.spec, "ReplicaSet", revisions[-1][1]), replicas)
            return
        revision = self._child(_REPLICA_SETS, {"replicas": replicas, "template": self.spec["template"]})
        pod = self._pod(self.spec, "ReplicaSet", revision.name)
        yield ControllerStep(made=(revision,))
        if self.is_rolling():
            yield from self._roll(pod, replicas, "25%", "25%")
        elif self.spec.get("paused"):
            yield from self._scale(pod, replicas)
        else:
            yield ControllerStep(tuple(self.running()), (pod,), range(replicas))
        yield ControllerStep(tuple(revisions[:-KEPT_REVISIONS]))

    def _scale(self, pod: Template, replicas: int) -> Iterator[ControllerStep]:
        running = self.running()
        yield ControllerStep(tuple(running[replicas:]), (pod,), range(len(running), replicas))

    def _roll(self, pod: Template, replicas: int, surge: int | str, unavailable: int | str) -> Iterator[ControllerStep]:
        """In waves. The controller ignores a terminating pod, so each wave starts while the one it replaces is held."""
        bounds = self._strategy().get("rollingUpdate") or {}
        extra = _scaled(bounds.get("maxSurge"), surge, replicas, up=True)
        fewer = _scaled(bounds.get("maxUnavailable"), unavailable, replicas, up=False) or int(not extra)
        old, new = self.running(), 0
        while old or new < replicas:
            ending = max(0, len(old) + new - max(0, replicas - fewer))
            ended, old = old[:ending], old[ending:]
            starting = max(0, min(replicas, replicas + extra - len(old)) - new)
            # A DaemonSet that may not surge waits for each node's pod to go.
            waits = self.kind == "DaemonSet" and not extra
            gone = tuple(key for key in ended if waits or self._has_no_grace(key))
            yield ControllerStep(gone, (pod,), range(starting))
            yield ControllerStep(tuple(sorted(set(ended) - set(gone))))
            new += starting

    def _stateful_steps(self, replicas: int) -> Iterator[ControllerStep]:
        """It scales first. Then it replaces one pod at a time, each under its own name and so after the old is gone."""
        first = dig(self.spec, "ordinals", "start") or 0
        ordinals = range(first, first + replicas)
        pod = self._pod(self.spec, self.kind, self.name)._replace(numbered=True, generated=False)
        claims = [
            Template(CLAIMS, f"{dig(claim, 'metadata', 'name')}-{self.name}-", _claim(claim), numbered=True)
            for claim in self.spec.get("volumeClaimTemplates") or ()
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
        if self.replaced and self._strategy().get("type") != "OnDelete":
            updated = ordinals[dig(self._strategy(), "rollingUpdate", "partition") or 0 :]
            for ordinal in sorted((each for each in running if each in updated), reverse=True):
                yield ControllerStep(((PODS, pod.name_of(ordinal)),), (pod,), range(ordinal, ordinal + 1))

    def _scheduled_steps(self, replicas: int) -> Iterator[ControllerStep]:
        """Its next run, which overlaps the present one unless that is forbidden."""
        running = tuple(self.running())
        if self.spec.get("suspend") or (running and not self.replaced):
            return
        waits = self.spec.get("concurrencyPolicy") == "Forbid"
        job = self._child(_JOBS, self._job_spec())
        yield ControllerStep(running if waits else (), (job,))
        yield ControllerStep(made=(self._pod(self._job_spec(), "Job", job.name),), ordinals=range(replicas))
        yield ControllerStep(() if waits else running)

    def _owned(self, resource: str) -> list[Key]:
        return [key for key in self.namespace.dependants((self.resource, self.name)) if key[0] == resource]

    def _strategy(self) -> Object:
        return self.spec.get("strategy") or self.spec.get("updateStrategy") or {}

    def _job_spec(self) -> Object:
        return dig(self.spec, "jobTemplate", "spec") or self.spec

    def _has_no_grace(self, key: Key) -> bool:
        return bool(dig(self.namespace.get(key), "spec", "terminationGracePeriodSeconds") == 0)

    def _pod(self, spec: Object, kind: str, name: str) -> Template:
        metadata = (spec["template"].get("metadata") or {}) | _owned_by(kind, name)
        return Template(PODS, f"{self.name}-", spec["template"] | {"metadata": metadata}, generated=True)

    def _child(self, resource: str, spec: Object) -> Template:
        taken = self.namespace.ordinals(resource, f"{self.name}-")
        name = f"{self.name}-{max(taken, default=0) + 1}"
        return Template(resource, name, {"metadata": _owned_by(self.kind, self.name), "spec": spec})


def _owned_by(kind: str, name: str) -> Object:
    version = f"{WORKLOADS[kind].partition('.')[2]}/v1".lstrip("/")
    return {"ownerReferences": [{"apiVersion": version, "kind": kind, "name": name, "controller": True}]}


def _claim(template: Object) -> Object:
    annotations = dig(template, "metadata", "annotations")
    return {"metadata": {"annotations": annotations} if annotations else {}, "spec": template["spec"]}


def _scaled(value: int | str | None, default: int | str, replicas: int, *, up: bool) -> int:
    value = default if value is None else value
    return value if isinstance(value, int) else (int(value.removesuffix("%")) * replicas + 99 * up) // 100
