"""Each recorded quota over a period: its figures and its verdict."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from operator import attrgetter

from ledger.books.excess import ADMITTED, CAUSES, JOINED, LOWERED, UNEXPLAINED, time_over
from ledger.books.findings import Finding
from ledger.books.history import NEVER_SEEN, History, NamespaceHistory
from ledger.books.levels import Slice
from ledger.books.loosenings import RAISED
from ledger.coverage.over_time import Piece, either, watched
from ledger.coverage.periods import left_by, united
from ledger.judge.causes import OVER_ADMISSION
from ledger.quota.costs import counted_resource
from ledger.quota.quantity import UNIT, Quantity, parse_quantity
from ledger.reports.limit_changes import LimitChange
from ledger.reports.measures import LIFTED, UNKNOWN, length_of, measure, time_in, time_in_doubt, worst
from ledger.reports.numbers import seconds, share
from ledger.reports.rows import NoQuotaRow, QuotaRow, VerdictRow


@dataclass(frozen=True)
class MeasuredFigure:
    """One resource of one quota. `unlimited` has its count while the limit was taken away, against what that was."""

    row: QuotaRow
    slices: list[Slice]
    evidence: list[Piece]
    unlimited: list[Slice]


def measure_figures(
    history: History,
    quota: str,
    changes: list[LimitChange],
    findings: list[Finding],
    only: Collection[str] | None = None,
) -> list[MeasuredFigure]:
    """Of all its resources, or `only` some. `changes` and `findings` are the quota's own."""
    lifts = [change for change in changes if change.lifts]
    limits = {lift.loosening.resource: parse_quantity(lift.loosening.hard) for lift in lifts if lift.unguarded}
    limits |= {name: hard for version in history.quotas.get(quota, ()) for name, hard in version.quota.hard.items()}
    is_a_finding = any(finding.kind == OVER_ADMISSION for finding in findings)
    figures = []
    for name, hard in sorted(item for item in limits.items() if only is None or item[0] in only):
        own = [lift for lift in lifts if lift.loosening.resource == name]
        slices, unguarded = list(history.slices_under(quota, name)), [one for lift in own for one in lift.unguarded]
        evidence = list(_evidence(history, quota, name, unguarded))
        causes, measures = time_over(history, quota, name, slices), measure(name, hard, slices, evidence)
        row = QuotaRow(
            cluster=history.cluster.name,
            namespace=history.namespace or None,
            quota=quota,
            **vars(measures),
            over_admitted_seconds=seconds(causes[ADMITTED]),
            over_lowered_seconds=seconds(causes[LOWERED]),
            over_joined_seconds=seconds(causes[JOINED]),
            over_unexplained_seconds=seconds(causes[UNEXPLAINED]),
            lifted_seconds=Decimal(0),
            lifted_peak=None,
            given=history.is_given,
            too_brief=bool(causes[ADMITTED]) and not is_a_finding and _longest_excess(slices) < history.cluster.settle,
        )
        removals = (
            change for change in changes if change.loosening.how != RAISED and change.loosening.resource == name
        )
        unlimited = [one for change in removals for one in change.slices]
        figures.append(MeasuredFigure(_with_lifts(row, unguarded), slices, evidence, unlimited))
    return figures


def _with_lifts(row: QuotaRow, unguarded: list[Slice]) -> QuotaRow:
    proven = [one for one in unguarded if one.excess and not one.doubt]
    unproven = time_in((one.since, one.until) for one in unguarded if one.excess and one.doubt)
    row = replace(row, maybe_over_seconds=row.maybe_over_seconds + seconds(unproven)) if unproven else row
    if not proven:
        return row
    return replace(
        row,
        verdict=worst([row.verdict, LIFTED]),
        lifted_seconds=seconds(time_in((one.since, one.until) for one in proven)),
        lifted_peak=Quantity(max(one.level.used for one in proven), row.hard.notation),
    )


def _longest_excess(slices: list[Slice]) -> int:
    return max(until - since for since, until in united((one.since, one.until) for one in slices if one.excess))


def verdict_of(history: History, quota: str, figures: list[MeasuredFigure]) -> VerdictRow | None:
    """None for a quota that limits nothing."""
    if not figures and all(version.terms.spec for version in history.quotas.get(quota, ())):
        return None
    rows, length = [figure.row for figure in figures], history.period.until - history.period.since
    unknown = time_in_doubt(piece for figure in figures for piece in figure.evidence) if rows else length
    return VerdictRow(
        cluster=history.cluster.name,
        namespace=history.namespace or None,
        quota=quota,
        verdict=worst(row.verdict for row in rows),
        exceeded=[row.resource for row in rows if row.over_seconds],
        causes=[cause for cause in CAUSES if any(row.over_because(cause) for row in rows)],
        lifted=[row.resource for row in rows if row.lifted_seconds],
        unknown=[row.resource for row in rows if row.verdict == UNKNOWN],
        complete=not unknown,
        covered=share(length - unknown, length),
        unknown_seconds=seconds(unknown),
        reason=max(rows, key=attrgetter("unknown_seconds")).reason if rows else NEVER_SEEN,
        given=history.is_given,
    )


def may_have_other_quotas(history: NamespaceHistory) -> bool:
    """A log shows a quota only once it is written to."""
    since, until, _ = history.period
    pieces = history.of_other_quotas()(since, until)
    return bool(history.charges) and any(piece.doubt for piece in pieces)


def read_time_without_quota(history: NamespaceHistory, shared: list[tuple[int, int]]) -> NoQuotaRow | None:
    """The time in which pods ran, and no quota was known to limit anything, not even a `shared` one."""
    period = history.period
    versions = [one for all_ in history.quotas.values() for one in all_ if one.quota.hard or not one.terms.spec]
    free = left_by([*shared, *((quota.since, quota.until) for quota in versions)], period.since, period.until)
    doubts = either(history.of_quotas_in_force(), history.of_count("pods"))
    running = [
        one
        for since, until in free
        for one in history.slices("pods", (), 0, doubts, since=since, until=until)
        if one.level.used
    ]
    if not running:
        return None
    return NoQuotaRow(
        cluster=history.cluster.name,
        namespace=history.namespace,
        since=running[0].since,
        until=running[-1].until,
        seconds=seconds(length_of(running)),
        peak_pods=max(one.level.used for one in running) // UNIT,
        position=running[0].position,
        complete=not any(one.doubt for one in running),
    )


def _evidence(history: History, quota: str, name: str, unguarded: list[Slice]) -> Iterator[Piece]:
    """The whole period, because the time in which the quota seems not to have existed needs evidence too."""
    doubted = [one for one in unguarded if one.doubt]
    taken = united((one.since, one.until) for one in doubted)
    yield from (Piece(since, until, doubted[0].doubt) for since, until in taken)
    for since, until, doubt in _evidence_of_versions(history, quota, name):
        yield from (Piece(start, end, doubt) for start, end in left_by(taken, since, until))


def _evidence_of_versions(history: History, quota: str, name: str) -> Iterator[Piece]:
    absent = either(history.of_other_quotas(), history.asking(watched(counted_resource(name))))
    start, end = history.period.since, history.period.until
    for version in history.quotas.get(quota, ()):
        yield from absent(start, version.since)
        yield from history.of_figure(version, name)(max(start, version.since), min(end, version.until))
        start = version.until
    yield from absent(start, end)
