"""Why a quota was over its limit: admission let something in, or the limit came down on what was already there."""

from collections import Counter
from collections.abc import Iterable

from ledger.books.history import NamespaceHistory, Slice
from ledger.fold.charges import Charge

ADMITTED, UNEXPLAINED, LOWERED = "admitted", "unexplained", "lowered"
CAUSES = (ADMITTED, UNEXPLAINED, LOWERED)


def time_over(history: NamespaceHistory, name: str, slices: Iterable[Slice], since: int) -> Counter[str]:
    """The proven time over the limit from `since` on, by cause. The slices must go back to where the excess began.

    Each part of the excess belongs to whatever brought it about. A moment counts for the gravest cause that has a
    part, and that part is also the first to go when the excess shrinks.
    """
    parts, time = dict.fromkeys(CAUSES, 0), Counter[str]()
    before: Slice | None = None
    for one in slices:
        if before is not None and before.until < one.since:
            parts, before = dict.fromkeys(CAUSES, 0), None
        growth = one.excess - sum(parts.values())
        if growth > 0:
            parts[_cause(history, name, before, one)] += growth
        for cause in CAUSES if growth < 0 else ():
            gone = min(parts[cause], -growth)
            parts[cause], growth = parts[cause] - gone, growth + gone
        if one.excess and not one.doubt and one.until > since:
            time[next(cause for cause in CAUSES if parts[cause])] += one.until - max(one.since, since)
        before = one
    return time


def _cause(history: NamespaceHistory, name: str, before: Slice | None, one: Slice) -> str:
    assert one.quota is not None
    if one.doubt:
        return UNEXPLAINED
    if one.quota.since == one.since and (before is None or one.hard < before.hard):
        return LOWERED
    if one.level.at == one.since and any(map(history.was_requested, one.level.rises)):
        return LOWERED if _was_not_yet_in_force(history, name, one.quota, one) else ADMITTED
    return UNEXPLAINED


def _was_not_yet_in_force(history: NamespaceHistory, name: str, quota: Charge, one: Slice) -> bool:
    """Admission enforces `status.hard`, to which the controller copies a new limit a moment later."""
    settled = quota.since + history.cluster.settle
    if one.since >= settled:
        return False
    then, later = (history.enforced(quota, name, at) for at in (one.since, settled))
    return later == one.hard and (then is None or one.level.used <= then)
