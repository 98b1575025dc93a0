"""`ledger archive`."""

import click

from ledger.cli import options
from ledger.terminal.archives import show_archived


@click.command()
@click.argument("destination", metavar="DEST")
@options.before("Archive the history before this.")
@options.db
@options.cluster
def command(destination: str, before: str, db: str, cluster: str | None) -> None:
    """Write the entries and the other historical views as Parquet, to a folder or a bucket.

    DEST is a folder, or a URL that begins with s3://, gs:// or az://. It only reads the ledger, and writes only what is
    new or has changed. Several ledgers can share one DEST, if their clusters have different names.

    \b
    Example:
      ledger archive books/ --before 30d
    """
    with options.open_ledger(db) as books:
        books.archive(destination, before, cluster=cluster, finished=show_archived)
