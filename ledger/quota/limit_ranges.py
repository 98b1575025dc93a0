"""A LimitRange's defaults and checks, in the API server's wording."""

from collections.abc import Iterable, Iterator
from fractions import Fraction

from ledger.quota.objects import CLAIMS, PODS, Object, dig
from ledger.quota.pods import all_containers, pod_total
from ledger.quota.quantity import ZERO, Amounts, Quantity, parse_amounts


def with_fallbacks(limit_range_spec: Object) -> Object:
    """The spec as it is stored: for containers, `default` falls back to `max`, `defaultRequest` to that, then `min`."""
    items = []
    for item in limit_range_spec.get("limits") or ():
        if item.get("type") == "Container":
            default = (item.get("max") or {}) | (item.get("default") or {})
            request = (item.get("min") or {}) | default | (item.get("defaultRequest") or {})
            item = item | {"default": default, "defaultRequest": request}
        items.append(item)
    return limit_range_spec | {"limits": items}


def with_defaults(limit_range_spec: Object, pod: Object) -> Object:
    """A new pod, whose containers have the range's default for each request and limit that they left out."""
    defaults: Object = {"requests": {}, "limits": {}}
    for item in with_fallbacks(limit_range_spec)["limits"]:
        if item.get("type") == "Container":
            defaults["requests"] |= item["defaultRequest"]
            defaults["limits"] |= item["default"]

    def filled(container: Object) -> Object:
        own = container.get("resources") or {}
        sides = {side: amounts | (own.get(side) or {}) for side, amounts in defaults.items() if amounts}
        return container | {"resources": own | sides}

    spec = pod.get("spec") or {}
    lists = {key: [filled(each) for each in spec[key]] for key in ("containers", "initContainers") if spec.get(key)}
    return pod | {"spec": spec | lists}


def violations(limit_range_spec: Object, resource: str, obj: Object) -> list[str]:
    """Each distinct reason to refuse an object that already has its defaults.

    The order is the API server's, except among the resources of one bound: it takes those at random, we by name.
    """
    reasons = []
    for item in limit_range_spec.get("limits") or ():
        kind = item.get("type")
        for requests, limits in _sizes(kind, resource, obj):
            for bound, check in _CLAIM_CHECKS if resource == CLAIMS else _POD_CHECKS:
                for name, enforced in sorted(parse_amounts(item.get(bound)).items()):
                    if fault := check(enforced, requests.get(name), limits.get(name)):
                        reasons.append(f"{_SUBJECTS[bound].format(name)} per {kind} is {enforced}{fault}")
    return list(dict.fromkeys(reasons))


def join_reasons(reasons: Iterable[str]) -> str:
    """Several reasons go in brackets."""
    distinct = list(dict.fromkeys(reasons))
    return distinct[0] if len(distinct) == 1 else f"[{', '.join(distinct)}]"


def _sizes(kind: str | None, resource: str, obj: Object) -> Iterator[tuple[Amounts, Amounts]]:
    if (resource, kind) == (PODS, "Container"):
        for container in all_containers(obj):
            size = container.get("resources") or {}
            yield parse_amounts(size.get("requests")), parse_amounts(size.get("limits"))
    elif (resource, kind) == (PODS, "Pod"):
        # A range judges what is asked for, whatever the node still holds.
        asked = {"spec": obj.get("spec")}
        yield pod_total(asked, "requests", overhead=False), pod_total(asked, "limits", overhead=False)
    elif (resource, kind) == (CLAIMS, "PersistentVolumeClaim"):
        yield parse_amounts(dig(obj, "spec", "resources", "requests")), {}


def _minimum(least: Quantity, request: Quantity | None, limit: Quantity | None) -> str | None:
    if request is None:
        return ".  No request is specified"
    if request < least:
        return f", but request is {request}"
    return f", but limit is {limit}" if limit is not None and limit < least else None


def _maximum(most: Quantity, request: Quantity | None, limit: Quantity | None) -> str | None:
    if limit is None:
        return ".  No limit is specified"
    return f", but limit is {limit}" if most < limit else _maximum_request(most, request or ZERO, None)


def _maximum_request(most: Quantity, request: Quantity | None, _limit: Quantity | None) -> str | None:
    if request is None:
        return ".  No request is specified"
    return f", but request is {request}" if most < request else None


def _ratio(most: Quantity, request: Quantity | None, limit: Quantity | None) -> str | None:
    if not request:
        return ", but no request is specified or request is 0"
    if not limit:
        return ", but no limit is specified or limit is 0"
    ratio = Fraction(limit.nanos, request.nanos)
    return f", but provided ratio is {float(ratio):f}" if ratio > most.to_decimal() else None


_SUBJECTS = {
    "min": "minimum {} usage",
    "max": "maximum {} usage",
    "maxLimitRequestRatio": "{} max limit to request ratio",
}
_POD_CHECKS = (("min", _minimum), ("max", _maximum), ("maxLimitRequestRatio", _ratio))
_CLAIM_CHECKS = (("min", _minimum), ("max", _maximum_request))
