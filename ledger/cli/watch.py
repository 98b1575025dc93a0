"""`ledger watch`."""

import signal
from collections.abc import Callable
from typing import Any

import click

from ledger.cli import look as looks
from ledger.cli import options
from ledger.errors import LedgerError
from ledger.logs import structured_logs
from ledger.quota.rules import Rules
from ledger.terminal.output import note, show_warnings
from ledger.times import format_time


@click.command()
@options.db
@options.cluster
@options.namespace
@looks.kubectls_flags
@click.option("--once", is_flag=True, help="Record one listing and end, as for cron.")
@options.rules
def command(db: str, once: bool, rules: Rules | None, **asked: Any) -> None:
    """Record a live cluster, until SIGTERM or Ctrl-C. It only reads from the cluster.

    \b
    Example:
      ledger watch --context production --db postgresql://ledger@db.example.com/ledger
    """
    asked["all_namespaces"] = options.wants_all_namespaces()
    with options.open_ledger(db, rules, create=True) as books:
        if not once:
            with structured_logs():
                books.watch(started=_stop_on_signals, **asked)
            return
        (one,) = listed = books.watch_once(**asked)
    note(f"Recorded {one.objects:,} objects of cluster {one.cluster} at {format_time(one.at)}, as batch {one.batch}.")
    show_warnings(listed)
    if one.failed:
        raise LedgerError("some kinds could not be listed; the others are recorded")


def _stop_on_signals(stop: Callable[[], None]) -> None:
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stop())
