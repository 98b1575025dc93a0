"""What `archive` writes, and what `verify --archive` finds."""

import hashlib
import json
import sys
from decimal import Decimal
from functools import partial

import pyarrow.parquet as pq
import pytest

from ledger import Ledger
from ledger.archive.columns import SCHEMAS
from ledger.sources.reading import InputOptions
from tests.server.servers import created
from tests.support.archives import files_of, query
from tests.support.hardships import as_lines
from tests.support.objects import pod
from tests.support.recordings import ask, lines_of, log_of, succeed
from tests.support.simulation import START

LATER = "2100-01-01"


def comparable(rows):
    def plain(value):
        return float(value) if isinstance(value, int | Decimal) else value

    return sorted(repr(sorted((key, plain(value)) for key, value in row.items())) for row in rows)


def test_the_files_hold_the_views_rows(database_url, tmp_path):
    succeed(database_url, "import", log_of("incidents-1.30"))
    succeed(database_url, "archive", tmp_path / "books", "--before", LATER)
    for view in ("entries", "postings", "denials", "findings", "batches"):
        extra = "month, every_namespace" if view == "entries" else "month"
        found = query(tmp_path / "books", f"SELECT * EXCLUDE ({extra}) FROM {view}")
        assert comparable(found) == comparable(ask(database_url, "sql", f"SELECT * FROM {view}")) != []
    for view, schema in SCHEMAS.items():
        with Ledger(database_url) as books:
            rows = books.stream_sql(f"SELECT * FROM {view} LIMIT 0")
            assert list(rows) == [] and {*rows.columns} == {"cluster", *schema.names} - {"every_namespace"}


def test_a_repeat_writes_nothing_and_a_later_run_only_adds(archived):
    before = files_of(archived.archive)
    assert "nothing new" in succeed(archived.db, "archive", archived.archive, "--before", archived.cut).stdout
    assert files_of(archived.archive) == before
    assert max(row["at"] for row in query(archived.archive, "SELECT * FROM entries")) < archived.cut
    succeed(archived.db, "archive", archived.archive, "--before", LATER)
    after = files_of(archived.archive)
    assert all(after[path] == before[path] for path in before if path.startswith(("entries", "postings", "charges")))
    assert [row["position"] for row in query(archived.archive, "SELECT position FROM entries ORDER BY 1")] == [
        *range(1, 91)
    ]


def test_a_retraction_reaches_what_was_archived(archived):
    succeed(archived.db, "retract", 1, "--reason", "wrong cluster")
    succeed(archived.db, "archive", archived.archive, "--before", archived.cut)
    assert query(archived.archive, "SELECT type FROM entries WHERE NOT retracted") == [{"type": "retraction"}]
    succeed(restored := archived.db.with_name("restored.db"), "import", archived.archive)
    assert ask(restored, "usage") == []
    assert [query(archived.archive, f"SELECT * FROM {view}") for view in ("postings", "findings")] == [[], []]
    succeed(archived.db, "verify", "--archive", archived.archive)


def test_a_different_chain_under_the_name_is_refused_and_the_other_clusters_are_archived(ledger, archived, tmp_path):
    other, before = tmp_path / "other.db", files_of(archived.archive)
    succeed(other, "import", log_of("incidents-1.34"))
    succeed(other, "import", log_of("incidents-1.34"), "--cluster", "west")
    result = ledger("archive", archived.archive, "--before", LATER, "--db", other)
    assert result.exit_code == 2 and "holds a different chain under the name of cluster default" in result.stderr
    assert {path: files_of(archived.archive)[path] for path in before} == before
    assert {row["cluster"] for row in query(archived.archive, "SELECT cluster FROM entries")} == {"default", "west"}
    assert ledger("import", archived.archive, "--db", other).exit_code == 2
    assert ledger(*archived.prune, "--db", other, "--cluster", "default").exit_code == 2


