"""An export restores with the same hashes, or not at all."""

import gzip
import json
import subprocess
import sys

import pytest

from ledger.proof import restoring
from tests.proof.intruder import contents, rehash
from tests.support import ROOT
from tests.support.recordings import ask, lines_of, log_of, snapshot_of, succeed

LINES = lines_of("incidents-1.30")


def script(text, *hashes):
    """Isolated, and without site-packages, so that it can't lean on the ledger."""
    command = [sys.executable, "-I", "-S", ROOT / "scripts/verify-export", *hashes]
    return subprocess.run(command, input=text, capture_output=True, text=True)


def exported(db, *flags):
    return succeed(db, "export", *flags).stdout


def parsed(text):
    return [json.loads(line) for line in text.rstrip("\n").split("\n")]


def written(lines):
    return "".join(json.dumps(line) + "\n" for line in lines)


@pytest.fixture(autouse=True)
def _small_pages(monkeypatch):
    monkeypatch.setattr(restoring, "_PAGE", 30)


@pytest.fixture(scope="module")
def stages(tmp_path_factory):
    """Exports of one ledger: early on; later, under other rules; and with a second cluster."""
    db = tmp_path_factory.mktemp("stages") / "ledger.db"
    succeed(db, "import", "-", stdin=b"".join(LINES[:50]))
    early = exported(db)
    succeed(db, "import", "-", stdin=b"".join(LINES[50:]).replace(b"team-a-ci", "tëam\u2028\\n".encode()))
    succeed(db, "replay", "--rules", "kubernetes", "--settle", "3s")
    later = exported(db)
    succeed(db, "import", log_of("incidents-1.34"), "--cluster", "other")
    return early, later, exported(db)


def test_from_sqlite_to_postgresql_with_the_same_heads_usage_and_findings(tmp_path, postgres_url, monkeypatch):
    monkeypatch.undo()
    source = tmp_path / "ledger.db"
    succeed(source, "import", log_of("churn-managed"), snapshot_of("churn-managed"), "--cluster", "churn")
    succeed(source, "import", log_of("incidents-1.30"), log_of("incidents-1.34"), "--cluster", "incidents")
    succeed(source, "retract", 2, "--cluster", "incidents", "--reason", "another cluster's log")
    text = exported(source)
    (tmp_path / "backup").write_bytes(gzip.compress(text.encode(), 1))
    succeed(postgres_url, "import", tmp_path / "backup")

    for command in (["verify"], ["usage"], ["findings"], ["sql", "SELECT * FROM batches ORDER BY 1, 2"]):
        assert ask(postgres_url, *command) == ask(source, *command) != []
    assert exported(postgres_url) == text
    heads = json.loads(succeed(postgres_url, "checkpoint").stdout)["chains"]
    assert parsed(script(text).stdout) == [{key: h[key] for key in ("cluster", "position", "hash")} for h in heads]
    assert "nothing new" in succeed(postgres_url, "import", log_of("incidents-1.30"), "--cluster", "incidents").stdout


def test_on_top_of_an_earlier_export_with_its_rules_settling_time_and_replays(database_url, stages):
    early, later, both = stages
    count = early.count("\n")
    assert f"{count} entries restored in" in succeed(database_url, "import", "-", stdin=early).stdout
    assert f"restored, {count} already there" in succeed(database_url, "import", "-", stdin=later).stdout
    assert exported(database_url) == later
    end = parsed(later)[-1]["end"]
    assert (end["rules"], end["settle"], len(end["replays"])) == ("kubernetes", 3_000_000, 1)
    before = contents(database_url)
    for again in (early, later):
        assert "nothing new" in succeed(database_url, "import", "-", stdin=again).stdout
    assert contents(database_url) == before
    succeed(database_url, "import", "-", stdin=both)
    assert exported(database_url) == both
    assert exported(database_url, "--cluster", "default") == later
    succeed(database_url, "verify", "--projections")


def test_a_later_part_alone_needs_what_came_before(ledger, tmp_path, stages):
    early, later, _ = stages
    db, tail = tmp_path / "l.db", written(parsed(later)[early.count("\n") :])
    assert "restore the earlier ones first" in ledger("import", "-", "--db", db, stdin=tail).stderr
    succeed(db, "import", "-", stdin=early + tail)
    assert exported(db) == later
    assert (script(tail).returncode, script(tail, parsed(early)[-1]["hash"]).returncode) == (1, 0)


def test_a_newer_choice_of_rules_in_the_ledger_stands(tmp_path, stages):
    early, later, _ = stages
    succeed(tmp_path / "l.db", "import", "-", stdin=early)
    succeed(tmp_path / "l.db", "replay", "--settle", "7s")
    succeed(tmp_path / "l.db", "import", "-", stdin=later)
    end = parsed(exported(tmp_path / "l.db"))[-1]["end"]
    assert (end["rules"], end["settle"], len(end["replays"])) == ("default", 7_000_000, 2)


