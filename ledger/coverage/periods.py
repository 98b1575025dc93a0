"""Periods that include both of their ends. A list of `edges` holds the two ends of each period in turn, ascending."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Sequence

from ledger.times import FOREVER

Period = tuple[int, int]


def period_around(periods: Sequence[Period], at: int) -> Period | None:
    index = bisect_right(periods, (at, FOREVER)) - 1
    return periods[index] if index >= 0 and at <= periods[index][1] else None


def united(periods: Iterable[Period], closer_than: int = 1) -> list[Period]:
    result: list[Period] = []
    for since, until in sorted(periods):
        if result and since - result[-1][1] < closer_than:
            result[-1] = (result[-1][0], max(result[-1][1], until))
        else:
            result.append((since, until))
    return result


def without(periods: list[Period], after: int, before: int) -> list[Period]:
    pieces = (piece for since, until in periods for piece in ((since, min(until, after)), (max(since, before), until)))
    return [(since, until) for since, until in pieces if since <= until]


def add_period(edges: list[int], since: int, until: int) -> None:
    first, last = bisect_left(edges, since), bisect_right(edges, until)
    # An odd index lies inside a period, whose own edge then stands.
    edges[first:last] = [since] * (first % 2 == 0) + [until] * (last % 2 == 0)


def reach_from(edges: Sequence[int], at: int) -> int:
    """The end of the period that holds a moment, or else that moment."""
    index = bisect_right(edges, at)
    return edges[index] if index % 2 else at


def is_within(edges: Sequence[int], since: int, until: int) -> bool:
    is_an_edge = bisect_left(edges, since) < bisect_right(edges, since)
    return reach_from(edges, since) >= until and (is_an_edge or reach_from(edges, since) > since)


def left_by(taken: Iterable[tuple[int, int]], since: int, until: int) -> list[tuple[int, int]]:
    """What remains of a stretch. Unlike a `Period`, none of these includes its end."""
    left = []
    for start, end in [*sorted(taken), (until, until)]:
        if since < min(start, until):
            left.append((since, min(start, until)))
        since = max(since, end)
    return left
