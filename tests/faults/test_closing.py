"""An archive, a prune or a restore that fails or is killed changes no figure, and can be run again."""

import random
import shutil
import signal
import sqlite3
from contextlib import closing
from functools import partial
from itertools import takewhile

import psycopg
import pytest

from tests.faults import strikes
from tests.faults.bench import SEEDS, THOROUGH, Command, Store, at_each_step, litter_in
from tests.faults.jobs import LINES
from tests.proof.intruder import execute, is_sqlite
from tests.support.archives import query
from tests.support.cli import run_ledger
from tests.support.postgres import fresh_database
from tests.support.recordings import ask, succeed, write_log

EARLIER, CUT = "2026-12-25T12:13:35Z", "2026-12-25T12:14:30Z"
ARCHIVED = ["SELECT position, hash FROM entries ORDER BY ALL", "SELECT * FROM postings ORDER BY ALL"]
JOBS = ["archive", "prune", "restore-in-place", "restore-elsewhere"]


class Closing:
    """One of the jobs, ready to run, with the outcome of a calm run."""

    def __init__(self, job, store, folder):
        self.store, self.db, self.archive, self._saved = store, store.db, folder / "books", folder / "saved"
        source = str(folder / "source.db") if job == "restore-elsewhere" else self.db
        commands = [
            ["import", write_log(folder / "audit.log", LINES)],
            ["archive", self.archive, "--before", EARLIER],
            ["archive", self.archive, "--before", CUT],
            ["prune", "--archive", self.archive, "--before", CUT],
            ["import", self.archive],
        ]
        *before, self.command = commands[: 3 + min(JOBS.index(job), 2)]
        succeed(self.db, "db", "upgrade")
        for command in before:
            succeed(source, *command)
        self._start, self._figures, self.steps = store.state(), [ask(self.db, "usage")], []
        shutil.copytree(self.archive, self._saved)
        with at_each_step(lambda _, kind: self.steps.append(kind)):
            succeed(self.db, *self.command)
        self._figures.append(ask(self.db, "usage"))
        self._end = self._outcome()

    def reset(self):
        self.store.go_back_to(self._start)
        shutil.rmtree(self.archive)
        shutil.copytree(self._saved, self.archive)

    def _outcome(self):
        """A prune that is cut short may leave a part of its balance in the chain, where it does no harm."""
        rows = execute(self.db, "SELECT position, hash FROM journal WHERE type NOT IN ('balance', 'prune') ORDER BY 1")
        files = sorted(str(path) for path in self.archive.rglob("*") if path.is_file())
        return rows, files, [query(self.archive, sql) for sql in ARCHIVED], self.store.meaning()[1:]

    def assert_recovers(self):
        assert ask(self.db, "usage") in self._figures
        succeed(self.db, "verify", "--projections", "--archive", self.archive)
        succeed(self.db, *self.command)
        assert "has not ended" not in succeed(self.db, "verify", "--archive", self.archive).stderr
        assert self._outcome() == self._end
        assert litter_in(self.db) == []


@pytest.fixture(scope="module", params=[f"{job} {kind}" for job in JOBS for kind in ("sqlite", "postgresql")])
def calm(request, postgres_server, tmp_path_factory):
    (job, kind), folder = request.param.split(), tmp_path_factory.mktemp("closing")
    with (
        fresh_database(postgres_server) as url,
        closing(Store(str(folder / "l.db") if kind == "sqlite" else url)) as store,
    ):
        yield Closing(job, store, folder)


def lasting_steps(calm, count, seed):
    """Some of those at which anything lasting changes, spread over the job."""
    # How many it takes to shrink the file differs from run to run.
    certain = takewhile(lambda kind: "freelist" not in kind, calm.steps)
    steps = [number for number, kind in enumerate(certain) if kind in ("commit", "committed", "move", "moved")]
    share = -(-len(steps) // count)
    return [random.Random(seed + first).choice(steps[first : first + share]) for first in range(0, len(steps), share)]


def test_a_failure_at_its_steps(calm):
    def fail(number, kind):
        if number == failing:
            driver = sqlite3 if is_sqlite(calm.db) else psycopg
            raise (OSError if kind.startswith("move") else driver.OperationalError)("injected")

    for failing in lasting_steps(calm, 1000 if THOROUGH else 3, 0):
        calm.reset()
        with at_each_step(fail):
            result = run_ledger(*calm.command, "--db", calm.db)
        assert (result.exit_code, "injected" in result.stderr) == (2, True), failing
        calm.assert_recovers()


@pytest.mark.parametrize("seed", SEEDS)
def test_sigkill_at_a_random_moment(calm, seed):
    calm.reset()
    steps = lasting_steps(calm, 3, seed)
    command = Command(calm.db, calm.command, partial(strikes.kill, steps[seed % len(steps)], None))
    command.result()
    assert command.process.exitcode == -signal.SIGKILL
    calm.assert_recovers()


@pytest.mark.parametrize("calm", [f"{job} sqlite" for job in JOBS], indirect=True)
def test_a_full_disk(calm):
    calm.reset()
    writes = [number for number, kind in enumerate(calm.steps) if kind in ("move", "commit")]
    result = Command(calm.db, calm.command, partial(strikes.fill_disk, writes[len(writes) // 3])).result()
    assert (result.exit_code, result.stderr.count("Error")) == (2, 1)
    calm.assert_recovers()
