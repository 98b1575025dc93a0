"""Appending entries to a chain, and reading them back."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Select, bindparam, or_, select

from ledger.errors import LedgerError
from ledger.journal import chain
from ledger.journal.clusters import Cluster
from ledger.journal.database import in_slices
from ledger.journal.inserting import Insert, insert_rows
from ledger.journal.json_arrays import json_array_of
from ledger.journal.observations import REPETITIVE, Entry, Observation, without_copies
from ledger.journal.schema import PART_COLUMNS, journal, parts, select_columns

_CACHED_CHARACTERS = 4_000_000
_PAGE = 5000
_FIELDS = Observation.__struct_fields__
_SHARED = [index for index, field in enumerate(_FIELDS) if field in PART_COLUMNS]
_INLINE = {*REPETITIVE} - {*_SHARED}
_WRITTEN = ("cluster_id", "format", "hash", *_FIELDS)

# Narrow this, and hand the rows to EntryReader.entries.
ENTRY_ROWS: Select[Any] = select_columns(journal, _FIELDS)
# For a fold, which must not go by the batch or by the scope sets that were known at the time. Narrow this, and hand
# its one row to EntryReader.evidence. The drivers are much slower to fetch each value on its own.
_EVIDENCE = [journal.c[name] for name in _FIELDS[: _FIELDS.index("batch")]]
EVIDENCE_COLUMNS = select(*(json_array_of(column).label(column.name) for column in _EVIDENCE))
_DECODERS: list[Callable[[str], Any]] = [
    msgspec.json.Decoder(list[int] if column.type.python_type is int else list[str]).decode for column in _EVIDENCE
]

_AT_TIMES = select(journal.c.at, journal.c.fingerprint, journal.c.position).where(
    journal.c.cluster_id == bindparam("cluster_id"), journal.c.at.in_(bindparam("times", expanding=True))
)
_PARTS = select(parts.c.id, parts.c.text).where(
    parts.c.cluster_id == bindparam("cluster_id"), parts.c.id.in_(bindparam("ids", expanding=True))
)
_AT_POSITIONS = ENTRY_ROWS.where(
    journal.c.cluster_id == bindparam("cluster_id"), journal.c.position.in_(bindparam("positions", expanding=True))
)


def find_stored(connection: Connection, cluster: Cluster, sealed: Iterable[Observation]) -> dict[tuple[int, int], int]:
    """The positions of the entries at these observations' times, by time and fingerprint."""
    times = sorted({observation.at for observation in sealed if observation.at <= cluster.latest_at})
    return {
        (at, fingerprint): position
        for some in in_slices(times)
        for at, fingerprint, position in connection.execute(_AT_TIMES, {"cluster_id": cluster.id, "times": some}).all()
    }


def find_positions(
    connection: Connection,
    cluster: Cluster,
    *,
    resource: str | None = None,
    actor: str | None = None,
    since: int | None = None,
    until: int | None = None,
    among: Sequence[int] | None = None,
    **equal: str | int | None,
) -> list[int]:
    """In order. A filter that is None keeps every entry, and a `resource` needs no group."""
    c = journal.c
    wanted: list[Any] = [c[column] == value for column, value in equal.items() if value is not None]
    if resource is not None:
        wanted.append(or_(c.resource == resource, c.resource.startswith(f"{resource}.", autoescape=True)))
    if actor is not None:
        wanted.append(c.actor.in_(select(parts.c.id).where(parts.c.cluster_id == cluster.id, parts.c.text == actor)))
    if since is not None:
        wanted.append(c.at >= since)
    if until is not None:
        wanted.append(c.at <= until)
    query = select(c.position).where(c.cluster_id == cluster.id, c.position + 0 > cluster.pruned_position, *wanted)
    queries = [query] if among is None else [query.where(c.position.in_(some)) for some in in_slices(among)]
    return sorted(position for query in queries for position in connection.execute(query).scalars())


def stored_hash(connection: Connection, cluster: Cluster, position: int) -> bytes | None:
    query = select(journal.c.hash).where(journal.c.cluster_id == cluster.id, journal.c.position == position)
    return connection.execute(query).scalar() if position else chain.GENESIS


