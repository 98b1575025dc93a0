"""The whole cycle on a cloud's storage server, on loopback."""

from tests.support.recordings import ask, log_of, succeed


def test_archive_prune_verify_and_restore(ledger, bucket, tmp_path):
    db, url, before = tmp_path / "ledger.db", bucket.url, ["--before", "2026-12-25T12:14:10Z"]
    succeed(db, "import", log_of("incidents-1.30"), "--cluster", "eu/prod")
    findings = ask(db, "findings")
    succeed(db, "archive", url, *before)
    assert "nothing new" in succeed(db, "archive", url, *before).stdout
    assert succeed(db, "prune", "--archive", url, *before).stdout.startswith("Pruned")
    succeed(db, "verify", "--archive", url)
    succeed(tmp_path / "restored.db", "import", url)
    assert ask(tmp_path / "restored.db", "findings") == findings

    bucket.files.rm_file(bucket.files.find(f"{bucket.url}/charges")[0])
    assert "is missing" in ledger("verify", "--archive", url, "--db", db).stdout
    result = ledger("archive", f"{url}-other", *before, "--db", db)
    assert (result.exit_code, url in result.stderr) == (2, True)
