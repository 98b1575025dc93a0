"""Any input gives a result or a clear complaint, within the stated limits of memory."""

import json
import random
import subprocess
import sys
import tracemalloc

import pytest

from ledger.sources import chunks
from ledger.sources.blocks import BLOCK
from ledger.sources.chunks import ParsedChunk
from ledger.sources.importer import import_inputs
from ledger.sources.reading import InputOptions, read_input
from tests.sources import forms
from tests.sources.forms import CANARY, EXPORTS, LAYOUTS, WRAPPINGS, as_bytes, compact, event, lines, pod, read
from tests.support import ROOT
from tests.support.recordings import events_of

EVENTS = [event(1), event(2, "delete", code=200), event(3, "patch", code=403, requestObject=pod("p3"))]
SNAPSHOT = {"apiVersion": "v1", "items": [pod("a"), pod("b")], "kind": "List", "metadata": {}}
STRANGE = [None, True, -1, 2**70, 1e300, [], [[]], {}, {"a": None}]
STRANGE += ["", CANARY, "\ud800", "\0", "*", "x" * 9000, "0001-01-01T00:00:00+23:00", "9999-12-31T23:59:59Z"]
SPLINTERS = [b'"', b"\\", b"{", b"}", b"[", b"]", b",", b":", b"\n", b"\0", b"\xff", b"\xef", b"- ", b"&a ", b"*a "]


def assert_clean(content, **options):
    got = read(content, **options)
    assert CANARY not in repr(got.report)
    assert all(span.since <= span.until for chunk in got.chunks for span in chunk.spans)
    assert all(damage.since <= damage.until for damage in got.damage)
    return got


@pytest.mark.parametrize("seed", range(4))
def test_damaged_bytes_never_raise(seed):
    dice = random.Random(seed)
    seeds = [layout([*map(wrap, EVENTS)]) for wrap in WRAPPINGS.values() for layout in LAYOUTS.values()]
    seeds += [export(EVENTS) for export in EXPORTS.values()] * 4 + [forms.as_yaml(SNAPSHOT), compact(SNAPSHOT)] * 15
    complaints = 0
    for _ in range(500):
        content = bytearray(as_bytes(dice.choice(seeds)))
        for _ in range(dice.randint(1, 4)):
            start = dice.randrange(len(content) + 1)
            content[start : start + dice.choice([0, 1, 1, 30, 3000])] = dice.choice([b"", *SPLINTERS])
        complaints += bool(assert_clean(bytes(content), block=dice.choice([61, BLOCK])).report.problems)
    assert complaints > 250


def with_a_strange_value(value, dice):
    if not isinstance(value, dict | list) or not value or dice.random() < 0.1:
        return dice.choice(STRANGE)
    changed = value.copy()
    key = dice.choice(list(value) if isinstance(value, dict) else range(len(value)))
    changed[key] = with_a_strange_value(value[key], dice)
    return changed


@pytest.mark.parametrize("seed", range(4))
def test_strange_values_never_raise(seed):
    dice = random.Random(seed)
    records = [wrap(event) for wrap in WRAPPINGS.values() for event in EVENTS]
    records += [forms.delivery(EVENTS), forms.event_list(EVENTS), SNAPSHOT] * 4
    for _ in range(600):
        record = dice.choice(records)
        strange = with_a_strange_value(record, dice)
        assert_clean(lines(dice.choice([[strange], [record, strange, record]])), all_namespaces=True)


def test_strange_values_never_stop_the_recorder(database_url, tmp_path):
    dice, recorded = random.Random(0), events_of("churn-managed")
    events = [dice.choice(recorded) for _ in range(3000)]
    path = tmp_path / "log"
    path.write_text(lines(with_a_strange_value(event, dice) for event in events))
    (summary,) = import_inputs(database_url, path)
    assert summary.batches[0].added > 1000
    assert summary.problem_count > 300


def test_a_nul_in_an_owner_or_a_patch_does_not_stop_an_import(postgres_url, tmp_path):
    owned = pod("p1")
    owned["metadata"]["ownerReferences"] = [{"kind": "Job", "name": "a\0b", "controller": True}]
    patch = event(2, "patch", code=200, responseObject=None, requestObject={"metadata": {"uid": "\0"}})
    (tmp_path / "log").write_text(lines([event(1, responseObject=owned), patch]))
    assert import_inputs(postgres_url, tmp_path / "log")[0].batches[0].added == 2


