"""Gathering a report's rows, a namespace at a time."""

from collections import Counter
from collections.abc import Callable, Iterator
from operator import attrgetter

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import Finding, read_findings
from ledger.books.history import History, NamespaceHistory
from ledger.books.period import Period, period_of
from ledger.books.shared_history import SharedQuotas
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
    verdict_of,
)
from ledger.reports.recommendations import DEFAULT_HEADROOM, parse_headroom, ranked, recommend
from ledger.reports.refusals import refusal_rows
from ledger.reports.report import Report
from ledger.reports.rows import FindingRow, SummaryRow
from ledger.reports.uncovered import uncovered_rows
from ledger.sizing.needs import ClusterNeeds
from ledger.wording import counted, listed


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
    shared, unlisted, generating = SharedQuotas(books, period), 0, set[str]()
    whole, headroom = ClusterNeeds(books, period), parse_headroom(DEFAULT_HEADROOM)
    for done, namespace in enumerate(namespaces):
        progress(done, len(namespaces))
        history = NamespaceHistory(books, namespace, period)
        _add_namespace(report, history)
        if options.section in (None, "recommendations"):
            report.recommendations += recommend(history, whole, headroom)
        covered = [*shared.times_under_any(namespace), *((part.since, part.until) for part in history.parts)]
        report.no_quota += filter(None, [read_time_without_quota(history, covered)])
        report.uncovered += uncovered_rows(history, covered)
        generating.update(part.part_of[1] for part in history.parts if part.part_of)
        chargeback.add(history)
        unlisted += may_have_other_quotas(history)
    names = set()
    for together in shared.histories(options.namespace):
        names.add(together.name)
        own = read_findings(books, quota=together.name, since=together.period.since, until=together.period.until - 1)
        findings = _in_period(together, [one for one in own if (one.shared or one.part_of) and not together.is_given])
        _add_quotas(report, together, findings)
        report.findings += _finding_rows(together, [one for one in findings if one.namespace is None])
        if options.section in (None, "recommendations"):
            report.recommendations += recommend(together, whole, headroom)
    report.chargeback += chargeback.rows()
    changes = read_changes(NamespaceHistory(books, CLUSTER_WIDE, period))
    if books.only is None:  # A selector may name other namespaces.
        report.changes += (row for row in changes if options.namespace is None or row.name in names)
    report.changes.sort(key=attrgetter("at", "position"))
    report.summary.append(_summary(report, books.cluster, period, unlisted, sorted(generating - names)))
    return chargeback


def _add_namespace(report: Report, history: NamespaceHistory) -> None:
    since, until, _ = history.period
    findings = _in_period(history, read_findings(history.books, history.namespace, since=since, until=until - 1))
    _add_quotas(report, history, [finding for finding in findings if not finding.shared])
    report.findings += _finding_rows(history, findings)
    report.refusals += refusal_rows(history)
    report.changes += read_changes(history)
    report.coverage += record.doubt_rows(history)


def _in_period(history: History, findings: list[Finding]) -> list[Finding]:
    return [one for one in findings if one.until != history.period.since or one.since == one.until]


def _add_quotas(report: Report, history: History, findings: list[Finding]) -> None:
    changes = list(read_limit_changes(history))
    for quota in sorted({*history.quotas, *(change.loosening.quota for change in changes)}):
        own = [finding for finding in findings if quota in (finding.quota, finding.part_of) and finding.confirmed]
        own_changes = [change for change in changes if change.loosening.quota == quota]
        figures = measure_figures(history, quota, own_changes, own)
        report.quotas += [figure.row for figure in figures]
        report.verdicts += filter(None, [verdict_of(history, quota, figures)])
        if any(figure.row.maybe_over_seconds for figure in figures):
            report.possibly_over.add((history.cluster.name, history.namespace or None, quota))
        if report.gallery:
            report.gallery.consider(history, figures, own, own_changes)
    report.limit_changes += (limit_change_row(history, change) for change in changes)


def _finding_rows(history: History, findings: list[Finding]) -> list[FindingRow]:
    return [FindingRow(**vars(one), count_in_period=_count_in_period(history, one)) for one in findings]


def _count_in_period(history: History, finding: Finding) -> int | None:
    """A harm can outlast its requests. None where it cites too few of them to say how many fell in the period."""
    since, until, _ = history.period
    inside = since <= finding.since and (finding.until or history.cluster.present) < until
    if inside or finding.kind not in (WRONGFUL_DENIAL, OVER_ADMISSION):
        return finding.count
    if len(finding.evidence) != finding.count:
        return None
    entries = history.stored.entries_at(finding.evidence).values()
    return sum(since <= entry.at < until for entry in entries)


def _summary(report: Report, cluster: Cluster, period: Period, unlisted: int, unseen: list[str]) -> SummaryRow:
    """The `unseen` shared quotas are known only by the ResourceQuotas that they generate."""
    verdicts = Counter(row.verdict for row in report.verdicts)
    caveats = []
    if unseen:
        caveats.append(
            f"The limits of {listed(unseen)}, across namespaces, are not on record: import a snapshot with them."
        )
    elif not verdicts:
        caveats.append("No quota is on record in this period, so there is nothing to judge.")
    gaps = (row for row in report.coverage if row.kind == "gap")
    if any(not gap.resource and gap.detail != WATCH_ONLY for gap in gaps):
        caveats.append("The record covers only a part of this period, or none of it.")
    elif unlisted:
        caveats.append(f"{counted(unlisted, 'namespace')} may have had quotas that are not on record.")
    if problem := version_problem(cluster):
        caveats.append(f"The figures may be out of date: {problem}.")
    is_partial = bool(caveats)
    caveats += [*words.cautions(report), *words.about_rules(cluster.rules)]
    verdict = worst([*verdicts, *[UNKNOWN] * is_partial])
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
    elif not report.quotas:
        yield (
            f"No quota{where} is on record in this period. "
            "A log shows one only once it is written to; a snapshot shows all."
        )
    for name in sorted(options.prices.keys() - {row.resource for row in report.chargeback}):
        yield f"{name} has a price, but none was held or set aside in this period."
    if options.grouping.startswith("label:") and not any(row.group for row in report.chargeback):
        yield f"Nothing that was held in this period has the {options.grouping.replace(':', ' ')}."
