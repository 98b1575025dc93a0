"""The public library."""

import gzip
import inspect
import json
from datetime import date, datetime, timedelta
from unittest.mock import Mock

import pytest
import yaml

import ledger
from ledger.cli.main import COMMANDS
from ledger.explain.questions import explain
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from tests.support import ROOT, wrong_rules
from tests.support.cli import run_ledger
from tests.support.recordings import expected, lines_of, log_of, snapshot_of, succeed, write_log

SERVERS = {"serve", "web"}
QUOTA = "{apiVersion: v1, kind: ResourceQuota, metadata: {name: small}, spec: {hard: {pods: 1}}}"
# The least that each command has to be given.
ARGUMENTS = {
    "import": ["audit.log"],
    "sql": ["SELECT 1"],
    "retract": [1, "--reason", "a test"],
    "archive": ["books", "--before", "1d"],
    "prune": ["--archive", "books", "--before", "1d"],
    "db": ["upgrade"],
    **{name: ["-f", "quota.yaml"] for name in ("check", "apply", "delete", "what-if")},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("library")
    (folder / "quota.yaml").write_text(QUOTA)
    succeed(folder / "ledger.db", "import", log_of("incidents-1.30"))
    return folder


@pytest.fixture
def books(folder, monkeypatch):
    monkeypatch.chdir(folder)
    with ledger.Ledger() as books:
        yield books


class Reached(Exception):
    pass


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - SERVERS))
def test_every_command_has_a_documented_method_behind_it(command, monkeypatch):
    for name, _ in inspect.getmembers(ledger.Ledger, callable):
        if not name.startswith("_") and name != "close":
            monkeypatch.setattr(ledger.Ledger, name, Mock(side_effect=Reached(name)))
    with pytest.raises(Reached) as reached:
        run_ledger(command, *ARGUMENTS.get(command, ()))
    assert f"`{reached.value}(" in (ROOT / "docs/library.md").read_text().replace("`Ledger.", "`")


@pytest.mark.parametrize(
    ("command", "call"),
    [
        (["usage", "-n", "ml"], lambda books: books.usage(namespace="ml")),
        (["findings", "--kind", "stale-charge"], lambda books: books.findings(kind="stale-charge")),
        (["explain", "-n", "batch", "pod/test-pod"], lambda books: books.explain("pod/test-pod", namespace="batch")),
        (["log", "--outcome", "denied"], lambda books: books.log(outcome="denied")),
        (["sql", "SELECT * FROM usage"], lambda books: books.stream_sql("SELECT * FROM usage")),
        (["check", "-f", "quota.yaml", "-n", "ml"], lambda books: books.check("quota.yaml", namespace="ml")),
        (["report", "--price", "cpu=2"], lambda books: books.report(prices=["cpu=2"])),
        (["recommend"], lambda books: books.recommend()),
        (["what-if", "-f", "quota.yaml"], lambda books: books.what_if("quota.yaml")),
        (
            ["replay", "--dry-run", "--settle", "1h"],
            lambda books: books.replay(dry_run=True, settle=timedelta(hours=1)),
        ),
        (["verify"], lambda books: books.verify()),
    ],
)
def test_a_result_is_written_as_its_command_writes_it(books, command, call):
    assert json.loads(call(books).to_json())
    assert call(books).to_json() == run_ledger(*command, "-o", "json").stdout
    assert call(books).to_csv() == run_ledger(*command, "-o", "csv").stdout


def test_rows_are_typed(books):
    report = books.report(namespace="reports")
    (cpu,) = (row for row in report.quotas if row.resource == "requests.cpu")
    assert (cpu.verdict, cpu.peak, cpu.hard) == ("exceeded", ledger.parse_quantity("3"), ledger.parse_quantity("2"))
    assert ledger.format_time(cpu.over_since).startswith("2026-12-25T12:13:40")
    assert report.to_html() == run_ledger("report", "-n", "reports", "-o", "html").stdout


def test_a_date_is_its_start_in_utc(books):
    assert len(books.findings(since=date(2026, 12, 25))) == 13
    assert books.findings(until=date(2026, 12, 25)) == []
    assert [finding.until for finding in books.findings(since=date(2026, 12, 26))] == [None]


@pytest.mark.parametrize(
    ("method", "arguments", "cause"),
    [
        ("findings", {"since": timedelta(days=1)}, "since cannot be"),
        ("findings", {"since": datetime(2026, 12, 25)}, "no zone"),
        ("findings", {"until": float("nan")}, "not a time"),
        ("findings", {"kind": "stale"}, "give one of double-charge"),
        ("usage", {"at": True}, "at cannot be"),
        ("usage", {"global_quotas": "a\0b"}, "global_quotas cannot be"),
        ("replay", {"dry_run": "no"}, "dry_run cannot be"),
        ("usage", {"namespace": ["ml"]}, "namespace cannot be"),
        ("usage", {"namespace": "m\udcffl"}, "namespace cannot be"),
        ("log", {"outcome": "refused"}, "give one of admitted"),
        ("log", {"limit": -1}, "must be from 0"),
        ("explain", {"subject": 7}, "subject cannot be"),
        ("sql", {"query": None}, "query cannot be"),
        ("check", {}, "no file of manifests"),
        ("report", {"prices": "cpu=1"}, "prices cannot be"),
        ("report", {"section": "all"}, "not a section"),
        ("replay", {"rules": "kubernetes"}, "rules cannot be"),
        ("replay", {"settle": timedelta(seconds=-1)}, "not a length of time"),
        ("retract", {"batch": "1", "reason": "a test"}, "batch cannot be"),
    ],
)
def test_a_bad_argument_is_an_error_and_no_empty_answer(books, method, arguments, cause):
    with pytest.raises(ledger.LedgerError, match=cause):
        getattr(books, method)(**arguments)


