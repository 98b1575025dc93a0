"""Listed objects as observations, with the claim that nothing else of their kinds was there."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from ledger.journal.observations import (
    CLUSTER_WIDE,
    EVERY_NAMESPACE,
    LISTED,
    Observation,
    observe_empty_elsewhere,
    observe_listing,
    observe_object,
)
from ledger.quota.kinds import CLUSTER_SCOPED
from ledger.quota.objects import DEVICE_CLASSES, EVENTS, NAMESPACES, Object

Claims = dict[str, set[str]]
"""For each namespace, the resources that were listed there in full."""


def observe_objects(
    at: int,
    pairs: Iterable[tuple[str, Object | bytes]],
    *,
    resources: Iterable[str] = (),
    namespaces: Iterable[str] = (),
    all_namespaces: bool = False,
    version: int = 0,
) -> list[Observation]:
    """One whole listing of (resource, object) pairs: its objects, then its claims.

    It vouches for the resources and namespaces that appear in it, and for those given. Raises msgspec.DecodeError or
    LedgerError where an object is malformed.
    """
    listed = [observe_object(LISTED, at, resource, obj) for resource, obj in pairs if resource not in EVENTS]
    claims = claims_of(listed, resources, namespaces)
    everywhere = namespaced(listed, resources) if all_namespaces else set()
    return listed + observe_claims(at, listed, claims, everywhere, version)


def namespaced(listed: Sequence[Observation], asked: Iterable[str]) -> set[str]:
    """The resources, listed or asked for, that are filed under a namespace. Namespaces themselves are."""
    # An object shows its own scope. The list is for a kind that was asked for and turned out to have no objects.
    cluster_scoped = CLUSTER_SCOPED | {item.resource for item in listed if item.namespace == CLUSTER_WIDE}
    shown = {item.resource for item in listed if item.namespace not in (CLUSTER_WIDE, EVERY_NAMESPACE)}
    return shown | (set(asked) - cluster_scoped - EVENTS)


def claims_of(listed: Sequence[Observation], asked: Iterable[str] = (), namespaces: Iterable[str] = ()) -> Claims:
    resources = (set(asked) | {item.resource for item in listed}) - EVENTS
    inside = namespaced(listed, resources)
    # A namespace that holds something exists, even if its own object was left out.
    claims = {name: inside - {NAMESPACES} for name in {*namespaces, *(item.namespace for item in listed)}}
    claims[CLUSTER_WIDE] = resources - inside - {DEVICE_CLASSES}
    claims[EVERY_NAMESPACE] = resources & {DEVICE_CLASSES}
    for item in listed:
        if item.resource == NAMESPACES:
            claims[item.namespace].add(NAMESPACES)
    return claims


def observe_claims(
    at: int, listed: Sequence[Observation], claims: Mapping[str, set[str]], everywhere: set[str], version: int = 0
) -> list[Observation]:
    """`everywhere` are the resources that were listed in all namespaces, those that don't appear included."""
    version = version or max((item.version for item in listed), default=0)
    present: defaultdict[tuple[str, str], dict[str, str]] = defaultdict(dict)
    for item in listed:
        present[item.namespace, item.resource][item.name] = item.uid
    appearing = {*claims, *(item.namespace for item in listed)} - {CLUSTER_WIDE, EVERY_NAMESPACE}
    observations = []
    for namespace in (CLUSTER_WIDE, EVERY_NAMESPACE, *sorted(appearing)):
        resources = claims.get(namespace, set()) | (everywhere - {NAMESPACES} if namespace in appearing else set())
        if resources:
            names = {resource: present[namespace, resource] for resource in resources}
            observations.append(observe_listing(at, namespace, names, version))
    if everywhere:
        observations.append(observe_empty_elsewhere(at, everywhere, appearing, version))
    return observations
