"""`ledger prune`."""

import click

from ledger.cli import options
from ledger.quota.rules import Rules
from ledger.terminal.archives import show_pruned


@click.command()
@options.before("Drop the history before this.")
@click.option("--archive", required=True, metavar="DEST", help="Where `ledger archive` wrote that history.")
@options.db
@options.cluster
@options.rules
def command(before: str, archive: str, db: str, cluster: str | None, rules: Rules | None) -> None:
    """Drop old history, once the archive is seen to hold it. Every later figure stays as it is.

    The chain gets an opening balance, and an entry that says who pruned what. Only the tables' owner can run it, and
    `ledger import DEST` undoes it.

    \b
    Example:
      ledger archive books/ --before 30d && ledger prune --before 30d --archive books/
    """
    with options.open_ledger(db, rules) as books:
        books.prune(archive, before, cluster=cluster, finished=show_pruned)