def test_what_programs_could_do_with_the_first_library(books):
    assert books.findings(until=float("inf")) == books.findings(until=2**63 - 1) == books.findings() != []
    assert yaml.safe_dump(books.sql("SELECT 1 AS a")) == "- a: 1\n"


def test_a_snapshot_is_counted_by_the_given_rules():
    free = ledger.DEFAULT.derive("free", 1, cost=lambda resource, obj: {})
    figures = ledger.Ledger.snapshot(snapshot_of("churn"), rules=free).usage(namespace="team-a", quota="any-priority")
    assert [str(figure.used) for figure in figures] == ["0"]


def test_rules_of_ones_own_can_price_pods_that_differ_only_in_their_labels(tmp_path):
    def cost(resource, obj):
        return {} if obj["metadata"].get("labels") == {"free": "yes"} else ledger.DEFAULT.cost(resource, obj)

    def item(kind, name, spec, **labels):
        metadata = {"name": name, "namespace": "ns", "uid": name, "creationTimestamp": "2026-01-01T00:00:00Z"}
        return {"apiVersion": "v1", "kind": kind, "metadata": metadata | {"labels": labels}, "spec": spec}

    pods = [item("Pod", free, {"containers": [{"name": "c"}]}, free=free) for free in ("yes", "no")]
    items = [item("ResourceQuota", "q", {"hard": {"pods": "5"}}), *pods]
    (tmp_path / "ns.yaml").write_text(yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": items}))
    figures = ledger.Ledger.snapshot(tmp_path / "ns.yaml", rules=ledger.DEFAULT.derive("by-label", cost=cost)).usage()
    assert [str(figure.used) for figure in figures] == ["1"]


def test_a_result_carries_its_own_warnings(books, tmp_path):
    assert books.usage().warnings == books.findings().warnings == []
    assert "last known state" in books.usage(at=date(2030, 1, 1)).warnings[0]
    assert "knows of no quota in namespace absent" in books.usage(namespace="absent").notes[0]
    with ledger.Ledger(tmp_path / "part.db", create=True) as part:
        part.import_files(write_log(tmp_path / "end.log", lines_of("churn")[-300:]))
        assert "are incomplete, and so prove no miscount" in part.findings().warnings[0]


def test_a_snapshot_answers_with_no_database_and_no_history(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    books = ledger.Ledger.snapshot(snapshot_of("churn"))
    assert [str(figure.used) for figure in books.usage(namespace="team-a", quota="any-priority")] == ["24"]
    for needs_history in (
        lambda: books.usage(at="1h"),
        books.report,
        books.replay,
        books.verify,
        lambda: [*books.log()],
    ):
        with pytest.raises(ledger.LedgerError, match="needs a ledger's"):
            needs_history()
    assert list(tmp_path.iterdir()) == []


def test_an_export_restores_to_what_its_checkpoint_vouches_for(books, tmp_path):
    (tmp_path / "checkpoint.json").write_text(books.checkpoint().to_json())
    (tmp_path / "export.gz").write_bytes(gzip.compress(b"".join(books.export())))
    with ledger.Ledger(tmp_path / "restored.db", create=True) as restored:
        assert not restored.verify(checkpoint=tmp_path / "checkpoint.json").intact
        restored.import_files(tmp_path / "export.gz")
        assert restored.verify(checkpoint=tmp_path / "checkpoint.json").intact


def test_explain_still_works_as_the_first_manual_had_it(books):
    with Database("ledger.db") as database, database.reading() as connection:
        (told,) = explain(connection, *find_clusters(connection), "batch", "pod/test-pod", None)
    assert [told] == books.explain("pod/test-pod", namespace="batch")


def test_every_public_name_can_be_imported():
    assert all(getattr(ledger, name) is not None for name in ledger.__all__)
    assert not hasattr(ledger, "Database")


def test_the_library_reaches_what_the_commands_do(database_url):
    during = expected("incidents-1.30")["during"]["at"]
    with ledger.Ledger(database_url, create=True) as books:
        (summary,) = books.import_files(log_of("incidents-1.30"), cluster="east")
        assert summary.problems == []
        assert list(books.horizons()) == ["east"]

        (cpu,) = books.usage(namespace="ml", at=during)
        assert (str(cpu.used), cpu.reported, cpu.complete) == ("1", ledger.parse_quantity("3000m"), True)
        assert books.usage(namespace="ml", at=ledger.to_datetime(ledger.parse_time(during))) == [cpu]
        assert [entry.name for entry in books.log(scope_changes=True)] == ["test-pod"]
        assert books.sql("SELECT count(*) AS n FROM findings") == [{"n": len(books.findings())}] == [{"n": 13}]

        (result,) = books.replay(ledger.KUBERNETES)
        assert {finding.namespace for finding in result.findings_removed} == {"search"}
        books.replay(wrong_rules.forgetful)
        books.retract(summary.batches[0].number, "a test")
        assert books.usage() == []
        assert books.verify(projections=True).intact


def test_errors_are_ledger_errors(tmp_path):
    with pytest.raises(ledger.LedgerError, match="no ledger"):
        ledger.Ledger(tmp_path / "absent.db")
