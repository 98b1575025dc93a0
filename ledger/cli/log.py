"""`ledger log`."""

import sys
from contextlib import closing
from typing import Any

import click

from ledger.cli import options
from ledger.library import choices
from ledger.terminal.log import show_entries
from ledger.terminal.output import note, show

_ON_A_TERMINAL = 100


@click.command()
@options.db
@options.cluster
@options.namespace
@click.option("--resource", metavar="PLURAL", help="Only this kind, such as pods or deployments.")
@click.option("--name", metavar="NAME", help="Only objects of this name.")
@click.option("--actor", metavar="USERNAME", help="Only this user's requests.")
@click.option("--operation", type=click.Choice(choices.OPERATIONS))
@click.option("--outcome", type=click.Choice(choices.OUTCOMES))
@options.time("--since", help="Only entries from then on.")
@options.time("--until", help="Only entries up to then.")
@click.option("--scope-changes", is_flag=True, help="Only updates that moved an object to another scope set.")
@click.option(
    "--limit",
    type=click.IntRange(0, 2**62),
    metavar="N",
    help=f"Only each cluster's newest N; 0 is all.  [default: {_ON_A_TERMINAL} in a terminal's table, else all]",
)
@options.output()
def command(db: str, limit: int | None, output: str, **asked: Any) -> None:
    """List entries, in position order.

    \b
    Example:
      ledger log -n batch --scope-changes
    """
    by_default = limit is None and output == "table" and sys.stdout.isatty()
    with (
        options.open_ledger(db) as books,
        closing(books.log(limit=_ON_A_TERMINAL if by_default else limit, **asked)) as entries,
    ):
        show(entries, output, show_entries)
    if by_default and entries.count >= _ON_A_TERMINAL:
        note(f"These are the newest {_ON_A_TERMINAL}; --limit 0 shows all.")
