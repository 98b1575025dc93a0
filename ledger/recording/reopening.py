"""Undoing a prune: the dropped entries go back in, and the books are rebuilt from the first of them."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

from ledger.errors import LedgerError
from ledger.journal import chain
from ledger.journal.clusters import UNPRUNED, lock_cluster, save_cluster, save_pruning
from ledger.journal.database import Database
from ledger.journal.dropping import drop_pruned, require_owner
from ledger.journal.entries import EntryWriter
from ledger.journal.long_work import briefly
from ledger.journal.observations import Entry, in_pages
from ledger.journal.prunings import hash_at
from ledger.journal.rule_choice import rules_for
from ledger.quota.rules import Rules
from ledger.recording.beside import beside
from ledger.recording.rebuilding import Progress, Rebuild


def reopen(database: Database, name: str, entries: Iterable[Entry], rules: Rules | None, progress: Progress) -> int:
    """Given the chain from its start. Nothing reads what is put back until all is there. Returns how many that were."""
    require_owner(database, "bring back its pruned history")
    with beside(database, name) as work:
        with work.live() as live:
            head, rules = live.cluster, rules_for(live.cluster, rules)
            last_hash = hash_at(live.connection, head, head.pruned_position)
        if not head.pruned_position:
            return 0
        drop_pruned(database, head)
        try:
            if _put_back(database, name, islice(entries, head.pruned_position)) != last_hash:
                raise LedgerError(f"these are not the entries that were pruned from cluster {name}")
        except LedgerError:
            drop_pruned(database, head)
            raise
        rebuild = Rebuild(work.workspace(replace(head, **UNPRUNED)), rules)
        for _, rows in rebuild.run(progress, database):
            work.keep(rebuild, rows)
        work.keep_the_rest(rebuild)
        work.judge_shared(rebuild)
        work.switch(rebuild, lambda store: save_pruning(store.connection, store.cluster))
    return head.pruned_position


def _put_back(database: Database, name: str, entries: Iterable[Entry]) -> bytes:
    """Returns the last one's hash."""
    writer, previous = EntryWriter(), chain.GENESIS
    for page in in_pages(entries):
        digests = list(map(chain.digest, page))
        for entry, digest in zip(page, digests, strict=True):
            entry.fingerprint = chain.fingerprint(digest)
        with briefly(database) as connection:
            previous = writer.insert(connection, head := lock_cluster(connection, name), previous, page, digests)
            save_cluster(connection, head)
    return previous
