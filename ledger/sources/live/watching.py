"""Recording a live cluster: one listing, or all that happens until it is told to stop."""

import logging
import time
from collections.abc import Callable
from typing import NamedTuple

from ledger.recording.recorder import Recorder
from ledger.results import Rows
from ledger.sources.live.api import Api, ClusterError, LoginError
from ledger.sources.live.survey import choose_scope, survey
from ledger.sources.live.watcher import Watcher
from ledger.times import Moment

# Long enough to ride out a restart of the API server, and short enough that a wrong address is soon reported.
_FIRST_CONTACT_SECONDS = 20

log = logging.getLogger(__name__)


class Listed(NamedTuple):
    """`failed` says that some kind could not be listed, for another reason than a lack of rights."""

    cluster: str
    batch: int | None
    objects: int
    at: Moment
    failed: bool


def list_once(api: Api, namespace: str | None, all_namespaces: bool, start: Callable[[], Recorder]) -> Rows[Listed]:
    """The recorder is started only once the cluster has answered."""
    rows = Rows[Listed](Listed._fields)
    scope = choose_scope(api, namespace, rows.warn, all_namespaces=all_namespaces)
    seen, recorder = survey(api, scope), start()
    with recorder.batch("watch", api.server) as batch:
        seen.record(batch)
    objects = sum(len(listing.items) for listing in seen.listings)
    failed = any(error.code != 403 for error in seen.failures.values())
    rows.append(Listed(recorder.name, batch.number, objects, seen.at, failed))
    rows.warn(*seen.warnings())
    return rows


def keep_watching(
    api: Api,
    namespace: str | None,
    all_namespaces: bool,
    start: Callable[[], Recorder],
    started: Callable[[Callable[[], None]], None],
) -> None:
    scope, recorder = _first_contact(api, namespace, all_namespaces), start()
    with recorder.batch("watch", api.server) as batch:
        watcher = Watcher(api, recorder, batch, scope)
        started(watcher.stop)
        log.info("watching", extra={"cluster": recorder.name, "server": api.server, "namespace": scope})
        watcher.run()
        log.info("stopped", extra={"batch": batch.number, "entries": batch.added})


def _first_contact(api: Api, namespace: str | None, all_namespaces: bool) -> str | None:
    deadline = time.monotonic() + _FIRST_CONTACT_SECONDS
    while True:
        try:
            return choose_scope(api, namespace, log.warning, all_namespaces=all_namespaces)
        except ClusterError as error:
            if isinstance(error, LoginError) or time.monotonic() > deadline:
                raise
            log.warning("cannot reach the cluster", extra={"error": str(error)})
        time.sleep(2)
