"""Drawn histories, recorded late, twice, from several sources, with gaps and crashes, against a plain recount.

A failure's seed is in its test's name. LEDGER_TEST_SEEDS=500 draws more.
"""

import os
import random
from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

import pytest
from msgspec.structs import replace
from sqlalchemy import event

from ledger.journal.batches import Span
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.journal.observations import WATCHED, Observation, observe_object
from ledger.journal.queries import run_query
from ledger.projections.findings import read_findings
from ledger.projections.recorder import Recorder
from ledger.projections.replay import replay
from ledger.projections.usage import read_usage
from ledger.sources.audit import decode_event, observe_event
from ledger.sources.listings import observe_objects
from tests.support.simulation import KINDS, SECOND, START, History

# 47 evicts a pod that was bound during a gap.
SEEDS = sorted({47, *range(int(os.environ.get("LEDGER_TEST_SEEDS", 6)))})
VIEWS = [
    "SELECT namespace, object_resource, object_name, scopes, resource, amount, since, until FROM charges",
    "SELECT id, namespace, quota, kind, cause, since, until, count, amounts FROM findings",
    "SELECT * FROM gaps",
    "SELECT * FROM usage",
]


@dataclass
class Input:
    source: str
    since: int
    until: int
    observations: list
    join: int | None = 0


class Crash(Exception):
    pass


def log(history, since, until):
    events = [(at, observe_event(decode_event(line))) for at, line in history.events if since <= at <= until]
    seen = [one for _, one in events if isinstance(one, Observation)]
    return Input("log", events[0][0], events[-1][0], seen) if events else None


def listing(history, at, source="snapshot"):
    pairs = [(resource, obj) for (_, resource, _), obj in history.objects_at(at).items()]
    return Input(source, at, at, observe_objects(at, pairs, resources=[*KINDS, "namespaces"], all_namespaces=True))


def watch(history, since, until, skew):
    delivered = [
        observe_object(WATCHED, at + skew, resource, obj, operation=operation, outcome="admitted")
        for at, resource, operation, obj in history.changes
        if since < at and at + abs(skew) <= until
    ]
    return Input("watch", since, until, [*listing(history, since).observations, *delivered])


def record_calmly(database, inputs):
    recorder = Recorder(database, "c")
    for one in inputs:
        with recorder.batch(one.source, "calm", one.join) as batch:
            batch.record([replace(o) for o in one.observations], [Span(one.since, one.until)])


def record_wildly(database, inputs, draw):
    """Two writers take turns, in small chunks, with some events held back, and die at random statements."""
    fuse = [0]

    @event.listens_for(database.engine, "before_cursor_execute")
    def burn(*_):
        fuse[0] -= 1
        if fuse[0] == 0:
            raise Crash

    recorders = [Recorder(database, "c"), Recorder(database, "c")]
    todo = [*inputs, *draw.sample(inputs, 1)]
    draw.shuffle(todo)
    while todo:
        one, fuse[0] = todo[-1], draw.randrange(1, 400) if draw.random() < 0.3 else 0
        lateness = draw.choice([0, SECOND, 300 * SECOND])
        queue = sorted(one.observations, key=lambda o: o.at + draw.randrange(lateness + 1) * (draw.random() < 0.2))
        with suppress(Crash):
            with draw.choice(recorders).batch(one.source, "wild", one.join) as batch:
                while queue:
                    size = draw.randrange(5, 120)
                    chunk, queue = queue[:size], queue[size:]
                    until = max(one.since, min(one.until, max(o.at for o in chunk)))
                    batch.record([replace(o) for o in chunk], [Span(one.since, until)], more=draw.random() < 0.5)
                batch.record([], [Span(one.since, one.until)])
            todo.pop()
    fuse[0] = 0


def views(database):
    found = []
    for query in VIEWS:
        with run_query(database, query) as (_, rows):
            found.append(
                sorted(repr([float(v) if isinstance(v, int | Decimal) else v for v in row.values()]) for row in rows)
            )
    return found


def check_against_the_model(database, history, draw, *, whole):
    with database.reading() as connection:
        (cluster,) = find_clusters(connection)
        moments = [draw.randrange(START, history.now) for _ in range(15)]
        for at in [*moments, *(at for at, _ in draw.sample(history.states, 15))]:
            right = history.usage_at(at)
            figures = {(f.namespace, f.quota, f.resource): f for f in read_usage(connection, cluster, at=at)}
            complete = {key: figure.used.nanos // 10**6 for key, figure in figures.items() if figure.complete}
            assert complete == (right if whole else {key: right.get(key) for key in complete}), at
        findings = read_findings(connection, cluster)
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
    draw, history = random.Random(seed), History(seed, managed=bool(seed % 2))
    inputs = evidence(history, draw)
    with Database.in_memory() as calm, Database(database_url, create=True) as wild:
        record_calmly(calm, inputs)
        check_against_the_model(calm, history, draw, whole=evidence is whole_log)
        record_wildly(wild, inputs, draw)
        for found, right in zip(views(wild), views(calm), strict=True):
            assert found == right
        replay(wild)
        assert views(wild) == views(calm)
