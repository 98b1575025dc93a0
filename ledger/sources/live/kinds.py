"""Which kinds to read, and where the API server serves them."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from ledger.journal.allow_list import object_shape
from ledger.journal.observations import Observation, read_part
from ledger.quota import objects
from ledger.quota.costs import counted_resource, is_extended_request
from ledger.quota.kinds import CLUSTER_SCOPED, SEEN_FROM_INSIDE
from ledger.quota.quotas import QUOTA_KINDS
from ledger.sources.live.api import JSON, Api, ClusterError

FAILED_CREATES = "events"
NAMESPACE_NAME = re.compile(r"[a-z0-9]([a-z0-9-]{0,61}[a-z0-9])?")

# Read whether or not a quota counts them. They have been at v1 since before Kubernetes 1.22.
_ALWAYS_READ = (
    *(objects.QUOTAS, objects.PODS, objects.SERVICES, objects.CLAIMS, objects.LIMIT_RANGES, objects.NAMESPACES),
    *(objects.PRIORITY_CLASSES, objects.STORAGE_CLASSES, objects.RUNTIME_CLASSES),
    *(*objects.WORKLOADS.values(), objects.AUTOSCALERS),
)
_SENSITIVE = ("secrets", "configmaps")
# Each namespace costs a connection. Beyond this many, one for the whole cluster is kinder to the API server.
_MOST_SEPARATE_NAMESPACES = 20
_RESOURCE = re.compile(r"[a-z0-9-]+(\.[a-z0-9-]+)*")


class Target(NamedTuple):
    """One resource, in one namespace or (None) in all."""

    resource: str
    namespace: str | None

    def __str__(self) -> str:
        return f"{self.resource} in {self.namespace}" if self.namespace else self.resource


class Endpoint(NamedTuple):
    path: str
    selector: dict[str, str]
    metadata_only: bool

    def accept(self, *, listing: bool) -> str:
        kind = "PartialObjectMetadata" + ("List" if listing else "")
        return f"{JSON};as={kind};g=meta.k8s.io;v=v1" if self.metadata_only else JSON


def standard_targets(namespace: str | None) -> set[Target]:
    return {Target(name, None if name in CLUSTER_SCOPED else namespace) for name in (*_ALWAYS_READ, *QUOTA_KINDS)}


def counted_by(quota: Observation) -> frozenset[Target]:
    """What counts toward a ResourceQuota, or toward a shared quota, which may reach any namespace."""
    names = QUOTA_KINDS[quota.resource].limits_in(read_part(quota.spec)).get("hard")
    resources = {counted_resource(name) for name in names or ()}
    if objects.RESOURCE_CLAIMS in resources:
        resources.add(objects.RESOURCE_CLAIM_TEMPLATES)  # For `check`.
    if any(map(is_extended_request, names or ())):
        resources |= {objects.RESOURCE_CLAIMS, objects.DEVICE_CLASSES}
    return frozenset(Target(resource, quota.namespace or None) for resource in resources)


def targets_for(counted: Iterable[Target], namespace: str | None) -> set[Target]:
    """What to read in order to see all of `counted`, within one namespace or the whole cluster."""
    places: dict[str, set[str | None]] = {}
    for target in counted:
        # No quota counts what lies outside namespaces, but a DeviceClass says what a claim costs.
        is_outside = target.resource in CLUSTER_SCOPED and target.resource != objects.DEVICE_CLASSES
        if not is_outside and target.resource not in (*objects.EVENTS, objects.NAMESPACES):
            places.setdefault(target.resource, set()).add(namespace or target.namespace)
    targets = set()
    for resource, namespaces in places.items():
        separately = resource in _SENSITIVE and None not in namespaces and len(namespaces) <= _MOST_SEPARATE_NAMESPACES
        whole = None if resource in CLUSTER_SCOPED else namespace
        targets |= {Target(resource, place) for place in (namespaces if separately else [whole])}
    return targets


def locate(api: Api, target: Target) -> Endpoint | None:
    """None where the cluster serves nothing of that name which a namespace could hold."""
    resource, namespace = target
    plural, _, group = resource.partition(".")
    if resource in (*_ALWAYS_READ, *_SENSITIVE, FAILED_CREATES):
        prefix: str | None = f"/apis/{group}/v1" if group else "/api/v1"
    else:
        prefix = _discover(api, resource)
    if prefix is None:
        return None
    selector = {"fieldSelector": "type=Warning"} if resource == FAILED_CREATES else {}
    if namespace and resource == objects.NAMESPACES:
        selector = {"fieldSelector": f"metadata.name={namespace}"}
    elif namespace:
        prefix += f"/namespaces/{quote(namespace, safe='')}"
    metadata_only = resource != FAILED_CREATES and object_shape(SEEN_FROM_INSIDE.get(resource, resource)).keys() == {
        "metadata"
    }
    return Endpoint(f"{prefix}/{plural}", selector, metadata_only)


class _Version(msgspec.Struct):
    groupVersion: str


class _Resource(msgspec.Struct):
    name: str
    namespaced: bool


class _Discovery(msgspec.Struct):
    """An APIGroup or an APIResourceList."""

    versions: list[_Version] = []
    resources: list[_Resource] | None = None


def _discover(api: Api, resource: str) -> str | None:
    if not _RESOURCE.fullmatch(resource):  # Whoever may edit a quota chose this text, and it becomes part of a URL.
        return None
    plural, _, group = resource.partition(".")
    wanted = _Resource(plural, namespaced=resource not in CLUSTER_SCOPED)
    return next((path for path in _versions(api, group) if wanted in (_describe(api, path).resources or ())), None)


def _versions(api: Api, group: str) -> Iterator[str]:
    """The most stable first."""
    if group:
        yield from (f"/apis/{version.groupVersion}" for version in _describe(api, f"/apis/{group}").versions)
    else:
        yield "/api/v1"


def _describe(api: Api, path: str) -> _Discovery:
    try:
        return msgspec.json.decode(api.get(path), type=_Discovery)
    except msgspec.DecodeError as error:
        raise ClusterError(f"the answer to {path} is no discovery document: {error}") from None
    except ClusterError as error:
        if error.code != 404:
            raise
        return _Discovery()
