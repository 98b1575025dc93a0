"""Each quota's count."""

from collections import Counter
from collections.abc import Callable

from ledger.books.usage import Figure
from ledger.results import Rows
from ledger.terminal.output import in_plain_words, quota_cell, show_freshness, show_table

_BAR = 10


def show_usage(figures: Rows[Figure]) -> None:
    rows = [
        [
            f.cluster,
            f.namespace or "(all)",
            quota_cell(f.quota, f.part_of, shared=f.shared),
            f.resource,
            f"{f.used}{'' if f.complete else ' ?'}",
            f.hard,
            _bar(f),
            "" if f.reported in (None, f.used) else f.reported,
        ]
        for f in figures
    ]
    headings = ["CLUSTER", "NAMESPACE", "QUOTA", "RESOURCE", "USED", "HARD", "FULL", "REPORTED"]
    shown = slice(0 if len(figures.horizons) > 1 else 1, None if any(row[-1] != "" for row in rows) else -1)
    show_table(headings[shown], [row[shown] for row in rows])
    show_freshness(figures.horizons)


def _bar(figure: Figure) -> str:
    """Rounded down, so that only a full quota looks full."""
    used, hard = figure.used.nanos, figure.hard.nanos
    filled = min(used * _BAR // hard, _BAR) if hard > 0 else _BAR
    return f"[{'#' * filled:.<{_BAR}}] " + (f"{used * 100 // hard}%" if hard > 0 else "over" if used else "full")


def show_incomplete(figures: list[Figure], tell: Callable[[str], None], *, has_database: bool) -> None:
    incomplete = [figure for figure in figures if not figure.complete]
    for reason, count in Counter(figure.reason for figure in incomplete).most_common(5):
        tell(in_plain_words(f"? {count} incomplete: {reason}."))
    for cluster in dict.fromkeys(figure.cluster for figure in incomplete):
        remedy = max((figure.remedy or "" for figure in incomplete if figure.cluster == cluster), key=len)
        if has_database:
            tell("A snapshot completes the figures from now on, and backwards through a log that runs up to it:")
        tell("  " * has_database + remedy)
