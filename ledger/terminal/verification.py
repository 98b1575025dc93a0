"""Whether each chain is intact."""

from ledger.proof.verification import ChainReport, Verification
from ledger.terminal.output import say


def show_verification(result: Verification, *, projections: bool, incremental: bool) -> None:
    for chain in result.chains:
        _show(chain, projections, incremental)


def _show(chain: ChainReport, projections: bool, incremental: bool) -> None:
    if chain.problem_count:
        say("Verification FAILED:" if chain.cluster is None else f"Cluster {chain.cluster} FAILED verification:")
        for problem in chain.problems:
            say(f"  {problem}")
        if unlisted := chain.problem_count - len(chain.problems):
            say(f"  and {unlisted:,} more")
        return
    head = f", head {chain.hash}" if chain.hash else ""
    extent = " since the checkpoint" if incremental and chain.checkpoint_position else ""
    say(f"Cluster {chain.cluster} is intact{extent}: {chain.entries:,} entries{head}.")
    if chain.archive_position:
        say(f"  The archive is intact too, and holds its chain up to position {chain.archive_position}.")
    elif chain.pruned_position:
        say(f"  Its first {chain.pruned_position:,} entries were pruned: `ledger verify --archive DEST` checks those.")
    if chain.checkpoint_position:
        say(f"  It matches the checkpoint, which vouches for it up to position {chain.checkpoint_position}.")
    if projections:
        say("  Its projections follow from its entries.")
