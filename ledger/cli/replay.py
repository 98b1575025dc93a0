"""`ledger replay`."""

from itertools import groupby
from typing import Any

import click

from ledger.cli import options
from ledger.cli.findings import finding_row, show_findings
from ledger.cli.output import note, say, show, show_table
from ledger.cli.progress import Progress
from ledger.journal.database import Database
from ledger.quota.rules import Rules
from ledger.recording.differences import UsageChange
from ledger.recording.replay import Replay, replay
from ledger.times import format_time


@click.command()
@options.db
@options.cluster
@options.rules
@options.duration("--settle", help="From now on, how long a miscount must last to be a finding.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and keep nothing.")
@options.output()
def command(db: str, cluster: str | None, rules: Rules | None, settle: int | None, dry_run: bool, output: str) -> None:
    """Rebuild the projections from the entries alone, and show what changed.

    Later imports use the same rules. Without --rules, each cluster keeps its own.

    \b
    Example:
      ledger replay --rules kubernetes --dry-run
    """
    with Database(db, to_replay=True) as database:
        results = replay(database, cluster, rules, settle=settle, dry_run=dry_run, progress=Progress("Replaying"))
    if not results:
        note("The ledger has no entries to replay.")
    if output != "table":
        show(output, list(Replay.__dataclass_fields__), map(_as_row, results))
        return
    for result in results:
        show_replay(result)


def _as_row(result: Replay) -> dict[str, Any]:
    return vars(result) | {
        "usage_changes": [
            vars(c)
            | {"since": format_time(c.since), "until": c.until and format_time(c.until), "change": str(c.change)}
            for c in result.usage_changes
        ],
        "findings_added": list(map(finding_row, result.findings_added)),
        "findings_removed": list(map(finding_row, result.findings_removed)),
    }


def show_replay(result: Replay) -> None:
    before = "" if result.old_rules == result.rules else f" (before: {result.old_rules})"
    say(f"Replayed {result.entries:,} entries of cluster {result.cluster} under the rules {result.rules}{before}.")
    if result.usage_changes:
        say("Usage that changed:")
        grouped = groupby(result.usage_changes, key=lambda change: (change.namespace, change.quota, change.resource))
        headings = ["NAMESPACE", "QUOTA", "RESOURCE", "BY UP TO", "PERIODS", "FROM", "UNTIL"]
        show_table(headings, [[*key, *_summary(list(changes))] for key, changes in grouped], "  ")
    for title, findings in (("came", result.findings_added), ("went", result.findings_removed)):
        if findings:
            say(f"Findings that {title}:")
            show_findings(findings, indent="  ")
    if not (result.usage_changes or result.findings_added or result.findings_removed):
        say("No usage and no finding changed.")
    if result.dry_run:
        say("This was a dry run: nothing was kept.")


def _summary(changes: list[UsageChange]) -> list[Any]:
    largest, until = max((change.change for change in changes), key=lambda by: abs(by.nanos)), changes[-1].until
    sign = "+" if largest.nanos > 0 else ""
    return [
        f"{sign}{largest}",
        len(changes),
        format_time(changes[0].since),
        format_time(until) if until else "the horizon",
    ]
