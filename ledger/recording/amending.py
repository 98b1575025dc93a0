"""An entry that changes so much of the past that the books are rebuilt for it, beside the live ones."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from ledger.journal.cursors import save_cursors
from ledger.journal.database import Database
from ledger.journal.entries import append_entries
from ledger.journal.observations import Entry
from ledger.journal.rule_choice import rules_for
from ledger.quota.rules import Rules
from ledger.recording.beside import beside
from ledger.recording.rebuilding import Progress, Rebuild
from ledger.store.batches import read_batch, save_batches
from ledger.store.store import Store


def amend(
    database: Database,
    name: str,
    entry: Entry,
    check: Callable[[Store], None],
    rules: Rules | None = None,
    progress: Progress | None = None,
    cursors: Mapping[str, str] | None = None,
) -> None:
    """Append a retraction, or the chunk that ends a batch's deferring. `check` may refuse that before it begins."""

    def append(store: Store) -> None:
        append_entries(store.connection, store.cluster, [entry])
        batch = read_batch(store, entry.batch)
        assert batch is not None
        save_batches(store, [replace(batch, position=entry.position)])
        save_cursors(store.connection, store.cluster, cursors or {})

    with beside(database, name) as work:
        with work.live() as live:
            check(live)
        entry.position = live.cluster.position + 1
        rebuild = Rebuild(work.workspace(live.cluster), rules_for(live.cluster, rules), pending=entry)
        for _, rows in rebuild.run(progress, database):
            work.keep(rebuild, rows)
        work.keep_the_rest(rebuild)
        work.judge_shared(rebuild)
        work.switch(rebuild, append)
