"""Replaying history under other rules."""

import os
import signal
import sys
from concurrent.futures import Future
from dataclasses import replace

import pytest

from ledger import processes
from ledger.quota import rules
from ledger.recording import projector, rebuilding
from tests.support import wrong_rules
from tests.support.recordings import (
    amounts,
    ask,
    assert_checkpoints,
    assert_findings,
    expected,
    lines_of,
    log_of,
    snapshot_of,
    succeed,
    write_log,
)

WRONG = "tests.support.wrong_rules:forgetful"


def test_kubernetes_rules_remove_the_double_grace_findings_and_default_brings_them_back(database_url):
    succeed(database_url, "import", log_of("incidents-1.34"))
    before = ask(database_url, "findings")
    double_grace = [finding for finding in before if finding["cause"] == "double-grace"]
    assert len(double_grace) == 2

    assert "search" in succeed(database_url, "replay", "--rules", "kubernetes", "--dry-run").stdout
    assert ask(database_url, "findings") == before
    assert ask(database_url, "sql", "SELECT * FROM replays") == []

    (result,) = ask(database_url, "replay", "--rules", "kubernetes")
    assert [finding["id"] for finding in result["findings_removed"]] == [finding["id"] for finding in double_grace]
    assert [(c["namespace"], c["resource"], c["change"], c["since"]) for c in result["usage_changes"]] == [
        ("search", resource, "1", double_grace[0]["since"]) for resource in ("pods", "requests.cpu")
    ]
    assert ask(database_url, "findings") == [finding for finding in before if finding not in double_grace]
    succeed(database_url, "verify", "--projections")

    succeed(database_url, "replay", "--rules", "default")
    assert ask(database_url, "findings") == before
    succeed(database_url, "verify", "--projections")
    logged = ask(database_url, "sql", "SELECT * FROM replays ORDER BY number")
    assert [(row["old_rules"], row["rules"]) for row in logged] == [
        ("default", "kubernetes"),
        ("kubernetes", "default"),
    ]
    assert all(row["by"] and row["at"] for row in logged)


def test_history_recorded_under_a_wrong_rule_is_corrected_by_a_replay(database_url):
    last = expected("churn")["checkpoints"][-1]
    succeed(database_url, "import", log_of("churn"), "--rules", WRONG)
    assert amounts(ask(database_url, "usage")) != amounts(last["usage"])
    assert ask(database_url, "findings")
    (result,) = ask(database_url, "replay", "--rules", "default")
    assert result["usage_changes"] and not any(change["change"].startswith("-") for change in result["usage_changes"])
    assert_checkpoints(database_url, "churn")
    assert_findings(database_url, "churn")


@pytest.mark.parametrize(("setting", "value"), [("_WORTH_SHARING", 0), ("PAGE", 200)])
def test_sharing_the_work_or_reading_it_in_pages_changes_nothing(database_url, monkeypatch, setting, value):
    succeed(database_url, "import", log_of("churn-managed"), log_of("incidents-1.30"), snapshot_of("churn-managed"))
    queries = [f"SELECT * FROM {view}" for view in ("charges", "findings", "usage", "denials", "gaps")]
    queries.append("SELECT quota, sum(amount) AS total FROM postings WHERE resource = 'pods' GROUP BY quota")
    before = [sorted(map(repr, ask(database_url, "sql", query))) for query in queries]
    monkeypatch.setattr(rebuilding, "_GROUP", 10)
    monkeypatch.setattr(rebuilding, setting, value)
    monkeypatch.setattr(projector, "PAGE", rebuilding.PAGE)
    succeed(database_url, "replay")
    assert [sorted(map(repr, ask(database_url, "sql", query))) for query in queries] == before


