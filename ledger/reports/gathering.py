"""Gathering a report's rows, a namespace at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from operator import attrgetter

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import Finding, read_findings
from ledger.books.history import NamespaceHistory
from ledger.books.period import Period, period_of
from ledger.coverage.spans import WATCH_ONLY
from ledger.journal.clusters import Cluster
from ledger.journal.observations import CLUSTER_WIDE
from ledger.journal.rule_choice import version_problem
from ledger.judge.causes import OVER_ADMISSION, WRONGFUL_DENIAL
from ledger.reports import record
from ledger.reports.changes import read_changes
from ledger.reports.chargeback import Chargeback
from ledger.reports.measures import EXCEEDED, HELD, UNKNOWN, worst
from ledger.reports.quotas import (
    may_have_other_quotas,
    measure_figures,
    read_time_without_quota,
    times_under_shared_quotas,
    verdict_of,
)
from ledger.reports.refusals import refusal_rows
from ledger.reports.report import SHARED_NOT_JUDGED, Report
from ledger.reports.rows import FindingRow, SummaryRow
from ledger.wording import counted


def gather(report: Report, clusters: list[ClusterBooks], progress: Callable[[int, int], None]) -> None:
    """`progress` counts a cluster's namespaces."""
    for books in clusters:
        part = Report(report.options)
        part.gallery = report.gallery
        _add_cluster(part, books, progress)
        report.extend(part)
    report.notes += _why_empty(report)


def _add_cluster(report: Report, books: ClusterBooks, progress: Callable[[int, int], None]) -> None:
    options = report.options
    period = period_of(books, options.since, options.until)
    report.coverage += record.batch_rows(books, period, options.namespace)
    report.coverage += record.replay_rows(books)
    report.coverage += record.prune_rows(books)
    report.coverage += record.gap_rows(books, period, options.namespace)
    chargeback = Chargeback(books.cluster.name, options.grouping, options.prices)
    namespaces = [name for name in books.namespaces() if options.namespace in (None, name)]
    wide, unlisted, has_shared = NamespaceHistory(books, CLUSTER_WIDE, period), 0, False
    for done, namespace in enumerate(namespaces):
        progress(done, len(namespaces))
        history = NamespaceHistory(books, namespace, period)
        _add_namespace(report, history)
        shared = list(times_under_shared_quotas(history, wide))
        report.no_quota += filter(None, [read_time_without_quota(history, shared)])
        has_shared |= bool(shared)
        chargeback.add(history)
        unlisted += may_have_other_quotas(history)
    report.chargeback += chargeback.rows()
    report.changes += read_changes(wide) if options.namespace is None else []
    report.changes.sort(key=attrgetter("at", "position"))
    report.summary.append(_summary(report, books.cluster, period, unlisted, has_shared))


def _add_namespace(report: Report, history: NamespaceHistory) -> None:
    since, until, _ = history.period
    found = read_findings(history.books, history.namespace, since=since, until=until - 1)
    findings = [finding for finding in found if finding.until != since or finding.since == since]
    for quota in history.quotas:
        figures = measure_figures(history, quota)
        report.quotas += [figure.row for figure in figures]
        report.verdicts += filter(None, [verdict_of(history, quota, figures)])
        if report.gallery:
            own = [finding for finding in findings if finding.quota == quota and finding.confirmed]
            for figure in figures:
                report.gallery.consider(history, figure, [one for one in own if figure.row.resource in one.amounts])
    report.findings += [FindingRow(**vars(one), count_in_period=_count_in_period(history, one)) for one in findings]
    report.refusals += refusal_rows(history)
    report.changes += read_changes(history)
    report.coverage += record.doubt_rows(history)


def _count_in_period(history: NamespaceHistory, finding: Finding) -> int | None:
    """A harm can outlast its requests. None where it cites too few of them to say how many fell in the period."""
    since, until, _ = history.period
    inside = since <= finding.since and (finding.until or history.cluster.present) < until
    if inside or finding.kind not in (WRONGFUL_DENIAL, OVER_ADMISSION):
        return finding.count
    if len(finding.evidence) != finding.count:
        return None
    entries = history.stored.entries_at(finding.evidence).values()
    return sum(since <= entry.at < until for entry in entries)


def _summary(report: Report, cluster: Cluster, period: Period, unlisted: int, has_shared: bool) -> SummaryRow:
    verdicts = Counter(row.verdict for row in report.verdicts)
    caveats = []
    if not verdicts and not has_shared:
        caveats.append("No quota is on record in this period, so there is nothing to judge.")
    gaps = (row for row in report.coverage if row.kind == "gap")
    if any(not gap.resource and gap.detail != WATCH_ONLY for gap in gaps):
        caveats.append("The record covers only a part of this period, or none of it.")
    elif unlisted:
        caveats.append(f"{counted(unlisted, 'namespace')} may have had quotas that are not on record.")
    if problem := version_problem(cluster):
        caveats.append(f"The figures may be out of date: {problem}.")
    if has_shared:
        caveats.append(SHARED_NOT_JUDGED)
    verdict = worst([*verdicts, *([UNKNOWN] if caveats else [])])
    return SummaryRow(
        cluster=cluster.name,
        namespace=report.options.namespace,
        verdict=verdict,
        since=period.since,
        until=period.until,
        held=verdicts[HELD],
        exceeded=verdicts[EXCEEDED],
        unknown=verdicts[UNKNOWN],
        findings=sum(row.confirmed for row in report.findings),
        unconfirmed=sum(not row.confirmed for row in report.findings),
        caveats=caveats,
        rules=cluster.rules,
        rules_version=cluster.rules_version,
        horizon=cluster.horizon,
        position=cluster.position,
        hash=cluster.hash.hex(),
    )


def _why_empty(report: Report) -> Iterator[str]:
    options = report.options
    where = f" of namespace {options.namespace}" if options.namespace else ""
    if options.section and options.section != "quotas":
        if not report.rows_of(options.section):
            yield f"The section {options.section}{where} has nothing in this period."
    elif any(SHARED_NOT_JUDGED in summary.caveats for summary in report.summary):
        yield SHARED_NOT_JUDGED
    elif not report.quotas:
        yield (
            f"No quota{where} is on record in this period. "
            "A log shows one only once it is written to; a snapshot shows all."
        )
    if options.grouping.startswith("label:") and not any(row.group for row in report.chargeback):
        yield f"Nothing that was held in this period has the {options.grouping.replace(':', ' ')}."
