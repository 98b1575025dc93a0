"""`ledger delete`: record deletes in the sandbox."""

from typing import Any

import click

from ledger.cli import manifests, options
from ledger.library import choices
from ledger.quota.rules import Rules
from ledger.terminal.output import show
from ledger.terminal.verdicts import exit_code, show_outcomes


@click.command()
@manifests.files
@manifests.namespace
@click.option(
    "--grace-period",
    type=click.IntRange(-1, choices.LARGEST_NUMBER),
    default=-1,
    metavar="SECONDS",
    help="How long a pod goes on holding its resources. The default, -1, is the pod's own setting, or else 30.",
)
@manifests.clock
@options.db
@manifests.only_sandbox
@options.rules
@options.output()
def command(paths: tuple[str, ...], grace_period: int, db: str, rules: Rules | None, output: str, **asked: Any) -> None:
    """Delete the objects that these manifests name from the cluster `sandbox`, with all that they own.

    Exit 1 if one of them is not there.

    \b
    Example:
      ledger delete -f pod.yaml --grace-period 30
    """
    with options.open_ledger(db, rules, create=True) as books:
        outcomes = books.delete(*paths, grace_period=None if grace_period < 0 else grace_period, **asked)
    show(outcomes, output, show_outcomes)
    click.get_current_context().exit(exit_code(outcomes))
