"""What a delete does to an object, for the requests whose answer doesn't show it."""

from ledger.quota.objects import NAMESPACES, PODS, Object, dig
from ledger.quota.pods import is_finished
from ledger.times import SECOND, format_time, parse_timestamp

_DEFAULT_GRACE = 30
_FINALIZER_OF_POLICY = {"Foreground": "foregroundDeletion", "Orphan": "orphan"}


def is_removed(resource: str, obj: Object) -> bool:
    """Whether a write that left the object like this also took it out of storage."""
    metadata = obj.get("metadata") or {}
    if not metadata.get("deletionTimestamp") or metadata.get("deletionGracePeriodSeconds"):
        return False
    return not metadata.get("finalizers") and not (resource == NAMESPACES and dig(obj, "spec", "finalizers"))


def after_delete(resource: str, obj: Object, at: int, options: Object) -> Object:
    """The object once a delete with these DeleteOptions has reached it. Ask `is_removed` whether it is still there."""
    metadata = dict(obj.get("metadata") or {})
    asked = options.get("gracePeriodSeconds")
    asked = 1 if asked is not None and asked < 0 else asked
    second = at - at % SECOND
    if not metadata.get("deletionTimestamp"):
        grace = _grace(resource, obj, asked)
        ends = second + grace * SECOND
    elif asked is not None and asked < (earlier := metadata.get("deletionGracePeriodSeconds") or 0):
        grace, ends = asked, parse_timestamp(metadata["deletionTimestamp"]) - (earlier - asked) * SECOND
        if ends < at:
            grace, ends = min(asked, 1), second
    else:
        return obj
    metadata |= {"deletionTimestamp": format_time(ends).replace(".000000", ""), "deletionGracePeriodSeconds": grace}
    policy = "Orphan" if options.get("orphanDependents") else options.get("propagationPolicy")
    if finalizer := _FINALIZER_OF_POLICY.get(policy or ""):
        metadata["finalizers"] = sorted({*(metadata.get("finalizers") or ()), finalizer})
    return obj | {"metadata": metadata}


def _grace(resource: str, obj: Object, asked: int | None) -> int:
    if resource != PODS or not dig(obj, "spec", "nodeName") or is_finished(obj):
        return 0
    own: int | None = dig(obj, "spec", "terminationGracePeriodSeconds")
    grace = asked if asked is not None else own if own is not None else _DEFAULT_GRACE
    return 1 if grace < 0 else grace
