"""Bringing a cluster's part of an archive up to a moment."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ledger.archive.checking import changed_since, check_chain, source_of
from ledger.archive.entries import segment_of, update_flags
from ledger.archive.folder import Folder
from ledger.archive.history import VIEWS, write_view
from ledger.archive.manifest import FORMAT, Manifest
from ledger.archive.shelf import Shelf
from ledger.books.cluster import ClusterBooks
from ledger.errors import LedgerError
from ledger.fold.state import TWIN_WINDOW
from ledger.journal.clusters import Cluster, read_cluster
from ledger.journal.database import Database
from ledger.journal.long_work import alone
from ledger.journal.observations import BOOKKEEPING, CHUNK, RETRACTION, size_of
from ledger.journal.prunings import identity_of
from ledger.proof.chains import Link, Problem, Start, inspecting, walk
from ledger.proof.exports import end_of
from ledger.store.chain import bookkeeping, last_position_before
from ledger.store.store import Store
from ledger.store.voiding import last_bearing_on
from ledger.times import Moment

_ENTRIES_A_SEGMENT, _CHARACTERS_A_SEGMENT = 50_000, 48_000_000

Progress = Callable[[str, int], None]
"""Called with a view's name, and how many of its rows have been read."""


@dataclass(frozen=True)
class Archived:
    """The archive holds the history before `before`, and the chain up to `position`. This run added `entries`."""

    cluster: str
    archive: str
    before: Moment
    position: int
    hash: str
    entries: int
    files_written: int


def archive(database: Database, cluster: Cluster, folder: Folder, before: int, progress: Progress) -> Archived:
    """It only reads the ledger, and all from one snapshot."""
    with alone(database, cluster), inspecting(database) as connection:
        books, shelf = (
            ClusterBooks.through(connection, read_cluster(connection, cluster.name)),
            Shelf(folder, cluster.name),
        )
        store, head, end = books.store, books.cluster, end_of(connection, books.cluster)
        manifest = shelf.read_manifest() or _start(
            shelf, Manifest(FORMAT, head.name, identity_of(connection, head), end)
        )
        check_chain(store, shelf, manifest)
        if manifest.source and manifest.source.position > head.position:
            raise LedgerError(
                f"cluster {head.name} was archived to {folder.name} by a ledger that holds more of it than this one: "
                "archive it from there, and name this ledger's own clusters with --cluster"
            )
        shelf.recover(manifest)
        held, files, changed = manifest.position, dict(manifest.files), changed_since(store, manifest)

        for segment in manifest.segments:
            if segment.last > head.pruned_position and segment.latest + TWIN_WINDOW >= changed:
                update_flags(store, shelf, manifest, segment)
        # A restore of the archive alone must not count what was retracted since.
        last = last_bearing_on(bookkeeping(store, (CHUNK, RETRACTION)), max(last_position_before(store, before), held))
        _append_entries(store, shelf, manifest, last, progress)

        # What stands at the horizon is no forecast.
        bound = max([min(before, books.delivered_until + 1), *manifest.bounds])
        if (bound, source_of(store)) != (manifest.before, manifest.source):
            manifest.bounds, manifest.source = sorted({*manifest.bounds, bound}), None
            for view in VIEWS:
                write_view(books, shelf, manifest, view, partial(progress, view))
        manifest.before, manifest.source, manifest.end = bound, source_of(store), end
        manifest.asked_before = max(before, manifest.asked_before)
        shelf.save(manifest)
        shelf.clear_up(manifest)
    written = sum(path.endswith(".parquet") and files.get(path) != file for path, file in manifest.files.items())
    return Archived(
        head.name, folder.name, bound, manifest.position, manifest.hash.hex(), manifest.position - held, written
    )


def _start(shelf: Shelf, manifest: Manifest) -> Manifest:
    if stray := next(iter(shelf.in_the_views()), None):
        raise shelf.damaged(stray, "is in no manifest: put the manifest back, or archive to another place")
    return manifest


def _append_entries(store: Store, shelf: Shelf, manifest: Manifest, last: int, progress: Progress) -> None:
    """Up to the position `last`. Each segment counts once it is written, so a run that is killed loses little."""
    if last <= manifest.position:
        return
    links, size, held = list[Link](), 0, manifest.position
    for link in walk(store.connection, store.cluster, Start(held, manifest.hash)):
        if isinstance(link, Problem):
            raise LedgerError(f"the archive stopped, as cluster {store.cluster.name} fails `ledger verify` ({link})")
        links.append(link)
        entry = link.entry
        size += size_of(entry)
        is_full = len(links) >= _ENTRIES_A_SEGMENT or size >= _CHARACTERS_A_SEGMENT
        # A restore can end only where a chunk does.
        if entry.type in BOOKKEEPING and (is_full or entry.position >= last):
            count = last - manifest.position
            _extend(store, shelf, manifest, links[:count], links[count:])
            progress("entries", manifest.position - held)
            if entry.position >= last:
                return
            links, size = [], 0


def _extend(store: Store, shelf: Shelf, manifest: Manifest, links: list[Link], rest: list[Link]) -> None:
    """The segment and its tail come into force together, or not at all."""
    segment, contents = segment_of(store, shelf, links)
    tail, more = segment_of(store, shelf, rest, tail=True) if rest else (None, {})
    shelf.write(manifest, contents | more)
    for path in manifest.tail.paths if manifest.tail else ():
        del manifest.files[path]
    manifest.segments, manifest.tail = [*manifest.segments, segment], tail
    shelf.save(manifest)
