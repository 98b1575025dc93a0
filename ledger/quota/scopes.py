"""The scopes that a quota can name, the scope set of an object, and whether a quota matches it."""

from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from ledger.quota.objects import CLAIMS, PODS, Object, dig
from ledger.quota.pods import all_containers, pod_level
from ledger.quota.quantity import parse_amounts

ScopeSet = tuple[str, ...]


class Requirement(NamedTuple):
    scope: str
    operator: str
    values: tuple[str, ...]


Predicate = tuple[Requirement, ...]


class Scope(NamedTuple):
    """`of` says whether an object is in the scope or, for one that `takes_values`, lists the object's values.

    With `changes_on_update`, an update that was logged without its body may have moved an object in or out.
    """

    resource: str
    of: Callable[[Object], Any]
    takes_values: bool = False
    changes_on_update: bool = False


def scope_set(resource: str, obj: Object) -> ScopeSet:
    """Sorted. A scope that takes values stands once for each, as in `PriorityClass=high`."""
    found: set[str] = set()
    for name, scope in QUOTA_SCOPES.items():
        if scope.resource == resource and (held := scope.of(obj)):
            found.update([f"{name}={value}" for value in held if value] if scope.takes_values else [name])
    return tuple(sorted(found))


@lru_cache(maxsize=1024)
def read_scopes(text: str) -> ScopeSet | None:
    """A scope set as it is stored, or None for one that is not known."""
    return tuple(msgspec.json.decode(text)) if text else None


def predicate(quota_spec: Object) -> Predicate:
    """A quota's `scopes` and `scopeSelector` as one list, all of which must match."""
    required = [Requirement(scope, "Exists", ()) for scope in quota_spec.get("scopes") or ()]
    for term in dig(quota_spec, "scopeSelector", "matchExpressions") or ():
        values = tuple(sorted(term.get("values") or ()))
        required.append(Requirement(term.get("scopeName") or "", term.get("operator") or "", values))
    return tuple(sorted(required))


def matches(required: Predicate, resource: str, scopes: ScopeSet | None) -> bool:
    """An object whose scopes are not known counts only toward a quota that has none."""
    return all(scopes is not None and _meets(requirement, resource, scopes) for requirement in required)


@lru_cache(maxsize=1024)
def covers(wider: Predicate, narrower: Predicate) -> bool:
    """Whether all that the narrower predicate matches is matched by the wider one."""
    if not narrower:
        return not wider
    resource = QUOTA_SCOPES.get(narrower[0].scope, _OF_OTHER_RULES).resource
    for requirement in wider:
        scope = requirement.scope
        own = tuple(one for one in narrower if one.scope == scope)
        # No value is empty, so that stands for all which neither names.
        values = {"", *(value for one in (requirement, *own) for value in one.values)}
        for scopes in ((), *((scope, f"{scope}={value}") for value in values)):
            if matches(own, resource, scopes) and not _meets(requirement, resource, scopes):
                return False
    return True


def may_change(required: Predicate) -> bool:
    """Whether an update can move an object into or out of a quota with this predicate."""
    return any(QUOTA_SCOPES.get(requirement.scope, _OF_OTHER_RULES).changes_on_update for requirement in required)


def _meets(requirement: Requirement, resource: str, scopes: ScopeSet) -> bool:
    scope, operator, wanted = requirement
    known = QUOTA_SCOPES.get(scope, _OF_OTHER_RULES)
    if resource != known.resource:
        return False
    if not known.takes_values:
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


def _has_deadline(pod: Object) -> bool:
    deadline = dig(pod, "spec", "activeDeadlineSeconds")
    return deadline is not None and deadline >= 0


def _has_affinity_across_namespaces(pod: Object) -> bool:
    terms = _affinity_terms(pod.get("spec") or {})
    return any(term.get("namespaces") or term.get("namespaceSelector") is not None for term in terms)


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


def _attributes_classes(claim: Object) -> list[str | None]:
    return [
        dig(claim, "spec", "volumeAttributesClassName"),
        dig(claim, "status", "currentVolumeAttributesClassName"),
        dig(claim, "status", "modifyVolumeStatus", "targetVolumeAttributesClassName"),
    ]


# To add a scope, see "Adding a scope" in docs/contributing.md: a scope sees only the fields that are stored.
QUOTA_SCOPES = {
    "Terminating": Scope(PODS, _has_deadline, changes_on_update=True),
    "NotTerminating": Scope(PODS, lambda pod: not _has_deadline(pod), changes_on_update=True),
    "BestEffort": Scope(PODS, _is_best_effort),
    "NotBestEffort": Scope(PODS, lambda pod: not _is_best_effort(pod)),
    "CrossNamespacePodAffinity": Scope(PODS, _has_affinity_across_namespaces),
    "PriorityClass": Scope(PODS, lambda pod: [dig(pod, "spec", "priorityClassName")], takes_values=True),
    "VolumeAttributesClass": Scope(CLAIMS, _attributes_classes, takes_values=True, changes_on_update=True),
}
SCOPED_RESOURCES = frozenset(scope.resource for scope in QUOTA_SCOPES.values())
# A user's own rules may put pods in scopes that are not listed here.
_OF_OTHER_RULES = Scope(PODS, lambda pod: False)
