"""`ledger usage`."""

from typing import Any

import click

from ledger.cli import look as looks
from ledger.cli import options
from ledger.terminal.output import note, say, show
from ledger.terminal.usage import show_incomplete, show_usage


@click.command()
@options.db
@options.cluster
@options.namespace
@click.option("--quota", metavar="NAME", help="Only the quotas of this name.")
@options.time("--at", help="The moment to count at, instead of the end of the data.")
@options.global_quota
@looks.options
@options.output()
def command(db: str, look: looks.Look, output: str, **asked: Any) -> None:
    """Show each quota's count, now or at any moment.

    USED is the ledger's own count. REPORTED is Kubernetes' count, shown where it differs.

    \b
    Example:
      ledger usage -n team-a --at 2026-01-31T03:12:00Z
    """
    with look.open(db) as books:
        figures = books.usage(**asked)
    show(figures, output, show_usage)
    show_incomplete(figures, say if output == "table" else note, has_database=look.has_database)
