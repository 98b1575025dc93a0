"""`ledger import`."""

from typing import Any

import click

from ledger.cli import options
from ledger.quota.rules import Rules
from ledger.terminal.imports import show_summary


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
@options.duration(
    "--delay",
    help="How late an event may reach a bucket: unless given, 15m for s3://, 20m for az:// and 4h for gs://."
    " 0 says that no more will come.",
)
@options.keep_heartbeats
@options.rules
@options.duration(
    "--settle", help="For a new cluster, how long a miscount must last to be a finding: 10s unless given."
)
def command(files: tuple[str, ...], db: str, kinds: tuple[str, ...], rules: Rules | None, **asked: Any) -> None:
    """Record audit logs and snapshots, or restore what `ledger export` or `ledger archive` wrote.

    A FILE may be a folder, a tar or zip file, or - for standard input, and may be compressed. Its form is told from its
    content: a native audit log, an export from EKS, GKE, AKS or a log store, the JSON or YAML of `kubectl get`, or a
    dump such as a must-gather. Importing a file again is harmless.

    A FILE may also be a prefix or an object in a bucket: s3://, gs:// or az://. Each run reads only the objects that
    are new or have changed, and vouches for the newest minutes once late objects have had time to arrive.

    \b
    Examples:
      ledger import /var/log/kubernetes/audit/
      ledger import s3://audit-logs/prod --cluster prod
      kubectl get ns,quota,pods,pvc,svc -A -o json | ledger import - --at 0s
    """
    each_kind = [kind for listed in kinds for kind in listed.split(",")]
    with options.open_ledger(db, rules, create=True) as books:
        summaries = books.import_files(*files, kinds=each_kind, finished=show_summary, **asked)
    if any(summary.problem_count for summary in summaries):
        click.get_current_context().exit(2)
