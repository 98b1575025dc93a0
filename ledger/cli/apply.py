"""`ledger apply`: admit and record writes in the sandbox."""

from typing import Any

import click

from ledger.cli import manifests, options
from ledger.quota.rules import Rules
from ledger.terminal.output import show
from ledger.terminal.verdicts import exit_code, show_outcomes


@click.command()
@manifests.files
@manifests.namespace
@manifests.clock
@options.db
@manifests.only_sandbox
@options.rules
@options.output()
def command(paths: tuple[str, ...], db: str, rules: Rules | None, output: str, **asked: Any) -> None:
    """Admit manifests to the cluster `sandbox`, and record each write or refusal. No Kubernetes is involved.

    Applying an existing name is an update, and any change of resources a resize. Exit 1 if anything is refused.

    \b
    Example:
      ledger apply -f quota.yaml -f pod.yaml && ledger usage --cluster sandbox
    """
    with options.open_ledger(db, rules, create=True) as books:
        outcomes = books.apply(*paths, **asked)
    show(outcomes, output, show_outcomes)
    click.get_current_context().exit(exit_code(outcomes))
