"""What a pruned ledger refuses, and that the advice which it then gives works."""

import json
import random
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from ledger.times import format_time, now, parse_time
from tests.proof.intruder import drop_guards, execute
from tests.support import ROOT
from tests.support.recordings import ask, lasting, lines_of, log_of, report_of, succeed

EARLY, LATER = "2026-12-25T12:13:45Z", "2100-01-01"
LATE = lines_of("incidents-1.30")[30].replace(b'"auditID":"', b'"auditID":"x')


def follow(ledger, message, *more):
    (advice,) = re.findall(r"`ledger ((?:import|archive) [^`]*)`", message)
    assert ledger(*shlex.split(advice), *more).exit_code == 0


QUESTIONS = [
    ["usage", "--at", EARLY],
    ["explain", "-n", "ml", "--at", EARLY],
    ["findings", "--since", EARLY],
    ["log", "--until", EARLY],
    ["report", "--since", EARLY],
    ["report", "--until", EARLY],
]


@pytest.mark.parametrize("question", QUESTIONS, ids=" ".join)
def test_a_question_about_the_pruned_past_says_where_to_ask_it(ledger, pruned, tmp_path, monkeypatch, question):
    monkeypatch.chdir(tmp_path)
    result = ledger(*question, "--db", pruned.db)
    assert (result.exit_code, result.stdout, str(pruned.archive) in result.stderr) == (2, "", True)
    follow(ledger, result.stderr)
    succeed("history.db", *question)


def test_late_evidence_and_a_retraction_need_the_history_back(ledger, pruned):
    refusals = [
        ledger(*command, "--db", pruned.db, stdin=LATE)
        for command in (["import", "-"], ["retract", 1, "--reason", "x"])
    ]
    assert [(result.exit_code, str(pruned.archive) in result.stderr) for result in refusals] == [(2, True)] * 2
    follow(ledger, refusals[0].stderr, "--db", pruned.db)
    assert "1 new entry" in succeed(pruned.db, "import", "-", stdin=LATE).stdout
    succeed(pruned.db, "retract", 1, "--reason", "x")
    succeed(pruned.db, "verify", "--projections", "--archive", pruned.archive)


def stale_by_a_late_entry(db):
    succeed(db, "import", "-", stdin=LATE)


@pytest.mark.parametrize(
    "change", [stale_by_a_late_entry, lambda db: succeed(db, "replay", "--rules", "kubernetes"), None]
)
def test_it_drops_only_what_is_archived_as_it_stands(ledger, archived, change):
    command = archived.prune if change else [*archived.prune, "--before", "2026-12-25T12:14:20Z"]
    change and change(archived.db)
    result = ledger(*command, "--db", archived.db)
    assert (result.exit_code, ask(archived.db, "verify")[0]["pruned_position"]) == (2, None)
    follow(ledger, result.stderr, "--db", archived.db)
    assert succeed(archived.db, *command).stdout.startswith("Pruned")


def test_one_age_serves_both_commands(archived):
    age = f"{(now() - parse_time(archived.cut)) // 10**6}s"
    succeed(archived.db, "archive", archived.archive, "--before", age)
    assert (
        "the archive ends there" in succeed(archived.db, "prune", "--archive", archived.archive, "--before", age).stdout
    )


def test_with_nothing_to_drop_it_says_why(archived):
    early = succeed(archived.db, *archived.prune, "--before", "2020-01-01").stdout
    assert f"no entries from before {format_time(parse_time('2020-01-01'))}" in early
    succeed(archived.db, *archived.prune)
    assert "already begin" in succeed(archived.db, *archived.prune).stdout


def test_all_of_a_history_can_go_and_recording_goes_on(tmp_path):
    db, whole, lines = tmp_path / "ledger.db", tmp_path / "whole.db", lines_of("churn")
    for one in (db, whole):
        succeed(one, "import", "-", stdin=b"".join(lines[:5500]))
    size = db.stat().st_size
    succeed(db, "archive", tmp_path / "books", "--before", LATER)
    succeed(db, "prune", "--archive", tmp_path / "books", "--before", LATER)
    assert db.stat().st_size < size
    for one in (db, whole):
        succeed(one, "import", "-", stdin=b"".join(lines[5500:]))
    assert ask(db, "usage") == ask(whole, "usage")


