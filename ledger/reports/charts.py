"""Which figures get a chart, and their lines, thinned to a chart's width without losing a peak."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from ledger.books.findings import Finding
from ledger.books.history import History
from ledger.books.period import Period
from ledger.coverage.periods import left_by, united
from ledger.quota.quantity import Quantity
from ledger.reports.limit_changes import LimitChange
from ledger.reports.quotas import MeasuredFigure
from ledger.reports.rows import QuotaRow
from ledger.times import BEGINNING, FOREVER

MOST_CHARTS = 24
COLUMNS = 320
POINTS = 64
# Shares of its limit that a peak must reach, and of its peak that a mean must stay below, to be worth a chart.
_NEARLY_FULL, _FLAT = Fraction(4, 5), Fraction(19, 20)

# From, until, and the value all through that time.
Run = tuple[int, int, int]
# A column and a value, or None where the line breaks.
Line = list[tuple[int, int] | None]


@dataclass(frozen=True)
class Chart:
    """`gaps`, `findings` and `unconfirmed` hold the first and last column of each band, and `refusals` columns.

    `peaks` cut the period into `POINTS` equal parts. Each is when that part's count was highest, and that count.
    """

    row: QuotaRow
    unlimited_peak: Quantity
    period: Period
    used: Line
    hard: Line
    reported: Line
    gaps: list[tuple[int, int]]
    findings: list[tuple[int, int]]
    unconfirmed: list[tuple[int, int]]
    refusals: list[int]
    peaks: list[tuple[int, int] | None]

    def is_in_gap(self, point: int) -> bool:
        """Even in part."""
        return any(
            first * POINTS < (point + 1) * COLUMNS and point * COLUMNS < last * POINTS for first, last in self.gaps
        )


class _Need(NamedTuple):
    """How much a figure needs a look. Each field decides only where those before it are equal."""

    seconds_over: tuple[Decimal, ...]
    was_passed: bool
    findings: bool
    fullness: Fraction
    peak_share: Fraction


class Gallery:
    """The figures that most need a look: excesses and lifts, then raises that were used, findings, and the fullest."""

    def __init__(self) -> None:
        self._best: list[tuple[_Need, Chart]] = []
        self.worth_a_look = 0

    @property
    def charts(self) -> list[Chart]:
        return [chart for _, chart in self._best]

    def consider(
        self,
        history: History,
        figures: list[MeasuredFigure],
        findings: list[Finding],
        changes: list[LimitChange],
    ) -> None:
        """Those of one quota. Its limits move together, so of those that weren't passed one will do."""
        measured = (figure for figure in figures if figure.slices or figure.unlimited)
        needs = sorted(((_need(one, findings, changes), one) for one in measured), key=itemgetter(0), reverse=True)
        for number, (need, figure) in enumerate(needs):
            if need.was_passed or (not number and (need.findings or need.fullness)):
                self.worth_a_look += 1
                if len(self._best) < MOST_CHARTS or need > self._best[-1][0]:
                    self._best.append((need, chart_of(history, figure, findings)))
                    self._best = sorted(self._best, key=itemgetter(0), reverse=True)[:MOST_CHARTS]


def _need(figure: MeasuredFigure, findings: list[Finding], changes: list[LimitChange]) -> _Need:
    row = figure.row
    loosened = (one for change in changes if change.loosening.resource == row.resource for one in change.unguarded)
    return _Need(
        (row.over_admitted_seconds, row.lifted_seconds, row.over_seconds),
        bool(row.over_seconds or row.maybe_over_seconds or any(one.excess for one in loosened)),
        any(row.resource in finding.amounts for finding in findings),
        _fullness(figure),
        Fraction(row.peak.nanos if row.peak else 0, row.hard.nanos or 1),
    )


