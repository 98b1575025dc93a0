"""`db upgrade` corrects what version 1.0.0 concluded. The fixture is the ledger that it made of `everyday`."""

import gzip

import pytest
from alembic import command
from sqlalchemy import MetaData

from ledger.journal.database import Database
from ledger.journal.inserting import insert_rows
from tests.proof.intruder import execute, is_sqlite
from tests.support import RECORDINGS, wrong_rules
from tests.support.recordings import ask, assert_checkpoints, log_of, succeed


@pytest.fixture
def old_ledger(database_url, tmp_path, monkeypatch):
    path = tmp_path / "ledger.db"
    path.write_bytes(gzip.decompress((RECORDINGS / "everyday" / "ledger-1.0.0.db.gz").read_bytes()))
    if not is_sqlite(database_url):
        _copy(path, database_url, monkeypatch)
    return database_url


def _copy(path, url, monkeypatch):
    upgrade = command.upgrade
    with monkeypatch.context() as patch:
        patch.setattr(command, "upgrade", lambda config, _: upgrade(config, "0001"))
        with Database(url, create=True, to_replay=True) as database, database.writing() as connection:
            (tables := MetaData()).reflect(connection)
            for name in tables.tables.keys() - {"ledger_version"}:
                table = tables.tables[name]
                insert_rows(connection, table, table.columns.keys(), execute(path, f"SELECT * FROM {name}"))


def test_it_is_refused_until_upgraded_and_then_has_no_wrong_figure(old_ledger, ledger):
    entries = execute(old_ledger, "SELECT position, hash FROM journal ORDER BY position")
    assert len(execute(old_ledger, "SELECT * FROM findings")) == 4
    execute(old_ledger, "CREATE VIEW own AS SELECT id FROM findings")
    assert "ledger db upgrade" in ledger("usage", "--db", old_ledger).stderr

    assert "Findings that went" in succeed(old_ledger, "db", "upgrade").stdout
    assert_checkpoints(old_ledger, "everyday", complete=True)
    assert execute(old_ledger, "SELECT * FROM own") == []
    assert execute(old_ledger, "SELECT position, hash FROM journal ORDER BY position") == entries
    assert "replay" in {row.get("kind") for row in ask(old_ledger, "report")}
    assert "Replayed" not in succeed(old_ledger, "db", "upgrade").stdout

    succeed(old_ledger, "import", log_of("everyday"))
    assert_checkpoints(old_ledger, "everyday", complete=True)
    assert ask(old_ledger, "findings") == []
    writes = "SELECT count(*) - count(DISTINCT source_id) AS twice FROM entries WHERE type = 'write' AND NOT duplicate"
    assert ask(old_ledger, "sql", writes) == [{"twice": 0}]
    succeed(old_ledger, "verify", "--projections")


def test_rules_of_ones_own_must_be_given_and_nothing_is_shown_meanwhile(old_ledger, ledger):
    rules = f"{wrong_rules.__name__}:forgetful"
    execute(old_ledger, f"UPDATE clusters SET rules = '{rules}'")
    refused = ledger("db", "upgrade", "--db", old_ledger)
    assert (refused.exit_code, f"--rules {rules}" in refused.stderr) == (2, True)
    assert "ledger db upgrade" in ledger("usage", "--db", old_ledger).stderr
    succeed(old_ledger, "db", "upgrade", "--rules", rules)
    assert ask(old_ledger, "usage")
