"""What an object costs, under the names that quotas use."""

from collections.abc import Callable, Mapping

from ledger.quota.objects import CLAIMS, EVENTS, NAMESPACES, PODS, QUOTAS, RESOURCE_CLAIMS, SERVICES, Object, dig
from ledger.quota.pods import is_finished, pod_total
from ledger.quota.quantity import ONE, UNIT, ZERO, Amounts, add, largest, parse_amounts

STORAGE_CLASS_ANNOTATION = "volume.beta.kubernetes.io/storage-class"
STORAGE_CLASS_INFIX = ".storageclass.storage.k8s.io/"
EXTENDED_CLAIM_ANNOTATION = "resource.kubernetes.io/extended-resource-claim"

_COUNTED_BARE = frozenset({"configmaps", "secrets", "replicationcontrollers", QUOTAS})
_COMPUTE = ("cpu", "memory", "ephemeral-storage")
_DEVICES = ".deviceclass.resource.k8s.io/devices"
_IMPLICIT_DEVICES = "requests.deviceclass.resource.kubernetes.io/"
_ALL_DEVICES = 32
# The first minor version in which a device claim can count under an extended resource.
EXTENDED_CLAIMS_SINCE = 35


def cost(resource: str, obj: Object) -> Amounts:
    """What a namespaced object holds until its charge ends. After that it holds only its `count/` name."""
    if resource in EVENTS or resource == NAMESPACES:
        return {}
    amounts = {f"count/{resource}": ONE}
    if resource in _COUNTED_BARE:
        amounts[resource] = ONE
    return amounts | _BY_CONTENT[resource](obj) if resource in _BY_CONTENT else amounts


def is_count(name: str) -> bool:
    return name.startswith("count/")


def full_name(name: str) -> str:
    """A quota on `cpu` is one on `requests.cpu`."""
    return f"requests.{name}" if name in _COMPUTE or name.startswith("hugepages-") else name


def costs_by_content(resource: str) -> bool:
    """Whether knowing that such an object exists falls short of knowing what it costs."""
    return resource in _BY_CONTENT


def counted_resource(name: str) -> str:
    """The resource whose objects count toward a key of `spec.hard`."""
    if is_count(name):
        return name.removeprefix("count/")
    if name in _COUNTED_BARE:
        return name
    if name in (SERVICES, "services.loadbalancers", "services.nodeports"):
        return SERVICES
    if name in (CLAIMS, "requests.storage") or STORAGE_CLASS_INFIX in name:
        return CLAIMS
    return RESOURCE_CLAIMS if name.endswith(_DEVICES) or name.startswith(_IMPLICIT_DEVICES) else PODS


def counted_resources(name: str) -> tuple[str, ...]:
    """All that count toward a key: pods and claims share the implicit name of a device class."""
    return (RESOURCE_CLAIMS, PODS) if name.startswith(_IMPLICIT_DEVICES) else (counted_resource(name),)


def is_extended_request(name: str) -> bool:
    """Whether a DeviceClass could lend its claims to this key, as to `requests.example.com/gpu`."""
    return name.startswith("requests.") and is_extended(name.removeprefix("requests."))


def is_tracked(name: str) -> bool:
    """Whether anything could count toward this key of `spec.hard`. Nothing does toward `limits.example.com/gpu`."""
    if counted_resource(name) != PODS or name in (PODS, "count/pods"):
        return counted_resource(name) not in EVENTS
    if name.startswith("limits."):
        return name.removeprefix("limits.") in _COMPUTE
    bare = name.removeprefix("requests.")
    return bare in _COMPUTE or bare.startswith("hugepages-") or (bare != name and is_extended(bare))


def is_extended(name: str) -> bool:
    """A pod may also ask for a device class by its implicit name, though that lies under kubernetes.io."""
    if f"requests.{name}".startswith(_IMPLICIT_DEVICES):
        return True
    return "/" in name and "kubernetes.io/" not in name and not name.startswith("requests.")


