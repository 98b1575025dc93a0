"""The entry that says that history was dropped, and what to tell whoever asks for that history."""

import shlex

import msgspec
from sqlalchemy import Connection

from ledger.errors import LedgerError
from ledger.journal.clusters import Cluster
from ledger.journal.entries import EntryReader, stored_hash
from ledger.journal.observations import PRUNE
from ledger.times import format_time


class Pruning(msgspec.Struct, frozen=True):
    """The detail of a `prune` entry. `position` and `hash` are those of the last entry that was dropped.

    `balances` holds the ranges of positions of the opening balance, which was worked out under these `rules`.
    """

    before: int
    position: int
    hash: str
    identity: str
    archive: str
    by: str
    recorded: int
    rules: str
    rules_version: int
    projection_version: int
    balances: tuple[tuple[int, int], ...] = ()

    def describe(self, cluster: str) -> str:
        return (
            f"the history of cluster {cluster} before {format_time(self.before)} was pruned, and is in {self.archive}"
        )


decode_pruning = msgspec.json.Decoder(Pruning).decode


def read_pruning(connection: Connection, cluster: Cluster) -> Pruning | None:
    """The one in force."""
    if not cluster.pruned_position:
        return None
    for entry in EntryReader(cluster.id).at_positions(connection, [cluster.pruned_by]):
        try:
            pruning = decode_pruning(entry.detail)
        except msgspec.DecodeError:
            break
        if (entry.type, pruning.position, pruning.before) == (PRUNE, cluster.pruned_position, cluster.pruned_before):
            return pruning
    raise LedgerError(f"cluster {cluster.name} lacks its first entries, and none says that they were pruned")


def hash_at(connection: Connection, cluster: Cluster, position: int) -> bytes | None:
    """Of the pruned entries, only the last one's is known."""
    if position > cluster.pruned_position or not position:
        return stored_hash(connection, cluster, position)
    pruning = read_pruning(connection, cluster)
    return bytes.fromhex(pruning.hash) if pruning and position == pruning.position else None


def identity_of(connection: Connection, cluster: Cluster) -> str:
    """The hash of the chain's first entry."""
    pruning = read_pruning(connection, cluster)
    return pruning.identity if pruning else (stored_hash(connection, cluster, 1) or b"").hex()


def refuse_pruned(connection: Connection, cluster: Cluster, *times: int | None) -> None:
    """For a question about these moments."""
    if cluster.pruned_position and any(at is not None and at < cluster.pruned_before for at in times):
        raise LedgerError(how_to_ask(connection, cluster))


def how_to_ask(connection: Connection, cluster: Cluster) -> str:
    """For a question about the pruned past."""
    where, restore = _whereabouts(connection, cluster)
    return f"{where}: to ask about that time, run `{restore} --db history.db`, and ask again with `--db history.db`"


def why_closed(connection: Connection, cluster: Cluster) -> str:
    """For a change that would reach the pruned past."""
    where, restore = _whereabouts(connection, cluster)
    return f"{where}: bring it back with `{restore}`, and try again"


def _whereabouts(connection: Connection, cluster: Cluster) -> tuple[str, str]:
    """The command names the cluster, since an archive may hold other ledgers' too."""
    pruning = read_pruning(connection, cluster)
    assert pruning is not None
    return pruning.describe(cluster.name), shlex.join(["ledger", "import", pruning.archive, "--cluster", cluster.name])
