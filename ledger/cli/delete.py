"""`ledger delete`: record deletes in the sandbox."""

import click

from ledger.admission.manifests import read_manifests
from ledger.admission.sandbox import open_sandbox
from ledger.admission.validation import LARGEST_NUMBER
from ledger.cli import options, verdicts
from ledger.journal.database import Database
from ledger.quota.rules import Rules


@click.command()
@verdicts.files
@verdicts.namespace
@click.option(
    "--grace-period",
    type=click.IntRange(-1, LARGEST_NUMBER),
    default=-1,
    metavar="SECONDS",
    help="How long a pod goes on holding its resources. The default, -1, is the pod's own setting, or else 30.",
)
@verdicts.clock
@options.db
@verdicts.only_sandbox
@options.rules
@options.output()
def command(
    paths: tuple[str, ...],
    namespace: str | None,
    grace_period: int,
    at: int | None,
    db: str,
    rules: Rules | None,
    output: str,
) -> None:
    """Delete the objects that these manifests name from the cluster `sandbox`, with all that they own.

    Exit 1 if one of them is not there.

    \b
    Example:
      ledger delete -f pod.yaml --grace-period 30
    """
    manifests, grace = read_manifests(paths, names_only=True), None if grace_period < 0 else grace_period
    with Database(db, create=True) as database, open_sandbox(database, "delete", paths, at, rules) as sandbox:
        # Last first, so that a file which starts with its Namespace finds everything still there.
        outcomes = [sandbox.delete(manifest, namespace, grace) for manifest in reversed(manifests)][::-1]
    verdicts.show_outcomes(output, outcomes, done=True)
    verdicts.exit_with(outcomes)
