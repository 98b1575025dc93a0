"""Whether an archive is that of a ledger's chain, is up to date with it, and is as it was written."""

import shlex
from collections.abc import Collection, Iterator

from ledger.archive.columns import SCHEMAS
from ledger.archive.entries import read_links
from ledger.archive.folder import Folder
from ledger.archive.manifest import Manifest, Source
from ledger.archive.shelf import DamagedArchive, Shelf, month_of, shelves_in
from ledger.errors import LedgerError
from ledger.journal.prunings import hash_at, identity_of, read_pruning
from ledger.proof.chains import Link, Problem
from ledger.store.chain import earliest_after
from ledger.store.store import Store
from ledger.store.voiding import tally_voided
from ledger.times import BEGINNING, format_time


def check_chain(store: Store, shelf: Shelf, manifest: Manifest) -> None:
    """The archive's entries must be the first ones of the ledger's chain, and include all that were pruned."""
    connection, cluster, name = store.journal, store.cluster, shelf.folder.name
    if manifest.identity == identity_of(connection, cluster):
        pruning = read_pruning(connection, cluster)
        if pruning and manifest.position < pruning.position:
            raise DamagedArchive(f"{name} lacks entries that this ledger has dropped: {pruning.describe(cluster.name)}")
        if manifest.position > cluster.position:
            raise DamagedArchive(
                f"{name} holds more of cluster {cluster.name} than this ledger, which ends at position "
                f"{cluster.position}: if the ledger comes from a backup, "
                f"run `ledger import {shlex.quote(name)} --cluster {shlex.quote(cluster.name)}`"
            )
        if hash_at(connection, cluster, manifest.position) == manifest.hash:
            return
    raise DamagedArchive(f"{name} holds a different chain under the name of cluster {cluster.name}")


def source_of(store: Store) -> Source:
    cluster = store.cluster
    settings = (cluster.rules, cluster.rules_version, cluster.settle, cluster.projection_version, *tally_voided(store))
    return Source(cluster.position, cluster.hash.hex(), " ".join(map(str, settings)), cluster.pruned_position)


def changed_since(store: Store, manifest: Manifest) -> int:
    """The earliest time of which the ledger may now say something else than when it was archived."""
    source = manifest.source
    if source is None or source.settings != source_of(store).settings:
        return BEGINNING
    # The views of the pruned past were left as they were, and it has come back.
    if store.cluster.pruned_position < source.pruned_position:
        return BEGINNING
    if hash_at(store.journal, store.cluster, source.position) != bytes.fromhex(source.hash):
        return BEGINNING
    return earliest_after(store, source.position)


def check_before_pruning(folder: Folder, store: Store, cut: int) -> int:
    """Returns the last position that the archive is seen to hold. What was pruned earlier need only be there."""
    shelf, cluster = Shelf(folder, store.cluster.name), store.cluster
    manifest = shelf.read_manifest()
    if manifest:
        check_chain(store, shelf, manifest)
    if manifest is None or manifest.before < cut:
        held = f"its history only up to {format_time(manifest.before)}" if manifest else "nothing of it"
        raise _archive_first(shelf, cut, f"holds {held}")
    if manifest.pending or changed_since(store, manifest) < cut:
        raise _archive_first(shelf, cut, "is not up to date with the ledger")
    sizes, since = shelf.in_the_views(), f"month={month_of(cluster.pruned_before)}"
    for path, file in manifest.files.items():
        if sizes.get(path) != file.size or path.split("/")[2] >= since:
            shelf.read(manifest, path)
    for _ in read_links(shelf, manifest, after=cluster.pruned_position):
        pass
    return manifest.position


def _archive_first(shelf: Shelf, cut: int, fault: str) -> LedgerError:
    name, cluster = shelf.folder.name, shelf.cluster
    return LedgerError(
        f"cluster {cluster} was not pruned, as {name} {fault}: "
        f"run `ledger archive {shlex.quote(name)} --before {format_time(cut)} --cluster {shlex.quote(cluster)}` first"
    )


class Inspection:
    """An archive as `verify` sees it. Its manifests are read at once, so that no snapshot that follows is older."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._shelves = folder, shelves_in(folder)
        self._sizes = {path: size for view in SCHEMAS for path, size in folder.sizes(view).items()}
        if not self._shelves and not self._sizes:
            raise LedgerError(f"{folder.name} is no archive: `ledger archive` has written nothing there")

    def walk(self, store: Store) -> Iterator[Link | Problem]:
        shelf = self._shelves.get(store.cluster.name) or Shelf(self._folder, store.cluster.name)
        try:
            manifest = shelf.read_manifest()
            if manifest is None:
                if store.cluster.pruned_position or shelf.in_the_views():
                    raise shelf.damaged(shelf.manifest_path, "is missing")
                return
            check_chain(store, shelf, manifest)
            if faults := list(self._faults(shelf, manifest)):
                yield from self._blame(shelf, faults)
                return
            for link in read_links(shelf, manifest):
                position = link.entry.position
                if position in (1, store.cluster.pruned_position):
                    _check_link(store, shelf, link)
                if position <= manifest.position:
                    yield link
        except DamagedArchive as fault:
            yield from self._blame(shelf, [fault])

    def check_the_rest(self, walked: Collection[str]) -> Iterator[Problem]:
        """The files of other ledgers' clusters, and those of no cluster."""
        for shelf in (shelf for name, shelf in self._shelves.items() if name not in walked):
            try:
                manifest = shelf.read_manifest()
                faults = list(self._faults(shelf, manifest)) if manifest else []
            except DamagedArchive as fault:
                faults = [fault]
            yield from self._blame(shelf, faults) if faults else ()
        known = {shelf.partition for shelf in self._shelves.values()}
        for path in sorted(self._sizes):
            if path.split("/")[1] not in known:
                yield Problem(None, f"{self._folder.name}/{path} was added: no manifest lists it")

    def _faults(self, shelf: Shelf, manifest: Manifest) -> Iterator[DamagedArchive]:
        for path in sorted(self._sizes.keys() - manifest.files.keys() - manifest.pending.keys()):
            if path.split("/")[1] == shelf.partition:
                yield shelf.damaged(path, "was added")
        for path in sorted(manifest.files.keys() | (manifest.pending.keys() & self._sizes.keys())):
            try:
                shelf.read(manifest, path)
            except DamagedArchive as fault:
                yield fault

    def _blame(self, shelf: Shelf, faults: list[DamagedArchive]) -> Iterator[Problem]:
        if shelf.has_changed():
            raise LedgerError(f"cluster {shelf.cluster} was archived while it was being verified: try again")
        return (Problem(None, str(fault)) for fault in faults)


def _check_link(store: Store, shelf: Shelf, link: Link) -> None:
    """The prune's own account of where the chain began, and of where it was cut."""
    connection, cluster, position = store.journal, store.cluster, link.entry.position
    stated = (
        bytes.fromhex(identity_of(connection, cluster)) if position == 1 else hash_at(connection, cluster, position)
    )
    if link.hash != stated:
        raise DamagedArchive(f"{shelf.folder.name} has another entry at position {position} than the ledger had")
