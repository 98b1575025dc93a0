"""An export put back into a ledger with the same hashes: all of it, or nothing."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from sqlalchemy import Connection

from ledger.errors import LedgerError, excerpt
from ledger.journal import chain
from ledger.journal.batches import current_user
from ledger.journal.clusters import lock_cluster, save_cluster, save_pruning
from ledger.journal.database import Database
from ledger.journal.entries import EntryWriter
from ledger.journal.observations import BOOKKEEPING, PRUNE, Entry
from ledger.journal.prunings import decode_pruning, hash_at, why_closed
from ledger.journal.replays import LoggedReplay, log_replay, read_replays
from ledger.proof.exports import End, Line
from ledger.quota.rules import BUILT_IN, Rules
from ledger.recording.rebuilding import Progress, rebuild
from ledger.store.store import Store
from ledger.times import now

LONGEST_LINE = 128 * 1024 * 1024
_PAGE = 2000
_PAGE_BYTES = 16 * 1024 * 1024
_decode = msgspec.json.Decoder(Line).decode


@dataclass(frozen=True)
class Restored:
    """`added` entries were new and `repeated` were there already. `position` and `hash` are the cluster's head now."""

    cluster: str
    added: int
    repeated: int
    position: int
    hash: str


class BrokenExport(LedgerError):
    """The export is broken, or does not continue this ledger."""


def restore(
    database: Database,
    name: str,
    blocks: Iterable[bytes],
    cluster: str | None = None,
    rules: Rules | None = None,
    settle: int | None = None,
    progress: Progress | None = None,
) -> list[Restored]:
    """One transaction. `rules` and `settle` overrule the export's, and the export must hold only `cluster`.

    `progress` is told how many entries were read or folded, and the time of the last one read.
    """
    results: list[Restored] = []
    number, remaining, current = 0, None, None
    try:
        with database.writing() as connection:
            for number, text in _lines(blocks):  # noqa: B007
                line = _read(text)
                if cluster not in (None, line.cluster):
                    raise BrokenExport(
                        f"it is of cluster {line.cluster}, and its hashes cover that name: drop --cluster"
                    )
                current = current or Continuation(connection, line)
                current.take(line, len(text))
                if progress and line.position % 1000 == 0:
                    progress(line.position, line.at)
                if line.end:
                    if remaining and line.end.remaining != remaining - 1:
                        raise BrokenExport("a cluster is missing before this one")
                    results.append(current.finish(line.end, rules, settle, _folding(progress, line.at)))
                    remaining, current = line.end.remaining, None
            if current or remaining != 0:
                raise BrokenExport("the export was cut short after this line")
    except BrokenExport as error:
        raise BrokenExport(f"{name}:{number}: {error}; nothing was restored") from None
    return results


def _folding(progress: Progress | None, reached: int) -> Progress | None:
    return progress and (lambda done, _: progress(done, reached))


def _lines(blocks: Iterable[bytes]) -> Iterator[tuple[int, bytes]]:
    number, rest = 0, bytearray()
    for block in blocks:
        rest += block
        if b"\n" in block:
            *whole, rest = rest.split(b"\n")
            yield from ((at, bytes(text)) for at, text in enumerate(whole, number + 1) if text.strip())
            number += len(whole)
        if len(rest) > LONGEST_LINE:
            raise BrokenExport(f"the next line is longer than {LONGEST_LINE >> 20} MiB")
    if rest.strip():
        yield number + 1, bytes(rest)


def _read(text: bytes) -> Line:
    try:
        line = _decode(text.removeprefix(b"\xef\xbb\xbf"))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise BrokenExport(f"this is no entry of format {chain.FORMAT} ({error})") from None
    if line.format != chain.FORMAT:
        raise BrokenExport(f"the entry has format {line.format}: install a newer quota-ledger")
    return line


def _from_hex(text: str) -> bytes:
    try:
        return bytes.fromhex(text)
    except ValueError:
        raise BrokenExport(f"{excerpt(text)} is no hash") from None


