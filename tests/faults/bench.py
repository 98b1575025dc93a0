"""Running the ledger's writers step by step, so that a fault can strike at a chosen one.

A step is the moment before an SQL statement, a COPY or a commit, or the moment after a commit. Its kind is
the statement's text, "commit" or "committed". Moving a file of an archive into place is "move" and "moved".
"""

import multiprocessing
import os
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from unittest.mock import patch

import psycopg
from sqlalchemy import Engine, NullPool, create_engine, event, make_url
from sqlalchemy.engine.default import DefaultDialect

from ledger.journal.database import Database
from ledger.journal.inserting import insert_rows
from ledger.journal.schema import clusters, metadata
from ledger.proof.verification import verify
from ledger.sources import importer
from ledger.store import reservations, tables  # noqa: F401 (both add their tables to the metadata)
from tests.proof.intruder import drop_guards, execute, is_sqlite
from tests.support.cli import run_ledger

SEEDS = range(int(os.environ.get("LEDGER_TEST_FAULT_SEEDS", 1)))
THOROUGH = len(SEEDS) > 3
CHUNK = 12
TABLES = list(metadata.tables.values())
_GENERATION = clusters.columns.keys().index("generation") - 1

# Forked from a process that has imported all of this, a command starts in milliseconds.
processes = multiprocessing.get_context("forkserver")
processes.set_forkserver_preload(
    [
        __name__,
        "pytest",
        "alembic.command",
        "filelock",
        "sqlalchemy.dialects.postgresql",
        "ledger.archive.writing",
        "ledger.cli.replay",
        "ledger.server.serving",
    ]
)

_SQLITE_NAMES = "SELECT name FROM sqlite_master"
_NAMES = "SELECT relname FROM pg_class WHERE relnamespace = 'public'::regnamespace"
MEANING = [
    "SELECT at, source_id, namespace, resource, name, outcome, spec, status FROM entries WHERE type <> 'chunk'",
    "SELECT namespace, object_resource, object_name, scopes, resource, amount, since, until FROM charges",
    "SELECT id, kind, cause, since, until, count, amounts FROM findings",
    "SELECT * FROM usage",
    "SELECT * FROM gaps",
]


@contextmanager
def small_and_repeatable():
    """Small limits, so that a short log is handled like a long one, and a fixed clock, so that hashes repeat."""
    settings = {
        "ledger.sources.blocks.BLOCK": 4096,
        "ledger.sources.chunks.CHUNK_SIZE": CHUNK,
        "ledger.sources.importer.InputOptions": partial(importer.InputOptions, first_chunk=CHUNK),
        "ledger.recording.rebuilding._GROUP": 2 * CHUNK,
        "ledger.proof.restoring._PAGE": CHUNK,
        "ledger.archive.writing._ENTRIES_A_SEGMENT": 2 * CHUNK,
        "ledger.journal.inserting._WORTH_A_THREAD": 0,
        "ledger.journal.inserting._VALUES_A_STATEMENT": 120,
        "ledger.recording.beside._ROWS_AT_ONCE": 0,
        **{f"ledger.recording.{module}.now": lambda: 2 * 10**15 for module in ("batch", "replay", "retraction")},
    }
    with ExitStack() as stack:
        for name, value in settings.items():
            stack.enter_context(patch(name, value))
        yield


@contextmanager
def at_each_step(act):
    """Call `act(number, kind)` at each step, from 0 on, leaving out the steps that `act` itself takes."""
    count, acting = 0, False

    def step(kind):
        nonlocal count, acting
        if not acting:
            count, acting = count + 1, True
            try:
                act(count - 1, kind)
            finally:
                acting = False

    def statement(connection, _cursor, sql, *_):
        if connection.engine.url.database:  # Not a scratch file.
            step(sql)

    def copy(cursor, sql, real=psycopg.Cursor.copy):
        step(sql)
        return real(cursor, sql)

    def commit(*args, real=DefaultDialect.do_commit):
        step("commit")
        real(*args)
        step("committed")

    def replace(source, target, real=Path.replace):
        step("move")
        real(source, target)
        step("moved")

    event.listen(Engine, "before_cursor_execute", statement)
    try:
        with (
            patch.object(psycopg.Cursor, "copy", copy),
            patch.object(DefaultDialect, "do_commit", commit),
            patch.object(Path, "replace", replace),
        ):
            yield
    finally:
        event.remove(Engine, "before_cursor_execute", statement)


