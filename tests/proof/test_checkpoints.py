"""What a chain alone can't show, a checkpoint kept elsewhere can."""

import json
import subprocess

import pytest

from tests.proof.intruder import drop_guards, execute, rehash
from tests.support.recordings import lines_of, succeed

LINES = lines_of("incidents-1.30")


def openssl(*args):
    subprocess.run(["openssl", *map(str, args)], check=True, capture_output=True)


@pytest.fixture(scope="module")
def keys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keys")
    for name, algorithm in (("ours", "ed25519"), ("theirs", "ed25519"), ("other", "ed448")):
        openssl("genpkey", "-algorithm", algorithm, "-out", folder / name)
        openssl("pkey", "-in", folder / name, "-pubout", "-out", folder / f"{name}.pub")
    openssl("genpkey", "-algorithm", "ed25519", "-aes256", "-pass", "pass:secret", "-out", folder / "locked")
    return folder


def take(db, path, *flags):
    path.write_text(succeed(db, "checkpoint", *flags).stdout)
    return path


def record(db, lines, *flags):
    succeed(db, "import", "-", *flags, stdin=b"".join(lines))


def test_a_chain_that_only_grew_matches(ledger, database_url, tmp_path):
    record(database_url, LINES[:50])
    checkpoint = take(database_url, tmp_path / "checkpoint.json")
    (first,), *_, (last,) = hashes = execute(database_url, "SELECT hash FROM entries ORDER BY position")
    head = {"cluster": "default", "identity": first, "position": len(hashes), "hash": last}
    assert json.loads(checkpoint.read_text())["chains"] == [head]
    record(database_url, LINES[50:])
    record(database_url, LINES, "--cluster", "newer")
    result = succeed(database_url, "verify", "--checkpoint", checkpoint)
    assert f"up to position {len(hashes)}." in result.stdout
    assert "says nothing of cluster newer" in result.stderr
    assert ledger("verify", "--db", database_url, "--checkpoint", checkpoint, "--cluster", "newer").exit_code == 2


def test_a_cut_tail(ledger, database_url, tmp_path):
    record(database_url, LINES[:50])
    ((position, parts, latest),) = execute(database_url, "SELECT position, parts, latest_at FROM clusters")
    record(database_url, LINES[50:])
    checkpoint = take(database_url, tmp_path / "checkpoint.json")
    drop_guards(database_url)
    execute(
        database_url,
        f"DELETE FROM journal WHERE position > {position}",
        f"DELETE FROM parts WHERE id > {parts}",
        f"UPDATE clusters SET position = {position}, parts = {parts}, latest_at = {latest}, batches = 1, "
        f"hash = (SELECT hash FROM journal WHERE position = {position})",
    )
    succeed(database_url, "verify")
    result = ledger("verify", "--db", database_url, "--checkpoint", checkpoint)
    assert result.exit_code == 1
    assert f"position {position + 1}: the tail was cut" in result.stdout


@pytest.mark.parametrize(("position", "verdict"), [(71, "position 90: its hash is not"), (1, "not the checkpoint's")])
def test_a_recomputed_suffix(ledger, recorded, tmp_path, position, verdict):
    checkpoint = take(recorded, tmp_path / "checkpoint.json")
    lines = list(map(json.loads, succeed(recorded, "export").stdout.splitlines()))
    lines[position - 1]["actor"] = "somebody else"
    succeed(tmp_path / "forged.db", "import", "-", stdin="\n".join(map(json.dumps, rehash(lines))))
    succeed(tmp_path / "forged.db", "verify")
    result = ledger("verify", "--db", tmp_path / "forged.db", "--checkpoint", checkpoint)
    assert result.exit_code == 1
    assert verdict in result.stdout


@pytest.mark.parametrize("flags", [[], ["--cluster", "default"]])
def test_a_cluster_that_is_gone(ledger, recorded, tmp_path, flags):
    checkpoint = take(recorded, tmp_path / "checkpoint.json")
    succeed(tmp_path / "empty.db", "db", "upgrade")
    result = ledger("verify", "--db", tmp_path / "empty.db", "--checkpoint", checkpoint, *flags)
    assert result.exit_code == 1
    assert "the cluster is gone" in result.stdout
    assert ledger("checkpoint", "--db", tmp_path / "empty.db").exit_code == 2


