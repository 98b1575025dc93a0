"""The programs that the chart's jobs run."""

import gzip
import runpy
import sys

import pytest

from tests.install.manifests import CHART
from tests.support import ROOT
from tests.support.recordings import succeed


@pytest.fixture
def released(tmp_path):
    db = tmp_path / "ledger.db"
    db.write_bytes(gzip.decompress((ROOT / "tests/released/1.0.0/ledger.db.gz").read_bytes()))
    return db


def test_the_hook_stops_recording_only_for_a_migration(released, tmp_path):
    is_outdated = runpy.run_path(str(CHART / "files/upgrade.py"))["is_outdated"]
    assert not is_outdated(tmp_path / "none.db")
    assert is_outdated(released)
    succeed(released, "db", "upgrade")
    assert not is_outdated(released)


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
