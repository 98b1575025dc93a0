"""What `ledger serve` has acknowledged survives its death."""

import http.client
import json
import random
import signal
from contextlib import closing, contextmanager
from functools import partial

import pytest

from tests.faults import strikes
from tests.faults.bench import SEEDS, Command, assert_verifies
from tests.faults.jobs import LINES
from tests.proof.intruder import execute
from tests.support import eventually, free_port
from tests.support.recordings import succeed

POSTS = [[json.loads(line) for line in LINES[start : start + 6]] for start in range(0, len(LINES), 6)]


def status_of(port, path, events=None):
    """None if the server is gone."""
    body = events and json.dumps({"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "items": events})
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=60)) as connection:
        try:
            connection.request("POST" if events else "GET", path, body, {"Content-Type": "application/json"})
            return connection.getresponse().status
        except (ConnectionError, http.client.HTTPException):
            return None


@contextmanager
def serving(db, act):
    port = free_port()
    server = Command(db, ["serve", "--port", port], act)
    try:
        eventually(lambda: status_of(port, "/healthz") == 200, pause=0.02)
        yield server.process, partial(status_of, port, "/audit/default")
    finally:
        server.process.kill()
        server.process.join()


def ids(posts):
    return {event["auditID"] for events in posts for event in events}


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["sqlite", "postgresql"])
def test_sigkill_loses_nothing_acknowledged(trial, kind, seed):
    calm, draw = trial("import", kind), random.Random(seed)
    db = calm.store.db
    strike = strikes.KillAfterCommits(draw.randrange(1, len(POSTS) - 2), draw.randrange(15), draw.random() / 300)
    with serving(db, strike) as (process, post):
        statuses = [post(events) for events in POSTS]
        process.join(10)
        assert process.exitcode == -signal.SIGKILL
    acknowledged = statuses.count(200)
    assert statuses == [200] * acknowledged + [None] * (len(POSTS) - acknowledged)

    assert_verifies(db, projections=True)
    stored = {source_id for (source_id,) in execute(db, "SELECT source_id FROM entries WHERE type = 'write'")}
    assert stored in (ids(POSTS[:acknowledged]), ids(POSTS[: acknowledged + 1]))

    # The API server sends again what it got no answer to.
    with serving(db, strikes.nothing) as (_, post):
        assert all(post(events) == 200 for events in POSTS[acknowledged:])
    assert_verifies(db)
    # The time that no server vouched for stays a gap until the log covers it, which must add no write.
    assert calm.store.meaning()[0] == calm.meaning[0]
    succeed(db, *calm.job.command)
    assert calm.store.meaning()[:3] == calm.meaning[:3]
