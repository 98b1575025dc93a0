"""Whether each chain is intact."""

from ledger.proof.verification import ChainReport, Verification
from ledger.terminal.output import say


def show_verification(result: Verification, *, projections: bool) -> None:
    for chain in result.chains:
        _show(chain, projections)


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
