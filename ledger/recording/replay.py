"""Rebuilding a cluster's projections from its entries alone."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from sqlalchemy import Connection, func, select

from ledger.books.findings import Finding, read_findings
from ledger.journal.batches import current_user
from ledger.journal.clusters import Cluster, find_clusters, lock_cluster, save_cluster
from ledger.journal.database import Database, in_slices
from ledger.journal.observations import EVERY_NAMESPACE
from ledger.journal.rule_choice import rules_for
from ledger.journal.schema import PROJECTION_VERSION, journal, replays
from ledger.journal.upgrades import outdated_clusters
from ledger.judge.marks import Inspector
from ledger.quota.rules import BUILT_IN, Rules
from ledger.recording.differences import UsageChange, holdings_in, read_holdings, usage_changes
from ledger.recording.parallel_replay import Share, shared_out
from ledger.recording.projector import PAGE, Projection, Projector
from ledger.store import tables
from ledger.store.batches import coverage_of, rebuild_batches, save_gaps
from ledger.times import BEGINNING, now

Progress = Callable[[int, int], None]

# Namespaces are rebuilt in groups of about this many entries, which bounds the memory for comparing old and new.
_GROUP = 3_000
_WORTH_SHARING = 40_000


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
            results.append(
                _replay(database, connection, lock_cluster(connection, name), rules, settle, dry_run, progress)
            )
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
    database: Database,
    connection: Connection,
    cluster: Cluster,
    rules: Rules | None,
    settle: int | None,
    dry_run: bool,
    progress: Progress | None,
) -> Replay:
    rules = rules or BUILT_IN.get(cluster.rules) or rules_for(cluster)
    old_rules, before = cluster.rules, read_findings(connection, cluster)
    cluster.settle = cluster.settle if settle is None else settle
    url = database.engine.url.render_as_string(hide_password=False) if database.engine.url.database else None
    changes = rebuild(connection, cluster, rules, progress, url=url)
    after = read_findings(connection, cluster)
    connection.execute(
        replays.insert().values(
            cluster_id=cluster.id,
            number=cluster.rebuilds,
            at=now(),
            position=cluster.position,
            by=current_user(),
            old_rules=old_rules,
            rules=rules.name,
            rules_version=rules.version,
            settle=cluster.settle,
        )
    )
    return Replay(
        cluster.name,
        old_rules,
        rules.name,
        cluster.position,
        dry_run,
        changes,
        _only(after, before),
        _only(before, after),
    )


def _only(these: list[Finding], not_those: list[Finding]) -> list[Finding]:
    excluded = {finding.id for finding in not_those}
    return [finding for finding in these if finding.id not in excluded]


def rebuild(
    connection: Connection,
    cluster: Cluster,
    rules: Rules,
    progress: Progress | None = None,
    *,
    url: str | None = None,
    inspector: Inspector | None = None,
) -> list[UsageChange]:
    """Replace all of a locked cluster's projections, and save its head.

    With the database's `url`, a second process may help, so give that only if all of the entries are committed.
    """
    batches = rebuild_batches(connection, cluster)
    coverage = coverage_of(batches.values())
    save_gaps(connection, cluster, coverage)
    cluster.rules, cluster.rules_version, cluster.rebuilds = rules.name, rules.version, cluster.rebuilds + 1
    cluster.horizon, cluster.batches = coverage.horizon, max(batches, default=0)
    cluster.projection_version = PROJECTION_VERSION
    save_cluster(connection, cluster)

    sizes = (
        select(journal.c.namespace, func.count())
        .where(journal.c.cluster_id == cluster.id)
        .group_by(journal.c.namespace)
    )
    entries = dict(connection.execute(sizes).all())
    for table in (tables.matches, tables.namespaces):
        connection.execute(table.delete().where(table.c.cluster_id == cluster.id))
    projector = Projector(cluster, rules, inspector)
    any_voided = any(batch.retracted_at for batch in batches.values())
    projection = Projection(
        projector, connection, cluster, coverage, any_voided=any_voided, changed_by=cluster.position
    )
    if entries.pop(EVERY_NAMESPACE, 0):
        projection.saver.note_broadcast(EVERY_NAMESPACE)
        projection.saver.flush()

    groups, changes, done, total = _groups(entries), [], 0, sum(entries.values())
    shared = groups[1::2] if url and total > _WORTH_SHARING and not any_voided and rules in BUILT_IN.values() else []
    shared = [group for group in shared if _fits_in_memory(group, entries)]
    with ExitStack() as second:
        if url and shared:
            vouching = [batch.vouches for batch in batches.values()]
            receive = second.enter_context(shared_out(Share(url, cluster, vouching, shared)))
        for group in groups:
            before = read_holdings(connection, cluster, group)
            _clear(connection, cluster, tables_of=group)
            if _fits_in_memory(group, entries):
                new = receive() if group in shared else projection.afresh(group)
                projection.saver.store(new)
                after = holdings_in(new.rows[tables.charges.name])
            else:
                projection.advance([], dict.fromkeys(group, BEGINNING))
                projector.judges.clear()
                after = read_holdings(connection, cluster, group)
            changes += usage_changes(connection, cluster, before, after)
            done += sum(entries[namespace] for namespace in group)
            if progress:
                progress(done, total)
    for table in tables.BY_NAMESPACE:
        # Rows for a namespace that no entry names can only have been planted.
        stored = connection.execute(select(table.c.namespace).where(table.c.cluster_id == cluster.id).distinct())
        if strays := sorted({*stored.scalars()} - {*entries, EVERY_NAMESPACE}):
            _clear(connection, cluster, tables_of=strays)
    return changes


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


def _clear(connection: Connection, cluster: Cluster, *, tables_of: list[str]) -> None:
    for table in tables.BY_NAMESPACE:
        for some in in_slices(tables_of):
            connection.execute(table.delete().where(table.c.cluster_id == cluster.id, table.c.namespace.in_(some)))
