"""`ledger db`."""

import click

from ledger.cli import options
from ledger.library import Ledger
from ledger.quota.rules import Rules
from ledger.terminal.output import note, say
from ledger.terminal.replays import show_replay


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
    for line in Ledger.upgrade(db, rules=rules, progress=note, finished=show_replay).notes:
        say(line)
