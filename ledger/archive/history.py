"""The views that are worked out from the entries, cut into slices of time so that a file seldom has to change."""

import tempfile
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from functools import cached_property, lru_cache
from typing import Any

from ledger.archive.columns import SCHEMAS, Row, as_table, plain_rows, rows_of
from ledger.archive.manifest import Manifest, Posted
from ledger.archive.shelf import Content, Shelf, month_of
from ledger.archive.spool import Spool
from ledger.books.cluster import ClusterBooks
from ledger.store.views import read_view
from ledger.times import BEGINNING, DAY, FOREVER, from_datetime, to_datetime

VIEWS = tuple(view for view in SCHEMAS if view != "entries")
_FILES_AT_ONCE = 100


def write_view(
    books: ClusterBooks, shelf: Shelf, manifest: Manifest, view: str, counted: Callable[[int], None]
) -> None:
    """Up to the manifest's last bound. Of the pruned past, the archive's own rows are kept."""
    slices = _KINDS[view](books, shelf, manifest, view)
    with tempfile.TemporaryFile() as file:
        spool = Spool(file)
        for count, (start, row) in enumerate(slices.rows()):
            spool.add(slices.path(start), row)
            if count % 10_000 == 0:
                counted(count)
        digests = dict.fromkeys(slices.open_paths, "0") | spool.digests()
        changed = [
            path
            for path in sorted(digests)
            if path not in manifest.files or manifest.files[path].digest != digests[path]
        ]
        for first in range(0, len(changed), _FILES_AT_ONCE):
            some, schema = changed[first : first + _FILES_AT_ONCE], slices.schema
            tables = {path: (as_table(schema, rows) for rows in spool.pages(path)) for path in some}
            shelf.write(manifest, {path: Content(schema, tables[path], digests[path]) for path in some})


