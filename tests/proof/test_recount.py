"""However a ledger came about, its projections follow from its entries."""

import json

import pytest

from ledger.sources import chunks
from tests.proof.intruder import execute
from tests.support.objects import pod, quota
from tests.support.recordings import ask, lines_of, snapshot_of, succeed


@pytest.fixture
def db(tmp_path):
    return tmp_path / "ledger.db"


def test_after_small_chunks_in_any_order_with_gaps_and_a_retraction(db, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_SIZE", 200)
    lines = lines_of("churn-managed")
    succeed(db, "import", snapshot_of("churn-managed"))
    for piece in (lines[-200:], lines[900:1200], lines[:800:2], lines[1:1000:2], lines[1100:1300]):
        succeed(db, "import", "-", "--join", "0", stdin=b"".join(piece))
    succeed(db, "retract", 3, "--reason", "a test")
    succeed(db, "import", "-", "--join", "0", stdin=b"".join(lines[950:1050]))
    assert "Its projections follow from its entries." in succeed(db, "verify", "--projections").stdout


def test_the_sandbox_goes_on_after_a_restore(db, tmp_path):
    def write(db, verb, obj, second):
        return succeed(db, verb, "-f", "-", "--at", f"2026-01-31T12:00:{second:02}Z", stdin=json.dumps(obj))

    write(db, "apply", quota({"cpu": "1"}), 0)
    write(db, "apply", pod("a", {"cpu": "1"}), 1)
    write(db, "delete", pod("a"), 2)
    succeed(tmp_path / "restored.db", "import", "-", stdin=succeed(db, "export").stdout)
    for either in (db, tmp_path / "restored.db"):
        write(either, "apply", pod("b", {"cpu": "500m"}), 40)
        assert [row["used"] for row in ask(either, "usage")] == ["500m"]
        succeed(either, "verify", "--projections")


@pytest.mark.parametrize(
    "tampering",
    [
        "UPDATE marks SET state = '{}'",
        "UPDATE marks SET state = 'null'",
        "UPDATE marks SET state = replace(state, 'failed-write', 'resize')",
        "UPDATE marks SET at = at + 100000000",
        "DELETE FROM marks",
    ],
)
def test_open_episodes_cannot_be_removed_from_the_marks_unnoticed(database_url, ledger, tampering):
    succeed(database_url, "import", "-", stdin=b"".join(lines_of("incidents-1.30")[:80]))
    succeed(database_url, "verify", "--projections")
    execute(database_url, tampering)
    assert ledger("verify", "--projections", "--db", database_url).exit_code == 1
