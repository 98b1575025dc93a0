"""A figure is either right or says that it is incomplete, whatever part of the log is missing."""

import json
import os
import random

import pytest

from tests.support.recordings import (
    CHURNS,
    amounts,
    ask,
    assert_checkpoints,
    expected,
    lasting,
    lines_of,
    log_of,
    snapshot_of,
    succeed,
    write_log,
)

SEEDS = range(int(os.environ.get("LEDGER_TEST_SEEDS", 1)))


def figures(db, recording):
    """Every checkpoint's rows, having checked that no complete one is wrong and that nothing is blamed."""
    answers = []
    for checkpoint in expected(recording)["checkpoints"]:
        rows = ask(db, "usage", "--at", checkpoint["at"])
        complete = amounts([row for row in rows if row["complete"]])
        right = amounts(checkpoint["usage"])
        assert complete == {key: right.get(key) for key in complete}, checkpoint["at"]
        assert all(row["reason"] and "ledger import" in row["remedy"] for row in rows if not row["complete"])
        answers.append(rows)
    assert ask(db, "findings") == []
    return answers


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("missing", ["start", "middle"])
@pytest.mark.parametrize("recording", CHURNS)
def test_no_complete_figure_is_wrong_and_a_snapshot_completes_the_present(tmp_path, recording, missing, seed):
    lines, last = lines_of(recording), expected(recording)["checkpoints"][-1]
    first, second = sorted(random.Random(f"{recording}{missing}{seed}").sample(range(1, len(lines)), 2))
    pieces = [lines[first:]] if missing == "start" else [lines[:first], lines[second:]]
    logs = [write_log(tmp_path / f"{number}.log", piece) for number, piece in enumerate(pieces)]
    import_logs = ["import", *logs, *(["--join", "0"] if missing == "middle" else [])]
    import_snapshot = ["import", snapshot_of(recording), "--at", last["at"]]

    db = tmp_path / "log-first.db"
    succeed(db, *import_logs)
    figures(db, recording)
    succeed(db, *import_snapshot)
    answers = figures(db, recording)
    assert amounts(answers[-1]) == amounts(last["usage"])
    assert all(row["complete"] for row in answers[-1])

    other = tmp_path / "snapshot-first.db"
    succeed(other, *import_snapshot)
    succeed(other, *import_logs)
    assert figures(other, recording) == answers


@pytest.mark.parametrize("recording", CHURNS)
def test_a_snapshot_fills_in_backwards(tmp_path, recording):
    lines, checkpoints = lines_of(recording), expected(recording)["checkpoints"]
    db = tmp_path / "l.db"
    succeed(db, "import", write_log(tmp_path / "cut.log", lines[len(lines) // 10 :]))
    before = [row for row in ask(db, "usage", "--at", checkpoints[1]["at"]) if row["namespace"] == "team-a"]
    assert before and not any(row["complete"] for row in before)
    succeed(db, "import", snapshot_of(recording), "--at", checkpoints[-1]["at"])
    after = {row["resource"] for row in figures(db, recording)[1] if row["namespace"] == "team-a" and row["complete"]}
    assert {"count/pods", "count/replicasets.apps", "resourcequotas"} <= after


@pytest.mark.parametrize("recording", CHURNS)
def test_a_snapshot_dated_by_its_own_content_makes_no_figure_wrong(tmp_path, recording):
    succeed(tmp_path / "l.db", "import", log_of(recording), snapshot_of(recording))
    figures(tmp_path / "l.db", recording)
    assert_checkpoints(tmp_path / "l.db", recording)


def test_the_gaps_view_names_the_hole_until_another_input_covers_it(database_url, tmp_path):
    lines = lines_of("incidents-1.30")
    pieces = [write_log(tmp_path / name, piece) for name, piece in (("a.log", lines[:78]), ("b.log", lines[81:]))]
    succeed(database_url, "import", *pieces, "--join", "0")
    (gap,) = ask(database_url, "sql", "SELECT * FROM gaps WHERE namespace IS NULL")
    assert (gap["since"], gap["until"]) == tuple(json.loads(lines[n])["stageTimestamp"] for n in (77, 81))
    assert not any(row["complete"] for row in ask(database_url, "usage"))
    assert [finding["kind"] for finding in ask(database_url, "findings")] == ["limit-range-breach"]

    succeed(database_url, "import", write_log(tmp_path / "c.log", lines[77:82]))
    assert ask(database_url, "sql", "SELECT * FROM gaps") == []
    assert len(ask(database_url, "findings")) == 13


def test_a_retracted_import_leaves_the_ledger_that_never_had_it(database_url, tmp_path):
    right, wrong = log_of("incidents-1.30"), log_of("incidents-1.34")
    succeed(tmp_path / "never.db", "import", right)
    succeed(database_url, "import", right)
    succeed(database_url, "import", wrong)
    assert len(ask(database_url, "findings")) != 13
    entries = len(ask(database_url, "log"))

    succeed(database_url, "retract", 2, "--reason", "another cluster's log")
    assert len(ask(database_url, "log")) == entries + 1
    assert ask(database_url, "findings") == ask(tmp_path / "never.db", "findings")
    for at in (
        c["at"] for recording in ("incidents-1.30", "incidents-1.34") for c in expected(recording)["checkpoints"]
    ):
        assert ask(database_url, "usage", "--at", at) == ask(tmp_path / "never.db", "usage", "--at", at)
    succeed(database_url, "verify", "--projections")


def test_an_entry_counts_while_any_batch_that_holds_it_is_not_retracted(database_url, tmp_path):
    lines = lines_of("incidents-1.30")
    succeed(tmp_path / "whole.db", "import", log_of("incidents-1.30"))
    whole = lasting(ask(tmp_path / "whole.db", "findings"))
    succeed(database_url, "import", write_log(tmp_path / "start.log", lines[:60]))
    succeed(database_url, "import", log_of("incidents-1.30"))
    succeed(database_url, "retract", 1, "--reason", "the next file holds all of it")
    assert lasting(ask(database_url, "findings")) == whole

    succeed(database_url, "retract", 2, "--reason", "the wrong cluster")
    assert ask(database_url, "findings") == ask(database_url, "usage") == []
    succeed(database_url, "import", log_of("incidents-1.30"))
    assert lasting(ask(database_url, "findings")) == whole
    succeed(database_url, "verify", "--projections")


@pytest.mark.parametrize(("batch", "reason", "cause"), [(9, "why", "no batch 9"), (1, " ", "needs a reason")])
def test_a_bad_retraction_is_refused(ledger, tmp_path, batch, reason, cause):
    succeed(tmp_path / "l.db", "import", log_of("incidents-1.30"))
    result = ledger("retract", batch, "--reason", reason, "--db", tmp_path / "l.db")
    assert (result.exit_code, cause in result.stderr) == (2, True)