class Continuation:
    """One cluster's lines. They may start anywhere up to just after the ledger's head, and must agree with it.

    Those of a pruned cluster may also start a new one, since they hold the balance that it opens with.
    """

    def __init__(self, connection: Connection, first: Line) -> None:
        self._connection, self._writer = connection, EntryWriter()
        self._cluster = lock_cluster(connection, first.cluster)
        self._held, self._first = self._cluster.position, first.position
        self._position = first.position - 1
        self._awaits_prune = self._held == 0 < self._position
        if not (self._awaits_prune or 0 <= self._position <= self._held):
            raise self._starts_late()
        self._hash = hash_at(connection, self._cluster, self._position) or _from_hex(first.previous)
        if self._awaits_prune:
            self._held = self._cluster.position = self._position
            self._opens_with = self._cluster.hash = self._hash
        self._entries: list[Entry] = []
        self._digests: list[bytes] = []
        self._size, self._last_type = 0, ""

    def take(self, line: Line, size: int) -> None:
        entry, position = line.entry(), self._position + 1
        if (line.cluster, line.position) != (self._cluster.name, position):
            raise BrokenExport(f"the chain of cluster {self._cluster.name} is broken: position {position} is missing")
        if line.previous != self._hash.hex() and position == self._first > 1:
            raise self._fork(position - 1)
        digest = chain.digest(entry)
        computed = chain.link(self._hash, digest, line.cluster, entry)
        if not chain.is_unambiguous(entry) or (line.previous, line.hash) != (self._hash.hex(), computed.hex()):
            raise BrokenExport(
                f"the chain of cluster {line.cluster} is broken at position {position}: its hash is wrong"
            )
        self._position, self._hash, self._last_type = position, computed, entry.type
        if self._awaits_prune and entry.type == PRUNE:
            self._take_prune(entry)
        if position > self._held:
            entry.fingerprint = chain.fingerprint(digest)
            self._entries.append(entry)
            self._digests.append(digest)
            self._size += size
            if len(self._entries) >= _PAGE or self._size >= _PAGE_BYTES:
                self._flush()
        # Each hash covers all before it, so the last that both sides hold is the only one to compare.
        elif line.end and position < self._cluster.pruned_position:
            raise BrokenExport(f"it ends too early to be compared, as {why_closed(self._connection, self._cluster)}")
        elif (position == self._held or line.end) and computed != hash_at(self._connection, self._cluster, position):
            raise self._fork(position)

    def _take_prune(self, entry: Entry) -> None:
        with suppress(msgspec.DecodeError):
            pruning, cluster = decode_pruning(entry.detail), self._cluster
            if (pruning.position, pruning.hash) == (self._held, self._opens_with.hex()):
                cluster.pruned_position, cluster.pruned_before = pruning.position, pruning.before
                cluster.pruned_by = entry.position

    def finish(self, end: End, rules: Rules | None, settle: int | None, progress: Progress | None) -> Restored:
        if self._last_type not in BOOKKEEPING:
            raise BrokenExport("the export ends in the middle of a chunk")
        if self._awaits_prune and not self._cluster.pruned_position:
            raise self._starts_late()
        if self._awaits_prune:
            save_pruning(self._connection, self._cluster)
        self._flush()
        cluster, own = self._cluster, read_replays(self._connection, self._cluster)
        unlogged = [replay for replay in end.replays if replay not in own]
        added = cluster.position - self._held
        if added or unlogged:
            # A replay in this ledger that is newer than all of the export's made the latest choice.
            if max((r.at for r in own), default=0) <= max((r.at for r in end.replays), default=0):
                cluster.rules, cluster.rules_version, cluster.settle = end.rules, end.rules_version, end.settle
            self._project(unlogged, rules, settle, progress)
        repeated = self._position - self._first + 1 - added
        return Restored(cluster.name, added, repeated, cluster.position, cluster.hash.hex())

    def _project(
        self, log: list[LoggedReplay], rules: Rules | None, settle: int | None, progress: Progress | None
    ) -> None:
        cluster = self._cluster
        rules = rules or BUILT_IN.get(cluster.rules)
        if rules is None:
            raise BrokenExport(
                f"cluster {cluster.name} is counted with the rules {excerpt(cluster.rules)}, and a ledger never runs "
                "code that a file names: if you trust them, give them with --rules, or else give `--rules default`"
            )
        choice = (rules.name, rules.version, cluster.settle if settle is None else settle)
        if choice != (cluster.rules, cluster.rules_version, cluster.settle):
            log.append(LoggedReplay(now(), cluster.position, current_user(), cluster.rules, *choice))
        cluster.settle = choice[-1]
        for replay in log:
            cluster.rebuilds += 1
            log_replay(self._connection, cluster, replay)
        try:
            rebuild(Store(self._connection, cluster), rules, progress)
            save_cluster(self._connection, cluster)
        except (msgspec.DecodeError, ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            # Anyone can compute hashes, so they say nothing of what is inside.
            raise BrokenExport(
                f"cluster {cluster.name} holds an entry that no ledger wrote ({excerpt(error)})"
            ) from error

    def _flush(self) -> None:
        self._writer.append(self._connection, self._cluster, self._entries, self._digests)
        self._entries, self._digests, self._size = [], [], 0
        if self._position > self._held and self._cluster.hash != self._hash:
            raise BrokenExport(f"the head of cluster {self._cluster.name} is not its last entry: run `ledger verify`")

    def _starts_late(self) -> BrokenExport:
        return BrokenExport(
            f"cluster {self._cluster.name} starts at position {self._first} here, but the ledger holds "
            f"{0 if self._awaits_prune else self._held:,} entries of it: restore the earlier ones first"
        )

    def _fork(self, position: int) -> BrokenExport:
        return BrokenExport(
            f"the export forks from this ledger's chain of cluster {self._cluster.name} at or before position "
            f"{position}: restore it into an empty ledger"
        )
