"""Entries as rows of the view, from which every hashed value can be read back."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from heapq import merge
from operator import itemgetter

from ledger.archive.columns import SCHEMAS, Row, as_table, rows_of
from ledger.archive.manifest import Manifest, Segment
from ledger.archive.shelf import Content, DamagedArchive, Shelf, month_of
from ledger.journal import chain
from ledger.journal.observations import EVERY_NAMESPACE, Entry
from ledger.proof.chains import Link
from ledger.store.store import Store
from ledger.store.views import read_flags

_SCHEMA = SCHEMAS["entries"]
_POSITION, _AT, _FLAGS = 0, 1, slice(-3, -1)


def segment_of(
    store: Store, shelf: Shelf, links: Sequence[Link], *, tail: bool = False
) -> tuple[Segment, dict[str, Content]]:
    """With the files that it needs."""
    first, last = links[0].entry.position, links[-1].entry.position
    flags, files, name = read_flags(store, first, last), defaultdict(list), f"{first:012}-{last:012}"
    for link in links:
        path = shelf.private(f"tail-{name}") if tail else shelf.path("entries", month_of(link.entry.at), name)
        files[path].append(_row(link, *flags[link.entry.position]))
    segment = Segment(last, links[-1].hash.hex(), max(link.entry.at for link in links), sorted(files))
    return segment, {path: Content(_SCHEMA, [as_table(_SCHEMA, rows)]) for path, rows in files.items()}


def update_flags(store: Store, shelf: Shelf, manifest: Manifest, segment: Segment) -> None:
    """A retraction or a second source can change `retracted` and `duplicate`. All else is copied from the old file."""
    for path in segment.paths:
        rows = [row for table in shelf.tables(manifest, path) for row in rows_of(table)]
        flags = read_flags(store, rows[0][_POSITION], rows[-1][_POSITION])
        updated = [
            (*row[: _FLAGS.start], *flags.get(row[_POSITION], row[_FLAGS]), row[-1])
            if row[_AT] >= store.cluster.pruned_before
            else row
            for row in rows
        ]
        if updated != rows:
            shelf.write(manifest, {path: Content(_SCHEMA, [as_table(_SCHEMA, updated)])})


def read_links(shelf: Shelf, manifest: Manifest, after: int = 0) -> Iterator[Link]:
    """In order, from the segment that follows a position, to the end of the tail. Every hash is computed again."""
    position, previous = 0, chain.GENESIS
    for segment in [*manifest.segments, *filter(None, [manifest.tail])]:
        if segment.last > after:
            try:
                files = (_rows_in(shelf, manifest, path) for path in segment.paths)
                for row in merge(*files, key=itemgetter(_POSITION)):
                    link = _link(row, previous, shelf.cluster)
                    if link is None or link.entry.position != position + 1:
                        break
                    yield link
                    position, previous = position + 1, link.hash
            except (TypeError, ValueError, LookupError):
                pass
            if (position, previous.hex()) != (segment.last, segment.hash):
                raise DamagedArchive(
                    f"the chain of cluster {shelf.cluster} in {shelf.folder.name} is broken at position {position + 1}"
                )
        position, previous = segment.last, bytes.fromhex(segment.hash)


def _rows_in(shelf: Shelf, manifest: Manifest, path: str) -> Iterator[Row]:
    for table in shelf.tables(manifest, path):
        if table.schema != _SCHEMA:
            raise shelf.damaged(path, "has other columns than the view `entries`")
        yield from rows_of(table)


def _row(link: Link, retracted: bool, duplicate: bool) -> Row:
    e, everywhere = link.entry, link.entry.namespace == EVERY_NAMESPACE
    plural, dot, group = e.resource.partition(".")
    return (
        e.position, e.at, None if everywhere else e.namespace or None, plural or None, group if dot else None,
        e.name or None, e.subresource or None, e.operation or None, e.outcome or None, e.code or None, e.actor or None,
        e.old_scopes or None, e.new_scopes or None, e.type, e.batch, e.uid or None, e.version or None,
        e.received or None, e.source_id or None, e.client or None, e.metadata or None, e.spec or None,
        e.status or None, e.detail or None, link.hash.hex(), retracted, duplicate, everywhere,
    )  # fmt: skip


def _link(row: Row, previous: bytes, cluster: str) -> Link | None:
    """None if the row's hash is not that of its values."""
    (
        position, at, namespace, plural, group, name, subresource, operation, outcome, code, actor, old_scopes,
        new_scopes, type_, batch, uid, version, received, source_id, client, metadata, spec, status, detail, *_,
    ) = row  # fmt: skip
    resource = (plural or "") + ("" if group is None else f".{group}")
    entry = Entry(
        type_, at, received or 0, source_id or "", EVERY_NAMESPACE if row[-1] else namespace or "", resource,
        name or "", subresource or "", uid or "", version or 0, operation or "", outcome or "", code or 0, actor or "",
        client or "", metadata or "", spec or "", status or "", detail or "", 0, position, batch, old_scopes or "",
        new_scopes or "",
    )  # fmt: skip
    computed = chain.link(previous, chain.digest(entry), cluster, entry)
    link = Link(entry, previous, computed)
    return link if chain.is_unambiguous(entry) and _row(link, *row[_FLAGS]) == row else None
