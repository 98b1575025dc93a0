"""What a pod requests, and what it is limited to."""

from typing import Literal

from ledger.quota.objects import Object, dig
from ledger.quota.quantity import Amounts, add, largest, parse_amounts

Side = Literal["requests", "limits"]


def is_finished(pod: Object) -> bool:
    return dig(pod, "status", "phase") in ("Succeeded", "Failed")


def all_containers(pod: Object) -> list[Object]:
    return [*(dig(pod, "spec", "containers") or ()), *(dig(pod, "spec", "initContainers") or ())]


def pod_total(pod: Object, side: Side, *, overhead: bool = True) -> Amounts:
    """The most that the pod's containers need at any one stage of its life."""
    spec = pod.get("spec") or {}
    total: Amounts = {}
    for container in spec.get("containers") or ():
        total = add(total, _running_size(pod, container, side))

    sidecars: Amounts = {}
    starting: Amounts = {}
    for container in spec.get("initContainers") or ():
        if container.get("restartPolicy") == "Always":
            size = _running_size(pod, container, side)
            total, sidecars = add(total, size), add(sidecars, size)
            starting = largest(starting, sidecars)
        else:
            starting = largest(starting, add(parse_amounts(dig(container, "resources", side)), sidecars))
    total = largest(total, starting) | _running_pod_level(pod, side)

    extra = parse_amounts(spec.get("overhead")) if overhead else {}
    if side == "limits":
        extra = {name: amount for name, amount in extra.items() if total.get(name)}
    return add(total, extra)


def pod_level(pod: Object, side: Side) -> Amounts:
    return _supported_at_pod_level(parse_amounts(dig(pod, "spec", "resources", side)))


def _supported_at_pod_level(amounts: Amounts) -> Amounts:
    return {name: size for name, size in amounts.items() if name in ("cpu", "memory") or name.startswith("hugepages-")}


def _running_pod_level(pod: Object, side: Side) -> Amounts:
    wanted, status = pod_level(pod, side), pod.get("status") or {}
    if status.get("resources") is None or not (wanted or pod_level(pod, "requests")):
        return wanted
    return _supported_at_pod_level(_largest_size(wanted, status, side, _resize_is_infeasible(status)))


def _running_size(pod: Object, container: Object, side: Side) -> Amounts:
    wanted = parse_amounts(dig(container, "resources", side))
    status = pod.get("status") or {}
    for reported in (*(status.get("containerStatuses") or ()), *(status.get("initContainerStatuses") or ())):
        if reported.get("name") == container.get("name") and reported.get("resources") is not None:
            return _largest_size(wanted, reported, side, _resize_is_infeasible(status))
    return wanted


def _largest_size(wanted: Amounts, reported: Object, side: Side, infeasible: bool) -> Amounts:
    """While a resize is under way, the node may still hold the old size or already the new one."""
    size = largest({} if infeasible else wanted, parse_amounts(reported["resources"].get(side)))
    return largest(size, parse_amounts(reported.get("allocatedResources"))) if side == "requests" else size


def _resize_is_infeasible(status: Object) -> bool:
    return any(
        condition.get("type") == "PodResizePending" and condition.get("reason") == "Infeasible"
        for condition in status.get("conditions") or ()
    )
