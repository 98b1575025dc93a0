"""A damaged record costs what it could have touched, and the good ones around it are kept."""

import errno
import gzip
import io
import json

import pytest

from ledger.journal.batches import Damage, Span
from ledger.journal.observations import read_part
from ledger.sources.reading import InputOptions, read_input
from tests.sources import forms
from tests.sources.forms import CANARY, compact, event, lines, moment, read


def cut(record, before):
    text = compact(record)
    return text[: text.index(before)]


def between(text):
    return read(f"{compact(event(1))}\n{text}\n{compact(event(3))}\n")


@pytest.mark.parametrize(
    ("text", "resource", "namespace"),
    [
        (f"{CANARY} is no JSON", None, None),
        ('{"some":"object"}', None, None),
        ("[1, 2]", None, None),
        (cut(event(2), '"objectRef"'), None, None),
        (cut(event(2), '"name":"p2"'), None, None),
        (cut(event(2), '"responseStatus"'), "pods", "shop"),
        (cut(event(2), '{"kind":"Pod"'), "pods", "shop"),
        (cut(event(2), "-stored"), "pods", "shop"),
        (cut(event(2), "-stored") + compact(event(2, resource="services")), None, None),
        (cut(event(2, "delete", "namespaces"), '"responseStatus"'), None, "p2"),
        (compact(event(2, stageTimestamp=CANARY)), "pods", "shop"),
        (compact(event(2, stageTimestamp="2026-01-31T03:00:02")), "pods", "shop"),
        (compact(event(2, stageTimestamp="0001-01-01T00:00:00Z")), "pods", "shop"),
        (compact(event(2, code=2**70)), "pods", "shop"),
        (compact(event(2, responseStatus=None)), "pods", "shop"),
        (compact(event(2)).replace('"env":', '"env":' + "[" * 100_000), "pods", "shop"),
    ],
    ids=range(16),
)
def test_a_broken_line_is_a_gap_for_what_it_could_have_touched(text, resource, namespace):
    got = between(text)
    assert got.names == ["p1", "p3"]
    assert got.damage == [Damage(moment(1), moment(3), "in:2", resource, namespace)]
    (problem,) = got.report.problems
    assert problem.startswith("in:2: ")
    assert CANARY not in problem


@pytest.mark.parametrize(
    "text",
    [
        cut(event(2, "get"), '"user"'),
        cut(event(2, stage="RequestReceived"), '"verb"'),
        cut(event(2, resource="events"), '"responseStatus"'),
        cut(event(2, requestURI="/pods?dryRun=All"), '"user"'),
    ],
    ids=["read", "stage", "event", "dry-run"],
)
def test_a_cut_record_that_was_no_write_is_no_gap(text):
    got = between(text)
    assert (got.names, got.damage, got.report.problem_count) == (["p1", "p3"], [], 1)


def test_a_write_with_a_malformed_body_is_kept_without_it():
    body = forms.pod("p2")
    body["metadata"]["creationTimestamp"] = CANARY
    got = between(compact(event(2, responseObject=body)))
    write = got.observations[1]
    assert (write.name, write.at, write.spec, write.detail) == ("p2", moment(2), "", '{"truncated":true}')
    assert got.damage == []
    assert got.report.problem_count == 1
    assert CANARY not in got.report.problems[0]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda event, text: compact(forms.filtered(event, text + "[Truncated...]")),
        lambda event, text: compact(forms.diagnostic(event, text)),
        lambda event, text: f"{event['stageTimestamp']} {text}[Truncated...]",
    ],
    ids=["eks", "aks", "eks-export-task"],
)
def test_a_record_that_the_cloud_cut(wrap):
    got = read(wrap(event(2), cut(event(2), "-stored")))
    (write,) = got.observations
    assert (write.name, write.operation, write.at) == ("p2", "create", moment(2))
    assert read_part(write.detail) == {"truncated": True, "approximate": True}
    assert (got.damage, got.report.problems) == ([], [])
    assert "truncation" in got.report.notes[0]

    texts = [wrap(event(n), cut(event(n), '"responseStatus"')) for n in (1, 2)] + [
        wrap(event(3), cut(event(3), CANARY))
    ]
    got = read("\n".join(texts))
    assert {(damage.resource, damage.namespace) for damage in got.damage} == {("pods", "shop")}
    assert got.report.problem_count == 2


