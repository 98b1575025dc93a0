"""`ledger log`."""

import sys
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

import click

from ledger.books.log import LogEntry, read_log
from ledger.cli import options
from ledger.cli.output import note, show, show_horizons, show_table
from ledger.cli.reading import clusters_to_read
from ledger.journal.database import Database
from ledger.times import format_time

_ON_A_TERMINAL = 100
_TABLE_PAGE = 10_000


@click.command()
@options.db
@options.cluster
@options.namespace
@click.option("--resource", metavar="PLURAL", help="Only this kind, such as pods or deployments.")
@click.option("--name", metavar="NAME", help="Only objects of this name.")
@click.option("--actor", metavar="USERNAME", help="Only this user's requests.")
@click.option("--operation", type=click.Choice(["create", "update", "delete"]))
@click.option("--outcome", type=click.Choice(["admitted", "denied", "failed"]))
@options.time("--since", help="Only entries from then on.")
@options.time("--until", help="Only entries up to then.")
@click.option("--scope-changes", is_flag=True, help="Only updates that moved an object to another scope set.")
@click.option(
    "--limit",
    type=click.IntRange(0, 2**62),
    metavar="N",
    help=f"Only each cluster's newest N; 0 is all.  [default: {_ON_A_TERMINAL} in a terminal's table, else all]",
)
@options.output()
def command(db: str, cluster: str | None, limit: int | None, output: str, **filters: Any) -> None:
    """List entries, in position order.

    \b
    Example:
      ledger log -n batch --scope-changes
    """
    by_default = limit is None and output == "table" and sys.stdout.isatty()
    newest = _ON_A_TERMINAL if by_default else limit or None
    with Database(db) as database, database.reading() as connection:
        clusters = clusters_to_read(connection, cluster)
        entries = chain.from_iterable(read_log(connection, one, newest=newest, **filters) for one in clusters)
        counted = _Counted(entries)
        if output == "table":
            _show_table(iter(counted), with_cluster=len(clusters) > 1)
            show_horizons({one.name: one.horizon for one in clusters})
        else:
            show(output, list(LogEntry.__dataclass_fields__), (vars(e) | {"at": format_time(e.at)} for e in counted))
    if not counted.count:
        note(f"None of the ledger's {sum(one.position for one in clusters):,} entries matches.")
    elif by_default and counted.count >= _ON_A_TERMINAL:
        note(f"These are the newest {_ON_A_TERMINAL}; --limit 0 shows all.")


class _Counted:
    def __init__(self, entries: Iterable[LogEntry]) -> None:
        self._entries, self.count = entries, 0

    def __iter__(self) -> Iterator[LogEntry]:
        for entry in self._entries:
            self.count += 1
            yield entry


def _show_table(entries: Iterator[LogEntry], *, with_cluster: bool) -> None:
    headings = ["CLUSTER", "POSITION", "AT", "NAMESPACE", "OBJECT", "OPERATION", "OUTCOME", "ACTOR", "SCOPES"]
    while page := list(islice(entries, _TABLE_PAGE)):
        show_table(headings[not with_cluster :], [_as_cells(entry)[not with_cluster :] for entry in page])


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