def append_entries(connection: Connection, cluster: Cluster, entries: Sequence[Entry]) -> None:
    """Give the ledger's own entries their positions after the locked head, which the caller saves."""
    for position, entry in enumerate(entries, cluster.position + 1):
        entry.position = position
    EntryWriter().append(connection, cluster, entries, list(map(chain.seal, entries)))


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
        self,
        connection: Connection,
        cluster: Cluster,
        entries: Sequence[Entry],
        digests: Sequence[bytes],
        insert: Insert = insert_rows,
    ) -> None:
        """The entries' positions must follow the locked head's, which this advances and the caller saves."""
        cluster.hash = self.insert(connection, cluster, cluster.hash, entries, digests, insert)
        cluster.position += len(entries)
        cluster.latest_at = max(
            [cluster.latest_at, *(entry.at for entry in entries if entry.namespace or entry.resource)]
        )

    def insert(
        self,
        connection: Connection,
        cluster: Cluster,
        head: bytes,
        entries: Sequence[Entry],
        digests: Sequence[bytes],
        insert: Insert = insert_rows,
    ) -> bytes:
        """Store entries that follow the one whose hash is `head`, and give the last one's hash."""
        ids, name = self._ids, cluster.name
        ids.last = cluster.parts
        rows = []
        for e, digest in zip(entries, digests, strict=True):
            head = chain.link(head, digest, name, e)
            # SQLite's driver would look for an adapter for each `bytes`.
            rows.append((
                cluster.id, chain.FORMAT, bytearray(head), e.type, e.at, e.received, e.source_id, e.namespace,
                e.resource, e.name, e.subresource, e.uid, e.version, e.operation, e.outcome, e.code, ids[e.actor],
                ids[e.client], ids[e.metadata], ids[e.spec], ids[e.status], ids[e.detail], e.fingerprint, e.position,
                e.batch, ids[e.old_scopes], ids[e.new_scopes],
            ))  # fmt: skip
        # All at once: a thread that began sooner would compete for a core with the process that parses.
        insert(connection, journal, _WRITTEN, rows)
        insert(connection, parts, ("cluster_id", "id", "text"), [(cluster.id, *part) for part in ids.new])
        ids.new.clear()
        cluster.parts = ids.last
        return head


class EntryReader:
    """Reads one cluster's entries, with their shared parts filled in."""

    def __init__(self, cluster_id: int) -> None:
        self.cluster_id = cluster_id
        self._texts = {0: ""}
        self._characters = 0

    def entries(self, connection: Connection, rows: Sequence[Sequence[Any]]) -> list[Entry]:
        """The rows start with the columns of ENTRY_ROWS."""
        return self._from_columns(connection, list(zip(*rows, strict=True))) if rows else []

    def evidence(self, connection: Connection, row: Sequence[str]) -> list[Entry]:
        """The row is that of EVIDENCE_COLUMNS."""
        try:
            columns = enumerate([decode(text) for decode, text in zip(_DECODERS, row, strict=True)])
        except msgspec.DecodeError:
            raise LedgerError("an entry in the database is damaged: run `ledger verify`") from None
        return self._from_columns(connection, [without_copies(one) if n in _INLINE else one for n, one in columns])

    def _from_columns(self, connection: Connection, columns: list[Iterable[Any]]) -> list[Entry]:
        """Column by column, every loop runs in C."""
        shared = [index for index in _SHARED if index < len(columns)]
        self._fetch_parts(connection, set().union(*(columns[index] for index in shared)))
        for index in shared:
            columns[index] = map(self._texts.__getitem__, columns[index])
        return list(map(Entry, *columns[: len(_FIELDS)]))

    def at_positions(self, connection: Connection, positions: Sequence[int]) -> list[Entry]:
        pages = (
            connection.execute(_AT_POSITIONS, {"cluster_id": self.cluster_id, "positions": some}).all()
            for some in in_slices(sorted(positions))
        )
        return sorted((entry for rows in pages for entry in self.entries(connection, rows)), key=lambda e: e.position)

    def stream(self, connection: Connection, *, after: int = 0) -> Iterator[Entry]:
        """In position order and bounded memory."""
        query = ENTRY_ROWS.where(journal.c.cluster_id == self.cluster_id).order_by(journal.c.position)
        while page := connection.execute(query.where(journal.c.position > after).limit(_PAGE)).all():
            yield from self.entries(connection, page)
            after = page[-1].position

    def _fetch_parts(self, connection: Connection, wanted: set[int]) -> None:
        if self._characters > _CACHED_CHARACTERS:
            self._texts, self._characters = {0: ""}, 0
        for some in in_slices(list(wanted.difference(self._texts))):
            found = dict(connection.execute(_PARTS, {"cluster_id": self.cluster_id, "ids": some}).all())
            if len(found) < len(some):
                raise LedgerError("part of an entry is missing from the database: run `ledger verify`")
            self._texts |= found
            self._characters += sum(map(len, found.values()))
