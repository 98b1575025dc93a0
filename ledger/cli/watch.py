"""`ledger watch`."""

import logging
import signal
import time
from typing import TYPE_CHECKING

import click

from ledger.cli import look, options
from ledger.cli.output import note
from ledger.errors import LedgerError
from ledger.journal.clusters import cluster_for_writing
from ledger.journal.database import Database
from ledger.logs import structured_logs
from ledger.quota.rules import Rules
from ledger.recording.recorder import Recorder
from ledger.times import format_time

if TYPE_CHECKING:
    from ledger.sources.live.api import Api

# Long enough to ride out a restart of the API server, and short enough that a wrong address is soon reported.
_FIRST_CONTACT_SECONDS = 20

log = logging.getLogger(__name__)


@click.command()
@options.db
@options.cluster
@options.namespace
@look.kubeconfig
@look.context
@click.option("--once", is_flag=True, help="Record one listing and end, as for cron.")
@options.rules
def command(
    db: str,
    cluster: str | None,
    namespace: str | None,
    kubeconfig: str | None,
    context: str | None,
    once: bool,
    rules: Rules | None,
) -> None:
    """Record a live cluster, until SIGTERM or Ctrl-C. It only reads from the cluster.

    \b
    Example:
      ledger watch --context production --db postgresql://ledger@db.example.com/ledger
    """
    from ledger.sources.live.api import Api

    api = Api(kubeconfig, context)
    if once:
        _list_once(api, db, cluster, namespace, rules)
    else:
        with structured_logs():
            _watch(api, db, cluster, namespace, rules)


def _list_once(api: "Api", db: str, cluster: str | None, namespace: str | None, rules: Rules | None) -> None:
    from ledger.sources.live.survey import choose_scope, survey

    seen = survey(api, choose_scope(api, namespace, note))
    with Database(db, create=True) as database:
        name = cluster_for_writing(database, cluster, api.cluster)
        with Recorder(database, name, rules).batch("watch", api.server) as batch:
            seen.record(batch)
    objects = sum(len(listing.items) for listing in seen.listings)
    note(f"Recorded {objects:,} objects of cluster {name} at {format_time(seen.at)}, as batch {batch.number}.")
    for warning in seen.warnings():
        note(warning)
    if any(error.code != 403 for error in seen.failures.values()):
        raise LedgerError("some kinds could not be listed; the others are recorded")


def _watch(api: "Api", db: str, cluster: str | None, namespace: str | None, rules: Rules | None) -> None:
    from ledger.sources.live.watcher import Watcher

    scope = _first_contact(api, namespace)
    with Database(db, create=True) as database:
        recorder = Recorder(database, cluster_for_writing(database, cluster, api.cluster), rules)
        with recorder.batch("watch", api.server) as batch:
            watcher = Watcher(api, batch, scope, recorder.cursors())
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: watcher.stop())
            log.info("watching", extra={"cluster": recorder.name, "server": api.server, "namespace": scope})
            watcher.run()
            log.info("stopped", extra={"batch": batch.number, "entries": batch.added})


def _first_contact(api: "Api", namespace: str | None) -> str | None:
    from ledger.sources.live.api import ClusterError
    from ledger.sources.live.survey import choose_scope

    deadline = time.monotonic() + _FIRST_CONTACT_SECONDS
    while True:
        try:
            return choose_scope(api, namespace, log.warning)
        except ClusterError as error:
            if time.monotonic() > deadline:
                raise
            log.warning("cannot reach the cluster", extra={"error": str(error)})
        time.sleep(2)
