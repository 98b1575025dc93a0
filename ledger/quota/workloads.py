"""What a workload's spec asks of its controller."""

import re
from collections.abc import Iterable
from typing import NamedTuple

from ledger.quota.objects import DAEMON_SETS, DEPLOYMENTS, Object, dig

REVISION_ANNOTATION = "deployment.kubernetes.io/revision"

_HELM_REVISION = re.compile(r"sh\.helm\.release\.v1\.(?P<release>[a-z0-9.-]+)\.v(?P<revision>[0-9]{1,9})")
_JOB_ENDINGS = {"Complete": True, "SuccessCriteriaMet": True, "Failed": False, "FailureTarget": False}


class Pace(NamedTuple):
    """How many pods a rolling update may have above its replicas, and how many below."""

    surge: int
    unavailable: int

    def old_pods_kept(self, replicas: int, new: int) -> int:
        """The fewest old pods that it may keep, once so many new ones are ready."""
        return max(0, replicas - self.unavailable - new)


def template_of(spec: Object) -> Object:
    return dig(spec, "template") or dig(spec, "jobTemplate", "spec", "template") or {}


def strategy_of(spec: Object) -> Object:
    return spec.get("strategy") or spec.get("updateStrategy") or {}


def pace_of(resource: str, spec: Object, replicas: int) -> Pace | None:
    """None unless old and new pods run side by side."""
    strategy = strategy_of(spec)
    if resource not in (DEPLOYMENTS, DAEMON_SETS) or strategy.get("type") not in (None, "RollingUpdate"):
        return None
    bounds, (surge, unavailable) = (
        strategy.get("rollingUpdate") or {},
        ("25%", "25%") if resource == DEPLOYMENTS else (0, 1),
    )
    extra = _scaled(bounds.get("maxSurge"), surge, replicas, up=True)
    fewer = _scaled(bounds.get("maxUnavailable"), unavailable, replicas, up=resource == DAEMON_SETS)
    return Pace(extra, fewer or int(not extra))


def _scaled(value: int | str | None, default: int | str, replicas: int, *, up: bool) -> int:
    value = default if value is None else value
    return value if isinstance(value, int) else (int(value.removesuffix("%")) * replicas + 99 * up) // 100


def revision_of(replica_set: Object) -> int:
    """Its Deployment's present one has the highest, even after a rollback. 0 where it is not on record."""
    text = dig(replica_set, "metadata", "annotations", REVISION_ANNOTATION) or ""
    return int(text) if re.fullmatch("[0-9]{1,18}", text) else 0


def is_due_for_update(pod: Object, stateful_set: Object) -> bool:
    """Whether a StatefulSet's status, if it is up to date, shows that this pod is of an earlier template."""
    status, revision = stateful_set.get("status") or {}, dig(pod, "metadata", "labels", "controller-revision-hash")
    is_observed = status.get("observedGeneration") == dig(stateful_set, "metadata", "generation")
    return bool(is_observed and revision and status.get("updateRevision") not in (None, revision))


def updated_ordinals(spec: Object, ordinals: range) -> range:
    """Those whose pods a StatefulSet replaces by itself."""
    strategy = strategy_of(spec)
    return (
        range(0) if strategy.get("type") == "OnDelete" else ordinals[dig(strategy, "rollingUpdate", "partition") or 0 :]
    )


def pods_of_job(spec: Object, succeeded: int = 0) -> int:
    """How many it wants at once. A pod that has succeeded is not made again."""
    parallelism: int = 1 if spec.get("parallelism") is None else spec["parallelism"]
    left = (
        (0 if succeeded else parallelism) if spec.get("completions") is None else int(spec["completions"]) - succeeded
    )
    return 0 if spec.get("suspend") else max(0, min(parallelism, left))


def has_succeeded(job: Object) -> bool | None:
    """None while it has not ended."""
    met = (
        condition.get("type")
        for condition in dig(job, "status", "conditions") or ()
        if condition.get("status") == "True"
    )
    return next((_JOB_ENDINGS[kind] for kind in met if kind in _JOB_ENDINGS), None)


def ordinals_of(spec: Object, replicas: int) -> range:
    first = dig(spec, "ordinals", "start") or 0
    return range(first, first + replicas)


def claims_of(name: str, spec: Object) -> dict[str, Object]:
    """The claims of a StatefulSet's pod, by their names up to the ordinal."""
    return {
        f"{dig(one, 'metadata', 'name')}-{name}-": claim_from(one) for one in spec.get("volumeClaimTemplates") or ()
    }


def claim_from(template: Object) -> Object:
    annotations = dig(template, "metadata", "annotations")
    return {"metadata": {"annotations": annotations} if annotations else {}, "spec": template.get("spec") or {}}


def helm_revisions(secrets: Iterable[str]) -> dict[str, list[int]]:
    """Helm keeps each revision of a release in a Secret. By release, oldest first."""
    found: dict[str, list[int]] = {}
    for match in filter(None, map(_HELM_REVISION.fullmatch, secrets)):
        found.setdefault(match["release"], []).append(int(match["revision"]))
    return {release: sorted(revisions) for release, revisions in found.items()}


def helm_secret(release: str, revision: int) -> str:
    return f"sh.helm.release.v1.{release}.v{revision}"
