"""Counting a cluster again from its entries alone, and saying what that changed."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import Finding, read_findings
from ledger.errors import LedgerError
from ledger.journal.batches import current_user
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.journal.replays import LoggedReplay, log_replay
from ledger.journal.rule_choice import rules_for
from ledger.journal.upgrades import outdated_clusters
from ledger.quota.rules import BUILT_IN, Rules
from ledger.recording.beside import Beside, beside
from ledger.recording.differences import Comparison, UsageChange
from ledger.recording.rebuilding import Progress, Rebuild
from ledger.store.store import Store
from ledger.times import now


@dataclass(frozen=True)
class Replay:
    """What a replay changed in one cluster, or would have."""

    cluster: str
    old_rules: str
    rules: str
    entries: int
    dry_run: bool
    usage_changes: list[UsageChange] = field(default_factory=list)
    findings_added: list[Finding] = field(default_factory=list)
    findings_removed: list[Finding] = field(default_factory=list)


def replay(
    database: Database,
    cluster: str | None = None,
    rules: Rules | None = None,
    *,
    settle: int | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> list[Replay]:
    """Readers see the old figures until all of a cluster's are ready. Without `rules` or `settle`, it keeps its own."""
    with database.reading() as connection:
        names = [found.name for found in find_clusters(connection, cluster)]
    results = []
    for name in names:
        with beside(database, name, dry_run=dry_run) as work:
            results.append(_replay(work, rules, settle, dry_run, progress))
    return results


def replay_outdated(
    database: Database, offered: Rules | None = None, progress: Progress | None = None
) -> Iterator[Replay]:
    """Each cluster that another version counted, under its own rules. Those that need `offered` ones come last."""
    names = outdated_clusters(database)
    with database.reading() as connection:
        outdated = [cluster for cluster in find_clusters(connection) if cluster.name in names]
    known = BUILT_IN | ({offered.name: offered} if offered else {})
    for cluster in sorted(outdated, key=lambda cluster: cluster.rules not in known):
        yield from replay(database, cluster.name, known.get(cluster.rules), progress=progress)


def _replay(work: Beside, rules: Rules | None, settle: int | None, dry_run: bool, progress: Progress | None) -> Replay:
    with closing(Comparison()) as comparison:
        with work.live() as live:
            old, workspace = live.cluster, work.workspace(live.cluster)
            workspace.cluster.settle = old.settle if settle is None else settle
            rebuild = Rebuild(workspace, rules or BUILT_IN.get(old.rules) or rules_for(old))
            before = read_findings(ClusterBooks(live))
            comparison.remember(live, rebuild.groups)
        for group, rows in rebuild.run(progress, work.database):
            comparison.compare(workspace, group, rows)
            work.keep(rebuild, rows)
    work.keep_the_rest(rebuild)
    work.judge_shared(rebuild)
    with work.built(rebuild) as built:
        after = read_findings(ClusterBooks(built))

    def log(store: Store) -> None:
        new = store.cluster
        logged = LoggedReplay(now(), new.position, current_user(), old.rules, new.rules, new.rules_version, new.settle)
        log_replay(store.connection, new, logged)

    if not dry_run:
        work.switch(rebuild, log)
    with work.live() as live:
        if live.cluster.pruned_by != old.pruned_by and dry_run:
            raise LedgerError(f"cluster {old.name} was pruned or restored during the dry run: try again")
    entries, added, removed = old.position - old.pruned_position, _only(after, before), _only(before, after)
    return Replay(old.name, old.rules, rebuild.rules.name, entries, dry_run, comparison.changes, added, removed)


def _only(these: list[Finding], not_those: list[Finding]) -> list[Finding]:
    excluded = {finding.id for finding in not_those}
    return [finding for finding in these if finding.id not in excluded]
