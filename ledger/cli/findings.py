"""`ledger findings`."""

from dataclasses import asdict, replace
from typing import Any

import click

from ledger.books.blind_spots import blind_spots
from ledger.books.findings import Finding, read_findings
from ledger.cli import look as one_look
from ledger.cli import options
from ledger.cli.output import note, say, show, show_horizons, show_table
from ledger.cli.reading import clusters_to_read
from ledger.errors import LedgerError
from ledger.judge.causes import CAUSES, KINDS
from ledger.times import format_duration, format_time

_COLUMNS = ("id", "cluster", "namespace", "quota", "kind", "cause", "since", "until", "count", "confirmed", "summary")


@click.command()
@options.db
@options.cluster
@options.namespace
@click.option("--quota", metavar="NAME", help="Only the quotas of this name.")
@click.option("--kind", type=click.Choice(KINDS), metavar="KIND", help=f"One of: {', '.join(KINDS)}.")
@click.option("--cause", type=click.Choice(list(CAUSES)), metavar="CAUSE", help=f"One of: {', '.join(CAUSES)}.")
@options.time("--since", help="Only findings that lasted until then or later.")
@options.time("--until", help="Only findings that had begun by then.")
@click.option("--open", "only_open", is_flag=True, help="Only findings that have not ended.")
@click.option("--exit-code", is_flag=True, help="Exit 1 if there is a confirmed finding, or any in a --snapshot.")
@click.option("--count-unconfirmed", is_flag=True, help="Make --exit-code count unconfirmed findings too.")
@one_look.options
@options.output()
def command(
    db: str,
    cluster: str | None,
    namespace: str | None,
    exit_code: bool,
    count_unconfirmed: bool,
    look: one_look.Look,
    output: str,
    **filters: Any,
) -> None:
    """Show where Kubernetes miscounted, and the harm that it did.

    \b
    Example:
      ledger findings --since 7d --exit-code
    """
    if count_unconfirmed and not exit_code:
        raise LedgerError("--count-unconfirmed has no effect without --exit-code")
    look.refuse_history(since=filters["since"], until=filters["until"])
    with (
        one_look.open_for_reading(db, look, cluster, namespace, confirm=True) as database,
        database.reading() as connection,
    ):
        clusters = clusters_to_read(connection, cluster)
        findings = [finding for one in clusters for finding in read_findings(connection, one, namespace, **filters)]
        caveats = [caveat for one in clusters for caveat in blind_spots(connection, one, namespace)]
    findings = findings if look.confirmed else [replace(finding, confirmed=False) for finding in findings]
    unconfirmed = sum(not finding.confirmed for finding in findings)
    if output != "table":
        show(output, _COLUMNS, map(finding_row, findings))
    else:
        show_findings(findings, with_cluster=len(clusters) > 1)
        if findings and not look.wanted:
            say(f"For what happened and what to do: ledger explain {findings[0].id}")
        show_horizons({one.name: one.horizon for one in clusters})
    if findings and not look.confirmed:
        note("Unconfirmed: a snapshot shows one moment, and the counts differ briefly all the time. Use --live.")
    elif unconfirmed:
        note("Unconfirmed: the fault may be a write that the log lost, and not in Kubernetes.")
    if not findings:
        filtered = namespace or any(value not in (None, False) for value in filters.values())
        note(
            "No finding matches."
            if filtered
            else "No findings: no lasting difference between the two counts is on record."
        )
    for caveat in caveats:
        note(caveat)
    if exit_code and len(findings) > (0 if count_unconfirmed or not look.confirmed else unconfirmed):
        raise SystemExit(1)


def finding_row(finding: Finding) -> dict[str, Any]:
    return asdict(finding) | {
        "since": format_time(finding.since),
        "until": finding.until and format_time(finding.until),
    }


def show_findings(findings: list[Finding], *, with_cluster: bool = False, indent: str = "") -> None:
    rows = [
        [
            *([f.cluster] if with_cluster else []),
            *(
                f.id,
                f.namespace,
                f.quota,
                f.kind + (f" x{f.count}" if f.count > 1 else ""),
                f.cause if f.confirmed else f"{f.cause} (unconfirmed)",
                format_time(f.since),
            ),
            "open" if f.until is None else format_duration(f.until - f.since),
        ]
        for f in findings
    ]
    headings = [*(["CLUSTER"] if with_cluster else []), "ID", "NAMESPACE", "QUOTA", "KIND", "CAUSE", "SINCE", "LASTED"]
    show_table(headings, rows, indent)
