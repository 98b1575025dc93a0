"""Drawn histories, recorded late, twice, from several sources, with gaps and crashes, against a plain recount.

A failure's seed is in its test's name. LEDGER_TEST_SEEDS=500 draws more.
"""

import os
import random

import pytest

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import read_findings
from ledger.books.usage import read_usage
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.recording.replay import replay
from tests.support.feeding import listing, log, record_calmly, record_wildly, views, watch
from tests.support.simulation import SECOND, START, NamespaceHistory

# 47 evicts a pod that was bound during a gap.
SEEDS = sorted({47, *range(int(os.environ.get("LEDGER_TEST_SEEDS", 2)))})


def check_against_the_model(database, history, draw, *, whole):
    with database.reading() as connection:
        books = ClusterBooks.through(connection, *find_clusters(connection))
        moments = [draw.randrange(START, history.now) for _ in range(15)]
        for at in [*moments, *(at for at, _ in draw.sample(history.states, 15))]:
            right = history.usage_at(at)
            figures = {(f.namespace, f.quota, f.resource): f for f in read_usage(books, at=at)}
            complete = {key: figure.used.nanos // 10**6 for key, figure in figures.items() if figure.complete}
            assert complete == (right if whole else {key: right.get(key) for key in complete}), at
        findings = read_findings(books)
    incidents = {(namespace, at // SECOND) for at, namespace in history.incidents}
    if whole:
        assert {(f.quota, f.kind, f.cause) for f in findings} <= {("all", "double-charge", "failed-write")}
        assert len(findings) == len(incidents)
    for finding in findings:
        assert any(finding.namespace == ns and 0 <= finding.since // SECOND - at <= 6 for ns, at in incidents), finding


def whole_log(history, draw):
    cuts = sorted(draw.randrange(START, history.now) for _ in range(3))
    pieces = zip([START, *cuts], [*cuts, history.now], strict=True)
    inputs = [log(history, since - 20 * SECOND, until + 20 * SECOND) for since, until in pieces]
    if draw.random() < 0.6:
        since, until = sorted(draw.sample([at for at, _ in history.states], 2))
        inputs.append(watch(history, since, until, draw.choice([-150, 150])))
    return [*inputs, listing(history, draw.randrange(START + SECOND, history.now))]


def log_with_gaps(history, draw):
    cuts = [*sorted(draw.randrange(START, history.now) for _ in range(5)), history.now]
    logs = [one for since, until in zip(cuts[::2], cuts[1::2], strict=True) if (one := log(history, since, until))]
    return [*logs, *(listing(history, draw.randrange(one.since, one.until + 1)) for one in logs)]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("evidence", [whole_log, log_with_gaps])
def test_any_way_of_recording_gives_the_models_figures(database_url, evidence, seed):
    draw, history = random.Random(seed), NamespaceHistory(seed, managed=bool(seed % 2))
    inputs = evidence(history, draw)
    with Database.in_memory() as calm, Database(database_url, create=True) as wild:
        record_calmly(calm, inputs)
        check_against_the_model(calm, history, draw, whole=evidence is whole_log)
        record_wildly(wild, inputs, draw)
        for found, right in zip(views(wild), views(calm), strict=True):
            assert found == right
        replay(wild)
        assert views(wild) == views(calm)
