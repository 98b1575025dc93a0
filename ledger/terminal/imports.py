"""What became of an input."""

from ledger.sources.summaries import BucketRun, ImportedBatch, ImportSummary, Settled
from ledger.terminal.output import note, say
from ledger.times import format_duration, format_time
from ledger.wording import counted


def show_summary(summary: ImportSummary) -> None:
    if summary.bucket:
        say(f"{summary.name}: {_count_objects(summary.bucket)}.")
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
    elif not (summary.batches or summary.restored or summary.problem_count or summary.bucket):
        say(f"{summary.name}: no audit events.")
    if summary.skipped:
        by_count = sorted(summary.skipped.items(), key=lambda skipped: -skipped[1])
        say("  Skipped " + "; ".join(f"{reason}: {count:,}" for reason, count in by_count) + ".")
    for settled in summary.bucket.clusters if summary.bucket else ():
        say(f"  {_how_far(settled)}")
    for line in summary.notes:
        note(f"  {line}")
    for problem in summary.problems:
        note(f"Error: {problem}.")
    if unlisted := summary.problem_count - len(summary.problems):
        note(f"Error: {summary.name}: {unlisted:,} more records could not be read.")


def _count_objects(run: BucketRun) -> str:
    parts = [f"read {counted(run.read, 'object')}" if run.read or run.unread else "nothing new"]
    parts += [f"{counted(run.unchanged, 'object was', 'objects were')} read before"] * bool(run.unchanged)
    parts += [f"{run.unread:,} could not be read, and will be tried again"] * bool(run.unread)
    return "; ".join(parts)


def _how_far(settled: Settled) -> str:
    until, newest = settled.vouched_until, settled.newest
    reach = "no time yet" if until is None else f"the time up to {format_time(until)}"
    said = f"In cluster {settled.cluster}, it vouches for {reach}."
    if newest is None or (until is not None and until >= newest):
        return said
    return f"{said} A later run will vouch up to {format_time(newest)}, once all is read and has settled (see --delay)."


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
