"""The programs that the chart's jobs run."""

import gzip
import runpy
import sys

import pytest
from sqlalchemy import make_url

from tests.install.manifests import CHART
from tests.support import ROOT
from tests.support.postgres import users_in_roles
from tests.support.recordings import succeed


@pytest.fixture
def released(tmp_path):
    db = tmp_path / "ledger.db"
    db.write_bytes(gzip.decompress((ROOT / "tests/released/1.0.0/ledger.db.gz").read_bytes()))
    return db


@pytest.fixture(scope="module")
def hook():
    return runpy.run_path(str(CHART / "files/upgrade.py"))


def test_the_hook_stops_recording_only_for_a_migration(hook, released, tmp_path):
    is_outdated = hook["is_outdated"]
    assert not is_outdated(tmp_path / "none.db")
    assert is_outdated(released)
    succeed(released, "db", "upgrade")
    assert not is_outdated(released)


def test_the_hook_knows_the_owner_whatever_the_password(hook, postgres_url):
    succeed(postgres_url, "db", "upgrade")
    roles = ROOT / "deploy/sql/roles.sql"
    hook["check_owner"](postgres_url)
    with users_in_roles(postgres_url) as (writer, auditor):
        name = make_url(writer).username
        changes = f"ALTER USER {name} PASSWORD '50%/x'; REVOKE ALL ON journal FROM ledger_auditor"
        hook["run_sql"](postgres_url, changes, "prepare")
        with pytest.raises(SystemExit, match=r"nothing was stopped: set database\.ownerSecret"):
            hook["check_owner"](writer.replace(":secret@", ":50%/x@"))
        with pytest.raises(SystemExit, match="permission denied"):
            hook["run_sql"](auditor, "SELECT count(*) FROM journal", "read")
        hook["grant"](postgres_url, roles)
        assert hook["run_sql"](auditor, "SELECT count(*) FROM journal", "read") == 0


def test_a_checkpoint_is_kept_only_if_one_was_made(released, tmp_path, monkeypatch, capsys):
    script, kept = str(CHART / "files/checkpoint.py"), tmp_path / "kept"
    monkeypatch.setattr(sys, "argv", [script, f"--destination={kept}", f"--db={released}"])
    with pytest.raises(SystemExit, match="2"):
        runpy.run_path(script)
    assert not kept.exists()
    succeed(released, "db", "upgrade")
    runpy.run_path(script)
    (checkpoint,) = kept.iterdir()
    assert checkpoint.read_text() == capsys.readouterr().out
    assert "matches the checkpoint" in succeed(released, "verify", "--checkpoint", checkpoint).stdout
