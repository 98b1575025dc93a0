"""`ledger checkpoint`."""

import click

from ledger.cli import options
from ledger.cli.progress import Progress
from ledger.journal.database import Database
from ledger.proof.verification import make_checkpoint


@click.command()
@options.db
@options.cluster
@click.option("--key", metavar="FILE", help="Sign with this Ed25519 private key, in PEM.")
def command(db: str, cluster: str | None, key: str | None) -> None:
    """Verify each chain, and print its identity, position and hash as JSON.

    Keep that where the ledger's owner can't change it, and give it to `ledger verify --checkpoint`.

    \b
    Example:
      ledger checkpoint --key key.pem > checkpoint.json
    """
    with Database(db) as database:
        click.echo(make_checkpoint(database, cluster, key=key, progress=Progress("Verifying")).to_json().encode())
