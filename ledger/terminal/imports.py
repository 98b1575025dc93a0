"""What became of an input."""

from ledger.sources.importer import ImportedBatch, ImportSummary
from ledger.terminal.output import note, say
from ledger.times import format_duration, format_time
from ledger.wording import counted


def show_summary(summary: ImportSummary) -> None:
    for batch in summary.batches:
        say(f"{summary.name}: {_describe(batch)}")
    for chain in summary.restored:
        repeated = f", {chain.repeated:,} already there" if chain.repeated else ""
        what = f"{chain.added:,} entries restored{repeated}" if chain.added else "nothing new"
        say(f"{summary.name}: {what} in cluster {chain.cluster}, whose head is {chain.hash} at {chain.position}.")
    if summary.passed_over:
        first = summary.passed_over[0].removeprefix(f"{summary.name}/")
        files = counted(len(summary.passed_over), "file")
        say(f"{summary.name}: passed over {files} with nothing to record, such as {first}.")
    elif not (summary.batches or summary.restored or summary.problem_count):
        say(f"{summary.name}: no audit events.")
    if summary.skipped:
        by_count = sorted(summary.skipped.items(), key=lambda skipped: -skipped[1])
        say("  Skipped " + "; ".join(f"{reason}: {count:,}" for reason, count in by_count) + ".")
    for line in summary.notes:
        note(f"  {line}")
    for problem in summary.problems:
        note(f"Error: {problem}.")
    if unlisted := summary.problem_count - len(summary.problems):
        note(f"Error: {summary.name}: {unlisted:,} more records could not be read.")


def _describe(batch: ImportedBatch) -> str:
    if batch.source == "snapshot":
        what = f"a snapshot at {format_time(batch.until)}"
    else:
        what = f"{format_duration(batch.until - batch.since)} of log from {format_time(batch.since)}"
    if batch.number is None:
        return f"nothing new, as cluster {batch.cluster} already holds {what}."
    repeated = f", {batch.repeated:,} already there" if batch.repeated else ""
    entries = f"{batch.added:,} new {'entry' if batch.added == 1 else 'entries'}{repeated}"
    return f"batch {batch.number} of cluster {batch.cluster}, {entries} ({what})."
