"""Chunks come in time order, and vouch only for what has been handed over."""

import random
from itertools import pairwise

import pytest

from ledger.journal.batches import Span
from ledger.sources import chunks
from tests.sources.forms import event, lines, moment, read

EVENTS = [event(tenth / 10) for tenth in range(1, 600)]


@pytest.fixture(autouse=True)
def _small_chunks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_SIZE", 100)


def jittered():
    jitter = random.Random(1)
    return [event for _, event in sorted((index + jitter.uniform(0, 8), event) for index, event in enumerate(EVENTS))]


@pytest.mark.parametrize("events", [EVENTS, jittered(), EVENTS[::-1]], ids=["ordered", "jittered", "newest-first"])
def test_no_chunk_is_late_for_the_span_before_it(events):
    got = read(lines(events), block=8192, first_chunk=100)
    assert got.observations == read(lines(EVENTS)).observations
    assert [chunk.more for chunk in got.chunks] == [True] * (len(got.chunks) - 1) + [False]
    assert len(got.chunks) >= 5
    assert max(len(chunk.observations) for chunk in got.chunks) < 170
    for earlier, later in pairwise(got.chunks):
        assert earlier.observations[-1].at <= earlier.spans[0].until < later.observations[0].at
    assert got.span == Span(moment(0.1), moment(59.9))


def test_a_burst_at_one_moment_is_not_held_back_without_bound():
    got = read(lines(event(1, auditID=str(n)) for n in range(600)), block=8192, first_chunk=100)
    assert len(got.observations) == 600
    assert max(len(chunk.observations) for chunk in got.chunks) < 170


def test_ignored_events_count_toward_the_span():
    got = read(lines([event(1, "get"), event(2), event(3, "list")]))
    assert (got.names, got.span, got.report.skipped) == (["p2"], Span(moment(1), moment(3)), {"reads": 2})
