"""What the API server fills in before it judges a write, in its order."""

from collections.abc import Mapping
from typing import NamedTuple

from ledger.admission.verdict import is_resize
from ledger.quota.costs import storage_class
from ledger.quota.limit_ranges import with_defaults, with_fallbacks
from ledger.quota.objects import CLAIMS, LIMIT_RANGES, NAMESPACES, PODS, Object, dig
from ledger.quota.pods import all_containers, pod_level, pod_total
from ledger.quota.selectors import ANNOTATION_DIGESTS
from ledger.times import parse_timestamp

_CONTAINER_LISTS = ("containers", "initContainers")
_DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
# What an update keeps where its manifest is silent, because something other than its author set it.
_KEPT_IN_SPEC = ("nodeName", "priorityClassName", "overhead", "resources", "storageClassName", "replicas")
_KEPT_IN_METADATA = ("uid", "creationTimestamp", "deletionTimestamp", "deletionGracePeriodSeconds", "ownerReferences")


class Classes(NamedTuple):
    """The cluster's PriorityClasses, StorageClasses and RuntimeClasses by name, as the ledger stores them."""

    priority: Mapping[str, Object]
    storage: Mapping[str, Object]
    runtime: Mapping[str, Object]


def for_create(resource: str, name: str, obj: Object, limit_ranges: Mapping[str, Object], classes: Classes) -> Object:
    obj = _api_defaults(resource, name, obj)
    if resource == PODS:
        obj = _range_defaults(obj, limit_ranges)
        spec = obj["spec"]
        if not spec.get("priorityClassName") and (priority := _default_priority(classes)):
            obj = _with_spec(obj, priorityClassName=priority)
        if overhead := dig(classes.runtime.get(spec.get("runtimeClassName")), "spec", "overhead", "podFixed"):
            obj = _with_spec(obj, overhead=overhead)
    elif resource == CLAIMS and storage_class(obj) is None and (storage := _default_storage(classes)):
        obj = _with_spec(obj, storageClassName=storage)
    return obj


def for_update(resource: str, name: str, obj: Object, old: Object, limit_ranges: Mapping[str, Object]) -> Object:
    """The stored object once the manifest is applied to it."""
    obj = _api_defaults(resource, name, obj)
    metadata = obj["metadata"] | {key: old["metadata"][key] for key in _KEPT_IN_METADATA if key in old["metadata"]}
    spec = {key: old["spec"][key] for key in _KEPT_IN_SPEC if key in old["spec"]} | obj["spec"]
    obj = {"metadata": metadata, "spec": spec, "status": old["status"]}
    if resource != PODS:
        return obj
    sizes = {container.get("name"): container.get("resources") or {} for container in all_containers(old)}
    for key in _CONTAINER_LISTS:
        if spec.get(key):
            spec[key] = [_over(sizes.get(container.get("name"), {}), container) for container in spec[key]]
    return _range_defaults(obj, limit_ranges) if is_resize(resource, old, obj) else obj


def with_additions(obj: Object, old: Object) -> Object:
    """A manifest with what others have added to the cluster's object, which `kubectl apply` would leave alone."""
    labels = (old["metadata"].get("labels") or {}) | (obj["metadata"].get("labels") or {})
    spec = dict(obj["spec"])
    for key in old["spec"].keys() & set(_CONTAINER_LISTS):
        own = {container["name"]: container for container in spec.get(key) or ()}
        spec[key] = list(({each.get("name"): each for each in old["spec"][key] or ()} | own).values())
    if spec.get("activeDeadlineSeconds") is None and "activeDeadlineSeconds" in old["spec"]:
        spec["activeDeadlineSeconds"] = old["spec"]["activeDeadlineSeconds"]
    kept = {"labels": labels} if labels else {}
    if (digests := old["metadata"].get(ANNOTATION_DIGESTS)) is not None:
        kept[ANNOTATION_DIGESTS] = digests | obj["metadata"][ANNOTATION_DIGESTS]
    return obj | {"metadata": obj["metadata"] | kept, "spec": spec}


def _with_spec(obj: Object, **fields: object) -> Object:
    return obj | {"spec": obj["spec"] | fields}


def _over(size: Object, container: Object) -> Object:
    """The container, with `size` for whatever it leaves out."""
    own = container.get("resources") or {}
    sides = {side: (size.get(side) or {}) | (own.get(side) or {}) for side in ("requests", "limits")}
    return container | {"resources": {side: amounts for side, amounts in sides.items() if amounts}}


def _api_defaults(resource: str, name: str, obj: Object) -> Object:
    spec = {key: value for key, value in (obj.get("spec") or {}).items() if value is not None}
    metadata = {key: value for key, value in (obj.get("metadata") or {}).items() if value is not None}
    if resource == NAMESPACES:
        metadata["labels"] = metadata.get("labels", {}) | {"kubernetes.io/metadata.name": name}
    elif resource == LIMIT_RANGES:
        spec = with_fallbacks(spec)
    elif resource == PODS:
        for key in spec.keys() & set(_CONTAINER_LISTS):
            spec[key] = [_over({"requests": dig(each, "resources", "limits")}, each) for each in spec[key]]
        if limits := pod_level({"spec": spec}, "limits"):
            summed = pod_total({"spec": spec}, "requests", overhead=False)
            requests = limits | {name: summed[name] for name in ("cpu", "memory") if name in summed}
            spec = _over({"requests": {name: str(amount) for name, amount in requests.items()}}, spec)
    return {"metadata": metadata, "spec": spec, "status": {}}


def _range_defaults(pod: Object, limit_ranges: Mapping[str, Object]) -> Object:
    for _, spec in sorted(limit_ranges.items()):
        pod = with_defaults(spec, pod)
    return pod


def _default_priority(classes: Classes) -> str | None:
    """Of several defaults, the lowest priority wins."""
    specs = {name: obj["spec"] for name, obj in classes.priority.items() if obj["spec"].get("globalDefault")}
    return min(specs, key=lambda name: (specs[name].get("value") or 0, name), default=None)


def _default_storage(classes: Classes) -> str | None:
    """Of several defaults, the newest wins."""
    ages = {
        name: -parse_timestamp(obj["metadata"].get("creationTimestamp") or "9999-01-01T00:00:00Z")
        for name, obj in classes.storage.items()
        if any(dig(obj, "metadata", "annotations", key) == "true" for key in _DEFAULT_CLASS)
    }
    return min(ages, key=lambda name: (ages[name], name), default=None)
