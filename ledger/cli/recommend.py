"""`ledger recommend`."""

from typing import Any

import click

from ledger.cli import options
from ledger.quota.rules import Rules
from ledger.terminal.output import note, show, show_warnings
from ledger.terminal.recommendations import show_recommendations


@click.command()
@options.db
@options.cluster
@options.namespace
@options.since
@click.option(
    "--headroom", default="20%", show_default=True, metavar="PERCENT", help="The room to leave above what is needed."
)
@options.global_quota
@options.rules
@options.output("yaml")
def command(db: str, output: str, rules: Rules | None, **asked: Any) -> None:
    """Say what each limit should be, from what its namespace held and what it was refused.

    With -o yaml it prints the quotas that change. It changes nothing, and exits 0 whatever it finds.

    \b
    Example:
      ledger recommend --since 90d -n team-a -o yaml > quotas.yaml
    """
    with options.open_ledger(db, rules) as books:
        rows = books.recommend(**asked)
    if output != "yaml":
        show(rows, output, show_recommendations)
        return
    click.echo(manifests := rows.to_yaml(), nl=False)
    if rows and not manifests:
        note("No quota needs a change. Leave out -o yaml to see why.")
    show_warnings(rows)
