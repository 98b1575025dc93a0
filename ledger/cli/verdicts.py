"""What `check`, `apply` and `delete` share: their flags, and how they show verdicts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from ledger.admission.validation import check_namespace
from ledger.cli import options
from ledger.cli.output import say, show
from ledger.journal.clusters import SANDBOX

if TYPE_CHECKING:
    from ledger.admission.checker import Outcome
    from ledger.quota.objects import Object

COLUMNS = ("kind", "namespace", "name", "allowed", "message", "hint")

files = click.option(
    "-f",
    "--filename",
    "paths",
    metavar="FILE",
    multiple=True,
    required=True,
    help="YAML or JSON manifests: a file, a folder, or - for standard input. May be repeated.",
)
namespace = click.option(
    "-n",
    "--namespace",
    metavar="NAME",
    callback=lambda _context, _parameter, name: None if name is None else check_namespace(name),
    help="The namespace of manifests that name none.  [default: default]",
)
clock = options.time("--at", help="When the writes happen, instead of now; never before the sandbox's last write.")
only_sandbox = click.option(
    "--cluster", type=click.Choice([SANDBOX]), expose_value=False, help="No other cluster takes these writes."
)
global_quota = click.option(
    "--global-quota",
    "global_quota_paths",
    metavar="FILE",
    multiple=True,
    help="Also count the GlobalResourceQuotas in this file. May be repeated.",
)


def read_global_quota_files(paths: Sequence[str]) -> "dict[str, Object]":
    if not paths:
        return {}
    from ledger.admission.manifests import read_global_quota_specs

    return read_global_quota_specs(paths)


def show_outcomes(output: str, outcomes: Sequence["Outcome"], *, done: bool) -> None:
    """A message is too long for a column, so a table gives each manifest a line with its reasons below."""
    if output != "table":
        show(output, COLUMNS, [outcome.as_row() for outcome in outcomes])
        return
    for outcome in outcomes:
        word = {True: "allowed", False: "refused", None: "can't tell"}[outcome.allowed]
        place = f" in {outcome.namespace}" if outcome.namespace else ""
        say(f"{outcome.kind}/{outcome.name}{place}: {(done and outcome.action) or word}")
        for line in ([outcome.message] if outcome.message else []) + outcome.hints:
            say(f"  {line}")


def exit_with(outcomes: Sequence["Outcome"]) -> None:
    answers = {outcome.allowed for outcome in outcomes}
    click.get_current_context().exit(1 if False in answers else 2 if None in answers else 0)