@pytest.mark.parametrize("second_is_ready", [False, True])
def test_whichever_process_is_faster_a_replay_reports_the_same(tmp_path, monkeypatch, second_is_ready):
    succeed(db := tmp_path / "l.db", "import", log_of("churn"), "--rules", WRONG)
    (alone,) = ask(db, "replay", "--rules", "default", "--dry-run")
    folded_here, afresh = [], projector.Projection.afresh
    monkeypatch.setattr(projector.Projection, "afresh", lambda *args: folded_here.append(args[1]) or afresh(*args))
    monkeypatch.setattr(Future, "done", lambda _: second_is_ready)
    monkeypatch.setattr(rebuilding, "_GROUP", 10)
    monkeypatch.setattr(rebuilding, "_WORTH_SHARING", 0)
    (shared,) = ask(db, "replay", "--rules", "default")
    assert len({change["namespace"] for change in alone["usage_changes"]}) > 1
    assert (shared, bool(folded_here)) == (alone | {"dry_run": False}, not second_is_ready)
    succeed(db, "verify", "--projections")


def test_a_short_replay_leaves_no_second_process(tmp_path, ledger_process):
    succeed(db := tmp_path / "l.db", "import", log_of("incidents-1.30"))
    process = ledger_process("replay", "--db", db, start_new_session=True)
    assert (process.communicate()[1], process.returncode) == ("", 0)
    with pytest.raises(ProcessLookupError):
        os.killpg(process.pid, 0)


def test_ctrl_c_never_reaches_the_second_process(capfd):
    with processes.started_early(processes.REPLAYING):
        second = processes._waiting[processes.REPLAYING]
        second.send_signal(signal.SIGINT)
        second.communicate()
    assert (second.returncode, capfd.readouterr().err) == (0, "")


def test_later_imports_and_new_clusters_use_the_chosen_rules(tmp_path):
    db = tmp_path / "l.db"
    succeed(db, "import", write_log(tmp_path / "start.log", lines_of("incidents-1.34")[:30]))
    succeed(db, "replay", "--rules", "kubernetes")
    succeed(db, "import", log_of("incidents-1.34"))
    succeed(db, "import", log_of("incidents-1.34"), "--cluster", "another")
    assert len(ask(db, "findings")) == 12
    assert ask(db, "findings", "--cause", "double-grace") == []


def test_the_database_never_gets_its_rules_run(ledger, tmp_path, monkeypatch):
    db = tmp_path / "l.db"
    succeed(db, "import", log_of("incidents-1.34"), "--rules", WRONG)
    monkeypatch.delitem(sys.modules, wrong_rules.__name__)
    for command in (["import", log_of("incidents-1.30")], ["replay"], ["retract", 1, "--reason", "x"]):
        result = ledger(*command, "--db", db)
        assert (result.exit_code, f"--rules {WRONG}" in result.stderr) == (2, True)
    assert ask(db, "usage") and ask(db, "findings")
    assert wrong_rules.__name__ not in sys.modules


def test_a_newer_version_of_the_rules_asks_for_a_replay(ledger, tmp_path, monkeypatch):
    db = tmp_path / "l.db"
    succeed(db, "import", log_of("incidents-1.34"))
    monkeypatch.setitem(rules.BUILT_IN, "default", replace(rules.DEFAULT, version=rules.DEFAULT.version + 1))
    assert "run `ledger replay --rules default`" in succeed(db, "usage").stderr
    assert ledger("import", log_of("incidents-1.30"), "--db", db).exit_code == 2
    succeed(db, "replay")
    assert succeed(db, "usage").stderr == ""


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("nonsense", "no rules named"),
        ("no.such.module:rules", "cannot load"),
        ("os:sep", "not a rule set"),
        ("tests.support.wrong_rules:broken", "KeyError"),
    ],
)
def test_rules_that_cannot_be_used_change_nothing(ledger, tmp_path, name, cause):
    db = tmp_path / "l.db"
    succeed(db, "import", log_of("incidents-1.34"))
    result = ledger("replay", "--rules", name, "--db", db)
    assert (result.exit_code, cause in result.stderr) == (2, True)
    assert_findings(db, "incidents-1.34")


def test_the_settling_time_can_be_changed_by_a_replay(ledger, tmp_path):
    db = tmp_path / "l.db"
    succeed(db, "import", log_of("incidents-1.30"))
    succeed(db, "replay", "--settle", "30s")
    assert {finding["namespace"] for finding in ask(db, "findings")} == {"batch", "checkout", "ml", "web"}
    assert ledger("findings", "--exit-code", "--db", db).exit_code == 1
    assert ledger("findings", "--exit-code", "-n", "ci", "--db", db).exit_code == 0
