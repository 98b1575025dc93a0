"""What a command says when --db is no ledger that it can use."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

import ledger.store.reservations
import ledger.store.tables  # noqa: F401 (both add their tables to the metadata)
from ledger import Ledger
from ledger.journal.database import Database
from ledger.journal.schema import REVISION, VERSION_TABLE, metadata
from tests.support import free_port
from tests.support.cli import run_ledger
from tests.support.recordings import ask, log_of, succeed

READERS = [
    ["usage"],
    ["log"],
    ["findings"],
    ["explain"],
    ["sql", "SELECT 1"],
    ["verify"],
    ["replay"],
    ["report"],
    ["export"],
]


def refusal(db, *command):
    result = run_ledger(*command, "--db", db)
    assert result.exit_code == 2
    assert result.stderr.count("\n") == 1
    return result.stderr


@pytest.mark.parametrize("command", READERS)
def test_a_reader_never_creates_a_database(tmp_path, command):
    assert "there is no ledger at" in refusal(tmp_path / "l.db", *command)
    assert list(tmp_path.iterdir()) == []


def test_a_reader_creates_nothing_in_postgresql(postgres_url):
    assert "holds no ledger" in refusal(postgres_url, "usage")
    assert "holds no ledger" in refusal(postgres_url, "usage")


@pytest.mark.parametrize("command", [["usage"], ["import", log_of("incidents-1.30")], ["db", "upgrade"]])
def test_a_file_that_is_no_ledger_is_left_alone(tmp_path, command):
    (tmp_path / "notes.txt").write_text("not a database\n" * 50)
    with closing(sqlite3.connect(tmp_path / "other.db")) as other:
        other.execute("CREATE TABLE things (name)")
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    for path in before:
        assert f"{path} is not a ledger" in refusal(path, *command)
    assert "it is a folder" in refusal(tmp_path, *command)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


@pytest.mark.parametrize(
    "form",
    [
        "postgresql://me:s3cret@127.0.0.1:{port}/ledger",
        "postgres://me@127.0.0.1:{port}/ledger?password=s3cret",
        "postgresql://me:p@s3cret@127.0.0.1:{port}/ledger",
        "postgresql://me:s3cret@127.0.0.1:port/ledger",
        "mysql://me:s3cret@127.0.0.1:{port}/ledger",
        "host=127.0.0.1 password=s3cret",
    ],
)
@pytest.mark.parametrize("command", [["usage"], ["import", log_of("incidents-1.30")]])
def test_an_unreachable_database_is_named_without_its_password(form, command):
    assert "s3cret" not in refusal(form.format(port=free_port()), *command)


@pytest.mark.parametrize("time", ["yesterday", "2026-13-01", "2026-01-31T03:12:00", "99999999999d", ""])
def test_a_bad_time_is_named(tmp_path, time):
    assert time in refusal(tmp_path / "l.db", "usage", "--at", time)


def test_a_ledger_from_a_newer_version_is_refused(database_url):
    with Database(database_url, create=True) as database, database.writing() as connection:
        connection.exec_driver_sql(f"UPDATE {VERSION_TABLE} SET version_num = '9999'")
    for command in (["usage"], ["import", log_of("incidents-1.30")], ["db", "upgrade"]):
        assert "newer version" in refusal(database_url, *command)


def test_the_migrations_make_the_tables_that_the_code_uses(database_url):
    succeed(database_url, "db", "upgrade")
    succeed(database_url, "db", "upgrade")
    with Database(database_url) as database, database.reading() as connection:
        assert (
            compare_metadata(MigrationContext.configure(connection, opts={"version_table": VERSION_TABLE}), metadata)
            == []
        )
    assert ask(database_url, "usage") == ask(database_url, "log") == ask(database_url, "findings") == []


def test_threads_create_their_own_ledgers_at_once(tmp_path):
    def create(path):
        with Ledger(path, create=True), closing(sqlite3.connect(path)) as connection:
            return connection.execute(f"SELECT * FROM {VERSION_TABLE}").fetchall()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(create, [tmp_path / f"{n}.db" for n in range(8)])) == [[(REVISION,)]] * 8


def test_a_writer_names_its_cluster_only_where_that_is_clear(tmp_path):
    db = tmp_path / "l.db"
    succeed(db, "import", log_of("incidents-1.30"), "--cluster", "east")
    succeed(db, "import", log_of("incidents-1.30"))
    succeed(db, "import", log_of("incidents-1.34"), "--cluster", "west")
    assert "--cluster" in refusal(db, "import", log_of("incidents-1.34"))
    assert "east, west" in refusal(db, "usage", "--cluster", "north")
    assert "--cluster" in refusal(db, "retract", 1, "--reason", "which one?")
    assert [(row["cluster"], row["position"]) for row in ask(db, "log") if row["position"] == 1] == [
        ("east", 1),
        ("west", 1),
    ]
