"""`ledger export`."""

import sys
from contextlib import closing

import click

from ledger.cli import options
from ledger.cli.output import note
from ledger.cli.progress import Progress
from ledger.journal.database import Database
from ledger.proof.exports import export


@click.command()
@options.db
@options.cluster
def command(db: str, cluster: str | None) -> None:
    """Write the entries as JSON lines, verifying them on the way.

    `ledger import` restores them with the same hashes, into an empty ledger or on top of an earlier export.

    \b
    Examples:
      ledger export | gzip > backup.jsonl.gz
      ledger export | ledger import - --db postgresql://owner@localhost/ledger
    """
    with Database(db) as database, closing(export(database, cluster, Progress("Exporting"))) as lines:
        if (first := next(lines, None)) is None:
            note("The ledger has no entries to export.")
            return
        sys.stdout.buffer.write(first)
        sys.stdout.buffer.writelines(lines)
        sys.stdout.buffer.flush()
