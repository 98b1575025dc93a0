"""`ledger retract`."""

import click

from ledger.cli import options
from ledger.cli.output import say
from ledger.cli.progress import Progress
from ledger.journal.database import Database
from ledger.quota.rules import Rules
from ledger.recording.retraction import retract


@click.command()
@click.argument("batch", type=int)
@click.option("--reason", required=True, metavar="TEXT", help="Why; the report shows it.")
@options.db
@options.cluster
@options.rules
def command(batch: int, reason: str, db: str, cluster: str | None, rules: Rules | None) -> None:
    """Append an entry that makes the fold ignore a mistaken import. Nothing is erased.

    `import` prints each BATCH's number, and the view `batches` lists them.

    \b
    Example:
      ledger retract 3 --reason "staging's log, imported as production"
    """
    with Database(db) as database:
        name, record = retract(database, batch, reason, cluster, rules, Progress("Rebuilding"))
    say(f"Retracted batch {batch} of cluster {name} ({record.origin}).")
    say("Its entries stay in the ledger, and count only where another batch holds them too.")
