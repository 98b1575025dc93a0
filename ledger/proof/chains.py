"""Reading a stored chain while trusting none of it: any column may hold anything."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

from sqlalchemy import Connection, func, select

from ledger.errors import LedgerError, excerpt
from ledger.journal import chain
from ledger.journal.chain import is_storable
from ledger.journal.clusters import UNPRUNED, Cluster
from ledger.journal.database import Database, in_slices
from ledger.journal.entries import ENTRY_ROWS
from ledger.journal.observations import PRUNE, Entry
from ledger.journal.prunings import read_pruning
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


class Start(NamedTuple):
    """The entry after which a walk begins, taken on trust."""

    position: int
    hash: bytes


def walk(connection: Connection, cluster: Cluster, start: Start | None = None) -> Iterator[Link | Problem]:
    """Each sound entry and each problem, in position order. It goes on past a problem, to show how far that reaches.

    Without a `start`, it begins at the first entry that was not pruned.
    """
    first = _first_kept(connection, cluster)
    if isinstance(first, Problem):
        yield first
        return
    texts, sound, after = _Texts(connection, cluster), True, start or first
    # What lies before a start may have raised the cluster's counts, and a prune leaves holes among the parts.
    batches, latest_at = (cluster.batches, cluster.latest_at) if after.position else (0, BEGINNING)
    expected, was_pruned = after.position + 1, False
    # After an altered row, the next may follow from its stored hash or from the hash of its content.
    previous: tuple[Any, ...] = (after.hash,)
    for row in _rows(connection, cluster, after.position, texts):
        position = row[_POSITION]
        if type(position) is not int or not expected <= position <= cluster.position:
            sound = False
            yield _stray(position, cluster)
            continue
        if position > expected:
            sound, previous = False, ()
            yield _missing(expected, position - 1)
        found, previous = _check(row, texts, cluster.name, previous)
        expected, sound = position + 1, sound and isinstance(found, Link)
        if isinstance(found, Link):
            entry = found.entry
            batches, was_pruned = max(batches, entry.batch), was_pruned or entry.type == PRUNE
            latest_at = max(latest_at, entry.at) if entry.namespace or entry.resource else latest_at
        if found:
            yield found
    if expected <= cluster.position:
        yield _missing(expected, cluster.position)
    elif sound and (cluster.position, cluster.hash) != (expected - 1, previous[0]):
        yield Problem(expected - 1, "the cluster's head does not match the last entry")
    elif sound and (cluster.batches, cluster.latest_at) != (batches, latest_at):
        yield Problem(None, "the cluster's own row does not match its entries")
    elif sound and not start:
        yield from texts.strays(may_have_holes=was_pruned)


def _first_kept(connection: Connection, cluster: Cluster) -> Start | Problem:
    pruned = {name: getattr(cluster, name) for name in UNPRUNED}
    counts = (cluster.position, cluster.parts, cluster.batches, cluster.latest_at, cluster.horizon or 0)
    numbers = (*counts, cluster.rules_version, cluster.settle, *pruned.values())
    if not (is_storable(cluster.name) and is_storable(cluster.rules) and {*map(type, numbers)} == {int}):
        return Problem(1, "the cluster's own row was altered")
    if pruned == UNPRUNED:
        return Start(0, chain.GENESIS)
    with suppress(LedgerError, TypeError, ValueError):
        if pruning := read_pruning(connection, cluster):
            return Start(pruning.position, bytes.fromhex(pruning.hash))
    return Problem(1, "the cluster's own row says that it was pruned, but no entry does")


def _rows(connection: Connection, cluster: Cluster, after: int, texts: "_Texts") -> Iterator[list[Any]]:
    query = _ROWS.where(journal.c.cluster_id == cluster.id, *[journal.c.position > after] * bool(after))
    with connection.execute(query.execution_options(yield_per=_PAGE)) as result:
        for page in result.partitions():
            texts.fetch(page)
            yield from map(list, page)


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

    def strays(self, *, may_have_holes: bool) -> Iterator[Problem]:
        """No hash covers a part that no entry names, yet the views would show part 0 for every absent value."""
        last = self._cluster.parts
        query = select(func.count(), func.min(parts.c.id), func.max(parts.c.id)).where(self._own)
        count, lowest, highest = self._connection.execute(query).one()
        in_range = not count or ({type(lowest), type(highest)} == {int} and lowest >= 1 and highest <= last)
        if not in_range or (count != last and not may_have_holes):
            yield Problem(None, "the table parts does not hold exactly the rows that the cluster's head counts")
