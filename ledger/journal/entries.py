"""Appending entries to a chain, and reading them back."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from sqlalchemy import Connection, Select, bindparam, select

from ledger.errors import LedgerError
from ledger.journal import chain
from ledger.journal.clusters import Cluster
from ledger.journal.database import in_slices, insert_rows
from ledger.journal.observations import CLUSTER_WIDE, EVERY_NAMESPACE, LONGEST_NAME, Entry, Observation
from ledger.journal.schema import journal, parts

_CACHED_CHARACTERS = 16_000_000
_PAGE = 5000
_FREE_TEXT = ("source_id", "namespace", "resource", "name", "subresource", "uid", "actor")

# Narrow this, and hand the rows to EntryReader.entries.
ENTRY_ROWS: Select[Any] = select(*(journal.c[field] for field in Observation.__struct_fields__))

_AT_TIMES = select(journal.c.at, journal.c.fingerprint, journal.c.position).where(
    journal.c.cluster_id == bindparam("cluster_id"), journal.c.at.in_(bindparam("times", expanding=True))
)
_PARTS = select(parts.c.id, parts.c.text).where(
    parts.c.cluster_id == bindparam("cluster_id"), parts.c.id.in_(bindparam("ids", expanding=True))
)
_AT_POSITIONS = ENTRY_ROWS.where(
    journal.c.cluster_id == bindparam("cluster_id"), journal.c.position.in_(bindparam("positions", expanding=True))
)


def seal(observation: Observation) -> bytes:
    """Make an observation fit to store, set its fingerprint, and return the digest of its evidence."""
    # A refused request can name anything, and neither database can index or hold everything.
    names = f"{observation.namespace}{observation.resource}{observation.name}{observation.subresource}"
    if len(names) > LONGEST_NAME or "\0" in f"{names}{observation.source_id}{observation.uid}{observation.actor}":
        for field in _FREE_TEXT:
            setattr(observation, field, getattr(observation, field).replace("\0", "\ufffd")[:LONGEST_NAME])
    if observation.namespace == EVERY_NAMESPACE and observation.outcome in ("denied", "failed"):
        observation.namespace = CLUSTER_WIDE
    digest = chain.digest(observation)
    observation.fingerprint = chain.fingerprint(digest)
    return digest


def find_stored(connection: Connection, cluster: Cluster, sealed: Iterable[Observation]) -> dict[tuple[int, int], int]:
    """The positions of the entries at these observations' times, by time and fingerprint."""
    times = sorted({observation.at for observation in sealed if observation.at <= cluster.latest_at})
    return {
        (at, fingerprint): position
        for some in in_slices(times)
        for at, fingerprint, position in connection.execute(_AT_TIMES, {"cluster_id": cluster.id, "times": some}).all()
    }


class _PartIds(dict[str, int]):
    """Numbers each text on first sight. A text that has left the cache is stored again, which costs only space."""

    def __init__(self) -> None:
        self.last = self.characters = 0
        self.new: list[tuple[int, str]] = []

    def __missing__(self, text: str) -> int:
        if not text:
            self[text] = 0
            return 0
        self.characters += len(text)
        if self.characters > _CACHED_CHARACTERS:
            self.clear()
            self.characters = 0
        self.last = self[text] = self.last + 1
        self.new.append((self.last, text))
        return self.last


class EntryWriter:
    """Appends to one cluster's chain. Its cache is void after a rollback."""

    def __init__(self) -> None:
        self._ids = _PartIds()

    def append(
        self, connection: Connection, cluster: Cluster, entries: Sequence[Entry], digests: Sequence[bytes]
    ) -> None:
        """The entries' positions must follow the locked head's, which this advances and the caller saves."""
        ids, head, rows = self._ids, cluster.hash, []
        ids.last = cluster.parts
        for e, digest in zip(entries, digests, strict=True):
            head = chain.link(head, digest, cluster.name, e)
            rows.append((
                cluster.id, e.position, chain.FORMAT, e.batch, e.type, e.at, e.received, e.source_id, e.namespace,
                e.resource, e.name, e.subresource, e.uid, e.version, e.operation, e.outcome, e.code, ids[e.actor],
                ids[e.client], ids[e.metadata], ids[e.spec], ids[e.status], ids[e.detail], ids[e.old_scopes],
                ids[e.new_scopes], e.fingerprint, head,
            ))  # fmt: skip
        insert_rows(connection, parts, [(cluster.id, *part) for part in ids.new])
        insert_rows(connection, journal, rows)
        ids.new.clear()
        cluster.position, cluster.hash, cluster.parts = cluster.position + len(rows), head, ids.last
        cluster.latest_at = max(
            [cluster.latest_at, *(entry.at for entry in entries if entry.namespace or entry.resource)]
        )


class EntryReader:
    """Reads one cluster's entries, with their shared parts filled in."""

    def __init__(self, cluster_id: int) -> None:
        self.cluster_id = cluster_id
        self._texts = {0: ""}
        self._characters = 0

    def entries(self, connection: Connection, rows: Sequence[Sequence[Any]]) -> list[Entry]:
        """The rows start with the columns of ENTRY_ROWS."""
        try:
            return self._assemble(rows)
        except KeyError:
            self._fetch_parts(connection, {part for row in rows for part in (*row[13:19], *row[22:24])})
            return self._assemble(rows)

    def at_positions(self, connection: Connection, positions: Sequence[int]) -> list[Entry]:
        pages = (
            connection.execute(_AT_POSITIONS, {"cluster_id": self.cluster_id, "positions": some}).all()
            for some in in_slices(sorted(positions))
        )
        return sorted((entry for rows in pages for entry in self.entries(connection, rows)), key=lambda e: e.position)

    def stream(self, connection: Connection, *conditions: Any, after: int = 0) -> Iterator[Entry]:
        """The entries that meet the conditions, in position order and bounded memory."""
        query = ENTRY_ROWS.where(journal.c.cluster_id == self.cluster_id, *conditions).order_by(journal.c.position)
        while page := connection.execute(query.where(journal.c.position > after).limit(_PAGE)).all():
            yield from self.entries(connection, page)
            after = page[-1].position

    def _assemble(self, rows: Sequence[Sequence[Any]]) -> list[Entry]:
        text = self._texts
        return [
            Entry(*r[:13], text[r[13]], text[r[14]], text[r[15]], text[r[16]], text[r[17]], text[r[18]],  # type: ignore[call-arg]
                  r[19], r[20], r[21], text[r[22]], text[r[23]])
            for r in map(tuple, rows)
        ]  # fmt: skip

    def _fetch_parts(self, connection: Connection, wanted: set[int]) -> None:
        if self._characters > _CACHED_CHARACTERS:
            self._texts, self._characters = {0: ""}, 0
        for some in in_slices([part for part in wanted if part not in self._texts]):
            found = dict(connection.execute(_PARTS, {"cluster_id": self.cluster_id, "ids": some}).all())
            if len(found) < len(some):
                raise LedgerError("part of an entry is missing from the database: run `ledger verify`")
            self._texts |= found
            self._characters += sum(map(len, found.values()))
