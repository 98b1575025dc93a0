"""An archive's entries put back into a ledger, with the same hashes."""

from collections.abc import Iterator

from ledger.archive.checking import check_chain
from ledger.archive.entries import read_links
from ledger.archive.folder import Folder
from ledger.archive.manifest import Manifest
from ledger.archive.shelf import Shelf, shelves_in
from ledger.errors import LedgerError, excerpt
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.journal.observations import Entry, size_of
from ledger.proof.chains import Link
from ledger.proof.exports import line_of
from ledger.proof.restoring import Continuation, Restored
from ledger.quota.rules import Rules
from ledger.recording.beside import clear_up
from ledger.recording.rebuilding import Progress
from ledger.recording.reopening import reopen
from ledger.store.store import Store


def manifests_in(location: str, cluster: str | None) -> list[tuple[Shelf, Manifest]]:
    """Of the named cluster or of all, where they have entries."""
    shelves = shelves_in(folder := Folder(location))
    if not shelves:
        raise LedgerError(f"{folder.name} is no archive: `ledger archive` has written nothing there")
    if cluster is not None and cluster not in shelves:
        raise LedgerError(f"{folder.name} has no cluster {excerpt(cluster)} (it has: {', '.join(shelves)})")
    read = ((shelf, shelf.read_manifest()) for name, shelf in shelves.items() if cluster in (None, name))
    if found := [(shelf, manifest) for shelf, manifest in read if manifest and manifest.segments]:
        return found
    raise LedgerError(f"{folder.name} holds no entries yet")


def restore_cluster(
    database: Database, shelf: Shelf, manifest: Manifest, rules: Rules | None, settle: int | None, progress: Progress
) -> Restored:
    """All of it, or nothing. `progress` is told how many entries were read or folded, and the time of the last read."""
    reached = 0

    def links() -> Iterator[Link]:
        nonlocal reached
        for link in read_links(shelf, manifest):
            if link.entry.position % 1000 == 0:
                progress(link.entry.position, reached := link.entry.at)
            yield link

    def entries() -> Iterator[Entry]:
        return (link.entry for link in links())

    def folding(done: int, _total: int) -> None:
        progress(done, reached)

    with database.reading() as connection:
        head = next((found for found in find_clusters(connection) if found.name == shelf.cluster), None)
        if head and head.position >= manifest.position:
            check_chain(Store(connection, head), shelf, manifest)
    if head and head.position >= manifest.position:
        added = reopen(database, head.name, entries(), rules, folding) if head.pruned_position else 0
        clear_up(database, head.name)
        return Restored(head.name, added, manifest.position - added, head.position, head.hash.hex())
    with database.writing() as connection:
        continuation = None
        for link in links():
            line = line_of(shelf.cluster, link)
            continuation = continuation or Continuation(connection, line)
            continuation.take(line, size_of(link.entry))
        assert continuation is not None
        restored = continuation.finish(manifest.end, rules, settle, folding)
    if head and head.pruned_position:
        reopen(database, head.name, entries(), rules, folding)
    return restored
