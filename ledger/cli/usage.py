"""`ledger usage`."""

from collections import Counter
from dataclasses import replace
from typing import Any

import click

from ledger.books.quotas import read_global_usage
from ledger.books.usage import Figure, read_usage
from ledger.cli import look as one_look
from ledger.cli import options, verdicts
from ledger.cli.output import note, say, show, show_horizons, show_table
from ledger.cli.reading import clusters_to_read
from ledger.times import format_time

_COLUMNS = (
    *("cluster", "namespace", "quota", "resource", "used", "hard", "reported"),
    *("complete", "reason", "remedy", "shared"),
)
_BAR = 10


@click.command()
@options.db
@options.cluster
@options.namespace
@click.option("--quota", metavar="NAME", help="Only the quotas of this name.")
@options.time("--at", help="The moment to count at, instead of the horizon.")
@verdicts.global_quota
@one_look.options
@options.output()
def command(
    db: str,
    cluster: str | None,
    namespace: str | None,
    quota: str | None,
    at: int | None,
    global_quota_paths: tuple[str, ...],
    look: one_look.Look,
    output: str,
) -> None:
    """Show each quota's count, now or at any moment.

    USED is the ledger's own count. REPORTED is Kubernetes' count, shown where it differs.

    \b
    Example:
      ledger usage -n team-a --at 2026-01-31T03:12:00Z
    """
    shared = verdicts.read_global_quota_files(global_quota_paths)
    within = None if shared else namespace
    look.refuse_history(at=at)
    with one_look.open_for_reading(db, look, cluster, within) as database, database.reading() as connection:
        clusters = clusters_to_read(connection, cluster, at)
        figures = [figure for one in clusters for figure in read_usage(connection, one, namespace, at)]
        figures += [figure for one in clusters for figure in read_global_usage(connection, one, namespace, at, shared)]
    figures = [figure for figure in figures if quota in (None, figure.quota)]
    if look.wanted:
        figures = [figure if figure.complete else replace(figure, remedy=look.remedy) for figure in figures]
    if not figures:
        what = f"quota {quota}" if quota else "quota"
        where = f" in namespace {namespace}" if namespace else ""
        when = "now" if at is None else f"at {format_time(at)}"
        note(
            f"The ledger knows of no {what}{where} {when}. "
            "A log shows a quota only once it is written to; a snapshot shows all."
        )
    if output != "table":
        show(output, _COLUMNS, map(_as_row, figures))
    else:
        _show_table(figures, several_clusters=len(clusters) > 1)
        show_horizons({one.name: one.horizon for one in clusters})
    _explain_incomplete(figures, say if output == "table" else note, look.remedy)


def _as_row(figure: Figure) -> dict[str, Any]:
    spelt = {
        key: None if (amount := getattr(figure, key)) is None else str(amount) for key in ("used", "hard", "reported")
    }
    return {key: getattr(figure, key) for key in _COLUMNS} | spelt


def _show_table(figures: list[Figure], *, several_clusters: bool) -> None:
    rows = [
        [
            f.cluster,
            f.namespace or "(all)",
            f"{f.quota} (shared)" if f.shared else f.quota,
            f.resource,
            f"{f.used}{'' if f.complete else ' ?'}",
            f.hard,
            _bar(f),
            "" if f.reported in (None, f.used) else f.reported,
        ]
        for f in figures
    ]
    headings = ["CLUSTER", "NAMESPACE", "QUOTA", "RESOURCE", "USED", "HARD", "FULL", "REPORTED"]
    shown = slice(0 if several_clusters else 1, None if any(row[-1] != "" for row in rows) else -1)
    show_table(headings[shown], [row[shown] for row in rows])


def _bar(figure: Figure) -> str:
    """Rounded down, so that only a full quota looks full."""
    used, hard = figure.used.nanos, figure.hard.nanos
    filled = min(used * _BAR // hard, _BAR) if hard > 0 else _BAR
    return f"[{'#' * filled:.<{_BAR}}] " + (f"{used * 100 // hard}%" if hard > 0 else "over" if used else "full")


def _explain_incomplete(figures: list[Figure], tell: Any, remedy_of_look: str | None) -> None:
    incomplete = [figure for figure in figures if not figure.complete]
    for reason, count in Counter(figure.reason for figure in incomplete).most_common(5):
        tell(f"? {count} incomplete: {reason}.")
    if incomplete and remedy_of_look:
        tell(remedy_of_look)
        return
    for cluster in dict.fromkeys(figure.cluster for figure in incomplete):
        if remedy := max((figure.remedy or "" for figure in incomplete if figure.cluster == cluster), key=len):
            tell("A snapshot completes the figures from now on, and backwards through a log that runs up to it:")
            tell(f"  {remedy}")
