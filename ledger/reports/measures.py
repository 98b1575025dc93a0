"""Peak, mean, percentile and time at the limit, from the slices of one figure."""

from collections import Counter
from collections.abc import Iterable, Sequence
from fractions import Fraction
from itertools import accumulate

from ledger.books.history import Slice
from ledger.coverage.over_time import Piece
from ledger.quota.quantity import Notation, Quantity
from ledger.reports.numbers import Row, hour_columns, seconds
from ledger.times import format_time

HELD, EXCEEDED, UNKNOWN = "held", "exceeded", "unknown"
WORST_FIRST = (EXCEEDED, UNKNOWN, HELD)

_AMOUNTS = ("hard_min", "hard_max", "peak", "peak_at", "peak_position", "mean", "p95")
_EXCESS = ("over_since", "over_position", "over_used", "over_hard")


def worst(verdicts: Iterable[str]) -> str:
    return min(verdicts, key=WORST_FIRST.index, default=UNKNOWN)


def measure(name: str, notation: Notation, slices: Sequence[Slice], evidence: Iterable[Piece]) -> Row:
    """`evidence` spans the whole period, even where nothing was measured. Only a complete count proves an excess."""
    doubts: Counter[str] = Counter()
    for since, until, doubt in evidence:
        if doubt:
            doubts[doubt] += until - since
    proven = [one for one in slices if one.excess and not one.doubt]
    held = sum(one.level.used * one.length for one in slices)
    unused = sum(max(one.hard - one.level.used, 0) * one.length for one in slices)
    return {
        "verdict": EXCEEDED if proven else UNKNOWN if doubts else HELD,
        **(_amounts(slices, held, notation) if slices else dict.fromkeys(_AMOUNTS)),
        "measured_seconds": seconds(length_of(slices)),
        "full_seconds": seconds(length_of(one for one in slices if one.level.used == one.hard)),
        "over_seconds": seconds(length_of(proven)),
        **(_excess(proven, notation) if proven else dict.fromkeys(_EXCESS)),
        "maybe_over_seconds": seconds(length_of(one for one in slices if one.excess and one.doubt)),
        **hour_columns(name, held, unused),
        "complete": not doubts,
        "unknown_seconds": seconds(doubts.total()),
        "reason": doubts.most_common(1)[0][0] if doubts else None,
    }


def length_of(slices: Iterable[Slice]) -> int:
    return sum(one.length for one in slices)


def _amounts(slices: Sequence[Slice], held: int, notation: Notation) -> Row:
    def spelt(nanos: int) -> str:
        return str(Quantity(nanos, notation))

    peak = max(slices, key=lambda one: one.level.used)
    return {
        "hard_min": spelt(min(one.hard for one in slices)),
        "hard_max": spelt(max(one.hard for one in slices)),
        "peak": spelt(peak.level.used),
        "peak_at": format_time(peak.since),
        "peak_position": peak.position,
        "mean": spelt(round(Fraction(held, length_of(slices)))),
        "p95": spelt(_percentile(slices, 95)),
    }


def _excess(proven: Sequence[Slice], notation: Notation) -> Row:
    """When it began, and the count and the limit where it was largest."""
    largest = max(proven, key=lambda one: one.excess)
    return {
        "over_since": format_time(proven[0].since),
        "over_position": proven[0].position,
        "over_used": str(Quantity(largest.level.used, notation)),
        "over_hard": str(Quantity(largest.hard, notation)),
    }


def _percentile(slices: Sequence[Slice], percent: int) -> int:
    """The lowest count that was not exceeded for at least this share of the time."""
    time_at: Counter[int] = Counter()
    for one in slices:
        time_at[one.level.used] += one.length
    counts, whole = sorted(time_at), time_at.total()
    below = accumulate(time_at[used] for used in counts)
    return next(used for used, time in zip(counts, below, strict=True) if time * 100 >= whole * percent)