def _fullness(figure: MeasuredFigure) -> Fraction:
    """At its peak, or zero if it never came near its limit or hardly moved."""
    peak, mean = figure.row.peak, figure.row.mean
    if peak is None or mean is None or mean.nanos >= peak.nanos * _FLAT:
        return Fraction()
    fullest = max(figure.slices, key=lambda one: one.level.used * 2**20 // (one.hard or 1))
    fullness = Fraction(fullest.level.used, fullest.hard or 1)
    return fullness if fullness >= _NEARLY_FULL else Fraction()


def thinned(runs: Iterable[Run], period: Period) -> Line:
    """A line of steps that keeps the first, lowest, highest and last value of each column."""
    # Each column's values in order, with None where the line breaks.
    columns: list[tuple[int, list[int]] | None] = []
    end, last, values = None, -1, list[int]()
    for since, until, value in runs:
        if since != end:
            columns += [None] * (end is not None)
            columns.append((last := column_of(since, period), values := []))
        values.append(value)
        if (column := column_of(end := until, period)) != last:
            columns.append((last := column, values := [value]))
    return [point for one in columns for point in (_extremes(*one) if one else [None])]


def _extremes(column: int, values: list[int]) -> Line:
    return [(column, value) for value, _ in groupby((values[0], min(values), max(values), values[-1]))]


def column_of(at: int, period: Period) -> int:
    return min(max((at - period.since) * COLUMNS // (period.until - period.since), 0), COLUMNS)


def _bands(stretches: Iterable[tuple[int, int]], period: Period) -> list[tuple[int, int]]:
    """However short, a stretch gets a column."""
    bands: list[tuple[int, int]] = []
    for since, until in sorted(stretches):
        first = min(column_of(since, period), COLUMNS - 1)
        last = max(column_of(until, period), first + 1)
        if bands and first <= bands[-1][1]:
            first, last = bands[-1][0], max(last, bands.pop()[1])
        bands.append((first, last))
    return bands


def _used(figure: MeasuredFigure) -> Iterator[Run]:
    """While a limit had lost some of its scope, the count is that of the scope which it had."""
    unlimited, reach = sorted(figure.unlimited, key=lambda one: (one.since, -one.level.used)), BEGINNING
    runs = [(one.since, one.until, one.level.used) for one in figure.slices]
    if taken := united((one.since, one.until) for one in unlimited):
        runs = [(*run, used) for since, until, used in runs for run in left_by(taken, since, until)]
    for one in unlimited:
        if one.until > reach:
            runs.append((max(one.since, reach), reach := one.until, one.level.used))
    return iter(sorted(runs))


def _limits(history: History, row: QuotaRow) -> Iterator[Run]:
    for version in history.quotas.get(row.quota, ()):
        since, until = max(version.since, history.period.since), min(version.until, history.period.measured_until)
        if since < until and row.resource in version.quota.hard:
            yield since, until, version.quota.hard[row.resource].nanos


def peaks(runs: Iterable[Run], period: Period) -> list[tuple[int, int] | None]:
    found: list[tuple[int, int] | None] = [None] * POINTS
    start, length = period.since, period.until - period.since
    for since, until, value in runs:
        for part in range((since - start) * POINTS // length, (until - 1 - start) * POINTS // length + 1):
            if (peak := found[part]) is None or peak[1] < value:
                found[part] = max(since, start - (-part * length // POINTS)), value
    return found


def chart_of(
    history: History,
    figure: MeasuredFigure,
    findings: list[Finding],
    refusals: Iterable[int] = (),
    *,
    with_reported: bool = True,
) -> Chart:
    """`findings` are the quota's, and `refusals` are times. What Kubernetes reported is dear to read."""
    period, name, used = history.period, figure.row.resource, list(_used(figure))
    versions = history.quotas.get(figure.row.quota, []) if with_reported else []

    def bands(*, confirmed: bool) -> list[tuple[int, int]]:
        own = (one for one in findings if name in one.amounts and one.confirmed == confirmed)
        return _bands(((one.since, min(one.until or FOREVER, period.measured_until)) for one in own), period)

    return Chart(
        figure.row,
        Quantity(max((one.level.used for one in figure.unlimited), default=0), figure.row.hard.notation),
        period,
        thinned(used, period),
        thinned(_limits(history, figure.row), period),
        thinned((run for version in versions for run in history.reported(version, name)), period),
        _bands(((since, until) for since, until, doubt in figure.evidence if doubt), period),
        bands(confirmed=True),
        bands(confirmed=False),
        sorted({column_of(at, period) for at in refusals}),
        peaks(used, period),
    )
