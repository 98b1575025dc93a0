"""Writers that meet each other record each write once, and readers see none of the struggle."""

import uuid
from contextlib import closing
from functools import partial

import pytest
from sqlalchemy import make_url

from ledger.errors import DatabaseError
from ledger.journal.batches import Span
from ledger.journal.database import Database
from ledger.proof.verification import verify
from ledger.recording.recorder import Recorder
from ledger.sources.audit import decode_event, observe_event
from tests.faults import strikes
from tests.faults.bench import SEEDS, Command, Store, assert_verifies, at_each_step, processes, rows_in
from tests.faults.jobs import LINES
from tests.proof.intruder import execute, is_sqlite
from tests.server.servers import created
from tests.support.hardships import as_lines
from tests.support.objects import pod, within
from tests.support.recordings import succeed, write_log
from tests.support.simulation import SECOND, START

FEW_SEEDS = SEEDS[::3]
REPLAY = ["replay", "--rules", "kubernetes"]


def together(db, commands, seed):
    barrier = processes.Barrier(len(commands))
    return [Command(db, args, partial(strikes.start_together, barrier, (seed, n))) for n, args in enumerate(commands)]


def assert_all_succeed(commands):
    results = [command.result() for command in commands]
    assert [result.exit_code for result in results] == [0] * len(commands), results


def assert_calm(store, *commands):
    """The store holds what these commands would make of it, one after the other."""
    assert_verifies(store.db, projections=True)
    raced = store.meaning()
    store.go_back_to(())
    for command in commands:
        succeed(store.db, *command)
    assert raced == store.meaning()


@pytest.fixture
def absent(database_url):
    """On PostgreSQL, not even the database exists."""
    name = f"ledger_test_{uuid.uuid4().hex}"
    db = database_url if is_sqlite(database_url) else make_url(database_url).set(database=name).render_as_string(False)
    with closing(Store(db)) as store:
        yield store
    if not is_sqlite(db):
        execute(database_url, f"DROP DATABASE IF EXISTS {name} WITH (FORCE)")


@pytest.mark.parametrize("seed", FEW_SEEDS)
def test_four_importers_on_a_database_that_does_not_exist_yet(absent, jobs, seed):
    command = jobs["import"].command
    assert_all_succeed(together(absent.db, [command] * 4, seed))
    assert_calm(absent, command)


@pytest.mark.parametrize("seed", FEW_SEEDS)
def test_writers_racing_replays_while_a_reader_verifies(store, tmp_path, seed):
    shares = [LINES[:10], LINES[5::2], LINES[6::2], LINES[5:]]
    first, *imports = [["import", write_log(tmp_path / f"{n}.log", lines)] for n, lines in enumerate(shares)]
    succeed(store.db, *first)
    commands = together(store.db, [*imports, REPLAY, REPLAY], seed)
    with Database(store.db) as database:
        while any(command.process.is_alive() for command in commands):
            assert verify(database).intact
            commands[0].process.join(0.05)
    assert_all_succeed(commands)
    assert_calm(store, first, *imports, REPLAY)


def observed(lines):
    writes = [seen for line in lines if hasattr(seen := observe_event(decode_event(line)), "outcome")]
    return writes, [Span(writes[0].at, writes[-1].at)]


@pytest.mark.parametrize("intruder", ["replay", "import"])
def test_a_writer_notices_what_happened_between_its_chunks(store, tmp_path, intruder):
    deleted = next(n for n, line in enumerate(LINES) if b'"verb":"delete"' in line)
    other = REPLAY if intruder == "replay" else ["import", write_log(tmp_path / "part.log", LINES[: deleted + 1])]
    with Database(store.db, create=True) as database, Recorder(database, "default").batch("log", "test") as batch:
        batch.record(*observed(LINES[:deleted]))
        succeed(store.db, *other)
        batch.record(*observed(LINES[deleted - 1 :]))
    assert_calm(store, ["import", write_log(tmp_path / "all.log", LINES)], *[REPLAY] * (intruder == "replay"))


def test_a_writer_notices_that_a_new_server_has_loaded_its_namespaces(store):
    """Loading folds a namespace's last entries again, though it appends nothing."""
    events = [created("pods", within("a", pod(f"pod-{number}")), START + number * 60 * SECOND) for number in range(4)]
    with Database(store.db, create=True) as database, Recorder(database, "c").batch("sink", "test") as batch:
        for line in as_lines(events):
            batch.record(observed([line])[0])
            list(Recorder(database, "c").warm_up())
    assert_verifies(store.db, projections=True)


def test_a_writer_that_lives_on_can_try_a_failed_chunk_again(store, jobs):
    def fail(number, kind):
        if kind == "commit" or number == failing:
            raise database.engine.dialect.loaded_dbapi.OperationalError("injected")

    with Database(store.db, create=True) as database, Recorder(database, "default").batch("log", "test") as batch:
        batch.record(*observed(LINES[:25]))
        for failing in (None, 12, 6, None):  # noqa: B007
            with pytest.raises(DatabaseError), at_each_step(fail):
                batch.record(*observed(LINES[24:]))
        batch.record(*observed(LINES[24:]))
    assert_calm(store, jobs["import"].command)


@pytest.mark.parametrize("job", ["import", "replay"])
def test_a_reader_keeps_its_snapshot_while_others_commit(store, jobs, job):
    for command in jobs[job].before:
        succeed(store.db, *command)
    with Database(store.db) as database, database.reading() as connection:
        before = rows_in(connection)
        succeed(store.db, *jobs[job].command)
        assert rows_in(connection) == before != store.state()