class Command:
    """A command in a process of its own, which calls `act` at each step. `act` must pickle."""

    def __init__(self, db, args, act):
        # Held, as a barrier in it would be freed with it.
        self._act = act
        self._results, sender = processes.Pipe(duplex=False)
        self.process = processes.Process(target=_run, args=(db, args, act, sender), daemon=True)
        self.process.start()
        sender.close()

    def result(self):
        """None if the process died."""
        try:
            assert self._results.poll(120), "the command hangs"
            return self._results.recv()
        except EOFError:
            return None
        finally:
            self.process.join(5)
            self.process.kill()


def _run(db, args, act, results):
    with small_and_repeatable(), at_each_step(act):
        results.send(run_ledger(*args, "--db", db))


class Store:
    """A database as seen from outside the ledger, whether or not it holds one."""

    def __init__(self, db):
        self.db, self._guarded = db, True
        url = f"sqlite:///{db}" if is_sqlite(db) else make_url(db).set(drivername="postgresql+psycopg")
        self._engine = create_engine(url, **({"poolclass": NullPool} if is_sqlite(db) else {"pool_pre_ping": True}))

    def close(self):
        self._engine.dispose()

    def state(self):
        """Every row of every table. A ledger that is not whole is the names of what it has."""
        with self._engine.connect() as connection:
            driver = connection.connection.driver_connection
            names = tuple(name for (name,) in driver.execute(_SQLITE_NAMES if is_sqlite(self.db) else _NAMES))
            whole = "ledger_version" in names and driver.execute("SELECT * FROM ledger_version").fetchall()
            return rows_in(connection) if whole else names

    def meaning(self):
        """What must not depend on how often a writer was interrupted."""
        return [sorted(execute(self.db, query), key=repr) for query in MEANING]

    def go_back_to(self, state):
        if not state and is_sqlite(self.db):
            for path in Path(self.db).parent.glob(Path(self.db).name + "*"):
                path.unlink()
        elif not state:
            execute(self.db, "DROP SCHEMA public CASCADE", "CREATE SCHEMA public")
        else:
            if self._guarded:
                drop_guards(self.db)
                self._guarded = False
            generation = next((row[_GENERATION] for row in state[TABLES.index(clusters)]), 1)
            with self._engine.begin() as connection:
                for table, rows in zip(TABLES, state, strict=True):
                    connection.execute(table.delete())
                    owner = generation if table in tables.ALL else 1
                    insert_rows(connection, table, table.columns.keys(), [(owner, *row) for row in rows])


def rows_in(connection):
    """Those that a reader can reach, less the cluster's id, which a PostgreSQL sequence does not give out twice."""
    run = connection.connection.driver_connection.execute
    live = dict.fromkeys(tables.ALL, "WHERE cluster_id IN (SELECT id * generation FROM clusters)")
    queries = (f"SELECT {_columns_of(table)} FROM {table} {live.get(table, '')}" for table in TABLES)
    return tuple(tuple(sorted(row[1:] for row in run(query).fetchall())) for query in queries)


def _columns_of(table):
    return ", ".join(f'"{column.name}"' for column in table.columns)


def litter_in(db):
    unused = "cluster_id NOT IN (SELECT id * generation FROM clusters)"
    return [table.name for table in tables.ALL if execute(db, f"SELECT 1 FROM {table} WHERE {unused} LIMIT 1")]


def assert_verifies(db, *, projections=False):
    with Database(db) as database:
        assert [chain.problems for chain in verify(database, projections=projections).chains if chain.problems] == []
