"""`ledger explain`."""

from functools import partial
from typing import Any

import click

from ledger.cli import look as looks
from ledger.cli import options
from ledger.terminal.explanations import MOST_IN_OVERVIEW, show_explanations, show_overview
from ledger.terminal.output import show


@click.command()
@click.argument("subject", metavar="[KIND/NAME | FINDING]", required=False)
@options.db
@options.cluster
@options.namespace
@options.time("--at", help="The moment to explain, instead of the end of the data.")
@options.global_quota
@looks.options
@options.output()
def command(subject: str | None, db: str, look: looks.Look, output: str, **asked: Any) -> None:
    """Say why requests are refused, who holds a quota, and what to do.

    With an object or a finding's id, tell its story. With no argument and no -n, list the namespaces that need
    attention.

    \b
    Examples:
      ledger explain -n team-a
      ledger explain -n team-a deployment/web --at 2h
    """
    is_overview = subject is None and asked["namespace"] is None
    with look.open(db) as books:
        found = books.explain(subject, limit=MOST_IN_OVERVIEW if is_overview and output == "table" else None, **asked)
    show(found, output, partial(show_overview, flags=look.flags) if is_overview else show_explanations)
