"""`ledger import`."""

import time
from typing import Any

import click

from ledger.cli import options
from ledger.cli.output import note, say
from ledger.sources.importer import ImportedBatch, ImportSummary, import_inputs
from ledger.times import format_duration, format_time

_PROGRESS_SECONDS = 2.0


@click.command("import")
@click.argument("files", nargs=-1, required=True, metavar="FILE...")
@options.db
@options.cluster
@options.time("--at", help="When a snapshot was taken; otherwise the latest time inside it.")
@click.option(
    "--kinds",
    multiple=True,
    metavar="PLURAL,...",
    help="Kinds that a snapshot asked for, so that it vouches for those with no objects too.",
)
@click.option("-A", "--all-namespaces", is_flag=True, help="A snapshot covers every namespace, even those it omits.")
@options.duration("--join", help="Leave no gap to an input less than this far away: 5m unless given, 0 for none.")
@options.rules
@options.duration(
    "--settle", help="For a new cluster, how long a miscount must last to be a finding: 10s unless given."
)
def command(files: tuple[str, ...], db: str, kinds: tuple[str, ...], **settings: Any) -> None:
    """Record audit logs and snapshots, or restore the output of `ledger export`.

    A FILE may be a folder, or - for standard input, and may be gzipped. Its form is told from its content: a native
    audit log, an export from EKS, GKE or AKS, or the JSON or YAML of `kubectl get`. Importing a file again is harmless.

    \b
    Examples:
      ledger import /var/log/kubernetes/audit/
      kubectl get ns,quota,pods,pvc,svc -A -o json | ledger import - --at 0s
    """
    due = time.monotonic() + _PROGRESS_SECONDS

    def progress(name: str, count: int, reached: int) -> None:
        nonlocal due
        if time.monotonic() >= due:
            note(f"{name}: {count:,} read, up to {format_time(reached)}")
            due = time.monotonic() + _PROGRESS_SECONDS

    asked = [kind for listed in kinds for kind in listed.split(",")]
    summaries = import_inputs(db, files, kinds=asked, progress=progress, finished=_show, **settings)
    if any(summary.problem_count for summary in summaries):
        click.get_current_context().exit(2)


def _show(summary: ImportSummary) -> None:
    for batch in summary.batches:
        say(f"{summary.name}: {_describe(batch)}")
    for chain in summary.restored:
        repeated = f", {chain.repeated:,} already there" if chain.repeated else ""
        what = f"{chain.added:,} entries restored{repeated}" if chain.added else "nothing new"
        say(f"{summary.name}: {what} in cluster {chain.cluster}, whose head is {chain.hash} at {chain.position}.")
    if not (summary.batches or summary.restored or summary.problem_count):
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
