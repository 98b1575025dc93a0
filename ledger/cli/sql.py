"""`ledger sql`."""

import sys
from itertools import chain

import click

from ledger.cli import options
from ledger.cli.output import note, show, show_horizons, show_table
from ledger.cli.reading import clusters_to_read
from ledger.journal.database import Database
from ledger.journal.queries import run_query


@click.command()
@click.argument("query")
@options.db
@options.output()
def command(query: str, db: str, output: str) -> None:
    """Run one read-only query; a QUERY of - is read from standard input.

    The views are entries, postings, charges, usage, denials, findings, gaps and batches.

    \b
    Example:
      ledger sql "SELECT actor, count(*) FROM denials GROUP BY actor"
    """
    query = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if query == "-" else query
    with Database(db) as database:
        with run_query(database, query) as (columns, rows):
            if (first := next(rows, None)) is None:
                note("The query returned no rows.")
            rows = chain([] if first is None else [first], rows)
            if output != "table":
                show(output, columns, rows)
                return
            show_table(columns, [list(row.values()) for row in rows])
        with database.reading() as connection:
            show_horizons({one.name: one.horizon for one in clusters_to_read(connection, None)}, tell=note)
