"""What a replay changed."""

from itertools import groupby
from typing import Any

from ledger.recording.differences import UsageChange
from ledger.recording.replay import Replay
from ledger.terminal.findings import show_finding_rows
from ledger.terminal.output import say, show_table
from ledger.times import format_time


def show_replays(results: list[Replay]) -> None:
    for result in results:
        show_replay(result)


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
            show_finding_rows(findings, indent="  ")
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
        format_time(until) if until else "the end of the data",
    ]
