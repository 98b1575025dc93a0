"""Why a quota was over its limit: admission let something in, the limit came down, or a namespace joined it."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain

from ledger.books.cluster import ClusterBooks
from ledger.books.history import History, NamespaceHistory
from ledger.books.levels import Slice, level_at
from ledger.books.period import Period
from ledger.books.shared_history import SharedQuotas
from ledger.fold.charges import Charge
from ledger.store.openings import Excess

ADMITTED, UNEXPLAINED, LOWERED, JOINED = "admitted", "unexplained", "lowered", "joined"
CAUSES = (ADMITTED, UNEXPLAINED, LOWERED, JOINED)


def time_over(history: History, quota: str, name: str, slices: list[Slice]) -> Counter[str]:
    """The proven time over the limit in the period of these slices, by the gravest cause with a part in it."""
    since, time = history.period.since, Counter[str]()
    for one, parts in _attributed(history, quota, name, slices):
        if one.excess and not one.doubt and one.until > since:
            time[next(cause for cause in CAUSES if parts[cause])] += one.until - max(one.since, since)
    return time


def excesses_at(books: ClusterBooks, at: int) -> Iterator[Excess]:
    """For an opening balance, since what brought them about is to be pruned."""
    moment = Period(at, at + 1, at + 1)
    own = (NamespaceHistory(books, namespace, moment) for namespace in books.namespaces())
    for history in chain[History](own, SharedQuotas(books, moment).histories()):
        for quota, versions in history.quotas.items():
            for name in versions[-1].quota.hard:
                if (slices := list(history.slices_under(quota, name))) and slices[-1].excess:
                    *_, (_, parts) = _attributed(history, quota, name, slices)
                    yield Excess(history.namespace, quota, name, parts)


def _attributed(history: History, quota: str, name: str, slices: list[Slice]) -> Iterator[tuple[Slice, dict[str, int]]]:
    """From where the excess began, each slice with the part of it that each cause brought about.

    When the excess shrinks, the gravest cause's part is the first to go.
    """
    parts = dict.fromkeys(CAUSES, 0)
    if slices and slices[0].since == history.period.since and slices[0].excess:
        history = history.from_the_beginning
        slices = list(history.slices_under(quota, name))
        for carried in history.books.opening.excesses if slices[0].since == history.period.since else ():
            if (carried.namespace, carried.quota, carried.resource) == (history.namespace, quota, name):
                parts |= carried.parts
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
        yield one, parts
        before = one


def _cause(history: History, name: str, before: Slice | None, one: Slice) -> str:
    assert one.quota is not None
    if one.doubt:
        return UNEXPLAINED
    if one.quota.since == one.since and (before is None or one.hard < before.hard):
        return LOWERED
    if one.level.at == one.since and any(map(history.has_joined, one.level.rises)):
        return JOINED
    if one.level.at == one.since and any(map(history.was_requested, one.level.rises)):
        if one.excess <= history.just_brought_in(one.quota, name, one.since):
            return JOINED
        return LOWERED if _was_not_yet_in_force(history, name, one.quota, one) else ADMITTED
    return UNEXPLAINED


def _was_not_yet_in_force(history: History, name: str, quota: Charge, one: Slice) -> bool:
    """Admission enforces `status.hard`, to which the controller copies a new limit a moment later."""
    settled = quota.since + history.cluster.settle
    if one.since >= settled:
        return False
    if quota.quota.shared and level_at(history.levels(name, quota.quota.scopes), quota.since).used > one.hard:
        return True  # Its controller counts one member after another.
    then, later = (history.enforced(quota, name, at) for at in (one.since, settled))
    return later == one.hard and (then is None or one.level.used <= then)
