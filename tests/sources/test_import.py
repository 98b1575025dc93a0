"""`ledger import` from a file to the figures."""

import gzip
import json
from base64 import b64encode

import pytest

from ledger.sources import chunks, worker
from ledger.sources.importer import import_inputs
from tests.sources import forms
from tests.sources.forms import CANARY, EXPORTS, LAYOUTS, as_bytes, compact, event, lines, log_entry, stamp
from tests.support import RECORDINGS
from tests.support.recordings import events_of

CHECKPOINTS = json.loads((RECORDINGS / "churn-managed/expected.json").read_text())["checkpoints"]
# Each envelope and each layout once. That every pairing gives the same observations is tested without a database.
WHOLE_LOGS = {
    "eks-filter": EXPORTS["eks-filter"],
    "eks-firehose": EXPORTS["eks-firehose"],
    "eks-export-task": EXPORTS["eks-export-task"],
    "gke-newest-first": lambda events: LAYOUTS["array"]([*map(log_entry, events[::-1])]),
    "aks-event-hub": EXPORTS["aks-event-hub"],
    "aks-table-windows": lambda events: LAYOUTS["windows"](map(forms.audit_row, events)),
}


@pytest.fixture
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


def figures(rows):
    return {(row["namespace"], row["quota"], row["resource"]): row["used"] for row in rows}


def assert_matches_checkpoints(ledger, checkpoints=CHECKPOINTS):
    for checkpoint in checkpoints:
        rows = ledger("usage", "--at", checkpoint["at"], "-o", "json").json
        assert figures(rows) == figures(checkpoint["usage"])
        assert all(row["complete"] for row in rows if checkpoint is not CHECKPOINTS[-1])
    assert ledger("findings", "-o", "json").json == []


def written(ledger, *flags):
    return [(row["cluster"], row["name"]) for row in ledger("log", "-o", "json", *flags).json if row["operation"]]


@pytest.mark.parametrize("form", WHOLE_LOGS)
def test_a_clouds_export_gives_the_figures_of_the_plain_log(ledger, here, form):
    (here / "export").write_bytes(as_bytes(WHOLE_LOGS[form](events_of("churn-managed"))))
    done = ledger("import", "export")
    assert (done.exit_code, "Error" in done.stderr) == (0, False)
    assert_matches_checkpoints(ledger)


def test_rotated_files_in_a_folder_are_read_oldest_first(ledger, here):
    (here / "logs/old").mkdir(parents=True)
    oldest, older, newest = (lines(part).encode() for part in forms.in_groups(events_of("churn-managed"), 1700))
    (here / "logs/old/audit.log.2.gz").write_bytes(gzip.compress(oldest, 1))
    (here / "logs/audit.log.1").write_bytes(older)
    (here / "logs/audit.log.0").write_bytes(newest)
    (here / "logs/audit.log").touch()
    (here / "logs/.DS_Store").write_bytes(b"\0\1")
    done = ledger("import", "logs")
    assert done.exit_code == 0
    assert [line.partition(" of ")[0] for line in done.stdout.splitlines() if line.startswith("logs")] == [
        "logs/old/audit.log.2.gz: batch 1",
        "logs/audit.log.1: batch 2",
        "logs/audit.log.0: batch 3",
        "logs: passed over 1 file with nothing to record, such as audit.log.",
    ]
    assert_matches_checkpoints(ledger)


def test_a_snapshot_alone_gives_the_figures(ledger, here):
    snapshot = RECORDINGS / "churn-managed/final-snapshot.json.gz"
    done = ledger("import", snapshot, "--at", CHECKPOINTS[-1]["at"])
    assert done.exit_code == 0
    assert_matches_checkpoints(ledger, CHECKPOINTS[-1:])
    assert all(row["complete"] for row in ledger("usage", "-o", "json").json)
    assert not any(CANARY.encode() in path.read_bytes() for path in here.iterdir())


def test_the_summary_and_a_second_import(ledger, database_url):
    log = lines([event(1), event(2, "get"), event(3)])
    first, second = (ledger("import", "-", "--db", database_url, stdin=log) for _ in range(2))
    assert first.stdout == (
        f"standard input: batch 1 of cluster default, 2 new entries (2s of log from {stamp(1)}).\n  Skipped reads: 1.\n"
    )
    assert second.stdout.startswith("standard input: nothing new")
    assert written(ledger, "--db", database_url) == [("default", "p1"), ("default", "p3")]