SAVED_AS = {
    "windows": lambda text: ("\ufeff" + text.replace("\n", "\r\n") + "\r\n").encode(),
    "powershell": lambda text: text.encode("utf-16"),
    "sorted keys": lambda text: "\n".join(json.dumps(line, sort_keys=True) for line in parsed(text)),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_an_export_as_other_tools_save_it(tmp_path, stages, form):
    succeed(tmp_path / "l.db", "import", "-", stdin=SAVED_AS[form](stages[1]))
    assert exported(tmp_path / "l.db") == stages[1]


def test_through_a_real_pipe(ledger_process, tmp_path, stages):
    process = ledger_process("import", "-", "--db", tmp_path / "l.db", stdin=subprocess.PIPE, text=False)
    process.communicate(gzip.compress(stages[2].encode()))
    assert (process.returncode, exported(tmp_path / "l.db")) == (0, stages[2])


def changed(lines, index, **values):
    return [line | values if at == index else line for at, line in enumerate(lines)]


def test_a_change_to_any_value_is_refused_by_import_and_by_the_script(ledger, tmp_path, stages):
    lines = parsed(stages[1])
    for key, value in lines[42].items():
        text = written(changed(lines, 42, **{key: value + (1 if isinstance(value, int) else "0")}))
        result = ledger("import", "-", "--db", tmp_path / "l.db", stdin=text)
        assert (result.exit_code, "standard input:43: " in result.stderr) == (2, True), key
        assert script(text).stderr.startswith("line 43, "), key


def first_cluster(lines):
    return lines[: next(at for at, line in enumerate(lines, 1) if "end" in line)]


BREAKS = {
    "position 43 is missing": lambda lines: written(lines[:42] + lines[43:]),
    "position 44 is missing": lambda lines: written(lines[:43] + lines[42:]),
    "starts at position 2": lambda lines: written(lines[1:]),
    "cut short": lambda lines: written(lines[:-1]),
    "was cut short after": lambda lines: written(first_cluster(lines)),
    "no entry of format 1": lambda lines: written(lines)[:-50],
    "Expected `int`": lambda lines: written(changed(lines, 42, code="200")),
    "newer quota-ledger": lambda lines: written(changed(lines, 0, format=2)),
    "at position 43: its hash": lambda lines: written(rehash(changed(first_cluster(lines), 42, name="a\0b"))),
}


def test_a_broken_export_is_refused_and_nothing_is_kept(ledger, database_url, stages):
    succeed(database_url, "db", "upgrade")
    empty = contents(database_url)

    def refused(data, *flags):
        result = ledger("import", "-", "--db", database_url, *flags, stdin=data)
        assert (result.exit_code, result.stdout, contents(database_url)) == (2, "", empty)
        return result.stderr

    for message, spoil in BREAKS.items():
        text = spoil(parsed(stages[2]))
        assert message in refused(text)
        assert script(text).returncode == 1, message
    assert "gzip stream is cut short" in refused(gzip.compress(stages[2].encode())[:-4])
    assert "drop --cluster" in refused(stages[1], "--cluster", "renamed")
    lines = parsed(stages[1])
    assert "middle of a chunk" in refused(written([*lines[:9], lines[9] | {"end": lines[-1]["end"]}]))
    for index, values in [(len(lines) - 1, {"detail": "{"}), (42, {"spec": "{"}), (42, {"metadata": "[]"})]:
        assert "nothing was restored" in refused(written(rehash(changed(lines, index, **values))))


def test_a_line_without_end_is_refused_early(ledger, tmp_path, stages, monkeypatch):
    monkeypatch.setattr(restoring, "LONGEST_LINE", 1024 * 1024)
    result = ledger("import", "-", "--db", tmp_path / "l.db", stdin=stages[0] + "x" * 2_000_000)
    assert (result.exit_code, "longer than 1 MiB" in result.stderr) == (2, True)


def test_a_fork_is_refused_and_nothing_is_kept(ledger, database_url, stages):
    early, later, _ = stages
    succeed(database_url, "import", "-", stdin=early)
    succeed(database_url, "import", "-", stdin=b"".join(LINES[60:70]))
    before = contents(database_url)
    held = len(before["journal"])
    shorter = rehash(changed(parsed(early), 9, actor="somebody else"))
    for fork in (later, written(parsed(later)[held:]), written(shorter)):
        result = ledger("import", "-", "--db", database_url, stdin=fork)
        assert (result.exit_code, "forks from this ledger's chain" in result.stderr) == (2, True)
        assert contents(database_url) == before


def test_rules_that_a_file_or_a_ledger_names_run_only_when_given(ledger, tmp_path, stages, monkeypatch):
    (tmp_path / "house_rules.py").write_text("from ledger.quota.rules import KUBERNETES as rules")
    monkeypatch.syspath_prepend(tmp_path)
    lines = parsed(stages[1])
    lines[-1]["end"]["rules"] = "house_rules:rules"
    db, text = tmp_path / "l.db", written(lines)
    result = ledger("import", "-", "--db", db, stdin=text)
    assert (result.exit_code, "never runs code" in result.stderr, "house_rules" in sys.modules) == (2, True, False)

    succeed(db, "import", "-", "--rules", "house_rules:rules", stdin=text)
    assert parsed(exported(db)) == lines
    del sys.modules["house_rules"]
    succeed(db, "verify")
    result = ledger("verify", "--projections", "--db", db)
    assert (result.exit_code, "house_rules" in sys.modules) == (2, False)
    succeed(db, "verify", "--projections", "--rules", "house_rules:rules")

    succeed(tmp_path / "plain.db", "import", "-", "--rules", "default", stdin=text)
    replay = parsed(exported(tmp_path / "plain.db"))[-1]["end"]["replays"][-1]
    assert (replay["old_rules"], replay["rules"]) == ("house_rules:rules", "default")


def test_an_empty_ledger_says_so(tmp_path):
    succeed(tmp_path / "l.db", "db", "upgrade")
    result = succeed(tmp_path / "l.db", "export")
    assert (result.stdout, result.stderr) == ("", "The ledger has no entries to export.\n")
    assert ask(tmp_path / "l.db", "verify") == []
