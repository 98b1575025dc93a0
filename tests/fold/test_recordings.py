"""Real logs give the quota controller's own settled figures, however they are fed in."""

import os
import random
from itertools import product
from pathlib import Path

import pytest

from tests.support.recordings import (
    CHURNS,
    INCIDENTS,
    amounts,
    ask,
    assert_checkpoints,
    assert_findings,
    expected,
    lasting,
    lines_of,
    log_of,
    snapshot_of,
    succeed,
    write_log,
)


@pytest.mark.parametrize("recording", CHURNS + INCIDENTS)
def test_every_checkpoint_and_finding_holds_after_import_reimport_and_replay(database_url, recording):
    succeed(database_url, "import", log_of(recording))
    assert_checkpoints(database_url, recording)
    assert_findings(database_url, recording)
    entries, findings = ask(database_url, "sql", "SELECT count(*) AS n FROM entries"), ask(database_url, "findings")

    succeed(database_url, "import", log_of(recording))
    assert ask(database_url, "sql", "SELECT count(*) AS n FROM entries") == entries

    (replayed,) = ask(database_url, "replay")
    assert (replayed["usage_changes"], replayed["findings_added"], replayed["findings_removed"]) == ([], [], [])
    assert_checkpoints(database_url, recording)
    assert ask(database_url, "findings") == findings
    assert all(row["complete"] for row in ask(database_url, "usage"))
    assert ask(database_url, "sql", "SELECT * FROM gaps") == []


def shuffled(lines):
    return [random.Random(1).sample(lines, len(lines))]


def overlapping_newest_first(lines):
    step = len(lines) // 5
    return [lines[start : start + step + step // 3 + 5] for start in range(0, len(lines), step)][::-1]


def dealt_out(lines):
    """As three API servers would each log a share of the requests."""
    return [lines[server::3] for server in range(3)]


CUTS = list(product(CHURNS + INCIDENTS, [shuffled, overlapping_newest_first, dealt_out]))


# Every other pair still has each cut on a churn and on an incident. A longer run takes all.
@pytest.mark.parametrize(("recording", "cut"), CUTS if "LEDGER_TEST_SEEDS" in os.environ else CUTS[::2])
def test_order_and_overlap_change_nothing(database_url, tmp_path, recording, cut):
    for number, piece in enumerate(cut(lines_of(recording))):
        succeed(database_url, "import", write_log(tmp_path / f"{number}.log", piece))
    assert_checkpoints(database_url, recording)
    assert_findings(database_url, recording)
    if recording in INCIDENTS:
        succeed(tmp_path / "whole.db", "import", log_of(recording))
        assert lasting(ask(database_url, "findings")) == lasting(ask(tmp_path / "whole.db", "findings"))


@pytest.mark.parametrize("recording", INCIDENTS)
def test_reported_is_what_kubernetes_showed_at_the_time(tmp_path, recording):
    succeed(tmp_path / "l.db", "import", log_of(recording))
    during = expected(recording)["during"]
    rows = ask(tmp_path / "l.db", "usage", "--at", during["at"])
    assert amounts([row | {"used": row["reported"]} for row in rows]) == amounts(during["reported"])


def test_a_scope_transition_is_one_entry_and_two_postings(database_url):
    succeed(database_url, "import", log_of("incidents-1.30"))
    (patch,) = ask(database_url, "log", "--name", "test-pod", "--operation", "update")
    assert patch["old_scopes"] == ["BestEffort", "NotTerminating"]
    assert patch["new_scopes"] == ["BestEffort", "Terminating"]
    assert ask(database_url, "log", "--scope-changes") == [patch]
    query = f"SELECT quota, resource, amount FROM postings WHERE position = {patch['position']} ORDER BY amount"
    assert ask(database_url, "sql", query) == [
        {"quota": "not-terminating", "resource": "count/pods", "amount": -1},
        {"quota": "terminating", "resource": "count/pods", "amount": 1},
    ]


def test_a_tag_is_what_was_known_then_and_a_scope_change_what_is_known_now(tmp_path):
    lines = lines_of("incidents-1.30")
    at = next(n for n, line in enumerate(lines) if b'"verb":"patch"' in line and b"test-pod" in line)
    db = tmp_path / "l.db"
    succeed(db, "import", write_log(tmp_path / "new.log", lines[at:]))
    assert ask(db, "log", "--scope-changes") == []
    succeed(db, "import", write_log(tmp_path / "old.log", lines[:at]))
    assert ask(db, "log", "--name", "test-pod", "--operation", "update")[0]["old_scopes"] is None
    assert ask(db, "log", "--scope-changes")[0]["old_scopes"] == ["BestEffort", "NotTerminating"]


def test_the_canary_reaches_no_database_and_no_output(database_url):
    assert b"canary-never-stored" in b"".join(lines_of("churn"))
    results = [succeed(database_url, "import", log_of("churn"), snapshot_of("churn"))]
    for command in (["export"], ["log", "-o", "json"], ["sql", "SELECT text FROM parts"], ["explain", "-n", "team-a"]):
        results.append(succeed(database_url, *command))
    assert not any("canary" in result.stdout + result.stderr for result in results)
    if "://" not in database_url:
        assert not any(b"canary" in path.read_bytes() for path in Path(database_url).parent.iterdir())
