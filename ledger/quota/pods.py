"""What a pod requests, and what it is limited to."""

from collections.abc import Callable
from typing import Literal

from ledger.quota.objects import Object, dig
from ledger.quota.quantity import Amounts, add, largest, parse_amounts

Side = Literal["requests", "limits"]

# The fold adds this key to a pod whose cost depends on the version of Kubernetes, where that is known.
MINOR_VERSION = "minorVersion"
# From this version on, a pod that is being resized costs its largest total, not the total of each container's largest.
WHOLE_POD_SUMS = 37


def is_finished(pod: Object) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def all_containers(pod: Object) -> list[Object]:
    return [*(dig(pod, "spec", "containers") or ()), *(dig(pod, "spec", "initContainers") or ())]


def is_being_resized(pod: Object) -> bool:
    """Whether a container's status spells another size than its spec. If none does, all versions count alike."""
    statuses = _container_statuses(pod)
    for container in all_containers(pod):
        wanted, status = container.get("resources") or {}, statuses.get(container.get("name"), {})
        requests = wanted.get("requests") or {}
        if status.get("resources", wanted) != wanted or status.get("allocatedResources", requests) != requests:
            return True
    return _resize_is_infeasible(pod)


def pod_total(pod: Object, side: Side, *, overhead: bool = True) -> Amounts:
    """The most that the pod's containers need at any one stage of its life. Quota never reads a pod-level status."""
    total_of = _largest_total if pod.get(MINOR_VERSION, 0) >= WHOLE_POD_SUMS else _total_of_largest
    total = total_of(pod, side) | pod_level(pod, side)
    extra = parse_amounts(dig(pod, "spec", "overhead")) if overhead else {}
    if side == "limits":
        extra = {name: amount for name, amount in extra.items() if total.get(name)}
    return add(total, extra)


def pod_level(pod: Object, side: Side) -> Amounts:
    amounts = parse_amounts(dig(pod, "spec", "resources", side))
    return {name: size for name, size in amounts.items() if name in ("cpu", "memory") or name.startswith("hugepages-")}


def _total(pod: Object, size_of: Callable[[Object], Amounts]) -> Amounts:
    total: Amounts = {}
    for container in dig(pod, "spec", "containers") or ():
        total = add(total, size_of(container))

    sidecars: Amounts = {}
    starting: Amounts = {}
    for container in dig(pod, "spec", "initContainers") or ():
        size = size_of(container)
        starting = largest(starting, add(sidecars, size) if _is_sidecar(container) else add(size, sidecars))
        if _is_sidecar(container):
            total, sidecars = add(total, size), add(sidecars, size)
    return largest(total, starting)


def _total_of_largest(pod: Object, side: Side) -> Amounts:
    """While a resize is under way, the node may still hold the old size or already the new one."""
    statuses, infeasible = _container_statuses(pod), _resize_is_infeasible(pod)
    finish_first = {one.get("name") for one in dig(pod, "spec", "initContainers") or () if not _is_sidecar(one)}

    def size_of(container: Object) -> Amounts:
        wanted, status = parse_amounts(dig(container, "resources", side)), statuses.get(container.get("name"), {})
        if status.get("resources") is None or container.get("name") in finish_first:
            return wanted
        size = largest({} if infeasible else wanted, parse_amounts(status["resources"].get(side)))
        return largest(size, parse_amounts(status.get("allocatedResources"))) if side == "requests" else size

    return _total(pod, size_of)


def _largest_total(pod: Object, side: Side) -> Amounts:
    statuses, infeasible = _container_statuses(pod), _resize_is_infeasible(pod)

    def wanted(container: Object) -> Amounts:
        return {} if infeasible else parse_amounts(dig(container, "resources", side))

    def allocated(container: Object) -> Amounts:
        stated = dig(statuses.get(container.get("name")), "allocatedResources") if side == "requests" else None
        return wanted(container) if stated is None else parse_amounts(stated)

    def running(container: Object) -> Amounts:
        stated = dig(statuses.get(container.get("name")), "resources", side)
        return allocated(container) if stated is None else parse_amounts(stated)

    return largest(largest(_total(pod, wanted), _total(pod, running)), _total(pod, allocated))


def _is_sidecar(init_container: Object) -> bool:
    return init_container.get("restartPolicy") == "Always"


def _container_statuses(pod: Object) -> dict[str | None, Object]:
    lists = (dig(pod, "status", field) or () for field in ("initContainerStatuses", "containerStatuses"))
    return {status.get("name"): status for statuses in lists for status in statuses}


def _resize_is_infeasible(pod: Object) -> bool:
    return any(
        condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in dig(pod, "status", "conditions") or ()
    )
