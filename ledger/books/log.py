"""Entries as they are listed."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import Any

import msgspec

from ledger.books.cluster import ClusterBooks
from ledger.fold.charges import Charge
from ledger.journal.database import in_slices
from ledger.journal.entries import find_positions
from ledger.journal.observations import EVERY_NAMESPACE, Entry, read_part
from ledger.store.charges import read_scoped_charges
from ledger.store.store import Store
from ledger.times import Moment


@dataclass(frozen=True)
class LogEntry:
    position: int
    at: Moment
    cluster: str
    namespace: str | None
    resource: str | None
    api_group: str | None
    name: str | None
    subresource: str | None
    operation: str | None
    outcome: str | None
    actor: str | None
    old_scopes: list[str] | None
    new_scopes: list[str] | None
    type: str
    batch: int
    message: str | None


def read_log(
    books: ClusterBooks, *, scope_changes: bool = False, newest: int | None = None, **filters: Any
) -> Iterator[LogEntry]:
    """In position order, with the filters of `find_positions`.

    With `scope_changes`, only the entries that the fold now concludes to have moved an object.
    """
    store, cluster = books.store, books.cluster
    if books.only is None and not scope_changes and all(value is None for value in filters.values()):
        after = max(0 if newest is None else cluster.position - newest, cluster.pruned_position)
        yield from (_listed(cluster.name, entry) for entry in store.reader.stream(store.connection, after=after))
        return
    asked = filters.pop("namespace", None)
    names = [asked] if books.only is None else [name for name in books.only if asked in (None, name)]
    found = (find_positions(store.connection, cluster, namespace=name, **filters) for name in names)
    positions = sorted(chain.from_iterable(found))
    moves = _scope_changes(store, asked) if scope_changes else {}
    positions = [position for position in positions if position in moves] if scope_changes else positions
    for some in in_slices(positions if newest is None else positions[max(len(positions) - newest, 0) :]):
        for entry in store.entries_at(some).values():
            entry.old_scopes, entry.new_scopes = moves.get(entry.position, (entry.old_scopes, entry.new_scopes))
            yield _listed(cluster.name, entry)


def _scope_changes(store: Store, namespace: str | None) -> dict[int, tuple[str, str]]:
    """A move is a charge that ends, with its entry, where one for the same object begins under other scopes."""
    moves: dict[int, tuple[str, str]] = {}
    latest: dict[tuple[str, str], Charge] = {}
    for new in read_scoped_charges(store, namespace):
        old = latest.pop((new.namespace, new.uid), None)
        # A charge that was filled in backwards only estimates the earlier scopes, and shows no move.
        seen = old and old.opened_by != new.opened_by == old.closed_by and new.since == new.opened_at
        if old and seen and old.terms.scopes != new.terms.scopes:
            moves[new.opened_by] = (old.terms.scopes, new.terms.scopes)
        if new.closed_by:
            latest[new.namespace, new.uid] = new
    return moves


def _listed(cluster: str, entry: Entry) -> LogEntry:
    plural, _, group = entry.resource.partition(".")
    return LogEntry(
        entry.position,
        entry.at,
        cluster,
        entry.namespace if entry.namespace not in ("", EVERY_NAMESPACE) else None,
        plural or None,
        group or None,
        entry.name or None,
        entry.subresource or None,
        entry.operation or None,
        entry.outcome or None,
        entry.actor or None,
        msgspec.json.decode(entry.old_scopes or "null"),
        msgspec.json.decode(entry.new_scopes or "null"),
        entry.type,
        entry.batch,
        read_part(entry.detail).get("message") if entry.outcome in ("denied", "failed") else None,
    )
