"""Reading a stored chain while trusting none of it: any column may hold anything."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from ledger.errors import excerpt
from ledger.journal import chain
from ledger.journal.chain import is_storable
from ledger.journal.clusters import Cluster
from ledger.journal.database import Database, in_slices
from ledger.journal.entries import ENTRY_ROWS
from ledger.journal.observations import Entry
from ledger.journal.schema import PART_COLUMNS, journal, parts
from ledger.times import BEGINNING

_PAGE = 2000
_CACHED_CHARACTERS = 16_000_000

_ROWS = ENTRY_ROWS.add_columns(journal.c.format, journal.c.hash).order_by(journal.c.position)
_NAMES = [column.name for column in _ROWS.selected_columns]
_TYPES = [column.type.python_type for column in _ROWS.selected_columns]
_PART_INDEXES = [_NAMES.index(name) for name in PART_COLUMNS]
_POSITION = _NAMES.index("position")


@dataclass(frozen=True)
class Problem:
    """Something that is not as the ledger wrote it. `position` is None where no single entry is at fault."""

    position: int | None
    message: str

    def __str__(self) -> str:
        return self.message if self.position is None else f"position {self.position}: {self.message}"


class Link(NamedTuple):
    entry: Entry
    previous: bytes
    hash: bytes


@contextmanager
def inspecting(database: Database) -> Iterator[Connection]:
    """A snapshot in which text that is not UTF-8, as SQLite can hold, is evidence rather than an error."""
    with database.reading() as connection:
        driver: Any = connection.connection.driver_connection
        if database.is_sqlite:
            driver.text_factory = partial(str, encoding="utf-8", errors="surrogateescape")
        try:
            yield connection
        finally:
            if database.is_sqlite:
                driver.text_factory = str


def walk(connection: Connection, cluster: Cluster) -> Iterator[Link | Problem]:
    """Each sound entry and each problem, in position order. It goes on past a problem, to show how far that reaches."""
    numbers = (cluster.position, cluster.parts, cluster.horizon or 0, cluster.rules_version, cluster.settle)
    if not (is_storable(cluster.name) and is_storable(cluster.rules) and {*map(type, numbers)} == {int}):
        yield Problem(1, "the cluster's own row was altered")
        return
    texts, expected, sound = _Texts(connection, cluster), 1, True
    batches, latest_at = 0, BEGINNING
    # After an altered row, the next may follow from its stored hash or from the hash of its content.
    previous: tuple[Any, ...] = (chain.GENESIS,)
    query = _ROWS.where(journal.c.cluster_id == cluster.id).execution_options(yield_per=_PAGE)
    with connection.execute(query) as result:
        for page in result.partitions():
            texts.fetch(page)
            for row in map(list, page):
                position = row[_POSITION]
                if type(position) is not int or not expected <= position <= cluster.position:
                    sound = False
                    yield _stray(position, cluster)
                    continue
                if position > expected:
                    sound, previous = False, ()
                    yield _missing(expected, position - 1)
                found, previous = _check(row, texts, cluster.name, previous)
                expected = position + 1
                if isinstance(found, Link):
                    entry = found.entry
                    batches = max(batches, entry.batch)
                    latest_at = max(latest_at, entry.at) if entry.namespace or entry.resource else latest_at
                else:
                    sound = False
                if found:
                    yield found
    if expected <= cluster.position:
        yield _missing(expected, cluster.position)
    elif sound and (cluster.position, cluster.hash) != (expected - 1, previous[0]):
        yield Problem(expected - 1, "the cluster's head does not match the last entry")
    elif sound and (cluster.batches, cluster.latest_at) != (batches, latest_at):
        yield Problem(None, "the cluster's own row does not match its entries")
    elif sound:
        yield from texts.strays()


def _check(
    row: list[Any], texts: "_Texts", cluster: str, previous: tuple[Any, ...]
) -> tuple[Link | Problem | None, tuple[Any, ...]]:
    """What a row is found to be, and the hashes from which the next may follow. With no `previous`, it may be None."""
    position, stored = row[_POSITION], row[-1]
    fallback = (stored,) if type(stored) is bytes else ()
    if (types := list(map(type, row))) != _TYPES:
        name = next(name for name, one, other in zip(_NAMES, types, _TYPES, strict=True) if one is not other)
        return Problem(position, f"its {name} is a value of the wrong type"), fallback
    if row[-2] != chain.FORMAT:
        return Problem(position, f"its format is {row[-2]}, which this ledger never wrote"), fallback
    for index in _PART_INDEXES:
        row[index] = texts.get(row[index])
        if row[index] is None:
            return Problem(position, f"its {_NAMES[index]} is missing or was altered"), fallback
    entry = Entry(*row[:-2])
    try:
        digest = chain.digest(entry)
    except UnicodeEncodeError:
        return Problem(position, "it holds text that is not UTF-8"), fallback
    if chain.evidence(entry).count("\0") != chain.SEPARATORS:
        return Problem(position, "it holds a NUL"), fallback
    if chain.fingerprint(digest) != entry.fingerprint:
        return Problem(position, "the entry was altered: its content does not match its fingerprint"), fallback
    computed = []
    for before in previous:
        computed.append(chain.link(before, digest, cluster, entry))
        if computed[-1] == stored:
            return Link(entry, before, stored), fallback
    problem = Problem(position, "the entry was altered, or is not in its own place and cluster: its hash is wrong")
    return problem if previous else None, (*fallback, *computed[:1])


def _missing(first: int, last: int) -> Problem:
    return Problem(first, "the entry is missing" + (f", and so are those up to {last}" if last > first else ""))


def _stray(position: object, cluster: Cluster) -> Problem:
    if type(position) is not int:
        return Problem(None, f"an entry has {excerpt(position)} for its position")
    return Problem(position, f"an entry is out of place in a chain whose head is at {cluster.position}")


class _Texts(dict[int, str]):
    """The shared parts that are fit to be hashed. Number 0 stands for none, and has no row."""

    def __init__(self, connection: Connection, cluster: Cluster) -> None:
        super().__init__({0: ""})
        self._connection, self._cluster, self._characters = connection, cluster, 0
        self._own = parts.c.cluster_id == cluster.id

    def fetch(self, rows: Sequence[Sequence[Any]]) -> None:
        if self._characters > _CACHED_CHARACTERS:
            self.clear()
            self[0], self._characters = "", 0
        wanted = {row[index] for row in map(tuple, rows) for index in _PART_INDEXES} - self.keys()
        for some in in_slices([number for number in wanted if type(number) is int]):
            query = select(parts.c.id, parts.c.text).where(self._own, parts.c.id.in_(some))
            for number, text in self._connection.execute(query):
                if text and is_storable(text):
                    self[number] = text
                    self._characters += len(text)

    def strays(self) -> Iterator[Problem]:
        """No hash covers a part that no entry names, yet the views would show part 0 for every absent value."""
        last = self._cluster.parts
        query = select(func.count(), func.min(parts.c.id), func.max(parts.c.id)).where(self._own)
        if tuple(self._connection.execute(query).one()) != ((last, 1, last) if last else (0, None, None)):
            yield Problem(None, "the table parts does not hold exactly the rows that the cluster's head counts")