@pytest.mark.parametrize("form", ["lines", "pretty", "run-together", "array", "event-list", "eks-filter"])
def test_no_write_is_lost_silently_wherever_the_file_is_cut(form):
    content = (LAYOUTS | EXPORTS)[form](EVENTS[:2])
    second = content.index("id-2")
    for end in range(second, len(content.rstrip()), 3):
        got = read(content[:end])
        assert got.names[0] == "p1"
        assert got.report.problems, content[end - 40 : end]


def test_five_hundred_levels_are_read():
    nested = compact(event(1)).replace('"env":', '"extra":' + "[" * 490 + "]" * 490 + ',"env":')
    assert read(nested).observations == read(compact(event(1))).observations


CAPPED = """
import io, itertools, resource, sys
resource.setrlimit(resource.RLIMIT_AS, (600 << 20, 600 << 20))
resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
from ledger.sources.reading import InputOptions, read_input
for head, filler, mebibytes, tail in eval(sys.stdin.read()):
    blocks = itertools.chain([head], itertools.repeat(filler * ((1 << 18) // len(filler)), 4 * mebibytes), [tail])
    stream = type("Endless", (io.BytesIO,), {"read": lambda self, size: next(blocks, b"")})()
    *parcels, report = read_input(stream, InputOptions("in"))
    print([write.name for parcel in parcels for write in parcel.observations], report.problems[-1])
"""


def test_each_limit_holds_under_a_cap_on_memory_and_time():
    good, after = lines([event(1)]).encode(), b"\n" + lines([event(3)]).encode()
    huge = event(2, responseObject=pod("p2") | {"spec": {"containers": ["..."]}})
    before_spec, after_spec = (good + compact(huge).encode() + after).split(b'"..."')
    many = event(2, "deletecollection", code=200, responseObject={"items": ["..."]}, objectRef={"resource": "pods"})
    before_items, after_items = (good + compact(many).encode() + after).split(b'"..."')
    cases = [
        (good + b'{"a":"', b"x", 650, b'"}' + after, "['p1', 'p3'] in:2: ", "limit of 64 MiB"),
        (good, b"\0", 100, after, "['p1', 'p3'] in:2: ", "limit of 64 MiB"),
        (good, b'{"a":', 100, after, "['p1', 'p3'] in:2: ", "nested too deeply"),
        (good, b"junk\n", 100_000, after, "['p1'] in:", "half of its first 10,001 records are unreadable"),
        (before_spec, b"{},", 60, b"{}" + after_spec, "['p1', 'p2', 'p3'] in:2: ", "limit of 4 MiB"),
        (before_items, b"{},", 60, b"{}" + after_items, "['p1', '', 'p3'] in:2: ", "limit of 16 MiB"),
        (b" ", b"no audit log\n", 100_000, b"", "[] in is no audit log", "line 1"),
        (b" ", b'{"a":1}', 100_000, b"", "[] in is no audit log", "line 1"),
        (b" ", b"\0", 100_000, b"", "[] in is no audit log", "limit of 64 MiB"),
        (b"kind:\n", b"- ", 100_000, b"", "[] in is no audit log", "500 levels"),
        (b"kind: ", b"x", 100_000, b"", "[] in is no audit log", "limit of 64 MiB"),
        (b"kind: &a [x]\nitems: [", b"*a,", 1, b"]", "[] in is no audit log", "alias"),
    ]
    inputs = repr([case[:4] for case in cases])
    done = subprocess.run([sys.executable, "-c", CAPPED], input=inputs, capture_output=True, text=True, cwd=ROOT)
    assert done.returncode == 0, done.stdout + done.stderr
    for (*_, start, reason), line in zip(cases, done.stdout.splitlines(), strict=True):
        assert line.startswith(start)
        assert reason in line


@pytest.mark.parametrize("newest_first", [False, True])
def test_memory_does_not_grow_with_an_arrays_length(tmp_path, monkeypatch, newest_first):
    monkeypatch.setattr(chunks, "CHUNK_SIZE", 200)

    def peak(count):
        path = tmp_path / "array.json"
        path.write_text(json.dumps([event((-n if newest_first else n) / 100) for n in range(count)]))
        tracemalloc.start()
        try:
            with path.open("rb") as stream:
                messages = read_input(stream, InputOptions("in", first_chunk=200))
                assert sum(len(chunk.observations) for chunk in messages if isinstance(chunk, ParsedChunk)) == count
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(6_000) < 1.3 * peak(1_200)
