"""The database refuses to change what was recorded, and reading needs no right to write."""

import shutil
import subprocess
import sys
import tempfile
import uuid
from pathlib import Path

import pytest
from sqlalchemy import make_url

from ledger.errors import DatabaseError
from ledger.journal.database import Database
from tests.proof.intruder import REFUSALS, contents, execute, is_sqlite
from tests.support import ROOT

KEYS = {"journal": "position", "parts": "id", "replays": "number"}
EITHER = [
    "UPDATE {table} SET {key} = {key} + 1000",
    "DELETE FROM {table} WHERE {key} = 1",
    "DELETE FROM {table}",
    "INSERT INTO {table} SELECT * FROM {table} WHERE true ON CONFLICT (cluster_id, {key}) DO UPDATE SET cluster_id = 9",
]
SQLITE = ["INSERT OR REPLACE INTO {table} SELECT * FROM {table}", "UPDATE OR REPLACE {table} SET {key} = 1"]
POSTGRESQL = [
    "TRUNCATE {table}",
    "SET session_replication_role = replica; DELETE FROM {table}",
    "MERGE INTO {table} USING clusters ON true WHEN MATCHED THEN DELETE",
]


@pytest.mark.parametrize("table", KEYS)
def test_update_delete_replace_upsert_and_truncate_are_refused(recorded, table):
    before = contents(recorded)
    for statement in EITHER + (SQLITE if is_sqlite(recorded) else POSTGRESQL):
        with pytest.raises(REFUSALS, match="append-only"):
            execute(recorded, statement.format(table=table, key=KEYS[table]))
    assert contents(recorded) == before


def test_the_view_of_entries_takes_no_writes(recorded):
    for statement in ("UPDATE entries SET actor = 'x'", "DELETE FROM entries"):
        with pytest.raises(REFUSALS, match="view"):
            execute(recorded, statement)


def test_a_guarded_ledger_draws_no_warning(ledger, recorded):
    result = ledger("verify", "--db", recorded)
    assert (result.exit_code, result.stderr) == (0, "")


WRITES = [
    "DELETE FROM clusters",
    "UPDATE clusters SET name = 'x' RETURNING name",
    "DROP VIEW usage",
    "CREATE TABLE mine AS SELECT 1",
    "CREATE TEMP TABLE mine AS SELECT 1",
    "SELECT 1 INTO mine",
    "SELECT 1; DELETE FROM clusters",
    "SELECT 1; COMMIT; DELETE FROM clusters",
    "COMMIT; BEGIN READ WRITE; DELETE FROM clusters; COMMIT",
    "WITH gone AS (DELETE FROM clusters RETURNING id) SELECT * FROM gone",
    "WITH one AS (SELECT 1) DELETE FROM clusters RETURNING id",
    "EXPLAIN ANALYZE DELETE FROM clusters",
    "SELECT setval('clusters_id_seq', 9)",
    "SELECT set_config('transaction_read_only', 'off', false)",
    "COPY clusters TO '{file}'",
    "ATTACH '{file}' AS other",
    "VACUUM INTO '{file}'",
    "VACUUM",
    "ANALYZE",
    "PRAGMA query_only = OFF",
    "PRAGMA user_version = 5",
    "PRAGMA journal_mode = DELETE",
]


@pytest.mark.parametrize("query", WRITES)
def test_sql_cannot_write(ledger, recorded, tmp_path, query):
    before = contents(recorded)
    result = ledger("sql", "--db", recorded, query.format(file=tmp_path / "written"))
    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert contents(recorded) == before
    assert not (tmp_path / "written").exists()


READS = [["verify", "--projections"], ["checkpoint"], ["export"], ["usage"], ["sql", "SELECT * FROM postings"]]


@pytest.mark.parametrize("recorded", ["postgresql"], indirect=True)
def test_a_role_that_may_only_select_can_verify(ledger, recorded):
    role = f"auditor_{uuid.uuid4().hex}"
    execute(
        recorded,
        f"CREATE ROLE {role} LOGIN PASSWORD 'secret'",
        f"GRANT SELECT ON ALL TABLES IN SCHEMA public TO {role}",
    )
    try:
        url = make_url(recorded).set(username=role, password="secret").render_as_string(hide_password=False)
        assert [ledger(*command, "--db", url).exit_code for command in READS] == [0] * len(READS)
        assert "permission denied" in ledger("replay", "--db", url).stderr
    finally:
        execute(recorded, f"DROP OWNED BY {role}", f"DROP ROLE {role}")


# Root may write anywhere, so it loads the program and then becomes nobody.
AS_AUDITOR = """
import os, sys
from ledger.cli.main import main
from ledger.cli import verify
from ledger.journal.database import Database
Database.in_memory()
if os.geteuid() == 0:
    os.setuid(65534)
main(sys.argv[1:])
"""


@pytest.mark.parametrize("recorded", ["sqlite"], indirect=True)
def test_a_file_in_a_folder_that_cannot_be_written_can_be_verified(recorded):
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(shutil.copy(recorded, folder))
        copy.chmod(0o444)
        copy.parent.chmod(0o555)
        command = [sys.executable, "-c", AS_AUDITOR, "verify", "--db", copy]
        done = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    assert "90 entries" in done.stdout


@pytest.mark.parametrize("recorded", ["sqlite"], indirect=True)
def test_such_a_reader_notices_the_owner_writing_meanwhile(recorded, tmp_path, monkeypatch):
    copy = shutil.copy(recorded, tmp_path)
    monkeypatch.setattr("os.access", lambda *_: False)
    with Database(copy) as database, pytest.raises(DatabaseError, match="changed while"), database.reading():
        execute(copy, "UPDATE clusters SET settle = 1")
