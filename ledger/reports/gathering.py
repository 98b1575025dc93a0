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
from ledger.reports import record, words
from ledger.reports.bill import bill_rows
from ledger.reports.changes import read_changes
from ledger.reports.chargeback import Chargeback
from ledger.reports.limit_changes import limit_change_row, read_limit_changes
from ledger.reports.measures import EXCEEDED, HELD, LIFTED, UNKNOWN, worst
from ledger.reports.quotas import (
    may_have_other_quotas,
    measure_figures,
    read_time_without_quota,
    times_under_shared_quotas,
    verdict_of,
)
from ledger.reports.recommendations import DEFAULT_HEADROOM, parse_headroom, ranked, recommend
from ledger.reports.refusals import refusal_rows
from ledger.reports.report import SHARED_NOT_JUDGED, Report
from ledger.reports.rows import FindingRow, SummaryRow
from ledger.reports.uncovered import uncovered_rows
from ledger.sizing.needs import ClusterNeeds
from ledger.wording import counted


def gather(report: Report, clusters: list[ClusterBooks], progress: Callable[[int, int], None]) -> None:
    """`progress` counts a cluster's namespaces."""
    is_billed_in_full = {}
    for books in clusters:
        part = Report(report.options)
        part.gallery = report.gallery
        is_billed_in_full[books.cluster.name] = _add_cluster(part, books, progress).is_complete
        report.extend(part)
    report.recommendations = ranked(report.recommendations)
    report.bill += bill_rows(report.chargeback, is_billed_in_full)
    report.notes += _why_empty(report)


def _add_cluster(report: Report, books: ClusterBooks, progress: Callable[[int, int], None]) -> Chargeback:
    options = report.options
    period = period_of(books, options.since, options.until)
    report.coverage += record.batch_rows(books, period, options.namespace)
    report.withdrawn += (
        row for row in report.coverage if row.kind == "retraction" and record.bears_on(row, books, period)
    )
    report.coverage += record.replay_rows(books)
    report.coverage += record.prune_rows(books)
    report.coverage += record.gap_rows(books, period, options.namespace)
    chargeback = Chargeback(books.cluster.name, options.grouping, options.prices)
    namespaces = [name for name in books.namespaces() if options.namespace in (None, name)]
    wide, unlisted, has_shared = NamespaceHistory(books, CLUSTER_WIDE, period), 0, False
    whole, headroom = ClusterNeeds(books, period), parse_headroom(DEFAULT_HEADROOM)
    for done, namespace in enumerate(namespaces):
        progress(done, len(namespaces))
        history = NamespaceHistory(books, namespace, period)
        _add_namespace(report, history)
        if options.section in (None, "recommendations"):
            report.recommendations += recommend(history, whole, headroom)
        shared = list(times_under_shared_quotas(history, wide))
        report.no_quota += filter(None, [read_time_without_quota(history, shared)])
        report.uncovered += uncovered_rows(history, shared)
        has_shared |= bool(shared)
        chargeback.add(history)
        unlisted += may_have_other_quotas(history)
    report.chargeback += chargeback.rows()
    report.changes += read_changes(wide) if options.namespace is None else []
    report.changes.sort(key=attrgetter("at", "position"))
    report.summary.append(_summary(report, books.cluster, period, unlisted, has_shared))
    return chargeback


def _add_namespace(report: Report, history: NamespaceHistory) -> None:
    since, until, _ = history.period
    found = read_findings(history.books, history.namespace, since=since, until=until - 1)
    findings = [finding for finding in found if finding.until != since or finding.since == since]
    changes = list(read_limit_changes(history))
    for quota in sorted({*history.quotas, *(change.loosening.quota for change in changes)}):
        own = [finding for finding in findings if finding.quota == quota and finding.confirmed]
        own_changes = [change for change in changes if change.loosening.quota == quota]
        figures = measure_figures(history, quota, own_changes, own)
        report.quotas += [figure.row for figure in figures]
        report.verdicts += filter(None, [verdict_of(history, quota, figures)])
        if any(figure.row.maybe_over_seconds for figure in figures):
            report.possibly_over.add((history.cluster.name, history.namespace, quota))
        if report.gallery:
            report.gallery.consider(history, figures, own, own_changes)
    report.limit_changes += (limit_change_row(history, change) for change in changes)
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
    is_partial = bool(caveats)
    caveats += [*[SHARED_NOT_JUDGED] * has_shared, *words.cautions(report), *words.about_rules(cluster.rules)]
    verdict = worst([*verdicts, *[UNKNOWN] * (is_partial or has_shared)])
    return SummaryRow(
        cluster=cluster.name,
        namespace=report.options.namespace,
        verdict=verdict,
        since=period.since,
        until=period.until,
        held=verdicts[HELD],
        exceeded=verdicts[EXCEEDED],
        lifted=verdicts[LIFTED],
        unknown=verdicts[UNKNOWN],
        findings=sum(row.confirmed for row in report.findings),
        unconfirmed=sum(not row.confirmed for row in report.findings),
        caveats=caveats,
        is_partial=is_partial,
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
        if options.section == "bill" and not options.prices:
            yield "There is no bill without a price: add one, as in --price cpu=0.04."
        elif not report.rows_of(options.section):
            yield f"The section {options.section}{where} has nothing in this period."
    elif any(SHARED_NOT_JUDGED in summary.caveats for summary in report.summary):
        yield SHARED_NOT_JUDGED
    elif not report.quotas:
        yield (
            f"No quota{where} is on record in this period. "
            "A log shows one only once it is written to; a snapshot shows all."
        )
    for name in sorted(options.prices.keys() - {row.resource for row in report.chargeback}):
        yield f"{name} has a price, but none was held or set aside in this period."
    if options.grouping.startswith("label:") and not any(row.group for row in report.chargeback):
        yield f"Nothing that was held in this period has the {options.grouping.replace(':', ' ')}."
