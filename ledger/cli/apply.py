"""`ledger apply`: admit and record writes in the sandbox."""

import click

from ledger.admission.manifests import read_manifests
from ledger.admission.sandbox import open_sandbox
from ledger.cli import options, verdicts
from ledger.journal.database import Database
from ledger.quota.rules import Rules


@click.command()
@verdicts.files
@verdicts.namespace
@verdicts.clock
@options.db
@verdicts.only_sandbox
@options.rules
@options.output()
def command(
    paths: tuple[str, ...], namespace: str | None, at: int | None, db: str, rules: Rules | None, output: str
) -> None:
    """Admit manifests to the cluster `sandbox`, and record each write or refusal. No Kubernetes is involved.

    Applying an existing name is an update, and any change of resources a resize. Exit 1 if anything is refused.

    \b
    Example:
      ledger apply -f quota.yaml -f pod.yaml && ledger usage --cluster sandbox
    """
    manifests = read_manifests(paths)
    with Database(db, create=True) as database, open_sandbox(database, "apply", paths, at, rules) as sandbox:
        outcomes = [sandbox.apply(manifest, namespace) for manifest in manifests]
    verdicts.show_outcomes(output, outcomes, done=True)
    verdicts.exit_with(outcomes)
