"""`ledger findings`."""

from functools import partial
from typing import Any

import click

from ledger.cli import look as looks
from ledger.cli import options
from ledger.errors import LedgerError
from ledger.library.choices import CAUSES, KINDS
from ledger.terminal.findings import show_findings
from ledger.terminal.output import show


@click.command()
@options.db
@options.cluster
@options.namespace
@click.option("--quota", metavar="NAME", help="Only the quotas of this name.")
@click.option("--kind", type=click.Choice(KINDS), metavar="KIND", help=f"One of: {', '.join(KINDS)}.")
@click.option("--cause", type=click.Choice(list(CAUSES)), metavar="CAUSE", help=f"One of: {', '.join(CAUSES)}.")
@options.time("--since", help="Only findings that lasted until then or later.")
@options.time("--until", help="Only findings that had begun by then.")
@click.option("--open", "only_open", is_flag=True, help="Only findings that have not ended.")
@click.option("--exit-code", is_flag=True, help="Exit 1 if there is a confirmed finding, or any in a --snapshot.")
@click.option("--count-unconfirmed", is_flag=True, help="Make --exit-code count unconfirmed findings too.")
@looks.options
@options.output()
def command(db: str, exit_code: bool, count_unconfirmed: bool, look: looks.Look, output: str, **asked: Any) -> None:
    """Show where Kubernetes miscounted, and the harm that it did.

    \b
    Example:
      ledger findings --since 7d --exit-code
    """
    if count_unconfirmed and not exit_code:
        raise LedgerError("--count-unconfirmed has no effect without --exit-code")
    with look.open(db) as books:
        findings = books.findings(**asked)
    show(findings, output, partial(show_findings, has_database=look.has_database))
    if exit_code and any(finding.confirmed or count_unconfirmed or look.snapshot for finding in findings):
        click.get_current_context().exit(1)
