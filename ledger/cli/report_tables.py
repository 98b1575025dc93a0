"""A report as a terminal shows it."""

from collections.abc import Callable, Iterable
from decimal import Decimal

from ledger.cli.output import say, show_table
from ledger.reports import words
from ledger.reports.chargeback import BY_NAMESPACE
from ledger.reports.excess import CAUSES
from ledger.reports.measures import UNKNOWN, WORST_FIRST
from ledger.reports.numbers import Row, about, lasting, roughly
from ledger.reports.report import Report, ReportOptions

_MOST_STORIES = 12


def show_report(report: Report, options: ReportOptions) -> None:
    if options.section in (None, "summary"):
        _show_verdict(report)
    for section, (title, cells) in _TABLES.items():
        if options.section in (None, section):
            rows = report[section]
            if section == "verdicts":
                rows = sorted(rows, key=lambda row: WORST_FIRST.index(row["verdict"]))
            if options.section is None:
                say()
            say(f"{title}:" if rows else f"{title}: none on record.")
            lines = [{"CLUSTER": row["cluster"] if len(report["summary"]) > 1 else None, **cells(row)} for row in rows]
            if section == "chargeback":
                _name_groups(lines, options.grouping)
            show_lines(lines)
    say()
    for summary in report["summary"]:
        say(
            f"Cluster {summary['cluster']}: rules {summary['rules']}, version {summary['rules_version']}; "
            f"horizon {summary['horizon'] or 'none'}"
        )
        say(f"  head of its chain: position {summary['position']}, hash {summary['hash']}")
    for summary in report["summary"][:1]:
        say(f"To make this report again: {summary['command']}")


def show_lines(lines: list[Row]) -> None:
    """Each line has its cells by heading. A column with nothing in it is left out."""
    headings = [key for key in (lines[0] if lines else ()) if any(line[key] is not None for line in lines)]
    show_table(headings, [[line[heading] for heading in headings] for line in lines], "  ")


def measure_cells(row: Row) -> Row:
    name = row["resource"]
    return {
        "PEAK": row["peak"] and row["peak"] + _mark(row),
        "PEAK AT": row["peak_at"],
        "ENTRY": row["peak_position"],
        "MEAN": row["mean"] and about(name, row["mean"]),
        "P95": row["p95"] and about(name, row["p95"]),
        "FULL": _time(row["full_seconds"]),
    }


def over_cell(row: Row, proven: Iterable[tuple[Decimal, str]]) -> str | None:
    times = (*proven, (row["maybe_over_seconds"], "unproven"))
    return ", ".join(f"{lasting(time)} {why}".strip() for time, why in times if time) or None


def _show_verdict(report: Report) -> None:
    say(words.headline(report))
    for summary in report["summary"]:
        counts = ", ".join(f"{summary[verdict]} {words.VERDICTS[verdict]}" for verdict in WORST_FIRST)
        where = f", namespace {summary['namespace']}" if summary["namespace"] else ""
        say(f"Cluster {summary['cluster']}{where}, from {summary['since']} until {summary['until']}: {counts}.")
        for caveat in summary["caveats"]:
            say(f"  {caveat}")
    stories = words.stories(report)
    for story in stories[:_MOST_STORIES]:
        say(f"- {story.title} ({story.place}): {story.text}")
    if len(stories) > _MOST_STORIES:
        say(f"- And {len(stories) - _MOST_STORIES:,} more.")
    if any(summary[UNKNOWN] for summary in report["summary"]):
        say(words.REMEDY)


def _name_groups(lines: list[Row], grouping: str) -> None:
    for line in lines:
        line["GROUP"] = None if grouping == BY_NAMESPACE else line["GROUP"] or "(none)"


def _time(length: Decimal) -> str | None:
    return lasting(length) if length else None


def _mark(row: Row) -> str:
    return "" if row["complete"] else " ?"


def _cells(row: Row, columns: str) -> Row:
    return {column.upper().replace("_", " "): row[column] for column in columns.split()}


def _verdict(row: Row) -> Row:
    causes = " and ".join(words.OVER_BECAUSE[cause] for cause in row["causes"])
    why = f"{', '.join(row['exceeded'])}: {causes}" if row["exceeded"] else row["reason"]
    return _cells(row, "namespace quota") | {"VERDICT": words.VERDICTS[row["verdict"]], "WHY": why}


def _quota(row: Row) -> Row:
    changed = f" ({row['hard_min']} to {row['hard_max']})" if row["hard_min"] != row["hard_max"] else ""
    over = over_cell(row, ((row[f"over_{cause}_seconds"], words.OVER_BECAUSE[cause]) for cause in CAUSES))
    return _cells(row, "namespace quota resource") | {"HARD": row["hard"] + changed, **measure_cells(row), "OVER": over}


def _no_quota(row: Row) -> Row:
    return _cells(row, "namespace since until peak_pods") | {"IN ALL": lasting(row["seconds"]) + _mark(row)}


def _bill(row: Row) -> Row:
    amounts = _cells(row, "held_hours unused_hours held_cost unused_cost")
    cells = {key.removesuffix(" HOURS"): None if value is None else roughly(value) for key, value in amounts.items()}
    return _cells(row, "namespace group resource unit") | cells | {"HELD": f"{cells['HELD']}{_mark(row)}"}


def _plain(columns: str) -> Callable[[Row], Row]:
    return lambda row: _cells(row, columns)


_TABLES: dict[str, tuple[str, Callable[[Row], Row]]] = {
    "verdicts": ("Verdicts", _verdict),
    "quotas": ("Quotas", _quota),
    "findings": ("Findings", _plain("id namespace quota kind cause count since until confirmed")),
    "refusals": ("Refusals", _plain("namespace workload actor reason quota count first_at last_at")),
    "changes": (
        "Changes to quotas and LimitRanges",
        _plain("position at namespace kind name operation actor person change"),
    ),
    "no-quota": ("Namespaces that ran workloads with no quota", _no_quota),
    "chargeback": ("Chargeback", _bill),
    "coverage": ("Coverage", _plain("kind batch source namespace resource since until by at detail origin")),
}
