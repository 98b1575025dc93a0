"""Peak, mean, percentile and time at the limit, from the slices of one figure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from itertools import accumulate

from ledger.books.levels import Slice
from ledger.coverage.over_time import Piece
from ledger.coverage.periods import united
from ledger.quota.quantity import Quantity
from ledger.reports.numbers import hours_of, seconds
from ledger.reports.rows import Measures

HELD, EXCEEDED, LIFTED, UNKNOWN = "held", "exceeded", "lifted", "unknown"
WORST_FIRST = (EXCEEDED, LIFTED, UNKNOWN, HELD)


def worst(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=WORST_FIRST.index, default=UNKNOWN)


def measure(name: str, hard: Quantity, slices: Sequence[Slice], evidence: Iterable[Piece]) -> Measures:
    """`evidence` spans the whole period, even where nothing was measured. Only a complete count proves an excess."""
    doubts: Counter[str] = Counter()
    for since, until, doubt in evidence:
        if doubt:
            doubts[doubt] += until - since
    proven = [one for one in slices if one.excess and not one.doubt]
    held = sum(one.level.used * one.length for one in slices)
    unused = sum(max(one.hard - one.level.used, 0) * one.length for one in slices)
    measures = Measures(
        resource=name,
        verdict=EXCEEDED if proven else UNKNOWN if doubts else HELD,
        hard=hard,
        measured_seconds=seconds(length_of(slices)),
        full_seconds=seconds(length_of(one for one in slices if one.level.used == one.hard)),
        over_seconds=seconds(length_of(proven)),
        maybe_over_seconds=seconds(length_of(one for one in slices if one.excess and one.doubt)),
        complete=not doubts,
        unknown_seconds=seconds(doubts.total()),
        reason=doubts.most_common(1)[0][0] if doubts else None,
        **vars(hours_of(name, held, unused)),
    )
    measures = _with_amounts(measures, slices, held) if slices else measures
    return _with_excess(measures, proven) if proven else measures


def length_of(slices: Iterable[Slice]) -> int:
    return sum(one.length for one in slices)


def time_in(stretches: Iterable[tuple[int, int]]) -> int:
    """Counting once where they overlap."""
    return sum(until - since for since, until in united(stretches))


def time_in_doubt(evidence: Iterable[Piece]) -> int:
    return time_in((since, until) for since, until, doubt in evidence if doubt)


def _with_amounts(measures: Measures, slices: Sequence[Slice], held: int) -> Measures:
    spelt, peak = partial(Quantity, notation=measures.hard.notation), max(slices, key=lambda one: one.level.used)
    return replace(
        measures,
        hard_min=spelt(min(one.hard for one in slices)),
        hard_max=spelt(max(one.hard for one in slices)),
        peak=spelt(peak.level.used),
        peak_at=peak.since,
        peak_position=peak.position,
        mean=spelt(round(Fraction(held, length_of(slices)))),
        p95=spelt(_percentile(slices, 95)),
    )


def _with_excess(measures: Measures, proven: Sequence[Slice]) -> Measures:
    """When it began, and the count and the limit where it was largest."""
    first, largest = proven[0], max(proven, key=lambda one: one.excess)
    used, hard = (Quantity(nanos, measures.hard.notation) for nanos in (largest.level.used, largest.hard))
    return replace(measures, over_since=first.since, over_position=first.position, over_used=used, over_hard=hard)


def _percentile(slices: Sequence[Slice], percent: int) -> int:
    """The lowest count that was not exceeded for at least this share of the time."""
    time_at: Counter[int] = Counter()
    for one in slices:
        time_at[one.level.used] += one.length
    counts, whole = sorted(time_at), time_at.total()
    below = accumulate(time_at[used] for used in counts)
    return next(used for used, time in zip(counts, below, strict=True) if time * 100 >= whole * percent)
