"""Counting a cluster again from its entries alone, and saying what that changed."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import Finding, read_findings
from ledger.journal.batches import current_user
from ledger.journal.clusters import find_clusters, lock_cluster
from ledger.journal.database import Database
from ledger.journal.replays import LoggedReplay, log_replay
from ledger.journal.rule_choice import rules_for
from ledger.journal.upgrades import outdated_clusters
from ledger.quota.rules import BUILT_IN, Rules
from ledger.recording.differences import UsageChange
from ledger.recording.rebuilding import Progress, rebuild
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


class _DryRun(Exception):
    pass


def replay(
    database: Database,
    cluster: str | None = None,
    rules: Rules | None = None,
    *,
    settle: int | None = None,
    dry_run: bool = False,
    progress: Progress | None = None,
) -> list[Replay]:
    """Each cluster is one transaction under its write lock. Without `rules` or `settle`, it keeps its own."""
    with database.reading() as connection:
        names = [found.name for found in find_clusters(connection, cluster)]
    results = []
    for name in names:
        with suppress(_DryRun), database.writing() as connection:
            store = Store(connection, lock_cluster(connection, name))
            results.append(_replay(database, store, rules, settle, dry_run, progress))
            if dry_run:
                raise _DryRun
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


def _replay(
    database: Database, store: Store, rules: Rules | None, settle: int | None, dry_run: bool, progress: Progress | None
) -> Replay:
    cluster = store.cluster
    rules = rules or BUILT_IN.get(cluster.rules) or rules_for(cluster)
    old_rules, before = cluster.rules, read_findings(ClusterBooks(store))
    cluster.settle = cluster.settle if settle is None else settle
    url = database.engine.url.render_as_string(hide_password=False) if database.engine.url.database else None
    changes = rebuild(store, rules, progress, url=url)
    after = read_findings(ClusterBooks(store))
    logged = LoggedReplay(now(), cluster.position, current_user(), old_rules, rules.name, rules.version, cluster.settle)
    log_replay(store.connection, cluster, logged)
    added, removed = _only(after, before), _only(before, after)
    return Replay(cluster.name, old_rules, rules.name, cluster.position, dry_run, changes, added, removed)


def _only(these: list[Finding], not_those: list[Finding]) -> list[Finding]:
    excluded = {finding.id for finding in not_those}
    return [finding for finding in these if finding.id not in excluded]
