"""`ledger what-if`."""

import click

from ledger.admission.manifests import read_manifests
from ledger.cli import options, report, verdicts
from ledger.cli.output import note, say, show_horizons
from ledger.cli.reading import clusters_to_read
from ledger.cli.report_tables import measure_cells, over_cell, show_lines
from ledger.journal.database import Database
from ledger.reports.measures import EXCEEDED, HELD, UNKNOWN, worst
from ledger.reports.numbers import Row, counted
from ledger.reports.sections import WHAT_IF_SECTIONS
from ledger.reports.what_if import NOT_A_SIMULATION, proposals_in, what_if

_MOST_REQUESTS = 20
_OUTCOMES = {
    HELD: "would have held",
    EXCEEDED: "would have been exceeded",
    UNKNOWN: "can't be judged, because the evidence is too thin",
}


@click.command()
@verdicts.files
@click.option("-n", "--namespace", metavar="NAME", help="For quotas that name none; by default each namespace in turn.")
@report.since
@report.until
@click.option(
    "--section",
    type=click.Choice(list(WHAT_IF_SECTIONS)),
    help="Only the figures, or only the requests. CSV always has one, by default quotas.",
)
@options.db
@options.cluster
@options.output()
def command(
    paths: tuple[str, ...],
    namespace: str | None,
    since: int | None,
    until: int | None,
    section: str | None,
    db: str,
    cluster: str | None,
    output: str,
) -> None:
    """Run a proposed quota over the recorded history: its peaks, its time over, and the requests that would cross it.

    It does not simulate what refused workloads would have done next. It records nothing, and exits 0 whatever it finds.

    \b
    Example:
      ledger what-if -f quota.yaml -n team-a --since 30d
    """
    manifests = read_manifests(paths)
    proposals = proposals_in(manifests, namespace)
    if others := len(manifests) - len(proposals):
        note(f"Passed over {counted(others, 'manifest')} of another kind than ResourceQuota.")
    with Database(db) as database, database.reading() as connection:
        clusters = clusters_to_read(connection, cluster)
        result = what_if(connection, clusters, proposals, since, until)
    if not result["quotas"]:
        note("No namespace held anything in this period.")
    if output != "table":
        report.show_sections(output, WHAT_IF_SECTIONS, result, section)
        note(NOT_A_SIMULATION)
        return
    trials: dict[tuple[str, str, str], dict[str, list[Row]]] = {}
    for name, rows in result.items():
        for row in rows:
            trial = trials.setdefault((row["cluster"], row["namespace"], row["quota"]), {"quotas": [], "requests": []})
            trial[name].append(row)
    for trial in trials.values():
        _show_trial(trial["quotas"], trial["requests"], section)
    say(NOT_A_SIMULATION)
    show_horizons({one.name: one.horizon for one in clusters}, note)


def _show_trial(figures: list[Row], requests: list[Row], section: str | None) -> None:
    first, refused = figures[0], len({request["position"] for request in requests})
    say(
        f"Quota {first['quota']} in namespace {first['namespace']} {_OUTCOMES[worst(f['verdict'] for f in figures)]}. "
        f"It would have refused {counted(refused, 'admitted request')}."
    )
    say(f"Cluster {first['cluster']}, from {first['since']} until {first['until']}.")
    if section != "requests":
        show_lines([_figure_cells(figure) for figure in figures])
    for reason in dict.fromkeys(figure["reason"] for figure in figures if figure["reason"]):
        say(f"  ? Incomplete: {reason}.")
    if section != "quotas" and requests:
        shown = requests if section else requests[:_MOST_REQUESTS]
        say()
        show_lines([_request_cells(request) for request in shown])
        if len(shown) < len(requests):
            say(f"  And {len(requests) - len(shown):,} more: add --section requests.")
    say()


def _figure_cells(row: Row) -> Row:
    over = over_cell(row, [(row["over_seconds"], "")]) or "never"
    return {
        "RESOURCE": row["resource"],
        "HARD": row["hard"],
        **measure_cells(row),
        "OVER": over,
        "REQUESTS": row["requests"],
    }


def _request_cells(row: Row) -> Row:
    crossing = f"{row['used']} + {row['requested']} > {row['hard']}{'' if row['complete'] else ' ?'}"
    why = f"{row['resource']}: {crossing}" if row["requested"] else f"must specify {row['resource']}"
    return {key.upper(): row[key] for key in ("position", "at", "actor", "operation", "object")} | {"WHY": why}
