"""`ledger checkpoint`."""

from typing import Any

import click

from ledger.cli import options


@click.command()
@options.db
@options.cluster
@click.option("--key", metavar="FILE", help="Sign with this Ed25519 private key, in PEM.")
@click.option("--checkpoint", metavar="FILE", help="An earlier one, with which the ledger must agree.")
@options.incremental
def command(db: str, **asked: Any) -> None:
    """Verify each chain, and print its identity, position and hash as JSON.

    Keep that where the ledger's owner can't change it, and give it to `ledger verify --checkpoint`.

    \b
    Examples:
      ledger checkpoint --key key.pem > checkpoint.json
      ledger checkpoint --key key.pem --incremental --checkpoint checkpoint.json > next.json
    """
    with options.open_ledger(db) as books:
        click.echo(books.checkpoint(**asked).to_json().encode())