@pytest.mark.parametrize("seed", range(2))
def test_a_log_that_begins_in_mid_life_and_loses_lines_can_be_pruned(tmp_path, seed):
    db, draw = tmp_path / "ledger.db", random.Random(seed)
    succeed(
        db, "import", "-", stdin=b"".join(line for line in lines_of("churn")[300:2500] if draw.random() > seed / 100)
    )
    usage = ask(db, "usage")
    succeed(db, "archive", tmp_path / "books", "--before", LATER)
    assert succeed(db, "prune", "--archive", tmp_path / "books", "--before", LATER).stdout.startswith("Pruned")
    assert ask(db, "usage") == usage


def test_what_is_not_found_may_be_in_the_archive(ledger, pruned):
    result = ledger("explain", "0123456789ab", "--db", pruned.db)
    assert (result.exit_code, str(pruned.archive) in result.stderr) == (2, True)


def test_open_findings_stay_nothing_false_is_told_and_the_report_shows_it(archived):
    def answers():
        explained = [
            one for row in ask(archived.db, "usage") for one in ask(archived.db, "explain", "-n", row["namespace"])
        ]
        events = {
            json.dumps(event) for one in explained for event in one["events"] if event["kind"] in ("object", "limit")
        }
        return lasting(ask(archived.db, "findings", "--since", archived.cut)), events

    findings, events = answers()
    succeed(archived.db, *archived.prune)
    assert answers() == (findings, {event for event in events if json.loads(event)["at"] >= archived.cut})
    assert "was created" not in succeed(archived.db, "explain", "-n", "reports").stdout
    (row,) = [row for row in report_of(archived.db)["coverage"] if row["kind"] == "prune"]
    assert (row["origin"], row["until"]) == (str(archived.archive), archived.cut)
    assert str(archived.archive) in succeed(archived.db, "report", "-o", "html").stdout


def test_an_old_checkpoint_verifies_with_the_archive(ledger, tmp_path):
    db, checkpoint, lines = tmp_path / "ledger.db", tmp_path / "old.json", lines_of("incidents-1.30")
    succeed(db, "import", "-", stdin=b"".join(lines[:30]))
    checkpoint.write_text(succeed(db, "checkpoint").stdout)
    succeed(db, "import", log_of("incidents-1.30"))
    succeed(db, "archive", tmp_path / "books", "--before", LATER)
    succeed(db, "prune", "--archive", tmp_path / "books", "--before", LATER)
    for flags in ([], ["--incremental"]):
        result = ledger("verify", "--checkpoint", checkpoint, "--db", db, *flags)
        assert (result.exit_code, f"--archive {tmp_path / 'books'}" in result.stderr) == (2, True)
    succeed(db, "verify", "--checkpoint", checkpoint, "--archive", tmp_path / "books")
    wrong = json.loads(checkpoint.read_text())
    wrong["chains"][0]["hash"] = "0" * 64
    checkpoint.write_text(json.dumps(wrong))
    assert ledger("verify", "--checkpoint", checkpoint, "--archive", tmp_path / "books", "--db", db).exit_code == 1


@pytest.mark.parametrize(
    "statement",
    [
        "UPDATE clusters SET pruned_position = pruned_position + 1",
        "UPDATE clusters SET pruned_position = 0",
        "UPDATE clusters SET pruned_before = pruned_before + 1",
        "UPDATE clusters SET pruned_by = 'x'",
        "DELETE FROM journal WHERE position = (SELECT min(position) FROM journal)",
        "DELETE FROM journal WHERE type = 'balance'",
        "UPDATE parts SET text = replace(text, 'requests.cpu', 'requests.gpu') WHERE text LIKE '%\"charges\"%'",
    ],
)
def test_a_prune_is_no_cover_for_tampering(ledger, pruned, statement):
    drop_guards(pruned.db)
    execute(pruned.db, statement)
    assert ledger("verify", "--db", pruned.db).exit_code == 1


def test_its_export_is_a_backup_by_itself_and_on_top_of_the_archive(pruned, database_url, tmp_path):
    (export := tmp_path / "export.jsonl").write_text(succeed(pruned.db, "export").stdout)
    target = tmp_path / "alone.db" if Path(database_url) == pruned.db else database_url
    succeed(target, "import", export)
    assert succeed(target, "export").stdout == export.read_text()
    assert ask(target, "usage") == ask(pruned.db, "usage")
    assert "nothing new" in succeed(target, "import", export).stdout
    with export.open() as lines:
        subprocess.run([ROOT / "scripts/verify-export"], stdin=lines, check=True, capture_output=True)
    succeed(target, "import", pruned.archive)
    succeed(target, "usage", "--at", EARLY)
    succeed(target, "verify", "--projections", "--archive", pruned.archive)
