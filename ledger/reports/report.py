"""A report: every section's rows for one period, gathered a namespace at a time."""

import shlex
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from sqlalchemy import Connection

from ledger.books.findings import Finding, read_findings
from ledger.books.history import NamespaceHistory
from ledger.books.moment import present, read_namespaces
from ledger.books.period import Period, period_of
from ledger.coverage.spans import WATCH_ONLY
from ledger.journal.clusters import Cluster
from ledger.journal.observations import CLUSTER_WIDE
from ledger.journal.rule_choice import version_problem
from ledger.judge.causes import OVER_ADMISSION, WRONGFUL_DENIAL
from ledger.reports import record
from ledger.reports.changes import read_changes
from ledger.reports.chargeback import BY_NAMESPACE, Chargeback
from ledger.reports.measures import EXCEEDED, HELD, UNKNOWN, worst
from ledger.reports.numbers import Row, counted
from ledger.reports.quotas import (
    MeasuredFigure,
    may_have_other_quotas,
    read_figures,
    read_time_without_quota,
    times_under_shared_quotas,
    verdict_of,
)
from ledger.reports.refusals import read_refusals
from ledger.reports.sections import SECTIONS
from ledger.store.batches import coverage_of, read_batches
from ledger.times import format_time

SHARED_NOT_JUDGED = "A GlobalResourceQuota gets no verdict here: `ledger usage --at TIME` gives its count."

Report = dict[str, list[Row]]
FigureHook = Callable[[NamespaceHistory, MeasuredFigure, list[Finding]], None] | None


@dataclass(frozen=True)
class ReportOptions:
    """`output` and `section` matter only to the command that makes the report again."""

    cluster: str | None = None
    namespace: str | None = None
    since: int | None = None
    until: int | None = None
    grouping: str = BY_NAMESPACE
    prices: Mapping[str, Decimal] = field(default_factory=dict)
    output: str = "table"
    section: str | None = None


def build_report(
    connection: Connection,
    clusters: list[Cluster],
    options: ReportOptions,
    on_figure: FigureHook = None,
    progress: Callable[[int, int], None] = lambda *_: None,
) -> Report:
    """`on_figure` sees each figure while its namespace is in memory. `progress` counts a cluster's namespaces."""
    report: Report = {section: [] for section in SECTIONS}
    for cluster in clusters:
        for section, rows in _of_cluster(connection, cluster, options, on_figure, progress).items():
            report[section] += rows
    command = _command(options, report["summary"])
    for summary in report["summary"]:
        summary["command"] = command
    return report


def _of_cluster(
    connection: Connection,
    cluster: Cluster,
    options: ReportOptions,
    on_figure: FigureHook,
    progress: Callable[[int, int], None],
) -> Report:
    batches = list(read_batches(connection, cluster).values())
    coverage = coverage_of(batches)
    period = period_of(cluster, coverage, options.since, options.until)
    report: Report = {section: [] for section in SECTIONS}
    report["coverage"] = [
        *record.batch_rows(cluster, batches, period, options.namespace),
        *record.replay_rows(connection, cluster),
        *record.gap_rows(cluster, batches, coverage, period, options.namespace),
    ]
    chargeback = Chargeback(cluster.name, options.grouping, options.prices)
    namespaces = [name for name in read_namespaces(connection, cluster) if options.namespace in (None, name)]
    wide = NamespaceHistory(connection, cluster, coverage, CLUSTER_WIDE, period)
    unlisted, has_shared = 0, False
    for done, namespace in enumerate(namespaces):
        progress(done, len(namespaces))
        history = NamespaceHistory(connection, cluster, coverage, namespace, period)
        _add_namespace(report, history, on_figure)
        shared = list(times_under_shared_quotas(history, wide))
        report["no-quota"] += filter(None, [read_time_without_quota(history, shared)])
        has_shared |= bool(shared)
        chargeback.add(history)
        unlisted += may_have_other_quotas(history)
    report["chargeback"] = list(chargeback.rows())
    if options.namespace is None:
        report["changes"] += read_changes(wide)
    report["changes"].sort(key=lambda row: (row["at"], row["position"]))
    report["summary"] = [_summary(report, cluster, options, period, unlisted, has_shared)]
    return report


