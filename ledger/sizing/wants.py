"""What was wanted for a time, and the most that a namespace wanted at once."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import pairwise
from operator import attrgetter
from typing import NamedTuple

from ledger.books.history import History
from ledger.books.levels import Level, level_at, levels_of
from ledger.fold.charges import Charge
from ledger.quota.quantity import ZERO, Amounts
from ledger.quota.quotas import Quota


class Want(NamedTuple):
    """From `since` until `until`, a `subject` wanted `more` under a quota.

    A workload has its key as `holder`. It wanted that on top of what it held at `seen_at`, so it lacks less as it gets
    some.
    """

    subject: str
    since: int
    until: int
    more: Callable[[Quota], Amounts]
    holder: str = ""
    seen_at: int = 0


class Peak(NamedTuple):
    """The most that was held and lacked at once, and of that what each subject lacked."""

    nanos: int
    at: int
    lacked: dict[str, int]


def peak_of(
    history: History, quota: Quota, name: str, wants: Iterable[Want], held_by: Mapping[str, Sequence[Charge]]
) -> Peak:
    """`held_by` has the charges of each holder."""
    since, _, until = history.period
    by_holder, subjects = defaultdict(list), {}
    for number, want in enumerate(wants):
        if more := want.more(quota).get(name, ZERO).nanos:
            by_holder[key := want.holder or str(number)].append((want, more))
            subjects[key] = want.subject
    # From each moment on, what some holders lack. Between two such moments, only what is held changes.
    steps: dict[int, dict[str, int]] = {since: {}}
    for key, own in by_holder.items():
        for at, lack in _lacks(own, levels_of(held_by.get(key, ()), name, quota.scopes)):
            if at < until or at <= since:
                steps.setdefault(max(at, since), {})[key] = lack
    levels, lacks, peak, held = history.levels(name, quota.scopes), dict[str, int](), Peak(-1, since, {}), 0
    for start, end in pairwise([*sorted(steps), max(until, since + 1)]):
        lacks = {key: lack for key, lack in (lacks | steps[start]).items() if lack}
        first, last = (bisect_right(levels, at, key=attrgetter("at")) for at in (start, end - 1))
        highest = max(levels[first - 1 : last], key=attrgetter("used"))
        # Of equal peaks, the one at which most was held: a controller first makes all that fits.
        if (total := highest.used + sum(lacks.values()), highest.used) > (peak.nanos, held):
            peak, held = Peak(total, max(highest.at, start), lacks), highest.used
    lacked: dict[str, int] = defaultdict(int)
    for key, lack in peak.lacked.items():
        lacked[subjects[key]] += lack
    return peak._replace(lacked=dict(lacked))


def _lacks(wants: list[tuple[Want, int]], held: list[Level]) -> Iterator[tuple[int, int]]:
    """From each moment on, what one holder lacks of the largest of its wants."""
    waiting = sorted((want.since, want.until, level_at(held, want.seen_at).used + more) for want, more in wants)[::-1]
    standing: list[tuple[int, int, int]] = []
    for at in sorted({*(level.at for level in held), *(at for want in waiting for at in want[:2])}):
        while waiting and waiting[-1][0] <= at:
            standing.append(waiting.pop())
        standing = [want for want in standing if want[1] > at]
        yield at, max(max((want[2] for want in standing), default=0) - level_at(held, at).used, 0)
