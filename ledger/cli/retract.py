"""`ledger retract`."""

import click

from ledger.cli import options
from ledger.quota.rules import Rules
from ledger.terminal.output import say


@click.command()
@click.argument("batch", type=int)
@click.option("--reason", required=True, metavar="TEXT", help="Why; the report shows it.")
@options.db
@options.cluster
@options.rules
def command(batch: int, reason: str, db: str, cluster: str | None, rules: Rules | None) -> None:
    """Undo a mistaken import, with one more entry. Nothing is erased.

    `import` prints each BATCH's number, and the view `batches` lists them.

    \b
    Example:
      ledger retract 3 --reason "staging's log, imported as production"
    """

    def confirm(name: str, origin: str) -> None:
        say(f"Retracted batch {batch} of cluster {name} ({origin}).")
        say("Its entries stay in the ledger, and count only where another batch holds them too.")

    with options.open_ledger(db, rules) as books:
        books.retract(batch, reason, cluster=cluster, finished=confirm)
