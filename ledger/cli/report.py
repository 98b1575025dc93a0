"""`ledger report`."""

from typing import Any

import click

from ledger.cli import options
from ledger.errors import LedgerError
from ledger.library.choices import SECTIONS
from ledger.terminal.output import show, show_warnings
from ledger.terminal.report import show_report


@click.command()
@options.db
@options.cluster
@options.namespace
@options.since
@options.until
@click.option(
    "--section",
    type=click.Choice(list(SECTIONS)),
    metavar="SECTION",
    help=f"Only one of: {', '.join(SECTIONS)}. CSV always has one, by default quotas.",
)
@click.option(
    "--group-by",
    default="namespace",
    show_default=True,
    metavar="GROUPING",
    help="Charge back by namespace, owner or label:KEY.",
)
@click.option(
    "--price",
    "prices",
    multiple=True,
    metavar="RESOURCE=PRICE",
    help="What an hour of one core, GiB or item costs, as in cpu=0.04. May be repeated.",
)
@options.global_quota
@options.output("html")
def command(db: str, output: str, **asked: Any) -> None:
    """Say which quotas held in a period, who changed them, who used what, and how whole the record is.

    It exits 0 whatever the verdict.

    \b
    Example:
      ledger report --since 2026-01-01 --until 2026-04-01 -o html > report.html
    """
    if asked["section"] and output == "html":
        raise LedgerError("the page has every section: leave out --section, or use it with table, json or csv")
    with options.open_ledger(db) as books:
        report = books.report(charts=output == "html", **asked)
    if output == "html":
        click.echo(report.to_html().encode(errors="replace"), nl=False)
        show_warnings(report)
    else:
        show(report, output, show_report)
