"""Whether a ledger is still what was written."""

import shlex
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, ClassVar, Protocol

from sqlalchemy import Connection, func, select

from ledger.errors import LedgerError
from ledger.journal import schema
from ledger.journal.chain import is_storable
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.journal.dropping import has_leftovers
from ledger.journal.entries import stored_hash
from ledger.journal.prunings import read_pruning
from ledger.proof import checkpoints
from ledger.proof.chains import Link, Problem, Start, inspecting, walk
from ledger.proof.checkpoints import Checkpoint, Head
from ledger.proof.guards import unguarded_tables
from ledger.proof.recount import recount
from ledger.quota.rules import Rules
from ledger.recording.rebuilding import Progress
from ledger.results import Form, Record, Result, plain
from ledger.store.comparing import tables_with_orphans
from ledger.store.store import Store

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

MOST_PROBLEMS = 10
_ADDED_LATER = ("position", "pruned_position", "archive_position")
_COLUMNS = ("cluster", "intact", "entries", "identity", "hash", "checkpoint_position", "problem_count", "problems")


class Archive(Protocol):
    """Where the pruned entries are."""

    def walk(self, store: Store) -> Iterator[Link | Problem]: ...

    def check_the_rest(self, walked: Collection[str]) -> Iterator[Problem]: ...


@dataclass
class ChainReport:
    """`problems` are the first of `problem_count`. `cluster` is None for those that belong to no cluster.

    `entries` counts those of the ledger that were checked, and `position` is that of its head.
    """

    KEYS: ClassVar = (
        "cluster",
        "entries",
        "identity",
        "hash",
        "checkpoint_position",
        "problems",
        "problem_count",
        "intact",
        *_ADDED_LATER,
    )

    cluster: str | None
    entries: int = 0
    identity: str | None = None
    hash: str | None = None
    checkpoint_position: int | None = None
    problems: list[Problem] = field(default_factory=list)
    problem_count: int = 0
    position: int | None = None
    pruned_position: int | None = None
    archive_position: int | None = None

    @property
    def intact(self) -> bool:
        return not self.problem_count

    def complain(self, *problems: Problem) -> None:
        self.problem_count += len(problems)
        self.problems += problems[: MOST_PROBLEMS - len(self.problems)]


@dataclass
class Verification(Result):
    chains: list[ChainReport]
    warnings: list[str]

    def __post_init__(self) -> None:
        self.columns, self.horizons = (*_COLUMNS, *_ADDED_LATER), {}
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
    key: "Ed25519PublicKey | None" = None,
    projections: bool = False,
    incremental: bool = False,
    archive: Archive | None = None,
    rules: Rules | None = None,
    progress: Progress | None = None,
) -> Verification:
    """Only reads, and all from one snapshot. `checkpoint` is a file, and `key` must have signed it."""
    if incremental and (checkpoint is None or projections or archive):
        raise LedgerError("--incremental checks only what came after --checkpoint: give that, and no other check")
    general, warnings = ChainReport(None), list[str]()
    heads = _trusted_heads(checkpoint, key, general, warnings)
    with inspecting(database) as connection:
        general.complain(*() if incremental else _rows_of_no_cluster(connection))
        stored = find_clusters(connection)
        lost = {head.cluster: head for head in heads if head.cluster not in [found.name for found in stored]}
        if cluster not in lost and not general.problem_count and all(is_storable(found.name) for found in stored):
            find_clusters(connection, cluster)  # Raises for a name that is simply unknown.
        reports = []
        for found in (found for found in stored if cluster in (None, found.name)):
            own = [head for head in heads if head.cluster == found.name]
            if heads and not own:
                warnings.append(f"the checkpoint says nothing of cluster {found.name}")
            check = _Check(Store(connection, found), own, progress)
            reports.append(report := check.run(archive, warnings, incremental=incremental))
            if projections and not report.problem_count:
                for problem in recount(check.store, rules, progress):
                    report.complain(problem)
        if unguarded := unguarded_tables(connection):
            warnings.append(f"the guards against changing {', '.join(unguarded)} were dropped or switched off")
    general.complain(*archive.check_the_rest([found.name for found in stored]) if archive and cluster is None else ())
    for name, head in lost.items():
        if cluster in (None, name):
            reports.append(report := ChainReport(name, checkpoint_position=head.position))
            report.complain(Problem(1, f"the cluster is gone, though the checkpoint saw {head.position:,} entries"))
    if heads and cluster is not None and all(head.cluster != cluster for head in heads):
        raise LedgerError(f"the checkpoint says nothing of cluster {cluster}")
    return Verification([*reports, *([general] if general.problem_count else [])], warnings)


