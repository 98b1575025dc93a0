"""Compressed files, and tar and zip files."""

import bz2
import gzip
import io
import lzma
import os
import select
import tarfile
import tracemalloc
import zipfile

import pytest

from ledger.sources import unpacking
from ledger.sources.compression import zstd
from ledger.sources.importer import import_inputs
from tests.sources.forms import as_bytes, event, lines, read, stamp
from tests.sources.test_import import completeness, quota_story

COMPRESSIONS = {
    "gzip": gzip.compress,
    "zstd": zstd.compress,
    "xz": lambda data: lzma.compress(data, preset=0),
    "bzip2": bz2.compress,
}


def tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w") as writer:
        for name, content in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(as_bytes(content))
            writer.addfile(member, io.BytesIO(as_bytes(content)))
    return packed.getvalue()


def zipped(files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as writer:
        for name, content in files.items():
            writer.writestr(name, content)
    return packed.getvalue()


STORY = quota_story()
ROTATED = {
    "./logs/audit.log": lines(STORY[4:]),
    "./logs/._audit.log": lines([event(99)]),
    "./logs/README": "Logs of the shop.",
    "./logs/audit.log.2.gz": gzip.compress(lines(STORY[:3]).encode()),
    "./logs/audit.log.1": lines(STORY[3:4]),
}
PACKED = {
    "tar": tar(ROTATED),
    "tar.zst": zstd.compress(tar(ROTATED)),
    "zip": zipped(ROTATED),
    "tar.gz-in-zip": zipped({"inner.tgz": gzip.compress(tar(ROTATED))}),
}


@pytest.fixture(autouse=True)
def here(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", COMPRESSIONS)
def test_each_compression_whole_cut_and_corrupt(name):
    first, second = (COMPRESSIONS[name](lines([event(n)]).encode()) for n in (1, 2))
    whole = read(first + second, block=7)
    assert (whole.names, whole.report.problems) == (["p1", "p2"], [])
    for content, reason in ((first + second[:40], "cut short"), (first + b"rubbish" * 3, "corrupt")):
        got = read(content)
        assert (got.names, len(got.damage)) == (["p1"], 1)
        assert f"the {name} stream is {reason}" in got.report.problems[0]


@pytest.mark.parametrize("name", COMPRESSIONS)
def test_a_bomb_is_refused_having_taken_little_memory(name):
    bomb = COMPRESSIONS[name](b"no log\n" * 1_000_000 if name != "bzip2" else b"\n\n\n\n\nx\n" * 50_000) * 2000
    tracemalloc.start()
    try:
        assert "is no audit log" in read(bomb).report.problems[0]
        assert tracemalloc.get_traced_memory()[1] < 6_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("form", PACKED)
def test_a_tar_or_zip_is_read_as_a_folder(ledger, here, form):
    done = ledger("import", "-", stdin=PACKED[form])
    assert done.exit_code == 0
    assert [line.rpartition("logs/")[2].partition(" of ")[0] for line in done.stdout.splitlines()] == [
        "audit.log.2.gz: batch 1",
        "audit.log.1: batch 2",
        "audit.log: batch 3",
        "README.",
    ]
    row = ledger("usage", "--at", stamp(30), "-o", "json").json[0]
    assert (row["resource"], row["used"], row["complete"]) == ("requests.cpu", "3", True)
    assert all(path.name.startswith("ledger.db") for path in here.iterdir())


@pytest.mark.parametrize("into", [0, 100, 700], ids=["between", "header", "content"])
def test_the_logs_of_a_cut_tar_are_kept_but_not_joined(ledger, into):
    whole = PACKED["tar"]
    done = ledger("import", "-", stdin=whole[: whole.index(b"./logs/audit.log.1") + into])
    assert done.exit_code == 2
    assert "the tar file is cut short or corrupt" in done.stderr
    assert completeness(ledger, 10)["requests.cpu"]
    assert not completeness(ledger, 30)["requests.cpu"]


def long_header():
    member = tarfile.TarInfo("a")
    member.pax_headers = {"comment": "x" * 5_000_000}
    return gzip.compress(member.tobuf(), 1)


def with_password():
    packed = bytearray(zipped({"a": "b"}))
    packed[packed.index(b"PK\1\2") + 8] |= 1
    return bytes(packed)


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (lambda: tar(dict.fromkeys("abcd", "")), "more than 3 files"),
        (lambda: tar({"a": tar({"b": tar({"c": tar({"d": ""})})})}), "lies inside 3 tar or zip files"),
        (lambda: tar({"a": ""}) + tar({"b": ""}), "something follows the end"),
        (lambda: zipped({"notes.txt": "hello"}), "holds no audit log or snapshot"),
        (long_header, "limit of 4 MiB"),
        (with_password, "it has a password"),
    ],
    ids=range(6),
)
def test_what_is_refused(here, monkeypatch, content, complaint):
    monkeypatch.setattr(unpacking, "MOST_MEMBERS", 3)
    (here / "input").write_bytes(content())
    assert complaint in import_inputs("ledger.db", "input")[0].problems[0]
    assert not (here / "ledger.db").exists()


def test_files_and_pipes_are_read_without_the_calls_that_windows_lacks(here, monkeypatch):
    monkeypatch.delattr(os, "pread")
    monkeypatch.delattr(select, "select")
    monkeypatch.setattr("ledger.sources.worker.HAS_SECOND_PROCESS", False)
    (here / "file").write_text(lines([event(1)]))
    reading, writing = os.pipe()
    os.write(writing, PACKED["zip"])
    os.close(writing)
    with open(reading) as pipe:
        monkeypatch.setattr("sys.stdin", pipe)
        summaries = import_inputs("ledger.db", ["file", "-"])
    assert sum(batch.added for summary in summaries for batch in summary.batches) == 6
