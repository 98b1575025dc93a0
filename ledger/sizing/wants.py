"""What was wanted for a time, and the most that a namespace wanted at once."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from operator import itemgetter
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
    # Each step is a time, whose amount it sets, and that amount. What is held goes by "".
    steps = [(level.at, "", level.used) for level in history.levels(name, quota.scopes)]
    by_holder, subjects = defaultdict(list), {}
    for number, want in enumerate(wants):
        if more := want.more(quota).get(name, ZERO).nanos:
            by_holder[key := want.holder or str(number)].append((want, more))
            subjects[key] = want.subject
    for key, own in by_holder.items():
        steps += ((at, key, lack) for at, lack in _lacks(own, levels_of(held_by.get(key, ()), name, quota.scopes)))
    amounts, total, peak = dict[str, int](), 0, Peak(-1, since, {})
    for at, together in groupby(sorted(steps, key=itemgetter(0)), key=lambda step: max(step[0], since)):
        for _, key, amount in together:
            total += amount - amounts.pop(key, 0)
            if amount:
                amounts[key] = amount
        # Of equal peaks, the one at which most was held: a controller first makes all that fits.
        if (total, amounts.get("", 0)) > (peak.nanos, peak.lacked.get("", 0)) and (at < until or at == since):
            peak = Peak(total, at, dict(amounts))
    lacked: dict[str, int] = defaultdict(int)
    for key in filter(None, peak.lacked):
        lacked[subjects[key]] += peak.lacked[key]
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
