"""Closing the books on old history."""

import os
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from ledger.archive.location import naming_the_extra
from ledger.errors import DatabaseError, LedgerError
from ledger.journal.clusters import Cluster, find_clusters
from ledger.library.arguments import File, Time, checked, moment
from ledger.library.connected import Connected
from ledger.results import Rows, keys_of
from ledger.times import parse_duration

if TYPE_CHECKING:
    from ledger.archive.writing import Archived
    from ledger.recording.pruning import Pruned

_T = TypeVar("_T")


class Archiving(Connected):
    @checked
    def archive(
        self,
        destination: File,
        before: Time,
        *,
        cluster: str | None = None,
        finished: Callable[["Archived"], None] = lambda _archived: None,
    ) -> "Rows[Archived]":
        """Write the history before a moment to a folder or a bucket. `finished` is given each cluster's result."""
        with naming_the_extra(location := os.fspath(destination)):
            from ledger.archive.folder import Folder
            from ledger.archive.writing import Archived, archive

            folder = Folder(location)
        progress = self._now_and_then(lambda view, count: f"Archiving {view}: {count:,} rows")
        work = partial(archive, self._database(), folder=folder, before=_required(before), progress=progress)
        return self._for_each_cluster(cluster, Rows[Archived](keys_of(Archived)), work, finished)

    @checked
    def prune(
        self,
        archive: File,
        before: Time,
        *,
        cluster: str | None = None,
        finished: Callable[["Pruned"], None] = lambda _pruned: None,
    ) -> "Rows[Pruned]":
        """Drop the history before a moment, once the archive is seen to hold it."""
        from ledger.recording.pruning import Pruned, prune

        with naming_the_extra(location := os.fspath(archive)):
            from ledger.archive.checking import check_before_pruning
            from ledger.archive.folder import Folder
            from ledger.archive.shelf import Shelf

            folder, asked = Folder(location), _required(before)

        def work(found: Cluster) -> Pruned:
            manifest, cut = Shelf(folder, found.name).read_manifest(), asked
            # The same flag as `archive` had means the same moment, though the clock and the data have moved on.
            if manifest and manifest.bounds and (_is_an_age(before) or asked <= manifest.asked_before):
                cut = min(asked, manifest.before)
            safeguard, progress = partial(check_before_pruning, folder), self._counting("Closing the books")
            pruned = prune(self._database(), found.name, cut, folder.name, safeguard, self._rules, progress)
            return replace(pruned, note="the archive ends there") if cut < asked and not pruned.note else pruned

        return self._for_each_cluster(cluster, Rows[Pruned](keys_of(Pruned)), work, finished)

    def _for_each_cluster(
        self, name: str | None, rows: Rows[_T], work: Callable[[Cluster], _T], finished: Callable[[_T], None]
    ) -> Rows[_T]:
        """One that is refused keeps no other from its turn."""
        with self._database().reading() as connection:
            clusters = [found for found in find_clusters(connection, name) if found.position]
        if not clusters:
            raise LedgerError("the ledger has no entries")
        refusals = []
        for cluster in clusters:
            try:
                rows.append(work(cluster))
            except DatabaseError:
                raise
            except LedgerError as error:
                refusals.append(str(error))
            else:
                finished(rows[-1])
        if refusals:
            raise LedgerError("; ".join(dict.fromkeys(refusals)))
        return rows


def _required(before: Time) -> int:
    if (at := moment(before)) is None:
        raise LedgerError("before cannot be None: give a time or an age")
    return at


def _is_an_age(time: Time) -> bool:
    with suppress(LedgerError):
        return isinstance(time, str) and parse_duration(time) >= 0
    return False