def test_aks_bodies_that_were_too_big():
    skipped = event(1, responseObject="skipped-too-big-size-object")
    for record in (forms.diagnostic(skipped), forms.audit_row(skipped)):
        assert [write.detail for write in read(compact(record)).observations] == ['{"truncated":true}']


@pytest.mark.parametrize("form", ["pretty", "run-together", "array", "pretty-array", "event-list", "event-lists"])
@pytest.mark.parametrize("block", [7, 1 << 20])
def test_reading_resumes_at_the_next_record_in_any_layout(form, block):
    content = (forms.LAYOUTS | forms.EXPORTS)[form]([event(1), event(2), event(3), event(4)])
    line = content[: content.index('"id-1"')].count("\n") + 1
    got = read(content.replace('"uid-p2"', "uid-p2"), block=block)
    assert got.names == ["p1", "p3", "p4"]
    (damage,) = got.damage
    assert (damage.since, damage.until) == (moment(1), moment(3))
    assert line <= int(damage.where[3:]) <= content[: content.index('"id-2"')].count("\n") + 1


def test_a_cut_list_on_a_line_does_not_swallow_the_next():
    first, second = (compact(forms.event_list([event(n), event(n + 1)])) for n in (1, 3))
    for end in (first.index("uid-p2"), first.index('{"kind":"Event",', first.index("id-1"))):
        got = read(f"{first[:end]}\n{second}\n")
        assert got.names == ["p1", "p3", "p4"]
        assert {(damage.since, damage.until) for damage in got.damage} == {(moment(1), moment(3))}


@pytest.mark.parametrize(
    ("content", "reason"),
    [
        (lines([event(1), event(2), event(3)])[:-200], "cut short"),
        (json.dumps([event(1), event(2)])[:-1], "cut short"),
        (gzip.compress(lines([event(1), event(2), event(3)]).encode(), 0)[:-200], "gzip stream is cut short"),
        (gzip.compress(lines([event(1), event(2)]).encode()) + b"more", "gzip stream is corrupt"),
    ],
    ids=["line", "array", "gzip", "after-gzip"],
)
def test_a_cut_end_ends_the_span_and_nothing_joins_across_it(content, reason):
    got = read(content)
    assert (got.names, got.span) == (["p1", "p2"], Span(moment(1), moment(2)))
    assert [(damage.since, damage.until) for damage in got.damage] == [(moment(2) + 1, moment(2) + 1)]
    (problem,) = got.report.problems
    assert reason in problem


def test_a_disk_error_keeps_what_was_read():
    class Failing(io.BytesIO):
        def read(self, size):
            if block := super().read(size):
                return block
            raise OSError(errno.EIO, "Input/output error")

    chunk, report = read_input(Failing(lines([event(1)]).encode()), InputOptions("in"))
    assert [write.name for write in chunk.observations] == ["p1"]
    assert report.problems == ["in:2: Input/output error, so the rest was not read"]


def test_a_log_may_begin_in_the_middle_of_a_line():
    text = lines([event(1), event(2)])
    for start in range(1, text.index("\n")):
        got = read(text[start:])
        assert (got.names, got.span.since) == (["p2"], moment(2)), text[start : start + 40]
        assert got.report.problem_count


def test_an_unreadable_envelope_is_damage_to_every_cluster_of_the_file():
    first, last = (compact(forms.delivery([event(n)], cluster)) for n, cluster in ((1, "a"), (3, "b")))
    got = read(f"{first}\n{first[:300]}\n{last}\n")
    assert [(chunk.cluster, len(chunk.damage)) for chunk in got.chunks] == [("a", 1), ("b", 1)]
