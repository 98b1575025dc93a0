"""What a released version stored opens, whole, in this one. Never write these fixtures again: add a folder.

Each holds the first 80 lines of incidents-1.30 with its miscounts still open, a retracted import, a replay, a
snapshot and a sandbox. From 1.1.0 on it also has shared quotas, a signed checkpoint, and the same books after a prune.
"""

import gzip
import json
import subprocess

import pytest

from tests.install.images import VERSION
from tests.support import ROOT
from tests.support.recordings import ask, assert_findings, log_of, succeed

RELEASES = sorted((ROOT / "tests" / "released").iterdir())
WITH_ARCHIVES = [release for release in RELEASES if (release / "archive.tar.gz").exists()]


def opened(path, folder):
    (db := folder / "released.db").write_bytes(gzip.decompress(path.read_bytes()))
    succeed(db, "db", "upgrade")
    return db


def assert_answers(db, release, commands=None):
    for command, rows in json.loads((release / "answers.json").read_text()).items():
        if commands is None or command in commands:
            assert [{key: row[key] for key in rows[0]} for row in ask(db, *command.split())] == rows


def assert_whole(db, release):
    key = ["--key", release / "public.pem"] if (release / "public.pem").exists() else []
    succeed(db, "verify", "--projections", "--checkpoint", release / "checkpoint.json", *key)
    assert_answers(db, release)
    succeed(db, "import", log_of("incidents-1.30"), "--cluster", "lab")
    assert_findings(db, "incidents-1.30")
    succeed(db, "verify", "--projections")


def test_this_version_has_fixtures():
    assert VERSION in [release.name for release in RELEASES], "run scripts/write-fixtures"


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_ledger_opens(release, tmp_path):
    assert_whole(opened(release / "ledger.db.gz", tmp_path), release)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
def test_a_released_export_restores(release, database_url):
    succeed(database_url, "import", release / "export.jsonl.gz")
    assert_whole(database_url, release)


@pytest.mark.parametrize("release", RELEASES, ids=lambda path: path.name)
@pytest.mark.parametrize("stored", ["ledger", "export"])
def test_what_a_release_stored_is_archived_pruned_and_restored(release, stored, database_url, tmp_path):
    db, archive, export = tmp_path / "released.db", tmp_path / "books", tmp_path / "export.jsonl"
    if stored == "ledger":
        db = opened(release / "ledger.db.gz", tmp_path)
    else:
        db, database_url = database_url, db
        succeed(db, "import", release / "export.jsonl.gz")
    usage = ask(db, "usage")
    succeed(db, "archive", archive, "--before", "2100-01-01")
    succeed(db, "prune", "--archive", archive, "--before", "2100-01-01")
    assert ask(db, "verify", "--cluster", "lab")[0]["pruned_position"]
    assert ask(db, "usage") == usage
    succeed(db, "verify", "--projections", "--archive", archive, "--checkpoint", release / "checkpoint.json")

    export.write_text(succeed(db, "export").stdout)
    succeed(database_url, "import", archive, export)
    succeed(db, "import", archive)
    for restored in (database_url, db):
        assert_whole(restored, release)


@pytest.mark.parametrize("release", WITH_ARCHIVES, ids=lambda path: path.name)
def test_a_released_archive_and_the_ledger_that_was_pruned_into_it_open(release, database_url, tmp_path):
    subprocess.run(["tar", "-xzf", release / "archive.tar.gz", "-C", tmp_path], check=True)
    db, archive = opened(release / "pruned.db.gz", tmp_path), tmp_path / "books"
    for _ in ("as it was stored", "as this version counts it"):
        succeed(db, "verify", "--projections", "--archive", archive, "--checkpoint", release / "checkpoint.json")
        assert_answers(db, release, ["usage", "findings"])
        succeed(db, "replay")

    succeed(database_url, "import", archive, release / "pruned.jsonl.gz")
    succeed(db, "import", archive)
    for restored in (database_url, db):
        assert_whole(restored, release)
