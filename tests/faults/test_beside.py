"""Long work keeps no recorder waiting, and what is recorded meanwhile counts."""

import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import pytest

from ledger.journal.clusters import find_clusters, lock_cluster
from ledger.journal.database import Database
from ledger.journal.long_work import alone, give_back_space
from ledger.recording import beside
from ledger.recording.catching_up import catch_up
from ledger.times import SECOND, now
from tests.faults.bench import SEEDS, assert_verifies, at_each_step, litter_in
from tests.proof.intruder import execute
from tests.server.servers import Server, created
from tests.support import eventually
from tests.support.feeding import log, record_calmly, views
from tests.support.hardships import as_lines
from tests.support.miscounts import FaultyHistory
from tests.support.objects import pod, within
from tests.support.recordings import ask, log_of, succeed


def slices(history, count):
    times = [at for at, _ in history.events]
    edges = [times[len(times) * step // count] for step in range(count)]
    return [log(history, since, until - 1) for since, until in pairwise([*edges, history.now + 1])]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("work", ["replay", "retract", "late"])
def test_what_is_recorded_between_its_commits_counts(database_url, monkeypatch, work, seed):
    draw, inputs = random.Random(seed), slices(FaultyHistory(seed, steps=60), 24)
    for one in inputs:
        one.join = None
    late, early, meanwhile = inputs[1], [inputs[0], *inputs[2:12]], inputs[12:]
    draw.shuffle(meanwhile)
    with Database(database_url, create=True) as database, Database(database_url) as other, Database.in_memory() as calm:
        record_calmly(calm, [one for one in inputs if one is not late or work != "retract"])
        record_calmly(database, early if work == "late" else [late, *early])
        waiting = list(meanwhile)

        def record(_, kind):
            # SQLite's lock is held until just after a commit.
            if waiting and kind.startswith(("BEGIN", "SET TRANSACTION")) and not kind.endswith("IMMEDIATE"):
                with monkeypatch.context() as patch:
                    patch.setattr("ledger.recording.batch.Batch._recount_limit", lambda *_: None)
                    record_calmly(other, [waiting.pop() for _ in waiting[:3]])

        with at_each_step(record):
            if work == "late":
                monkeypatch.setattr("ledger.recording.batch.Batch._recount_limit", lambda *_: 5)
                record_calmly(database, [late])
            else:
                succeed(database_url, *(["replay"] if work == "replay" else ["retract", 1, "--reason", "test"]))
        monkeypatch.undo()
        assert len(waiting) < len(meanwhile)
        record_calmly(other, waiting)
        assert views(database) == views(calm)
    assert execute(database_url, "SELECT generation FROM clusters") == [(-1,)]
    assert_verifies(database_url, projections=True)
    assert litter_in(database_url) == []


def test_catching_up_with_a_new_gap_loads_no_namespace_under_the_lock(tmp_path, monkeypatch):
    def log_of_pods(namespaces, at):
        return b"".join(as_lines([created("pods", within(name, pod(f"at-{at}")), at) for name in namespaces]))

    def record_and_switch(*args):
        succeed(db, "import", "-", stdin=log_of_pods(["ns-0"], start + 1800 * SECOND))
        switch(*args)

    def counting_catch_up(locked, size):
        loaded.append(len(locked.projector.judges))
        catch_up(locked, size)

    db, start, switch, loaded = tmp_path / "ledger.db", now() - 3600 * SECOND, beside.Beside.switch, []
    succeed(db, "import", "-", stdin=log_of_pods([f"ns-{number}" for number in range(120)], start))
    monkeypatch.setattr(beside.Beside, "switch", record_and_switch)
    monkeypatch.setattr(beside, "catch_up", counting_catch_up)
    succeed(db, "replay")
    assert (min(loaded) >= 120, len(ask(db, "sql", "SELECT * FROM gaps"))) == (True, 1)
    succeed(db, "verify", "--projections")


def test_a_file_shrinks_in_few_commits(tmp_path):
    steps = []
    with Database(db := tmp_path / "ledger.db", create=True) as database:
        execute(str(db), "CREATE TABLE big AS SELECT zeroblob(10000000)", "DROP TABLE big")
        with at_each_step(lambda _, kind: steps.append(kind)):
            give_back_space(database)
    assert (steps.count("commit"), db.stat().st_size < 1_000_000) == (1, True)


def test_a_dry_run_waits_for_no_writer(database_url):
    succeed(database_url, "import", log_of("incidents-1.30"))
    with Database(database_url) as database, database.writing() as connection:
        lock_cluster(connection, "default")
        assert ask(database_url, "replay", "--dry-run", "--rules", "kubernetes")[0]["usage_changes"]


def test_a_standby_serves_a_dry_run_and_an_archive(private_postgres, tmp_path):
    succeed(private_postgres.url, "import", log_of("incidents-1.30"))
    private_postgres.stop()
    (private_postgres.directory / "data/standby.signal").touch()
    private_postgres.start()
    assert execute(private_postgres.url, "SELECT pg_is_in_recovery()") == [(True,)]
    assert ask(private_postgres.url, "replay", "--dry-run", "--rules", "kubernetes")[0]["usage_changes"]
    succeed(private_postgres.url, "archive", tmp_path / "books", "--before", "2100-01-01")


def test_a_post_from_long_ago_keeps_no_other_waiting(tmp_path):
    """Its recount can't begin while this test holds the lock for long work."""

    def event(name, at):
        return created("pods", within("a", pod(name)), at)

    db = str(tmp_path / "ledger.db")
    start = now() - 3600 * SECOND
    events = [event(f"pod-{number}", start + number * SECOND // 10) for number in range(1, 16_000)]
    succeed(db, "import", "-", stdin=b"".join(as_lines(events)))
    held = "SELECT count(*) FROM charges WHERE resource = 'pods' AND object_name IN ('old', 'new')"
    with Server(tmp_path, db) as server, Database(db) as database, ThreadPoolExecutor(1) as thread:
        with database.reading() as connection:
            (cluster,) = find_clusters(connection)
        with alone(database, cluster):
            old = thread.submit(server.post, [event("old", start)])
            eventually(lambda: execute(db, "SELECT 1 FROM entries WHERE name = 'old'"))
            assert server.post([event("new", now())]) == 200
            assert (old.done(), execute(db, held)) == (False, [(1,)])
        assert old.result() == 200
    assert execute(db, held) == [(2,)]
