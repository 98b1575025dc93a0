"""Undoing a mistaken import with one more entry."""

import msgspec

from ledger.errors import LedgerError
from ledger.journal.batches import Retraction, current_user
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.journal.observations import RETRACTION, Observation
from ledger.journal.prunings import why_closed
from ledger.quota.rules import Rules
from ledger.recording.amending import amend
from ledger.recording.rebuilding import Progress
from ledger.store.batches import BatchRecord, read_batch
from ledger.store.openings import Opening
from ledger.store.store import Store
from ledger.times import format_time, now


def retract(
    database: Database,
    batch: int,
    reason: str,
    cluster: str | None = None,
    rules: Rules | None = None,
    progress: Progress | None = None,
) -> tuple[str, BatchRecord]:
    """Returns the cluster's name, and the batch as it was."""
    reason = reason.encode(errors="replace").decode().replace("\0", "").strip()
    if not reason:
        raise LedgerError("a retraction needs a reason: the report will show it")
    with database.reading() as connection:
        holders = [found.name for found in find_clusters(connection, cluster) if 0 < batch <= found.batches]
    if not holders:
        raise LedgerError(f"there is no batch {batch}: `ledger sql 'SELECT * FROM batches'` lists them")
    if len(holders) > 1:
        raise LedgerError(f"several clusters have a batch {batch} ({', '.join(holders)}): name one with --cluster")
    found: list[BatchRecord] = []

    def check(live: Store) -> None:
        record, opening = read_batch(live, batch), Opening.of(live)
        if record and record.retracted_at:
            raise LedgerError(
                f"batch {batch} was already retracted, by {record.retracted_by} at {format_time(record.retracted_at)}"
            )
        if record is None or (opening and batch in opening.of_cluster(live).reaching):
            raise LedgerError(f"batch {batch} reaches too far back, as {why_closed(live.connection, live.cluster)}")
        found.append(record)

    retraction = Retraction(batch, reason, current_user(), now())
    detail = msgspec.json.encode(retraction).decode()
    entry = Observation(RETRACTION, retraction.recorded, actor=retraction.by, detail=detail, batch=batch)
    amend(database, holders[0], entry, check, rules, progress)
    return holders[0], found[0]
