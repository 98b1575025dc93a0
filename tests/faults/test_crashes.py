"""A writer that is killed, refused or out of space leaves whole commits only, and can be run again.

A failure's seed is in its test's name. scripts/faults draws many more.
"""

import random
import signal
import sqlite3
import subprocess
from contextlib import ExitStack, closing
from functools import partial

import psycopg
import pytest

from ledger.errors import DatabaseError
from ledger.journal.database import Database
from tests.faults import strikes
from tests.faults.bench import SEEDS, THOROUGH, Command, Store, at_each_step
from tests.faults.jobs import Trial
from tests.proof.intruder import execute
from tests.support.cli import run_ledger
from tests.support.postgres import PASSWORD, PrivatePostgres, fresh_database

KINDS = ["sqlite", "postgresql"]
JOBS = ["migration", "import", "replay", "restore", *(["retract"] if THOROUGH else [])]


def assert_one_sentence(result):
    errors = [line for line in result.stderr.splitlines() if line.startswith("Error")]
    assert (result.exit_code, len(errors), PASSWORD in result.stderr) == (2, 1, False), result


def draw_step(trial, seed):
    """The seeds take turns among the thirds of the job, so that even a few reach its end."""
    last = len(trial.steps) - 2
    return int((seed % 3 + random.Random(seed).random()) / 3 * last)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("job", JOBS)
def test_a_reader_at_every_step_sees_only_whole_commits(trial, job, kind):
    calm = trial(job, kind)
    changes = [kind for kind, was, now in zip(calm.steps[1:], calm.seen, calm.seen[1:], strict=False) if was != now]
    assert changes == ["committed"] * (len(calm.states) - 1)
    assert len(calm.states) == 2 if calm.job.one_commit else len(calm.states) > 3
    assert any(step.startswith("COPY") for step in calm.steps) == (kind == "postgresql" and job != "migration")


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("job", JOBS)
def test_a_failure_at_each_statement_in_turn(trial, job, kind):
    """A statement that recurs fails only the first time that it is run, unless the run is thorough."""
    calm = trial(job, kind)
    steps, recovered = [], set()

    def fail(number, _):
        if number == failing:
            raise (sqlite3 if kind == "sqlite" else psycopg).OperationalError("injected")

    # One Database lives through all of the failures, as a server's does.
    with ExitStack() as stack:
        target = calm.store.db if job == "migration" else stack.enter_context(Database(calm.store.db))
        with at_each_step(lambda _, step: steps.append(step)):
            calm.job.call(target)
        calm.reset()
        for failing, step in enumerate(steps):
            commits = steps[: failing + 1].count("committed")
            shows = step.startswith("commit") and calm.state_after(commits) not in recovered
            if step in steps[:failing] and not (THOROUGH or shows):
                continue
            with pytest.raises(DatabaseError, match="injected"), at_each_step(fail):
                calm.job.call(target)
            reached = calm.state_after(commits)
            assert calm.store.state() == calm.states[reached], failing
            # Equal rows recover alike, so each state is tried once.
            is_new = reached not in recovered
            if is_new:
                recovered.add(reached)
                calm.assert_recovers()
            if is_new or commits:
                calm.store.go_back_to(calm.states[0])
    assert len(recovered) == len(calm.states)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("job", ["migration", "import", "replay"])
def test_sigkill_at_a_random_moment(trial, job, kind, seed):
    calm = trial(job, kind)
    step = draw_step(calm, seed)
    command = Command(calm.store.db, calm.job.command, partial(strikes.kill, step, random.Random(seed).random() / 300))
    command.result()
    assert command.process.exitcode == -signal.SIGKILL
    calm.assert_recovers(step + 1)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("job", ["migration", "import", "replay"])
def test_a_full_disk_under_sqlite(trial, job, seed):
    calm = trial(job, "sqlite")
    # What follows the last commit only reads.
    step = min(draw_step(calm, seed), max(number for number, kind in enumerate(calm.steps) if kind == "commit"))
    assert_one_sentence(Command(calm.store.db, calm.job.command, partial(strikes.fill_disk, step)).result())
    calm.assert_recovers(step + 1)


@pytest.fixture(scope="module")
def doomed(jobs):
    """A server of its own, with an import ready to run."""
    with PrivatePostgres() as server, fresh_database(server.url) as url, closing(Store(url)) as store:
        yield server, Trial(jobs["import"], store)


def stop(server, _db):
    server.stop()


def fill_disk(server, db):
    writers = "SELECT pid FROM pg_stat_activity WHERE state = 'idle in transaction' AND datname = current_database()"
    ((pid,),) = execute(db, writers)
    subprocess.run(["prlimit", f"--pid={pid}", "--fsize=0"], user=server.directory.stat().st_uid, check=True)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("fault", [stop, fill_disk])
def test_postgresql_failing_in_mid_write(doomed, fault, seed):
    server, calm = doomed
    calm.reset()
    writes = [number for number, kind in enumerate(calm.steps) if kind.startswith("COPY") or kind == "commit"]
    step = writes[int((seed % 3 + random.Random(seed).random()) / 3 * len(writes))]
    try:
        with at_each_step(lambda number, _: number == step and fault(server, calm.store.db)):
            result = run_ledger(*calm.job.command, "--db", calm.store.db)
    finally:
        if (server.directory / "data/postmaster.pid").exists():
            server.stop()
        server.start()
    assert_one_sentence(result)
    calm.assert_recovers(step)
