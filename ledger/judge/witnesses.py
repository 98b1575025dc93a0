"""Second witnesses: a listing or a watch shows the objects themselves, and so bears out a count made from a log."""

from bisect import bisect_left, bisect_right
from operator import attrgetter

from ledger.coverage.periods import period_around
from ledger.fold.state import FoldState
from ledger.journal.observations import Entry, read_part
from ledger.quota.costs import counted_resources
from ledger.quota.objects import DEVICE_CLASSES, RESOURCE_CLAIMS

_CONTROL_PLANE = ("system:", "aksService", "eks:")
_AT = attrgetter("at")


def is_witnessed(state: FoldState, name: str, at: int, *, with_claims: bool = False) -> bool:
    """Whether all that is counted under a name was listed or watched at this moment."""
    anchors = state.anchors
    first = bisect_left(anchors, at, key=_AT) if anchors and at <= anchors[-1].at else len(anchors)
    if at > state.coverage.watched_until and (first == len(anchors) or anchors[first].at > at):
        return False
    kinds = [*counted_resources(name), *([RESOURCE_CLAIMS, DEVICE_CLASSES] if with_claims else [])]
    if any(kind in kinds and since <= at < until for kind, since, until in state.lagging):
        return False
    listed = {kind for anchor in anchors[first : bisect_right(anchors, at, key=_AT)] for kind in anchor.resources}
    return all(kind in listed or period_around(state.stretches(kind).watched, at) for kind in kinds)


def is_by_hand(status_write: Entry) -> bool:
    """The program says more than the user: a controller may run under any name, and a person as `system:admin`."""
    if status_write.subresource != "status" or not status_write.actor:
        return False
    if "kube-controller-manager/" in status_write.client:
        return False
    if status_write.actor.startswith(_CONTROL_PLANE):
        return str(read_part(status_write.client).get("userAgent")).startswith("kubectl")
    return True
