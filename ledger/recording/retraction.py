"""Undoing a mistaken import with one more entry."""

import msgspec

from ledger.errors import LedgerError
from ledger.journal.batches import Retraction, current_user
from ledger.journal.chain import seal
from ledger.journal.clusters import find_clusters, lock_cluster
from ledger.journal.database import Database
from ledger.journal.entries import EntryWriter
from ledger.journal.observations import RETRACTION, Observation
from ledger.journal.rule_choice import rules_for
from ledger.quota.rules import Rules
from ledger.recording.rebuilding import Progress, rebuild
from ledger.store.batches import BatchRecord, read_batches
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
    with database.writing() as connection:
        head = lock_cluster(connection, holders[0])
        store = Store(connection, head)
        record = read_batches(store)[batch]
        if record.retracted_at:
            raise LedgerError(
                f"batch {batch} was already retracted, by {record.retracted_by} at {format_time(record.retracted_at)}"
            )
        retraction = Retraction(batch, reason, current_user(), now())
        detail = msgspec.json.encode(retraction).decode()
        entry = Observation(
            RETRACTION, retraction.recorded, actor=retraction.by, detail=detail, position=head.position + 1, batch=batch
        )
        EntryWriter().append(connection, head, [entry], [seal(entry)])
        rebuild(store, rules_for(head, rules), progress)
    return head.name, record