class _Moments:
    """A view whose rows each belong to one moment. A slice begins with a month, or where an earlier run ended."""

    def __init__(self, books: ClusterBooks, shelf: Shelf, manifest: Manifest, view: str) -> None:
        self.books, self.shelf, self.manifest, self.view, self.schema = books, shelf, manifest, view, SCHEMAS[view]
        self.cut, self.before = books.cluster.pruned_before, manifest.bounds[-1]
        self.column = self.schema.get_field_index
        self.path = lru_cache(maxsize=None)(self._path)

    def rows(self) -> Iterator[tuple[int, Row]]:
        """Each with the start of its slice."""
        for row in self.archived(self.open_paths[:1] if self.cut > BEGINNING else ()):
            yield from self.within(row, BEGINNING, self.cut)
        for row in self.in_the_ledger():
            yield from self.within(row, self.cut, self.before)

    def within(self, row: Row, since: int, until: int) -> Iterator[tuple[int, Row]]:
        at = row[self._at]
        if since <= (at := BEGINNING if at is None else at) < until:
            yield self.start(at), row

    @cached_property
    def _at(self) -> int:
        return int(self.column("at"))

    def start(self, at: int) -> int:
        index = bisect_right(self.manifest.bounds, at)
        return max(_month_around(at // DAY)[0], self.manifest.bounds[index - 1] if index else BEGINNING)

    def _path(self, start: int) -> str:
        moment = to_datetime(start)
        return self.shelf.path(self.view, month_of(start), f"from-{moment:%dT%H%M%S-%f}")

    @cached_property
    def paths(self) -> list[str]:
        """The files that it has, oldest first."""
        return sorted(path for path in self.manifest.files if path.startswith(f"{self.view}/"))

    @cached_property
    def open_paths(self) -> list[str]:
        """Those that don't lie wholly in the pruned past."""
        return [path for path in self.paths if path >= self.path(self.start(self.cut))]

    def archived(self, paths: Iterable[str]) -> Iterator[Row]:
        return (row for path in paths for table in self.shelf.tables(self.manifest, path) for row in rows_of(table))

    def in_the_ledger(self) -> Iterator[Row]:
        pages = read_view(self.books.store, self.view, self.schema.names)
        return (row for page in pages for row in plain_rows(self.schema, page))


class _Postings(_Moments):
    """A replay or late evidence can change what a pruned ledger opens with. The difference is posted at the cut."""

    def rows(self) -> Iterator[tuple[int, Row]]:
        self._difference = Counter[tuple[str, str, str]]()
        yield from super().rows()
        self._difference.subtract(self._archived_before_the_cut())
        for key, nanos in self._difference.items():
            if nanos:
                row = (*key, f"{Decimal(f'{nanos}e-9'):.9f}", self.cut, self.books.cluster.pruned_by, None, None)
                yield from self.within(row, self.cut, self.before)

    def in_the_ledger(self) -> Iterator[Row]:
        for row in super().in_the_ledger():
            if self._is_before(row, self.cut):
                self._difference[row[:3]] += _nanos(row[3])
            yield row

    def _archived_before_the_cut(self) -> Counter[tuple[str, str, str]]:
        """The manifest keeps a running total, so that only the files since the last prune are read."""
        posted = self.manifest.posted.get(self.view, Posted())
        posted = posted if posted.before <= self.cut else Posted()
        totals, first, last = (
            Counter(dict(posted.totals)),
            *(self.path(self.start(at)) for at in (posted.before, self.cut)),
        )
        for row in self.archived(path for path in self.paths if first <= path <= last and posted.before < self.cut):
            if self._is_before(row, self.cut) and not self._is_before(row, posted.before):
                totals[row[:3]] += _nanos(row[3])
        self.manifest.posted[self.view] = Posted(self.cut, sorted(item for item in totals.items() if item[1]))
        return totals

    def _is_before(self, row: Row, moment: int) -> bool:
        return bool((BEGINNING if row[self._at] is None else row[self._at]) < moment)


class _Periods(_Moments):
    """A row that lasts beyond its slice is cut there, and goes on in the next."""

    def within(self, row: Row, since: int, until: int) -> Iterator[tuple[int, Row]]:
        first, last, closer = self._columns
        began, ended = BEGINNING if row[first] is None else row[first], FOREVER if row[last] is None else row[last]
        at, bounds = max(began, since), self.manifest.bounds
        while at < until and (at < ended or at == began):
            # An object may be years older than the record, and those months get no files.
            next_month = _month_around(max(at // DAY, self._first_day))[1]
            end = min(ended, until, next_month, bounds[bisect_right(bounds, at)])
            piece: Any = row
            if (at, end) != (began, ended):
                piece = list(row)
                piece[first], piece[last] = None if at == BEGINNING else at, end
                if end < ended and closer >= 0:
                    piece[closer] = None
            yield self.start(at), piece
            at = end if end > at else FOREVER

    @cached_property
    def _columns(self) -> tuple[int, int, int]:
        return self.column("since"), self.column("until"), self.column("closed_by")

    @cached_property
    def _first_day(self) -> int:
        beginning = self.books.coverage.beginning
        return (self.books.cluster.present if beginning is None else beginning) // DAY


class _Findings(_Moments):
    """These are few, and change for as long as they last. Each stays one row, in the one file of its month."""

    def rows(self) -> Iterator[tuple[int, Row]]:
        kept = {row[0]: row for row in self.archived(self.paths if self.cut > BEGINNING else ()) if self.is_closed(row)}
        for row in (kept | {row[0]: row for row in self.in_the_ledger()}).values():
            if (at := self.time_of(row)) is not None:
                yield _month_around(at // DAY)[0], row

    def is_closed(self, row: Row) -> bool:
        """Whether it may have left the ledger by being pruned. Any other was undone."""
        until = row[self.column("until")]
        return until is not None and bool(until < self.cut)

    def time_of(self, row: Row) -> int | None:
        since = int(row[self.column("since")])
        return since if since < self.before else None

    @cached_property
    def open_paths(self) -> list[str]:
        return self.paths


class _Batches(_Findings):
    """All of them, since old history may have been recorded today."""

    def is_closed(self, row: Row) -> bool:
        return True

    def time_of(self, row: Row) -> int | None:
        return int(row[self.column("recorded_at")])


_KINDS = {
    "postings": _Postings,
    "shared_postings": _Postings,
    "charges": _Periods,
    "denials": _Moments,
    "findings": _Findings,
    "gaps": _Periods,
    "batches": _Batches,
}


@lru_cache(maxsize=4096)
def _month_around(day: int) -> tuple[int, int]:
    start = to_datetime(day * DAY).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    following = to_datetime(from_datetime(start) + 31 * DAY).replace(day=1)
    return from_datetime(start), from_datetime(following)


def _nanos(amount: str | None) -> int:
    return int(amount.replace(".", "")) if amount else 0
