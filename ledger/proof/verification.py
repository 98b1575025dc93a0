"""Whether a ledger is still what was written."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from sqlalchemy import Connection, func, select

from ledger.errors import LedgerError
from ledger.journal import schema
from ledger.journal.chain import is_storable
from ledger.journal.clusters import Cluster, find_clusters
from ledger.journal.database import Database
from ledger.proof import checkpoints
from ledger.proof.chains import Problem, inspecting, walk
from ledger.proof.checkpoints import Checkpoint, Head
from ledger.proof.guards import unguarded_tables
from ledger.proof.recount import recount
from ledger.quota.rules import Rules
from ledger.recording.rebuilding import Progress
from ledger.results import Form, Record, Result, plain
from ledger.store.comparing import tables_with_orphans
from ledger.store.store import Store

MOST_PROBLEMS = 10
_COLUMNS = ("cluster", "intact", "entries", "identity", "hash", "checkpoint_position", "problem_count", "problems")


@dataclass
class ChainReport:
    """`problems` are the first of `problem_count`. `cluster` is None for those that belong to no cluster."""

    KEYS: ClassVar = (
        "cluster",
        "entries",
        "identity",
        "hash",
        "checkpoint_position",
        "problems",
        "problem_count",
        "intact",
    )

    cluster: str | None
    entries: int = 0
    identity: str | None = None
    hash: str | None = None
    checkpoint_position: int | None = None
    problems: list[Problem] = field(default_factory=list)
    problem_count: int = 0

    @property
    def intact(self) -> bool:
        return not self.problem_count

    def complain(self, problem: Problem) -> None:
        self.problem_count += 1
        if len(self.problems) < MOST_PROBLEMS:
            self.problems.append(problem)


@dataclass
class Verification(Result):
    chains: list[ChainReport]
    warnings: list[str]

    def __post_init__(self) -> None:
        self.columns, self.horizons = _COLUMNS, {}
        self.notes = [] if self.chains else ["The ledger has no entries to verify."]

    @property
    def intact(self) -> bool:
        return all(chain.intact for chain in self.chains)

    def records(self, form: Form) -> Iterable[Record]:
        return map(plain, self.chains)


def verify(
    database: Database,
    cluster: str | None = None,
    *,
    checkpoint: str | Path | None = None,
    key: str | Path | None = None,
    projections: bool = False,
    rules: Rules | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Only reads, and all from one snapshot. `checkpoint` is a file, and `key` that of its signer's public key."""
    general, warnings = ChainReport(None), list[str]()
    heads = _trusted_heads(checkpoint, key, general, warnings)
    with inspecting(database) as connection:
        for problem in _rows_of_no_cluster(connection):
            general.complain(problem)
        stored = find_clusters(connection)
        lost = {head.cluster: head for head in heads if head.cluster not in [found.name for found in stored]}
        if cluster not in lost and not general.problem_count and all(is_storable(found.name) for found in stored):
            find_clusters(connection, cluster)  # Raises for a name that is simply unknown.
        reports = []
        for found in (found for found in stored if cluster in (None, found.name)):
            own = [head for head in heads if head.cluster == found.name]
            if heads and not own:
                warnings.append(f"the checkpoint says nothing of cluster {found.name}")
            reports.append(report := _verify_chain(connection, found, own, progress))
            if projections and not report.problem_count:
                for problem in recount(Store(connection, found), rules, progress):
                    report.complain(problem)
        if unguarded := unguarded_tables(connection):
            warnings.append(f"the guards against changing {', '.join(unguarded)} were dropped or switched off")
    for name, head in lost.items():
        if cluster in (None, name):
            reports.append(report := ChainReport(name, checkpoint_position=head.position))
            report.complain(Problem(1, f"the cluster is gone, though the checkpoint saw {head.position:,} entries"))
    if heads and cluster is not None and all(head.cluster != cluster for head in heads):
        raise LedgerError(f"the checkpoint says nothing of cluster {cluster}")
    return Verification([*reports, *([general] if general.problem_count else [])], warnings)


def make_checkpoint(
    database: Database, cluster: str | None = None, *, key: str | Path | None = None, progress: Progress | None = None
) -> Checkpoint:
    """Vouches only for chains that verify. `key` is the file of a private key."""
    signer = None if key is None else checkpoints.read_private_key(key)
    heads = []
    for chain in verify(database, cluster, progress=progress).chains:
        if chain.problems:
            raise LedgerError(f"no checkpoint was made, as the ledger fails `ledger verify` ({chain.problems[0]})")
        if chain.cluster and chain.identity and chain.hash:
            heads.append(Head(chain.cluster, chain.identity, chain.entries, chain.hash))
    if not heads:
        raise LedgerError("the ledger has no entries for a checkpoint to vouch for")
    return checkpoints.sign(heads, signer)


def _trusted_heads(
    path: str | Path | None, key: str | Path | None, report: ChainReport, warnings: list[str]
) -> list[Head]:
    if path is None:
        if key is not None:
            raise LedgerError("--key checks a checkpoint's signature: give --checkpoint too")
        return []
    checkpoint = checkpoints.read_checkpoint(path)
    if problem := checkpoints.signature_problem(checkpoint, None if key is None else checkpoints.read_public_key(key)):
        report.complain(Problem(None, problem))
        return []
    if checkpoint.signature and key is None:
        warnings.append("anyone could have signed this checkpoint: give the signer's public key with --key")
    return checkpoint.chains


def _verify_chain(
    connection: Connection, cluster: Cluster, heads: list[Head], progress: Progress | None
) -> ChainReport:
    report = ChainReport(str(cluster.name).encode(errors="replace").decode())
    hashes: dict[int, str | None] = dict.fromkeys([1, cluster.position, *(head.position for head in heads)])
    for found in walk(connection, cluster):
        if isinstance(found, Problem):
            report.complain(found)
            continue
        report.entries += 1
        if found.entry.position in hashes:
            hashes[found.entry.position] = found.hash.hex()
        if progress and report.entries % 1000 == 0:
            progress(report.entries, cluster.position)
    report.identity, report.hash = hashes[1], hashes[cluster.position]
    for head in heads:
        report.checkpoint_position = head.position
        if report.identity not in (None, head.identity):
            report.complain(Problem(1, "this is not the checkpoint's chain: it was replaced, or recomputed in full"))
        elif type(cluster.position) is int and cluster.position < head.position:
            message = f"the tail was cut: the checkpoint saw entries up to position {head.position}"
            report.complain(Problem(cluster.position + 1, message))
        elif hashes[head.position] not in (None, head.hash):
            message = "its hash is not the checkpoint's: the chain was recomputed from here or from an earlier entry"
            report.complain(Problem(head.position, message))
    return report


def _rows_of_no_cluster(connection: Connection) -> Iterator[Problem]:
    known = select(schema.clusters.c.id)
    journal = schema.journal.c
    query = select(func.count(), func.min(journal.position)).where(journal.cluster_id.not_in(known))
    count, first = connection.execute(query).one()
    if count:
        others = f", nor do {count - 1:,} others" if count > 1 else ""
        yield Problem(first if type(first) is int else None, f"an entry belongs to no cluster{others}")
        return
    for table in tables_with_orphans(connection):
        yield Problem(None, f"the table {table} has rows of a cluster that is gone")