def test_a_file_of_two_clusters_is_a_batch_for_each(ledger, here, database_url, monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_SIZE", 50)
    monkeypatch.setattr(chunks.Timeline, "is_full", property(lambda timeline: len(timeline.pending) > 50))
    (here / "both").write_text(lines(log_entry(event(n), "ab"[n % 2]) for n in range(600)))
    refused = ledger("import", "both", "--cluster", "one", "--db", database_url)
    assert refused.exit_code == 2
    assert "several clusters (a, b)" in refused.stderr
    (summary,) = import_inputs(database_url, "both")
    assert [(batch.cluster, batch.number, batch.added) for batch in summary.batches] == [("a", 1, 300), ("b", 1, 300)]
    assert sorted(written(ledger, "--db", database_url)) == sorted(("ab"[n % 2], f"p{n}") for n in range(600))


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (None, "cannot read input: No such file"),
        (b"", "input holds no audit events"),
        (b"[]", "input holds no audit events"),
        (f"password: {CANARY}\n".encode(), "input is no audit log or snapshot (line 1: "),
        (b'{"message":"hello"}\n', "input is no audit log or snapshot (line 1: "),
        (bytes(range(256)), "input is no audit log or snapshot"),
        (b"PK\3\4" + bytes(range(256)), "the zip file is cut short or corrupt"),
        (b"PAR1\n" + lines([event(1)]).encode(), "input is Parquet: write its rows as JSON lines"),
        (b"NAME   READY   STATUS\nweb    1/1     Running\n", "run kubectl get with -o json"),
        (lines([{"data": b64encode(compact(event(1)).encode()).decode()}]).encode(), "input is encoded in base64"),
        (gzip.compress(lines([event(1)]).encode())[:40], "the gzip stream is cut short"),
    ],
    ids=[
        "missing",
        "empty",
        "no-events",
        "text",
        "other-json",
        "binary",
        "zip",
        "parquet",
        "table",
        "base64",
        "cut-gzip",
    ],
)
def test_a_useless_file_is_one_sentence_and_no_database(ledger, here, content, complaint):
    if content is not None:
        (here / "input").write_bytes(content)
    done = ledger("import", "input")
    assert (done.exit_code, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert complaint in done.stderr
    assert CANARY not in done.stderr
    assert not list(here.glob("ledger.db*"))


def test_good_records_and_good_files_survive_bad_ones(ledger, here):
    (here / "a").write_text(f"{compact(event(1))}\n{compact(event(2))[:-150]}\n{compact(event(3))}\n")
    (here / "b").write_text(lines([event(4)]))
    done = ledger("import", "a", "missing", "b")
    assert done.exit_code == 2
    assert [line.split()[1] for line in done.stderr.splitlines()] == ["a:2:", "cannot"]
    assert written(ledger) == [("default", "p1"), ("default", "p3"), ("default", "p4")]


def quota_story():
    def made(second, resource, kind, name, **members):
        metadata = {"name": name, "uid": name, "creationTimestamp": stamp(second)}
        return event(second, resource=resource, responseObject={"kind": kind, "metadata": metadata, **members})

    quota = made(1, "resourcequotas", "ResourceQuota", "all", spec={"hard": {"requests.cpu": "9", "secrets": "9"}})
    return [made(0, "namespaces", "Namespace", "shop"), quota, event(10), event(20), event(30)]


def completeness(ledger, second):
    return {row["resource"]: row["complete"] for row in ledger("usage", "--at", stamp(second), "-o", "json").json}


@pytest.mark.parametrize("cut_at", [CANARY, '"responseStatus"'])
def test_a_truncated_record_costs_only_what_it_could_have_touched(ledger, here, cut_at):
    records = [forms.filtered(event) for event in quota_story()]
    records[3]["message"] = records[3]["message"].partition(cut_at)[0] + "[Truncated...]"
    ledger("import", "-", stdin=lines(records))
    assert completeness(ledger, 10) == {"requests.cpu": True, "secrets": True}
    assert completeness(ledger, 30) == {"requests.cpu": False, "secrets": True}
    ledger("import", "-", stdin=lines(quota_story()))
    assert completeness(ledger, 30) == {"requests.cpu": True, "secrets": True}


def test_a_cut_file_is_not_joined_to_the_next(ledger, here):
    story = quota_story()
    assert ledger("import", "-", stdin=lines(story[:4])[:-600]).exit_code == 2
    ledger("import", "-", stdin=lines(story[4:]))
    assert completeness(ledger, 10)["requests.cpu"]
    assert not completeness(ledger, 30)["requests.cpu"]


def test_gke_without_data_access_leaves_pods_incomplete(ledger, here):
    done = ledger("import", "-", stdin=lines(map(log_entry, quota_story())))
    assert (done.exit_code, "Data Access" in done.stderr) == (0, True)
    assert completeness(ledger, 30) == {"requests.cpu": False, "secrets": True}


def test_gke_an_apply_repeated_at_once_is_charged_once(ledger, here):
    applied = event(10, "patch", code=200, requestObject=forms.pod("p10"))
    again = applied | {"auditID": "again", "stageTimestamp": stamp(10.5)}
    ledger("import", "-", stdin=lines(map(log_entry, [*quota_story()[:2], applied, again])))
    assert figures(ledger("usage", "-o", "json").json)["shop", "all", "requests.cpu"] == "1"


def test_a_second_process_gives_the_same_ledger(ledger, here, monkeypatch):
    (here / "log").write_text(lines(quota_story()) + "broken\n")
    (here / "json.py").write_text("raise SystemExit('the current folder must not be imported from')")
    alone = ledger("import", "log", "--db", "alone.db")
    monkeypatch.setattr(worker, "LARGE", 0)
    monkeypatch.setattr(worker, "read_input", None)
    assert ledger("import", "log", "--db", "helped.db") == alone
    assert alone.exit_code == 2
    assert ledger("log", "--db", "helped.db", "-o", "csv") == ledger("log", "--db", "alone.db", "-o", "csv")


def test_logs_that_are_named_newest_first_are_recorded_oldest_first(tmp_path):
    paths = [tmp_path / f"{second}.log" for second in (30, 20, 10)]
    for path in paths:
        path.write_text(lines([event(int(path.stem))]))
    summaries = import_inputs(tmp_path / "l.db", paths)
    assert [(one.name, one.batches[0].number) for one in summaries] == list(
        zip(map(str, paths), (3, 2, 1), strict=True)
    )


def test_names_outside_ascii_survive_an_ascii_locale(ledger, ledger_process, here):
    ledger("import", "-", stdin=lines([event(1, user={"username": "Zoë"})]))
    ascii_locale = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    stdout, _ = ledger_process("log", "-o", "json", env=ascii_locale, encoding="utf-8").communicate()
    assert json.loads(stdout)[0]["actor"] == "Zoë"
