"""The whole cycle on an S3 server: SeaweedFS, on loopback."""

import subprocess
from contextlib import suppress

import pytest
import s3fs

from tests.support import eventually, free_port
from tests.support.control_plane import s3_server
from tests.support.recordings import ask, log_of, succeed


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    ports = {
        f"-{name}.port{kind}": free_port() for name in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")
    }
    settings = {
        "AWS_ENDPOINT_URL": f"http://127.0.0.1:{ports['-s3.port']}",
        "AWS_ACCESS_KEY_ID": "test",
        "AWS_SECRET_ACCESS_KEY": "test",
        "AWS_EC2_METADATA_DISABLED": "true",
        "NO_PROXY": "127.0.0.1",
        "no_proxy": "127.0.0.1",
    }
    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    command = [s3_server(), "server", "-s3", f"-dir={tmp_path}"]
    command += ["-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.volumeSizeLimitMB=16"]
    command += [f"{flag}={port}" for flag, port in ports.items()]
    files = s3fs.S3FileSystem(skip_instance_cache=True, use_listings_cache=False)

    def is_ready():
        with suppress(Exception):
            files.makedirs("books", exist_ok=True)
            files.pipe_file("books/probe", b"x")
            return True
        return False

    with (tmp_path / "weed.log").open("w") as log, subprocess.Popen(command, stdout=log, stderr=log) as server:
        try:
            eventually(is_ready, pause=0.5)
            yield files
        finally:
            server.kill()


def test_archive_prune_verify_and_restore(ledger, bucket, tmp_path):
    db, url, before = tmp_path / "ledger.db", "s3://books/fleet", ["--before", "2026-12-25T12:14:10Z"]
    succeed(db, "import", log_of("incidents-1.30"), "--cluster", "eu/prod")
    findings = ask(db, "findings")
    succeed(db, "archive", url, *before)
    assert "nothing new" in succeed(db, "archive", url, *before).stdout
    assert succeed(db, "prune", "--archive", url, *before).stdout.startswith("Pruned")
    succeed(db, "verify", "--archive", url)
    succeed(tmp_path / "restored.db", "import", url)
    assert ask(tmp_path / "restored.db", "findings") == findings

    bucket.rm(bucket.find("books/fleet/charges")[0])
    assert "is missing" in ledger("verify", "--archive", url, "--db", db).stdout
    result = ledger("archive", "s3://books/other", *before, "--db", db)
    assert (result.exit_code, url in result.stderr) == (2, True)
