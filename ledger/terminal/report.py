"""A report as a terminal shows it."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from ledger.books.excess import CAUSES
from ledger.reports import words
from ledger.reports.bill import TOTAL
from ledger.reports.chargeback import BY_NAMESPACE
from ledger.reports.measures import LIFTED, UNKNOWN, WORST_FIRST
from ledger.reports.numbers import about, lasting, money, roughly
from ledger.reports.report import Report
from ledger.reports.rows import (
    BillRow,
    ChangeRow,
    ChargebackRow,
    LimitChangeRow,
    Measures,
    NoQuotaRow,
    QuotaRow,
    RecommendationRow,
    UncoveredRow,
    VerdictRow,
)
from ledger.reports.stories import stories
from ledger.results import plain
from ledger.terminal.output import note, say, show_freshness, show_table
from ledger.times import format_time
from ledger.wording import ACROSS

Cells = dict[str, Any]

_MOST_STORIES = 12


def show_report(report: Report) -> None:
    options = report.options
    if options.section in (None, "summary"):
        _show_verdict(report)
    for section, (title, cells) in _TABLES.items():
        if section == "bill" and not options.prices:
            continue
        if options.section in (None, section) or (section, options.section) == ("bill", "chargeback"):
            rows = report.rows_of(section)
            if section == "verdicts":
                rows = sorted(rows, key=lambda row: WORST_FIRST.index(row.verdict))
            if section == "changes":
                rows = sorted(rows, key=lambda row: row.first)
            if options.section != section:
                say()
            say(f"{title}:" if rows else f"{title}: none on record.")
            several = len(report.summary) > 1
            lines = [{"CLUSTER": (row.cluster or "(all)") if several else None, **cells(row)} for row in rows]
            if section in ("chargeback", "bill"):
                _name_groups(lines, options.grouping)
            show_lines(lines)
    say()
    for summary in report.summary:
        say(
            f"Cluster {summary.cluster}: rules {summary.rules}, version {summary.rules_version}; "
            f"data up to {'no time' if summary.horizon is None else format_time(summary.horizon)}"
        )
        say(f"  head of its chain: position {summary.position}, hash {summary.hash}")
    for summary in report.summary[:1]:
        say(f"To make this report again: {summary.command}")
    # The data's age changes by the second, so it stays out of the result.
    show_freshness(report.horizons, note)


def show_lines(lines: list[Cells]) -> None:
    """Each line has its cells by heading. A column with nothing in it is left out."""
    headings = [key for key in (lines[0] if lines else ()) if any(line[key] is not None for line in lines)]
    show_table(headings, [[line[heading] for heading in headings] for line in lines], "  ")


def measure_cells(row: Measures) -> Cells:
    name = row.resource
    return {
        "PEAK": None if row.peak is None else f"{row.peak}{_mark(row)}",
        "PEAK AT": row.peak_at and format_time(row.peak_at),
        "ENTRY": row.peak_position,
        "MEAN": about(name, row.mean),
        "P95": about(name, row.p95),
        "FULL": _time(row.full_seconds),
    }


def over_cell(row: Measures, proven: Iterable[tuple[Decimal, str]]) -> str | None:
    times = (*proven, (row.maybe_over_seconds, "unproven"))
    return ", ".join(f"{lasting(time)} {why}".strip() for time, why in times if time) or None


def _show_verdict(report: Report) -> None:
    say(words.headline(report))
    for summary in report.summary:
        counts = ", ".join(f"{getattr(summary, verdict)} {words.VERDICTS[verdict]}" for verdict in WORST_FIRST)
        where = f", namespace {summary.namespace}" if summary.namespace else ""
        period = f"from {format_time(summary.since)} until {format_time(summary.until)}"
        say(f"Cluster {summary.cluster}{where}, {period}: {counts}.")
        for caveat in summary.caveats:
            say(f"  {caveat}")
    told = stories(report)
    for story in told[:_MOST_STORIES]:
        say(f"- {story.title}, {story.place}: {story.text}")
    if len(told) > _MOST_STORIES:
        say(f"- And {len(told) - _MOST_STORIES:,} more.")
    if any(summary.unknown for summary in report.summary):
        say(words.REMEDY)


def _name_groups(lines: list[Cells], grouping: str) -> None:
    for line in lines:
        line["GROUP"] = None if grouping == BY_NAMESPACE or line.get("FOR") == TOTAL else line["GROUP"] or "(none)"


def _time(length: Decimal) -> str | None:
    return lasting(length) if length else None


def _mark(row: Any) -> str:
    return "" if row.complete else " ?"


def cells_of(row: object, columns: str) -> Cells:
    spelt = plain(row)
    if spelt.get("quota") and spelt.get("namespace", "") is None:
        spelt["namespace"] = ACROSS
    return {column.upper().replace("_", " "): spelt[column] for column in columns.split()}


def _verdict(row: VerdictRow) -> Cells:
    causes = " and ".join(words.over_because(row, cause) for cause in row.causes)
    why = f"{', '.join(row.exceeded)}: {causes}" if row.exceeded else row.reason
    if row.verdict == LIFTED:
        why = f"{', '.join(row.lifted)}: passed while the limit was removed"
    elif row.verdict == UNKNOWN and row.covered:
        why = f"{words.how_much_is_known([row])}, as {why}"
    return cells_of(row, "namespace quota") | {"VERDICT": words.VERDICTS[row.verdict], "WHY": why}


def _quota(row: QuotaRow) -> Cells:
    changed = f" ({row.hard_min} to {row.hard_max})" if row.hard_min != row.hard_max else ""
    over = over_cell(row, ((row.over_because(cause), words.over_because(row, cause)) for cause in CAUSES))
    lifted = f"{lasting(row.lifted_seconds)}, up to {row.lifted_peak}" if row.lifted_seconds else None
    return cells_of(row, "namespace quota resource") | {
        "HARD": f"{row.hard}{changed}",
        **measure_cells(row),
        "OVER": over,
        "OVER WHILE LIFTED": lifted,
    }


def _limit_change(row: LimitChangeRow) -> Cells:
    return cells_of(row, "position at namespace quota resource kind") | {
        "CHANGE": f"{row.before} -> {words.CHANGES[row.how] if row.after is None else row.after}",
        **cells_of(row, "actor person"),
        "LASTED": lasting(row.seconds) + " so far" * (row.until is None),
        "PEAK": None if row.peak is None else f"{row.peak}{_mark(row)}",
    }


def recommendation_cells(row: RecommendationRow) -> Cells:
    cells = cells_of(row, "namespace quota resource verdict hard peak demand proposed reason")
    return cells | {"DEMAND": f"{row.demand}{_mark(row)}"}


def _uncovered(row: UncoveredRow) -> Cells:
    return cells_of(row, "namespace resource given used outside at") | {"IN ALL": lasting(row.seconds) + _mark(row)}


def _change(row: ChangeRow) -> Cells:
    cells = cells_of(row, "position at namespace kind name operation actor person change")
    return cells | {"OPERATION": "first creation" if row.first else row.operation}


def _no_quota(row: NoQuotaRow) -> Cells:
    return cells_of(row, "namespace since until peak_pods") | {"IN ALL": lasting(row.seconds) + _mark(row)}


def _chargeback(row: ChargebackRow) -> Cells:
    amounts = cells_of(row, "held_hours unused_hours held_cost unused_cost")
    cells = {key.removesuffix(" HOURS"): None if value is None else roughly(value) for key, value in amounts.items()}
    return cells_of(row, "namespace group resource unit") | cells | {"HELD": f"{cells['HELD']}{_mark(row)}"}


def _bill(row: BillRow) -> Cells:
    cells = cells_of(row, "namespace group") | {"HELD": money(row.held_cost), "UNUSED": money(row.unused_cost)}
    return {"FOR": row.kind} | cells | {"TOTAL": money(row.total_cost) + _mark(row)}


def _as_they_are(columns: str) -> Callable[[Any], Cells]:
    return lambda row: cells_of(row, columns)


_TABLES: dict[str, tuple[str, Callable[[Any], Cells]]] = {
    "verdicts": ("Verdicts", _verdict),
    "limit-changes": ("Limits that were raised or removed", _limit_change),
    "quotas": ("Quotas", _quota),
    "recommendations": ("What each limit should be", recommendation_cells),
    "findings": ("Findings", _as_they_are("id namespace quota kind cause count since until confirmed")),
    "refusals": ("Refusals", _as_they_are("namespace workload actor reason quota count first_at last_at")),
    "changes": (
        "Changes to quotas and LimitRanges, with first creations last",
        _change,
    ),
    "no-quota": ("Namespaces that ran workloads with no quota", _no_quota),
    "uncovered": ("Use that no quota covers", _uncovered),
    "chargeback": ("Chargeback", _chargeback),
    "bill": ("Bill", _bill),
    "coverage": ("Coverage", _as_they_are("kind batch source namespace resource since until by at detail origin")),
}
