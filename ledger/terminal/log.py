"""Entries, one to a line."""

from itertools import islice
from typing import Any

from ledger.books.log import LogEntry
from ledger.results import Stream
from ledger.terminal.output import show_freshness, show_table
from ledger.times import format_time

_PAGE = 10_000


def show_entries(entries: Stream[LogEntry]) -> None:
    headings = ["CLUSTER", "POSITION", "AT", "NAMESPACE", "OBJECT", "OPERATION", "OUTCOME", "ACTOR", "SCOPES"]
    while page := list(islice(entries, _PAGE)):
        first = 0 if len(entries.horizons) > 1 else 1
        show_table(headings[first:], [_as_cells(entry)[first:] for entry in page])
    show_freshness(entries.horizons)


def _as_cells(entry: LogEntry) -> list[Any]:
    target = "/".join(filter(None, (entry.resource, entry.name, entry.subresource)))
    old, new = ("?" if scopes is None else ",".join(scopes) for scopes in (entry.old_scopes, entry.new_scopes))
    scopes = f"{old} -> {new}" if old and new and old != new else new or old
    return [
        entry.cluster,
        entry.position,
        format_time(entry.at),
        entry.namespace,
        target or f"(batch {entry.batch})",
        entry.operation or f"({entry.type})",
        entry.outcome,
        entry.actor,
        (scopes if entry.operation else new) if entry.name else "",
    ]
