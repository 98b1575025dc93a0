"""Entries as they are listed."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
from sqlalchemy import Connection, or_, select

from ledger.journal.clusters import Cluster
from ledger.journal.database import in_slices
from ledger.journal.entries import EntryReader
from ledger.journal.observations import EVERY_NAMESPACE, Entry, read_part
from ledger.journal.schema import journal, parts
from ledger.quota.scopes import SCOPED_RESOURCES
from ledger.store import tables


@dataclass(frozen=True)
class LogEntry:
    position: int
    at: int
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
    connection: Connection,
    cluster: Cluster,
    *,
    namespace: str | None = None,
    resource: str | None = None,
    name: str | None = None,
    actor: str | None = None,
    operation: str | None = None,
    outcome: str | None = None,
    since: int | None = None,
    until: int | None = None,
    scope_changes: bool = False,
    newest: int | None = None,
) -> Iterator[LogEntry]:
    """In position order. With `scope_changes`, the entries that the fold now concludes to have moved an object."""
    columns = journal.c
    equal = {"namespace": namespace, "name": name, "operation": operation, "outcome": outcome}
    wanted: list[Any] = [columns[column] == value for column, value in equal.items() if value is not None]
    if resource is not None:
        wanted.append(or_(columns.resource == resource, columns.resource.startswith(f"{resource}.", autoescape=True)))
    if actor is not None:
        wanted.append(
            columns.actor.in_(select(parts.c.id).where(parts.c.cluster_id == cluster.id, parts.c.text == actor))
        )
    if since is not None:
        wanted.append(columns.at >= since)
    if until is not None:
        wanted.append(columns.at <= until)

    reader = EntryReader(cluster.id)
    if not wanted and not scope_changes:
        after = 0 if newest is None else max(cluster.position - newest, 0)
        yield from (_listed(cluster.name, entry) for entry in reader.stream(connection, after=after))
        return
    positions = sorted(
        connection.execute(select(columns.position).where(columns.cluster_id == cluster.id, *wanted)).scalars()
    )
    moves = _scope_changes(connection, cluster, namespace) if scope_changes else {}
    positions = [position for position in positions if position in moves] if scope_changes else positions
    for some in in_slices(positions if newest is None else positions[max(len(positions) - newest, 0) :]):
        for entry in reader.at_positions(connection, some):
            entry.old_scopes, entry.new_scopes = moves.get(entry.position, (entry.old_scopes, entry.new_scopes))
            yield _listed(cluster.name, entry)


def _scope_changes(connection: Connection, cluster: Cluster, namespace: str | None) -> dict[int, tuple[str, str]]:
    """A move is a charge that ends, with its entry, where one for the same object begins under other scopes."""
    c = tables.charges.c
    query = select(c.namespace, c.uid, c.scopes, c.since, c.until, c.opened_at, c.opened_by, c.closed_by).where(
        c.cluster_id == cluster.id, c.resource.in_(SCOPED_RESOURCES), c.scopes != ""
    )
    query = query if namespace is None else query.where(c.namespace == namespace)
    moves: dict[int, tuple[str, str]] = {}
    latest: dict[tuple[str, str], Any] = {}
    for new in connection.execute(query.order_by(c.namespace, c.serial)):
        old = latest.pop((new.namespace, new.uid), None)
        # A charge that was filled in backwards only estimates the earlier scopes, and shows no move.
        seen = old is not None and old.opened_by != new.opened_by and new.since == new.opened_at
        if seen and old.closed_by == new.opened_by and old.scopes != new.scopes:
            moves[new.opened_by] = (old.scopes, new.scopes)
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
        read_part(entry.detail).get("message") if entry.outcome == "denied" else None,
    )
