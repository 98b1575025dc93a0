"""`ledger sql`."""

import sys
from contextlib import closing

import click

from ledger.cli import options
from ledger.terminal.output import show, show_answer


@click.command()
@click.argument("query")
@options.db
@options.global_quota
@options.output()
def command(query: str, db: str, global_quotas: tuple[str, ...], output: str) -> None:
    """Run one read-only query; a QUERY of - is read from standard input.

    The views are entries, postings, charges, usage, shared_postings, shared_usage, denials, findings, gaps and batches.

    \b
    Example:
      ledger sql "SELECT actor, count(*) FROM denials GROUP BY actor"
    """
    query = sys.stdin.buffer.read().decode("utf-8-sig", "replace") if query == "-" else query
    with options.open_ledger(db) as books, closing(books.stream_sql(query, global_quotas=global_quotas)) as rows:
        show(rows, output, show_answer)
