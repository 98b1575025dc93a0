"""`ledger db`."""

import click

from ledger.cli import options
from ledger.cli.output import say
from ledger.cli.progress import Progress
from ledger.cli.replay import show_replay
from ledger.journal.database import Database
from ledger.journal.schema import REVISION
from ledger.quota.rules import Rules
from ledger.recording.replay import replay_outdated


@click.group()
def command() -> None:
    """Manage the database."""


@command.command()
@options.db
@options.rules
def upgrade(db: str, rules: Rules | None) -> None:
    """Bring a ledger to this version's schema, or make an empty one, and replay what this version counts otherwise.

    Each cluster keeps its rules. Give --rules only where those are your own.

    \b
    Example:
      ledger db upgrade --db postgresql://owner@localhost/ledger
    """
    with Database(db, create=True, upgrade=True, to_replay=True) as database:
        for result in replay_outdated(database, rules, Progress("Replaying")):
            show_replay(result)
        say(f"{database.name} is at schema {REVISION}.")
