"""`ledger verify`."""

from functools import partial
from typing import Any

import click

from ledger.cli import options
from ledger.quota.rules import Rules
from ledger.terminal.output import show
from ledger.terminal.verification import show_verification


@click.command()
@options.db
@options.cluster
@click.option("--checkpoint", metavar="FILE", help="Also show a cut tail or a recomputed chain, against this file.")
@click.option("--key", metavar="FILE", help="The public key, in PEM, that must have signed the checkpoint.")
@click.option("--projections", is_flag=True, help="Also check that every figure still follows from the entries.")
@options.incremental
@click.option("--archive", metavar="DEST", help="Also check this archive, and with it the pruned past.")
@options.rules
@options.output()
def command(db: str, rules: Rules | None, output: str, **asked: Any) -> None:
    """Prove that nothing was altered, by computing every hash again. Exit 1 means that something was.

    It only reads the ledger.

    \b
    Example:
      ledger verify --checkpoint checkpoint.json --key public.pem --projections
    """
    with options.open_ledger(db, rules) as books:
        result = books.verify(**asked)
    show(result, output, partial(show_verification, projections=asked["projections"], incremental=asked["incremental"]))
    click.get_current_context().exit(0 if result.intact else 1)
