"""Drawn histories with every cause of a miscount, logged on several clocks, in part, and with events lost.

A failure's seed is in its test's name. LEDGER_TEST_SEEDS=200 draws more.
"""

import json
import os
import random
from copy import deepcopy

import pytest

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import read_findings
from ledger.books.usage import read_usage
from ledger.fold.fold import fold
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.journal.observations import Observation
from ledger.proof.verification import verify
from ledger.sources.audit import decode_event, observe_event
from tests.support import hardships
from tests.support.feeding import Input, record_calmly, record_wildly, views, watch
from tests.support.miscounts import FaultyHistory
from tests.support.simulation import SECOND, START

# 57 and 271 lose a delete just after a create of the same size. 82 evicts a pod whose binding was lost.
# In 129 a difference changes its sign before a watch begins. In 283 a second grace period fits a lost create in part.
# In 239 a pod's change is of the size of a write that was lost before that pod was made.
SEEDS = sorted({57, 82, 129, 239, 271, 283, *range(int(os.environ.get("LEDGER_TEST_SEEDS", 4)))})
SKEW = 5 * SECOND


def logged(history, draw):
    """Clients that change only metadata, or delete, often ask for no more than that."""
    for _, line in history.events:
        event = json.loads(line)
        plain = event["verb"].startswith("delete") or list(event.get("requestObject", ())) == ["metadata"]
        yield hardships.answered_in_part(event, draw) if plain and draw.random() < 0.4 else event


def with_losses(events, history, draw):
    """Some losses are left out, since what remains is a log that a faultless record of another history would equal.

    A miscount that stands hides a lost write. A lost write of a quota's status looks like a miscount with a known
    cause, unless it admitted a create. And if that create is lost as well, nothing shows either of them.
    """
    events, untraced = list(events), None
    for index, (at, _) in enumerate(history.events):
        event, resource = events[index], events[index]["objectRef"]["resource"]
        request = next(one for one in events[index:] if one["user"]["username"] != "system:apiserver")
        spared = resource in ("namespaces", "resourcequotas") if request is event else request["verb"] != "create"
        spared |= any(one.staged_at <= at <= one.until + SECOND // 100 for one in history.miscounts)
        if spared or event is untraced or draw.random() > 0.08:
            yield event
        elif request is not event:
            untraced = request
        elif draw.random() < 0.3:
            yield hardships.answered_in_part(event, draw)


def inputs_of(events, history, draw):
    widest = draw.choice([0, 0.02, 1, 2.5])
    for log in hardships.on_servers(events, draw.sample([-widest, 0, widest], 3)):
        yield as_input(log, history)


def as_input(log, history):
    seen = [observe_event(decode_event(line)) for line in hardships.as_lines(log)]
    return Input("log", START - SKEW, history.now + SKEW, [one for one in seen if isinstance(one, Observation)])


def assert_nothing_false(database, history, *, whole):
    with database.reading() as connection:
        books = ClusterBooks.through(connection, *find_clusters(connection))
        for at in history.rests:
            right = history.usage_at(at)
            figures = {(f.namespace, f.quota, f.resource): f for f in read_usage(books, at=at)}
            complete = {key: figure.used.nanos // 10**6 for key, figure in figures.items() if figure.complete}
            for key, used in complete.items():
                # Two losses, or a loss and a miscount, can be of one size. Then the counts agree, and nothing shows it.
                assert used == right[key] or (not whole and figures[key].used == figures[key].reported), at
            # Of an eviction and a node's write, both with no body, only the clocks say which came first.
            reasons = {figures[key].reason for key in right.keys() - complete.keys()}
            assert not whole or reasons <= {"an object that seemed to be deleted was seen again"}, at
        findings = [finding for finding in read_findings(books) if finding.confirmed]
    for finding in findings:
        near = [
            (at, name)
            for at, *place, name in history.differences
            if place == [finding.namespace, finding.quota] and finding.since - SKEW <= at <= finding.since + 3 * SKEW
        ]
        assert finding.amounts.keys() & {name for _, name in near}, finding
        assert near[-1][0] - near[0][0] > 3 * SECOND, finding
        staged = [one for one in history.miscounts if one.since - 2 * SKEW <= finding.since <= one.until]
        assert finding.cause in {"double-grace", *(one.cause for one in staged), *["unknown"] * (not whole)}, finding
    for one in history.miscounts if whole else ():
        own = [finding for finding in findings if (finding.namespace, finding.cause) == one[:2]]
        assert any(f.since < one.until and (f.until or one.until) > one.since for f in own), one


def test_the_fold_leaves_its_entries_as_they_were(monkeypatch):
    """Clocks that are seconds apart make it take many of them at another time than their own."""
    calls = []

    def checked_fold(state, entries, *rest):
        before = deepcopy(entries)
        calls.append(fold(state, entries, *rest))
        assert entries == before
        return calls[-1]

    monkeypatch.setattr("ledger.recording.projector.fold", checked_fold)
    draw, history = random.Random(1), FaultyHistory(1, managed=True)
    logs = hardships.on_servers(list(logged(history, draw)), [-2.5, 0, 2.5])
    with Database.in_memory() as database:
        record_calmly(database, [as_input(log, history) for log in logs])
    assert any(calls)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("evidence", ["whole", "lossy", "lossy-and-watched"])
def test_no_complete_figure_is_wrong_and_no_confirmed_finding_false(evidence, seed):
    draw, history = random.Random(seed), FaultyHistory(seed, managed=bool(seed % 2))
    events = logged(history, draw)
    events = list(events if evidence == "whole" else with_losses(events, history, draw))
    inputs = list(inputs_of(events, history, draw))
    if evidence == "lossy-and-watched":
        inputs.append(watch(history, draw.randrange(START + SECOND, history.now), history.now, 150))
    with Database.in_memory() as calm, Database.in_memory() as wild:
        record_calmly(calm, inputs)
        assert_nothing_false(calm, history, whole=evidence == "whole")
        record_wildly(wild, inputs, draw)
        assert views(wild) == views(calm)
        assert [problem for chain in verify(wild, projections=True).chains for problem in chain.problems] == []
