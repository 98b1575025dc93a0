"""Each recorded quota over a period: its figures and its verdict."""

from collections.abc import Iterator
from dataclasses import dataclass
from operator import attrgetter

from ledger.books.excess import CAUSES, time_over
from ledger.books.history import NEVER_SEEN, NamespaceHistory, Slice, of_figure
from ledger.coverage.completeness import Completeness, Shortfall
from ledger.coverage.over_time import Piece, watched
from ledger.journal.observations import read_part
from ledger.quota.costs import counted_resource
from ledger.quota.objects import NAMESPACES, QUOTAS
from ledger.quota.quantity import UNIT
from ledger.quota.quotas import SHARED_KINDS, Labels
from ledger.reports.measures import UNKNOWN, length_of, measure, worst
from ledger.reports.numbers import seconds
from ledger.reports.rows import NoQuotaRow, QuotaRow, VerdictRow


@dataclass(frozen=True)
class MeasuredFigure:
    """One resource of one quota."""

    row: QuotaRow
    slices: list[Slice]
    evidence: list[Piece]


def measure_figures(history: NamespaceHistory, quota: str) -> list[MeasuredFigure]:
    limits = {name: hard for version in history.quotas[quota] for name, hard in version.quota.hard.items()}
    figures = []
    for name, hard in sorted(limits.items()):
        slices, evidence = list(history.slices_under(quota, name)), list(_evidence(history, quota, name))
        causes = time_over(history, quota, name, slices)
        measures = vars(measure(name, hard, slices, evidence))
        measures |= {f"over_{cause}_seconds": seconds(causes[cause]) for cause in CAUSES}
        row = QuotaRow(cluster=history.cluster.name, namespace=history.namespace, quota=quota, **measures)
        figures.append(MeasuredFigure(row, slices, evidence))
    return figures


def verdict_of(history: NamespaceHistory, quota: str, figures: list[MeasuredFigure]) -> VerdictRow | None:
    """None for a quota that limits nothing."""
    if not figures and all(version.terms.spec for version in history.quotas[quota]):
        return None
    rows = [figure.row for figure in figures]
    return VerdictRow(
        cluster=history.cluster.name,
        namespace=history.namespace,
        quota=quota,
        verdict=worst(row.verdict for row in rows),
        exceeded=[row.resource for row in rows if row.over_seconds],
        causes=[cause for cause in CAUSES if any(row.over_because(cause) for row in rows)],
        unknown=[row.resource for row in rows if row.verdict == UNKNOWN],
        complete=bool(rows) and all(row.complete for row in rows),
        reason=max(rows, key=attrgetter("unknown_seconds")).reason if rows else NEVER_SEEN,
    )


def may_have_other_quotas(history: NamespaceHistory) -> bool:
    """A log shows a quota only once it is written to."""
    since, until, _ = history.period
    pieces = history.evidence.pieces(history.of_count(QUOTAS), since, until)
    return bool(history.charges) and any(piece.doubt for piece in pieces)


def times_under_shared_quotas(history: NamespaceHistory, wide: NamespaceHistory) -> Iterator[tuple[int, int]]:
    """From when until when each shared quota had this namespace as a member."""
    shared = [charge for charge in wide.charges if charge.resource in SHARED_KINDS and charge.terms.spec]
    own = [charge for charge in history.charges if charge.resource == NAMESPACES] if shared else []
    labelled: list[tuple[int, int, Labels | None]] = [
        (one.since, one.until, read_part(one.terms.labels)) for one in own
    ]
    for quota in shared:
        for start, end, labels in labelled or [(quota.since, quota.until, None)]:
            since, until = max(start, quota.since), min(end, quota.until)
            if since < until and quota.quota.selects(labels):
                yield since, until


def read_time_without_quota(history: NamespaceHistory, shared: list[tuple[int, int]]) -> NoQuotaRow | None:
    """The time in which pods ran, and no quota was known to limit anything, not even a `shared` one."""
    period = history.period
    versions = [one for all_ in history.quotas.values() for one in all_ if one.quota.hard or not one.terms.spec]
    free, start = [], period.since
    for since, until in sorted([*shared, *((quota.since, quota.until) for quota in versions)]):
        free.append((start, since))
        start = max(start, until)
    pods = history.of_count("pods")

    def ask(known: Completeness, at: int) -> Shortfall | None:
        return known.of_kind(QUOTAS, at) or pods(known, at)

    running = [
        one
        for since, until in (*free, (start, period.until))
        for one in history.slices("pods", (), 0, ask, since=since, until=until)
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


def _evidence(history: NamespaceHistory, quota: str, name: str) -> Iterator[Piece]:
    """The whole period, because the time in which the quota seems not to have existed needs evidence too."""
    pieces, all_quotas, objects = history.evidence.pieces, history.of_count(QUOTAS), watched(counted_resource(name))

    def absent(known: Completeness, at: int) -> Shortfall | None:
        return all_quotas(known, at) or objects(known, at)

    start, end = history.period.since, history.period.until
    for version in history.quotas[quota]:
        yield from pieces(absent, start, version.since)
        yield from pieces(of_figure(version, name), max(start, version.since), min(end, version.until))
        start = version.until
    yield from pieces(absent, start, end)