def _pod_cost(pod: Object) -> Amounts:
    if is_finished(pod):
        return {}
    amounts = {PODS: ONE}
    for name, amount in pod_total(pod, "requests").items():
        if name in _COMPUTE or name.startswith("hugepages-"):
            amounts[name] = amounts[f"requests.{name}"] = amount
        elif is_extended(name):
            amounts[f"requests.{name}"] = amount
    return amounts | {f"limits.{name}": size for name, size in pod_total(pod, "limits").items() if name in _COMPUTE}


def _service_cost(service: Object) -> Amounts:
    spec = service.get("spec") or {}
    balanced = spec.get("type") == "LoadBalancer"
    ports = (spec.get("ports") or []) if balanced or spec.get("type") == "NodePort" else []
    if balanced and spec.get("allocateLoadBalancerNodePorts") is False:
        ports = [port for port in ports if port.get("nodePort")]
    return {SERVICES: ONE, "services.loadbalancers": ONE if balanced else ZERO, "services.nodeports": ONE * len(ports)}


def storage_class(claim: Object) -> str | None:
    annotated: str | None = dig(claim, "metadata", "annotations", STORAGE_CLASS_ANNOTATION)
    return dig(claim, "spec", "storageClassName") if annotated is None else annotated


def _claim_cost(claim: Object) -> Amounts:
    amounts = {CLAIMS: ONE}
    requested = parse_amounts(dig(claim, "spec", "resources", "requests"))
    if "storage" in requested:
        held = largest(requested, parse_amounts(dig(claim, "status", "allocatedResources")))
        amounts["requests.storage"] = held["storage"].rounded_up(UNIT)
    if name := storage_class(claim):
        amounts |= {name + STORAGE_CLASS_INFIX + key: amount for key, amount in amounts.items()}
    return amounts


def _resource_claim_cost(claim: Object) -> Amounts:
    amounts: Amounts = {}
    for request in dig(claim, "spec", "devices", "requests") or ():
        worst: Amounts = {}
        # Before v1beta2, the request itself held what `exactly` holds now.
        for option in request.get("firstAvailable") or [request.get("exactly") or request]:
            mode = option.get("allocationMode") or "ExactCount"
            count = {"All": _ALL_DEVICES, "ExactCount": option.get("count") or 1}.get(mode, 0)
            if name := option.get("deviceClassName"):
                worst = largest(worst, {name + _DEVICES: ONE * count})
        amounts = add(amounts, worst)
    return amounts if is_made_for_pod(claim) else amounts | extended_cost(amounts, {}, {})


def is_made_for_pod(claim: Object) -> bool:
    """The scheduler makes such a claim for a pod that asks for devices as an extended resource."""
    return bool(dig(claim, "metadata", "annotations", EXTENDED_CLAIM_ANNOTATION) == "true")


def device_classes(claim_cost: Amounts) -> set[str]:
    return {name.removesuffix(_DEVICES) for name in claim_cost if name.endswith(_DEVICES)}


def extended_cost(claim_cost: Amounts, extended_names: Mapping[str, str], paid: Amounts) -> Amounts:
    """A claim's devices again, under each class's implicit and extended name, less what its pod has `paid`."""
    amounts: Amounts = {}
    for device_class in sorted(device_classes(claim_cost)):
        count = amounts[_IMPLICIT_DEVICES + device_class] = claim_cost[device_class + _DEVICES]
        if extended := extended_names.get(device_class):
            amounts = add(amounts, {f"requests.{extended}": count})
    return {name: max(count - paid.get(name, ZERO), ZERO) for name, count in amounts.items()}


_BY_CONTENT: dict[str, Callable[[Object], Amounts]] = {
    PODS: _pod_cost,
    SERVICES: _service_cost,
    CLAIMS: _claim_cost,
    RESOURCE_CLAIMS: _resource_claim_cost,
}
