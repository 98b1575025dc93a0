"""`ledger verify`."""

from dataclasses import asdict
from typing import Any

import click

from ledger.cli import options
from ledger.cli.output import note, say, show
from ledger.cli.progress import Progress
from ledger.journal.database import Database
from ledger.proof.verification import ChainReport, verify

_COLUMNS = ("cluster", "intact", "entries", "identity", "hash", "checkpoint_position", "problem_count", "problems")


@click.command()
@options.db
@options.cluster
@click.option("--checkpoint", metavar="FILE", help="Also show a cut tail or a recomputed chain, against this file.")
@click.option("--key", metavar="FILE", help="The public key, in PEM, that must have signed the checkpoint.")
@click.option("--projections", is_flag=True, help="Also check that every figure still follows from the entries.")
@options.rules
@options.output()
def command(db: str, cluster: str | None, output: str, **checks: Any) -> None:
    """Prove that nothing was altered, by computing every hash again. Exit 1 means that something was.

    It only reads the ledger.

    \b
    Example:
      ledger verify --checkpoint checkpoint.json --key public.pem --projections
    """
    with Database(db) as database:
        result = verify(database, cluster, progress=Progress("Verifying"), **checks)
    for warning in result.warnings:
        note(f"Warning: {warning}.")
    if not result.chains:
        note("The ledger has no entries to verify.")
    if output == "table":
        for chain in result.chains:
            _show(chain, checks["projections"])
    else:
        show(output, _COLUMNS, (asdict(chain) | {"intact": not chain.problem_count} for chain in result.chains))
    click.get_current_context().exit(0 if result.intact else 1)


def _show(chain: ChainReport, projections: bool) -> None:
    if chain.problem_count:
        say("Verification FAILED:" if chain.cluster is None else f"Cluster {chain.cluster} FAILED verification:")
        for problem in chain.problems:
            say(f"  {problem}")
        if unlisted := chain.problem_count - len(chain.problems):
            say(f"  and {unlisted:,} more")
        return
    head = f", head {chain.hash}" if chain.hash else ""
    say(f"Cluster {chain.cluster} is intact: {chain.entries:,} entries{head}.")
    if chain.checkpoint_position:
        say(f"  It matches the checkpoint, which vouches for it up to position {chain.checkpoint_position}.")
    if projections:
        say("  Its projections follow from its entries.")