def make_checkpoint(
    database: Database,
    cluster: str | None = None,
    *,
    key: str | Path | None = None,
    earlier: str | Path | None = None,
    incremental: bool = False,
    progress: Progress | None = None,
) -> Checkpoint:
    """Vouches only for chains that verify. `key` is the file of a private key, which also signed the `earlier` one."""
    signer = None if key is None else checkpoints.read_private_key(key)
    public = signer.public_key() if signer and earlier is not None else None
    verified = verify(database, cluster, checkpoint=earlier, key=public, incremental=incremental, progress=progress)
    heads = []
    for chain in verified.chains:
        if chain.problems:
            raise LedgerError(f"no checkpoint was made, as the ledger fails `ledger verify` ({chain.problems[0]})")
        if chain.cluster and chain.identity and chain.position and chain.hash:
            heads.append(Head(chain.cluster, chain.identity, chain.position, chain.hash))
    if not heads:
        raise LedgerError("the ledger has no entries for a checkpoint to vouch for")
    return checkpoints.sign(heads, signer)


def _trusted_heads(
    path: str | Path | None, key: "Ed25519PublicKey | None", report: ChainReport, warnings: list[str]
) -> list[Head]:
    if path is None:
        if key is not None:
            raise LedgerError("--key checks a checkpoint's signature: give --checkpoint too")
        return []
    checkpoint = checkpoints.read_checkpoint(path)
    if problem := checkpoints.signature_problem(checkpoint, key):
        report.complain(Problem(None, problem))
        return []
    if checkpoint.signature and key is None:
        warnings.append("anyone could have signed this checkpoint: give the signer's public key with --key")
    return checkpoint.chains


class _Check:
    """Of one chain, against what checkpoints say of it."""

    def __init__(self, store: Store, heads: list[Head], progress: Progress | None) -> None:
        self.store, self._heads, self._progress = store, heads, progress
        self._report = ChainReport(str(store.cluster.name).encode(errors="replace").decode())
        wanted = [1, store.cluster.position, *(head.position for head in heads)]
        self._hashes: dict[int, str | None] = dict.fromkeys(wanted)

    def run(self, archive: Archive | None, warnings: list[str], *, incremental: bool) -> ChainReport:
        connection, cluster, report, hashes = self.store.connection, self.store.cluster, self._report, self._hashes
        start, pruning = self._start() if incremental else None, None
        if start:
            hashes[1], hashes[start.position] = self._heads[-1].identity, start.hash.hex()
        report.entries = self._follow(walk(connection, cluster, start))
        report.position = cluster.position if type(cluster.position) is int else None
        if report.intact and (pruning := read_pruning(connection, cluster)):
            hashes[1], hashes[pruning.position] = pruning.identity, pruning.hash
            report.pruned_position = pruning.position
            if has_leftovers(connection, cluster):
                warnings.append(f"a prune or a restore of cluster {cluster.name} has not ended: run it again")
        if report.intact and archive:
            report.archive_position = self._follow(archive.walk(self.store))
            if report.intact and not report.archive_position:
                warnings.append(f"the archive holds no entries of cluster {cluster.name}")
        report.identity, report.hash = hashes[1], hashes[cluster.position]
        for head in self._heads:
            self._compare(head)
            if pruning and report.intact and hashes[head.position] is None:
                raise LedgerError(
                    f"the checkpoint ends in the pruned past, as {pruning.describe(cluster.name)}: "
                    f"run `ledger verify` with it and with `--archive {shlex.quote(pruning.archive)}`"
                )
        return report

    def _start(self) -> Start | None:
        """Where the ledger doesn't agree with the checkpoint, a whole walk will tell more."""
        cluster = self.store.cluster
        for head in self._heads[-1:]:
            start = Start(head.position, bytes.fromhex(head.hash))
            is_kept = type(cluster.pruned_position) is int and head.position > cluster.pruned_position
            if is_kept and stored_hash(self.store.connection, cluster, head.position) == start.hash:
                return start
        return None

    def _follow(self, walked: Iterator[Link | Problem]) -> int:
        """Returns how many entries were sound."""
        count = 0
        for found in walked:
            if isinstance(found, Problem):
                self._report.complain(found)
                continue
            count, position = count + 1, found.entry.position
            if position in self._hashes:
                self._hashes[position] = found.hash.hex()
            if self._progress and count % 1000 == 0:
                self._progress(position, self.store.cluster.position)
        return count

    def _compare(self, head: Head) -> None:
        report, position = self._report, self._report.position
        report.checkpoint_position = head.position
        if report.identity not in (None, head.identity):
            report.complain(Problem(1, "this is not the checkpoint's chain: it was replaced, or recomputed in full"))
        elif position is not None and position < head.position:
            message = f"the tail was cut: the checkpoint saw entries up to position {head.position}"
            report.complain(Problem(position + 1, message))
        elif self._hashes[head.position] not in (None, head.hash):
            message = "its hash is not the checkpoint's: the chain was recomputed from here or from an earlier entry"
            report.complain(Problem(head.position, message))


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
