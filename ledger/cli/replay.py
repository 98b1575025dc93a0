"""`ledger replay`."""

from typing import Any

import click

from ledger.cli import options
from ledger.quota.rules import Rules
from ledger.terminal.output import show
from ledger.terminal.replays import show_replays


@click.command()
@options.db
@options.cluster
@options.rules
@options.duration("--settle", help="From now on, how long a miscount must last to be a finding.")
@click.option("--dry-run", is_flag=True, help="Show what would change, and keep nothing.")
@options.output()
def command(db: str, rules: Rules | None, output: str, **asked: Any) -> None:
    """Count everything again from the entries alone, and show what changed.

    Later imports use the same rules. Without --rules, each cluster keeps its own.

    \b
    Example:
      ledger replay --rules kubernetes --dry-run
    """
    with options.open_ledger(db) as books:
        show(books.replay(rules, **asked), output, show_replays)
