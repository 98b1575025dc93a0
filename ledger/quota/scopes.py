"""The scope set of an object, and whether a quota matches it."""

from collections.abc import Iterator
from typing import NamedTuple

from ledger.quota.objects import CLAIMS, PODS, Object, dig
from ledger.quota.pods import all_containers, pod_level
from ledger.quota.quantity import parse_amounts

ScopeSet = tuple[str, ...]

SCOPED_RESOURCES = frozenset({PODS, CLAIMS})
DEADLINE_SCOPES = frozenset({"Terminating", "NotTerminating"})

_VALUED = ("PriorityClass", "VolumeAttributesClass")


class Requirement(NamedTuple):
    scope: str
    operator: str
    values: tuple[str, ...]


Predicate = tuple[Requirement, ...]


def scope_set(resource: str, obj: Object) -> ScopeSet:
    scopes = _pod_scopes(obj) if resource == PODS else _claim_scopes(obj) if resource == CLAIMS else ()
    return tuple(sorted(set(scopes)))


def predicate(quota_spec: Object) -> Predicate:
    """A quota's `scopes` and `scopeSelector` as one list, all of which must match."""
    required = [Requirement(scope, "Exists", ()) for scope in quota_spec.get("scopes") or ()]
    for term in dig(quota_spec, "scopeSelector", "matchExpressions") or ():
        values = tuple(sorted(term.get("values") or ()))
        required.append(Requirement(term.get("scopeName") or "", term.get("operator") or "", values))
    return tuple(sorted(required))


def matches(required: Predicate, resource: str, scopes: ScopeSet) -> bool:
    return all(_meets(requirement, resource, scopes) for requirement in required)


def _meets(requirement: Requirement, resource: str, scopes: ScopeSet) -> bool:
    scope, operator, wanted = requirement
    if resource != (CLAIMS if scope == "VolumeAttributesClass" else PODS):
        return False
    if scope not in _VALUED:
        return scope in scopes
    held = [name.partition("=")[2] for name in scopes if name.startswith(scope + "=")]
    match operator:
        case "Exists":
            return bool(held)
        case "DoesNotExist":
            return not held
        case "In":
            return any(value in wanted for value in held)
        case "NotIn":
            return not held or any(value not in wanted for value in held)
    return False


def _pod_scopes(pod: Object) -> Iterator[str]:
    spec = pod.get("spec") or {}
    deadline = spec.get("activeDeadlineSeconds")
    yield "Terminating" if deadline is not None and deadline >= 0 else "NotTerminating"
    yield "BestEffort" if _is_best_effort(pod) else "NotBestEffort"
    if priority := spec.get("priorityClassName"):
        yield f"PriorityClass={priority}"
    if any(term.get("namespaces") or term.get("namespaceSelector") is not None for term in _affinity_terms(spec)):
        yield "CrossNamespacePodAffinity"


def _is_best_effort(pod: Object) -> bool:
    if stated := dig(pod, "status", "qosClass"):
        return bool(stated == "BestEffort")
    sizes = [pod_level(pod, "requests"), pod_level(pod, "limits")]
    if not any(sizes):
        sizes = [parse_amounts(dig(c, "resources", s)) for c in all_containers(pod) for s in ("requests", "limits")]
    return not any(size[name].nanos > 0 for size in sizes for name in ("cpu", "memory") if name in size)


def _affinity_terms(spec: Object) -> Iterator[Object]:
    for side in ("podAffinity", "podAntiAffinity"):
        yield from dig(spec, "affinity", side, "requiredDuringSchedulingIgnoredDuringExecution") or ()
        for weighted in dig(spec, "affinity", side, "preferredDuringSchedulingIgnoredDuringExecution") or ():
            yield weighted.get("podAffinityTerm") or {}


def _claim_scopes(claim: Object) -> Iterator[str]:
    for name in (
        dig(claim, "spec", "volumeAttributesClassName"),
        dig(claim, "status", "currentVolumeAttributesClassName"),
        dig(claim, "status", "modifyVolumeStatus", "targetVolumeAttributesClassName"),
    ):
        if name:
            yield f"VolumeAttributesClass={name}"