def test_the_archive_alone_counts_what_the_ledger_does(tmp_path, monkeypatch):
    """Entries from before its end may count only by a later chunk: one that ends a deferral, or repeats them."""
    db, lines, cut = tmp_path / "ledger.db", lines_of("churn"), "2026-12-25T11:41:00Z"
    monkeypatch.setattr("ledger.sources.chunks.CHUNK_SIZE", 300)
    monkeypatch.setattr("ledger.sources.importer.InputOptions", partial(InputOptions, first_chunk=300))
    monkeypatch.setattr("ledger.recording.batch.Batch._recount_limit", lambda *_: 5)
    steps = [["import", "-"], ["import", "-"], ["retract", 2, "--reason", "x"], ["import", "-"]]
    for number, (step, part) in enumerate(zip(steps, [lines[2500:3000], lines[:2500], [], lines[:3000]], strict=True)):
        succeed(db, *step, stdin=b"".join(part))
        succeed(db, "archive", tmp_path / "books", "--before", cut)
        if number:
            succeed(restored := tmp_path / f"{number}.db", "import", tmp_path / "books")
            assert ask(restored, "usage", "--at", cut) == ask(db, "usage", "--at", cut)
    assert ask(db, "sql", "SELECT 1 FROM entries WHERE detail LIKE '%deferred%'")


def test_a_stale_copy_overwrites_nothing(ledger, pruned, tmp_path):
    succeed(pruned.db, "archive", pruned.archive, "--before", pruned.cut)
    succeed(copy := tmp_path / "copy.db", "import", pruned.archive)
    succeed(copy, "replay", "--rules", "kubernetes")
    before = files_of(pruned.archive)
    assert "holds more of it" in ledger("archive", pruned.archive, "--before", LATER, "--db", copy).stderr
    assert files_of(pruned.archive) == before


def test_a_replay_over_restored_history_reaches_the_archive(pruned, tmp_path):
    succeed(pruned.db, "replay", "--rules", "kubernetes")
    succeed(pruned.db, "archive", pruned.archive, "--before", LATER)
    succeed(pruned.db, "import", pruned.archive)
    assert "nothing new" not in succeed(pruned.db, "archive", pruned.archive, "--before", LATER).stdout
    succeed(pruned.db, "archive", tmp_path / "fresh", "--before", LATER)
    for view in ("findings", "postings"):
        sql = f"SELECT * FROM {view} ORDER BY ALL"
        assert query(pruned.archive, sql) == query(tmp_path / "fresh", sql)


def test_verify_reads_the_files_of_other_ledgers_too(ledger, archived, tmp_path):
    succeed(other := tmp_path / "other.db", "import", log_of("incidents-1.34"), "--cluster", "west")
    succeed(other, "archive", archived.archive, "--before", LATER)
    succeed(archived.db, "verify", "--archive", archived.archive)
    next((archived.archive / "entries/cluster=west").rglob("*.parquet")).unlink()
    assert "is missing" in ledger("verify", "--archive", archived.archive, "--db", archived.db).stdout
    succeed(archived.db, "verify", "--archive", archived.archive, "--cluster", "default")


def rewrite(path):
    table = pq.ParquetFile(path).read()
    pq.write_table(table.slice(1), path)


def first(archive, view):
    return next((archive / view).rglob("*.parquet"))


def forge(archive):
    """An entry is changed, and the manifest made to fit."""
    path, manifest = first(archive, "entries"), next(archive.rglob("manifest.json"))
    old, table = hashlib.sha256(path.read_bytes()).hexdigest(), pq.ParquetFile(path).read()
    pq.write_table(table.set_column(10, table.schema.field(10), [["mallory"] * len(table)]), path)
    manifest.write_text(manifest.read_text().replace(old, hashlib.sha256(path.read_bytes()).hexdigest()))


DAMAGE = {
    "was changed": lambda archive: rewrite(first(archive, "postings")),
    "is missing": lambda archive: first(archive, "entries").unlink(),
    "was added": lambda archive: first(archive, "charges").with_name("more.parquet").write_bytes(b"x"),
    "was added: no manifest": lambda archive: (archive / "charges/more.parquet").write_bytes(b"x"),
    "manifest.json is missing": lambda archive: next(archive.rglob("manifest.json")).unlink(),
    "is no manifest": lambda archive: next(archive.rglob("manifest.json")).write_text("{"),
    "is broken at position 1": forge,
}


@pytest.mark.parametrize("fault", DAMAGE)
def test_verify_finds_a_damaged_archive(ledger, pruned, fault):
    succeed(pruned.db, "verify", "--archive", pruned.archive)
    DAMAGE[fault](pruned.archive)
    result = ledger("verify", "--archive", pruned.archive, "--db", pruned.db)
    assert (result.exit_code, fault in result.stdout) == (1, True), result


