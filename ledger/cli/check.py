"""`ledger check`: would these manifests be admitted?"""

from functools import partial
from typing import Any

import click

from ledger.cli import look as looks
from ledger.cli import manifests, options
from ledger.library.admitting import FAIL_ON
from ledger.quota.rules import Rules
from ledger.terminal.output import show
from ledger.terminal.verdicts import exit_code, show_outcomes


@click.command()
@manifests.files
@manifests.namespace
@options.time("--at", help="Check against the ledger as it stood at this time, instead of at the end of its data.")
@click.option(
    "--fail-on",
    type=click.Choice(FAIL_ON),
    default="slow",
    show_default=True,
    help="With stuck, allow a rollout that would get through slowly.",
)
@click.option("--helm-release", metavar="NAME", help="Also count the Secret in which Helm would store this release.")
@options.global_quota
@looks.options
@options.db
@options.cluster
@options.rules
@options.output()
def command(paths: tuple[str, ...], look: looks.Look, db: str, rules: Rules | None, output: str, **asked: Any) -> None:
    """Say whether quotas and LimitRanges would admit these manifests, each on top of those before it.

    A workload is checked by the pods that it would make. Nothing is recorded. Exit 1 if anything is refused,
    and otherwise 2 if the ledger can't tell. With --live, -n defaults to the namespace of the kubeconfig's context.

    \b
    Example:
      helm template ./chart | ledger check -f - -n team-a --live --helm-release shop
    """
    with look.open(db, rules) as books:
        outcomes = books.check(*paths, **asked)
    show(outcomes, output, partial(show_outcomes, done=False))
    click.get_current_context().exit(exit_code(outcomes))