def test_signatures(ledger, recorded, tmp_path, keys):
    signed = json.loads(succeed(recorded, "checkpoint", "--key", keys / "ours").stdout)
    forged = json.loads(succeed(recorded, "checkpoint", "--key", keys / "theirs").stdout)

    def verify(checkpoint, key=None, encoding="utf-8"):
        (tmp_path / "c.json").write_text(json.dumps(checkpoint, sort_keys=True), encoding=encoding)
        flags = ["--key", keys / key] if key else []
        return ledger("verify", "--db", recorded, "--checkpoint", tmp_path / "c.json", *flags)

    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        assert (verify(signed, "ours.pub", encoding).exit_code, verify(signed, "ours.pub").stderr) == (0, "")
    assert "anyone could have signed" in verify(signed).stderr
    ((earlier,),) = execute(recorded, "SELECT hash FROM entries WHERE position = 89")
    for checkpoint, key, verdict in [
        (signed, "theirs.pub", "not signed with this key"),
        (forged, "ours.pub", "not signed with this key"),
        (forged | {"public_key": signed["public_key"]}, "ours.pub", "does not match its signature"),
        (signed | {"signature": None, "public_key": None}, "ours.pub", "is not signed"),
        (signed | {"signature": "not hex"}, "ours.pub", "does not match"),
        (signed | {"at": "2020-01-01T00:00:00.000000Z"}, None, "does not match"),
        (signed | {"chains": [signed["chains"][0] | {"position": 89, "hash": earlier}]}, "ours.pub", "does not match"),
    ]:
        result = verify(checkpoint, key)
        assert (result.exit_code, verdict in result.stdout) == (1, True), verdict


def test_openssl_accepts_the_signature_as_the_manual_specifies_it(recorded, tmp_path, keys):
    signed = json.loads(succeed(recorded, "checkpoint", "--key", keys / "ours").stdout)
    values = ["quota-ledger checkpoint", 1, signed["at"], *signed["chains"][0].values()]
    (tmp_path / "text").write_text("\0".join(map(str, values)))
    (tmp_path / "signature").write_bytes(bytes.fromhex(signed["signature"]))
    files = ["-inkey", keys / "ours.pub", "-in", tmp_path / "text", "-sigfile", tmp_path / "signature"]
    openssl("pkeyutl", "-verify", "-pubin", "-rawin", *files)


def test_a_bad_file_is_an_error_and_no_verdict(ledger, recorded, tmp_path, keys):
    good = take(recorded, tmp_path / "good.json")
    (tmp_path / "empty").write_text("")
    (tmp_path / "no-chains").write_text('{"format": 1, "at": "", "chains": []}')
    (tmp_path / "newer").write_text(json.dumps(json.loads(good.read_text()) | {"format": 2}))
    (tmp_path / "deep").write_text("[" * 100_000)
    for command in [
        *(["checkpoint", "--key", keys / name] for name in ("ours.pub", "other", "locked", "missing")),
        *(["verify", "--checkpoint", good, "--key", keys / name] for name in ("ours", "other.pub")),
        *(["verify", "--checkpoint", tmp_path / name] for name in ("empty", "no-chains", "newer", "deep", "missing")),
    ]:
        result = ledger(*command, "--db", recorded)
        assert (result.exit_code, result.stdout) == (2, "")
        assert str(command[-1]) in result.stderr
    assert ledger("verify", "--db", recorded, "--key", keys / "ours.pub").exit_code == 2


def test_an_incremental_check_covers_exactly_what_came_after(ledger, database_url, keys, tmp_path):
    record(database_url, LINES[:50])
    first = take(database_url, tmp_path / "first.json", "--key", keys / "ours")
    position = json.loads(first.read_text())["chains"][0]["position"]
    record(database_url, LINES[50:])
    record(database_url, LINES, "--cluster", "newer")
    since = ["--incremental", "--checkpoint", first]
    reports = succeed(database_url, "verify", *since, "-o", "json").json
    assert [report["position"] - report["entries"] for report in reports] == [position, 0]
    whole, following = (json.loads(succeed(database_url, "checkpoint", *flags).stdout) for flags in ([], since))
    assert following["chains"] == whole["chains"]
    assert ledger("checkpoint", *since, "--key", keys / "theirs", "--db", database_url).exit_code == 2
    for flags in (["--incremental"], [*since, "--projections"]):
        assert ledger("verify", *flags, "--db", database_url).exit_code == 2

    drop_guards(database_url)
    for changed, found in ((position - 1, False), (position + 1, True)):
        execute(database_url, f"UPDATE journal SET name = 'x' WHERE cluster_id = 1 AND position = {changed}")
        assert ledger("verify", *since, "--db", database_url).exit_code == found
    assert ledger("checkpoint", *since, "--db", database_url).exit_code == 2


def test_an_incremental_check_shows_a_cut_or_recomputed_chain(ledger, tmp_path):
    record(db := tmp_path / "ledger.db", LINES[:50])
    short = succeed(db, "export").stdout
    record(db, LINES[50:])
    checkpoint = take(db, tmp_path / "checkpoint.json")
    lines = [json.loads(line) for line in succeed(db, "export").stdout.splitlines()]
    lines[20]["actor"] = "mallory"
    for name, export in (("cut", short), ("recomputed", "\n".join(map(json.dumps, rehash(lines))))):
        succeed(tmp_path / name, "import", "-", stdin=export)
        assert ledger("verify", "--incremental", "--checkpoint", checkpoint, "--db", tmp_path / name).exit_code == 1
