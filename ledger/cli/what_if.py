"""`ledger what-if`."""

from typing import Any

import click

from ledger.cli import manifests, options
from ledger.library.choices import WHAT_IF_SECTIONS
from ledger.terminal.output import show
from ledger.terminal.what_if import show_what_if


@click.command()
@manifests.files
@options.namespaces("For quotas that name none; by default each namespace in turn.")
@options.since
@options.until
@click.option(
    "--section",
    type=click.Choice(list(WHAT_IF_SECTIONS)),
    help="Only the figures, or only the requests. CSV always has one, by default quotas.",
)
@options.db
@options.cluster
@options.output()
def command(paths: tuple[str, ...], db: str, output: str, **asked: Any) -> None:
    """Run a proposed quota over the recorded history: its peaks, its time over, and the requests that would cross it.

    It does not simulate what refused workloads would have done next. It records nothing, and exits 0 whatever it finds.

    \b
    Example:
      ledger what-if -f quota.yaml -n team-a --since 30d
    """
    with options.open_ledger(db) as books:
        show(books.what_if(*paths, **asked), output, show_what_if)
