"""Making all of a cluster's projections afresh from its entries."""

from collections.abc import Callable
from contextlib import ExitStack

from ledger.journal.clusters import save_cluster
from ledger.journal.entries import count_by_namespace
from ledger.journal.observations import EVERY_NAMESPACE
from ledger.journal.schema import PROJECTION_VERSION
from ledger.judge.marks import Inspector
from ledger.quota.rules import BUILT_IN, Rules
from ledger.recording.differences import UsageChange, usage_changes
from ledger.recording.parallel_replay import Assignment, shared_out
from ledger.recording.projector import PAGE, Projection, Projector
from ledger.store.batches import BatchRecord, coverage_of, rebuild_batches, save_gaps
from ledger.store.charges import read_charge_periods
from ledger.store.namespaces import forget, forget_all_bookmarks, forget_all_but
from ledger.store.store import Store
from ledger.times import BEGINNING

Progress = Callable[[int, int], None]

# Namespaces are rebuilt in groups of about this many entries, which bounds the memory for comparing old and new.
_GROUP = 3_000
_WORTH_SHARING = 40_000


def rebuild(
    store: Store,
    rules: Rules,
    progress: Progress | None = None,
    *,
    url: str | None = None,
    inspector: Inspector | None = None,
) -> list[UsageChange]:
    """Replace all of a locked cluster's projections, and save its head.

    With the database's `url`, a second process may help, so give that only if all of the entries are committed.
    """
    cluster, batches = store.cluster, _start_afresh(store, rules)
    sizes, any_voided = count_by_namespace(store.connection, cluster), any(batch.retracted_at for batch in batches)
    projector = Projector(rules, inspector)
    projection = Projection(projector, store, coverage_of(batches), any_voided=any_voided, changed_by=cluster.position)
    if sizes.pop(EVERY_NAMESPACE, 0):
        projection.saver.note_broadcast()
        projection.saver.flush()

    groups, changes, done, total = _groups(sizes), [], 0, sum(sizes.values())
    shared = groups[1::2] if url and total > _WORTH_SHARING and not any_voided and rules in BUILT_IN.values() else []
    shared = [group for group in shared if _fits_in_memory(group, sizes)]
    with ExitStack() as second:
        if url and shared:
            vouching = [batch.vouches for batch in batches]
            receive = second.enter_context(shared_out(Assignment(url, cluster, store.generation, vouching, shared)))
        for group in groups:
            before = read_charge_periods(store, group)
            forget(store, group)
            if _fits_in_memory(group, sizes):
                new = receive() if group in shared else projection.afresh(group)
                projection.saver.insert(new)
                after = new.charge_periods()
            else:
                projection.advance([], dict.fromkeys(group, BEGINNING))
                projector.judges.clear()
                after = read_charge_periods(store, group)
            changes += usage_changes(store, before, after)
            done += sum(sizes[namespace] for namespace in group)
            if progress:
                progress(done, total)
    # Rows for a namespace that no entry names can only have been planted.
    forget_all_but(store, {*sizes, EVERY_NAMESPACE})
    return changes


def _start_afresh(store: Store, rules: Rules) -> list[BatchRecord]:
    """Rebuild all that is the whole cluster's: its batches, its gaps and its head."""
    cluster, batches = store.cluster, rebuild_batches(store)
    coverage = coverage_of(batches.values())
    save_gaps(store, coverage)
    cluster.rules, cluster.rules_version, cluster.rebuilds = rules.name, rules.version, cluster.rebuilds + 1
    cluster.horizon, cluster.batches = coverage.horizon, max(batches, default=0)
    cluster.projection_version = PROJECTION_VERSION
    save_cluster(store.connection, cluster)
    forget_all_bookmarks(store)
    return list(batches.values())


def _fits_in_memory(group: list[str], entries: dict[str, int]) -> bool:
    return all(entries[namespace] <= PAGE for namespace in group)


def _groups(entries: dict[str, int]) -> list[list[str]]:
    groups: list[list[str]] = []
    size = 0
    for namespace in sorted(entries):
        # The first process keeps the odd groups. They are smaller, since it also does all of the storing, but for the
        # first, which has to last while the second process starts.
        full = _GROUP * (4 if len(groups) == 1 else 1 if len(groups) % 2 else 3)
        if not groups or size >= full or len(groups[-1]) >= 1000:
            groups.append([])
            size = 0
        groups[-1].append(namespace)
        size += entries[namespace]
    return groups