@pytest.mark.parametrize("fault", [fault for fault in DAMAGE if "added" not in fault])
def test_prune_drops_nothing_that_a_damaged_archive_lacks(ledger, archived, fault):
    head = succeed(archived.db, "export").stdout
    DAMAGE[fault](archived.archive)
    assert ledger(*archived.prune, "--db", archived.db).exit_code == 2
    assert succeed(archived.db, "export").stdout == head


@pytest.mark.parametrize("fault", ["is missing", "is broken at position 1"])
def test_a_damaged_archive_restores_nothing(ledger, pruned, tmp_path, fault):
    DAMAGE[fault](pruned.archive)
    head = succeed(pruned.db, "export").stdout
    for db in (pruned.db, tmp_path / "new.db"):
        result = ledger("import", pruned.archive, "--db", db)
        assert (result.exit_code, fault in result.stderr) == (2, True)
    assert succeed(pruned.db, "export").stdout == head
    assert ask(tmp_path / "new.db", "verify") == []


def test_a_manifest_can_name_no_file_outside_its_archive(ledger, archived, tmp_path):
    (victim := tmp_path / "victim").write_text("mine")
    path = next(archived.archive.rglob("manifest.json"))
    pending = {"../victim": {"sha256": "0" * 64, "size": 1}}
    path.write_text(json.dumps(json.loads(path.read_text()) | {"pending": pending}))
    assert ledger("archive", archived.archive, "--before", LATER, "--db", archived.db).exit_code == 2
    assert victim.read_text() == "mine"


def test_an_amount_that_no_decimal_holds_is_null(database_url, tmp_path):
    huge = pod("huge", {"cpu": "1", "memory": "1e40"})
    huge["metadata"]["namespace"] = "a"
    succeed(database_url, "import", "-", stdin=b"".join(as_lines([created("pods", huge, START)])))
    succeed(database_url, "archive", tmp_path / "books", "--before", LATER)
    amounts = {row["resource"]: row["amount"] for row in query(tmp_path / "books", "SELECT * FROM charges")}
    assert (amounts["requests.cpu"], amounts["requests.memory"]) == (1, None)


@pytest.mark.parametrize(
    ("destination", "cause"),
    [("", "printable"), ("ftp://x/y", "not supported"), ("s3://key:secret@bucket", "credentials"), ("file", "cannot")],
)
def test_a_bad_destination_is_named(ledger, archived, tmp_path, monkeypatch, destination, cause):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "file").write_text("")
    result = ledger("archive", destination, "--before", LATER, "--db", archived.db)
    assert (result.exit_code, cause in result.stderr, "secret" in result.stderr) == (2, True, False)


def test_without_its_libraries_it_names_the_extra(ledger, archived, monkeypatch):
    for name in [name for name in sys.modules if name.startswith("ledger.archive.") and "location" not in name]:
        monkeypatch.delitem(sys.modules, name)
    monkeypatch.setitem(sys.modules, "fsspec", None)
    for command in (archived.prune, ["import", archived.archive], ["verify", "--archive", archived.archive]):
        result = ledger(*command, "--db", archived.db)
        assert (result.exit_code, "[archive]" in result.stderr) == (2, True)


def test_a_ledger_from_a_backup_is_brought_up_to_its_archive(ledger, tmp_path):
    db, lines = tmp_path / "ledger.db", lines_of("incidents-1.30")
    succeed(db, "import", "-", stdin=b"".join(lines[:60]))
    succeed(backup := tmp_path / "backup.db", "import", "-", stdin=succeed(db, "export").stdout)
    succeed(db, "import", "-", stdin=b"".join(lines[60:]))
    succeed(db, "archive", tmp_path / "books", "--before", LATER)
    assert "ledger import" in ledger("archive", tmp_path / "books", "--before", LATER, "--db", backup).stderr
    succeed(backup, "import", tmp_path / "books")
    assert succeed(backup, "export").stdout == succeed(db, "export").stdout
    assert "nothing new" in succeed(backup, "archive", tmp_path / "books", "--before", LATER).stdout