def _add_namespace(report: Report, history: NamespaceHistory, on_figure: FigureHook) -> None:
    since, until, _ = history.period
    found = read_findings(history.connection, history.cluster, history.namespace, since=since, until=until - 1)
    findings = [finding for finding in found if finding.until != since or finding.since == since]
    for quota in history.quotas:
        figures = read_figures(history, quota)
        report["quotas"] += [figure.row for figure in figures]
        report["verdicts"] += filter(None, [verdict_of(history, quota, figures)])
        own = [finding for finding in findings if finding.quota == quota and finding.confirmed]
        if on_figure:
            for figure in figures:
                on_figure(history, figure, [finding for finding in own if figure.row["resource"] in finding.amounts])
    report["findings"] += [_finding_row(history, finding) for finding in findings]
    report["refusals"] += read_refusals(history)
    report["changes"] += read_changes(history)
    report["coverage"] += record.doubt_rows(history)


def _finding_row(history: NamespaceHistory, finding: Finding) -> Row:
    times = {"since": format_time(finding.since), "until": finding.until and format_time(finding.until)}
    row = vars(finding) | times | {"count_in_period": _count_in_period(history, finding)}
    return {column: row[column] for column in SECTIONS["findings"]}


def _count_in_period(history: NamespaceHistory, finding: Finding) -> int | None:
    """A harm can outlast its requests. None where it cites too few of them to say how many fell in the period."""
    since, until, _ = history.period
    inside = since <= finding.since and (finding.until or present(history.cluster)) < until
    if inside or finding.kind not in (WRONGFUL_DENIAL, OVER_ADMISSION):
        return finding.count
    if len(finding.evidence) != finding.count:
        return None
    entries = history.stored.reader.at_positions(history.connection, finding.evidence)
    return sum(since <= entry.at < until for entry in entries)


def _summary(
    report: Report, cluster: Cluster, options: ReportOptions, period: Period, unlisted: int, has_shared: bool
) -> Row:
    verdicts = Counter(row["verdict"] for row in report["verdicts"])
    caveats = []
    if not verdicts and not has_shared:
        caveats.append("No quota is on record in this period, so there is nothing to judge.")
    gaps = (row for row in report["coverage"] if row["kind"] == "gap")
    if any(not gap["resource"] and gap["detail"] != WATCH_ONLY for gap in gaps):
        caveats.append("The record covers only a part of this period, or none of it.")
    elif unlisted:
        caveats.append(f"{counted(unlisted, 'namespace')} may have had quotas that are not on record.")
    if problem := version_problem(cluster):
        caveats.append(f"The figures may be out of date: {problem}.")
    if has_shared:
        caveats.append(SHARED_NOT_JUDGED)
    verdict = worst([*verdicts, *([UNKNOWN] if caveats else [])])
    return {
        "cluster": cluster.name,
        "namespace": options.namespace,
        "verdict": verdict,
        "since": format_time(period.since),
        "until": format_time(period.until),
        **{one: verdicts[one] for one in (HELD, EXCEEDED, UNKNOWN)},
        "findings": sum(row["confirmed"] for row in report["findings"]),
        "unconfirmed": sum(not row["confirmed"] for row in report["findings"]),
        "caveats": caveats,
        "rules": cluster.rules,
        "rules_version": cluster.rules_version,
        "horizon": None if cluster.horizon is None else format_time(cluster.horizon),
        "position": cluster.position,
        "hash": cluster.hash.hex(),
    }


def _command(options: ReportOptions, summaries: list[Row]) -> str:
    """It never names the database. An end on which the clusters' records differ is left to its default."""
    ends = {f"--{end}": {summary[end] for summary in summaries} for end in ("since", "until")}
    flags: list[tuple[str, str | None]] = [
        *((flag, times.pop()) for flag, times in ends.items() if len(times) == 1),
        ("--cluster", options.cluster),
        ("-n", options.namespace),
        ("--group-by", None if options.grouping == BY_NAMESPACE else options.grouping),
        *(("--price", f"{name}={price:f}") for name, price in options.prices.items()),
        ("--section", options.section),
        ("-o", None if options.output == "table" else options.output),
    ]
    return shlex.join(
        ["ledger", "report", *(word for flag, value in flags if value is not None for word in (flag, value))]
    )
