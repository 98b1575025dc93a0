"""`ledger export`."""

import sys
from contextlib import closing
from itertools import chain

import click

from ledger.cli import options
from ledger.terminal.output import note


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
    with options.open_ledger(db) as books, closing(books.export(cluster=cluster)) as lines:
        if (first := next(lines, None)) is None:
            note("The ledger has no entries to export.")
            return
        sys.stdout.buffer.writelines(chain([first], lines))
        sys.stdout.buffer.flush()
