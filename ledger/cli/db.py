"""`ledger db`."""

import click

from ledger.cli import options
from ledger.cli.output import say
from ledger.journal.database import Database
from ledger.journal.schema import REVISION


@click.group()
def command() -> None:
    """Manage the database."""


@command.command()
@options.db
def upgrade(db: str) -> None:
    """Bring a ledger to this version's schema, in one transaction, or make an empty one.

    \b
    Example:
      ledger db upgrade --db postgresql://owner@localhost/ledger
    """
    with Database(db, create=True, upgrade=True) as database:
        say(f"{database.name} is at schema {REVISION}.")
