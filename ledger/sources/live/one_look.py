"""A ledger in memory that holds one moment: a snapshot, or a cluster as it is now."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import read_findings
from ledger.errors import LedgerError
from ledger.journal.clusters import DEFAULT_SETTLE, cluster_for_writing, find_clusters
from ledger.journal.database import Database
from ledger.journal.observations import CLUSTER_WIDE
from ledger.quota.quantity import parse_quantity
from ledger.quota.quotas import QUOTA_KINDS
from ledger.quota.rules import Rules
from ledger.recording.recorder import Recorder
from ledger.sources.live.api import Api
from ledger.sources.live.survey import Note, Survey, choose_scope, may_list_quotas, survey
from ledger.store.findings import keep_only_findings
from ledger.store.store import Store
from ledger.times import SECOND, format_duration

# Where writes never stop, two looks often catch the same passing difference, such as one pod too many.
_EXTRA_LOOKS_WHEN_BUSY = 20
_LONGEST_PAUSE_SECONDS = 0.2


class _Difference(NamedTuple):
    """`namespace` is the one that its quota is filed under, and `share` the one whose count differs."""

    namespace: str
    quota: str | None
    share: str | None
    nanos: frozenset[tuple[str, int]]


@contextmanager
def look_at_cluster(
    api: Api,
    cluster: str | None,
    namespace: str | None,
    note: Note,
    warn: Note,
    *,
    confirm: bool,
    all_namespaces: bool = False,
    settle: int | None = None,
    rules: Rules | None = None,
) -> Iterator[Database]:
    """Each difference between the two counts is a finding. With `confirm`, only if it outlasts the settling time."""
    scope = choose_scope(api, namespace, warn, all_namespaces=all_namespaces)
    settle = DEFAULT_SETTLE if settle is None else settle
    first = survey(api, scope)
    # A pipeline may have rights in one namespace alone, so the look is widened only where a total needs that.
    if scope and first.shows_a_shared_quota() and may_list_quotas(api, None):
        first = survey(api, scope := None)
    for warning in first.warnings():
        warn(warning)
    with _recorded(first, cluster, rules) as database:
        suspects = set(_differences(database).values()) if confirm and settle else set()
        if not suspects:
            yield database
            return
    quotas = len({suspect[:2] for suspect in suspects})
    note(f"The counts differ in {quotas} quota{'s' * (quotas > 1)}: looking again in {format_duration(settle)}.")
    time.sleep(settle / SECOND)
    second = survey(api, scope)
    if lost := second.counted & (second.failures.keys() - first.failures.keys()):
        raise LedgerError(f"the second look failed: {second.failures[lost.pop()]}")
    with _recorded(second, cluster, rules) as database:
        found = _differences(database)
        standing = suspects.intersection(found.values())
        rewritten = {quota[:2] for quota in _quota_versions(first) ^ _quota_versions(second)}
        busy = {difference for difference in standing if difference[:2] in rewritten}
        standing -= busy - _outlasting(api, scope, busy, rules)
        _keep_findings(database, [id_ for id_, difference in found.items() if difference in standing], first.at)
        if passed := quotas - len({difference[:2] for difference in standing}):
            note(f"In {passed} of them the difference changed or went, so it is no finding.")
        yield database


@contextmanager
def _recorded(look: Survey, cluster: str | None, rules: Rules | None) -> Iterator[Database]:
    with Database.in_memory() as database:
        recorder = Recorder(database, cluster_for_writing(database, cluster), rules, settle=0)
        with recorder.batch("watch", "one look") as batch:
            look.with_events_by_now().record(batch)
        yield database


def _differences(database: Database) -> dict[str, _Difference]:
    """By the id of the finding."""
    with database.reading() as connection:
        findings = read_findings(ClusterBooks.through(connection, find_clusters(connection)[0]), only_open=True)
    return {
        finding.id: _Difference(
            CLUSTER_WIDE if finding.shared else finding.namespace or CLUSTER_WIDE,
            finding.quota,
            finding.namespace,
            frozenset((name, parse_quantity(by["difference"]).nanos) for name, by in finding.amounts.items()),
        )
        for finding in findings
        if all("difference" in by for by in finding.amounts.values())
    }


def _quota_versions(look: Survey) -> set[tuple[str, str, int]]:
    quotas = (quota for listing in look.listings if listing.target.resource in QUOTA_KINDS for quota in listing.items)
    return {(quota.namespace, quota.name, quota.version) for quota in quotas}


def _outlasting(api: Api, scope: str | None, differences: set[_Difference], rules: Rules | None) -> set[_Difference]:
    """Those that are the same in each of several quick looks, spaced so as not to fall in step with a workload."""
    for _ in range(_EXTRA_LOOKS_WHEN_BUSY):
        seen: set[_Difference] = set()
        for namespace in {difference.namespace for difference in differences}:
            time.sleep(random.uniform(0, _LONGEST_PAUSE_SECONDS))
            with _recorded(survey(api, namespace or scope, counts_only=True), None, rules) as database:
                seen.update(_differences(database).values())
        differences = differences & seen
    return differences


def _keep_findings(database: Database, ids: list[str], since: int) -> None:
    with database.writing() as connection:
        keep_only_findings(Store(connection, find_clusters(connection)[0]), ids, since)
