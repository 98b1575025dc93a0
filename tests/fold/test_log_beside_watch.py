"""A burst of writes to two pods, which a watch shows on time and a log by a wandering clock.

However the entries arrive, the books must be those of a replay. LEDGER_TEST_SEEDS=200 draws more.
"""

import os
import random

import pytest

from ledger.journal.batches import Span
from ledger.journal.database import Database
from ledger.journal.observations import WATCHED
from ledger.proof.verification import verify
from ledger.recording.recorder import Recorder
from tests.support.stories import Story, changed, deleting, moment, pod

# In 30, 163, 168 and 295, another write replaces a watched version before its audited copy comes.
SEEDS = sorted({30, 163, 168, 295, *range(int(os.environ.get("LEDGER_TEST_SEEDS", 4)))})
FINISHED = {"status": {"phase": "Succeeded"}}


def differences_from_a_replay(story):
    """Once its entries have been recorded one by one, under a watch that vouches for all of the time."""
    with Database.in_memory() as database:
        recorder = Recorder(database, "c")
        with recorder.batch("watch", "story") as watch, recorder.batch("log", "story") as log:
            watch.record([], [Span(moment(0), moment(story.until))])
            for one in sorted(story.seen, key=lambda one: one.at):
                if one.type == WATCHED:
                    watch.record([one])
                else:
                    log.record([one], [Span(moment(0), one.at)])
        return [problem.message for chain in verify(database, projections=True).chains for problem in chain.problems]


def write_to(story, draw, at, web):
    """Logs one write, with or without its body, and returns the pod that it leaves."""
    name, took = web["metadata"]["name"], draw.choice([0.01, 0.01, 1])
    verb, resource, after, request = draw.choice(
        [
            ("update", "pods", web, None),
            ("patch", "pods", changed(web, "metadata", labels={"at": str(at)}), None),
            ("patch", "pods/status", web | FINISHED, None),
            ("patch", "pods/status", web | FINISHED, FINISHED),
            ("delete", "pods", deleting(web, ends=50, grace=30), None),
            ("create", "pods/eviction", deleting(web, ends=50, grace=30), {}),
            ("create", "pods/binding", changed(web, "spec", nodeName="node-1"), {"target": {"name": "node-1"}}),
        ]
    )
    after = web if after is web else story.stored(after)
    body = {"responseObject": after} if request is None else {"requestObject": request}
    story.request(at, verb, resource, name, 201 if verb == "create" else 200, took=took, **body)
    return after


@pytest.mark.parametrize("seed", SEEDS)
def test_a_drawn_burst_is_recorded_as_it_is_replayed(seed):
    draw, story, at = random.Random(seed), Story(["cpu"]), 20
    pods = {name: story.create(10 + n, "pods", name, pod()) for n, name in enumerate("ab")}
    for _ in range(7):
        at, name = at + draw.choice([0.05, 0.5, 1.3]), draw.choice("aab")
        before = pods[name]
        pods[name] = write_to(story, draw, at + draw.choice([0, 0, -2, 0.7, 2]) + draw.random() / 100, before)
        if pods[name] is not before:
            story.watched(at + 0.01, "update", "pods", pods[name])
    assert differences_from_a_replay(story) == []


@pytest.mark.parametrize("copy_has_body", [True, False])
def test_a_watched_change_waits_for_its_audited_copy_though_another_write_comes_between(copy_has_body):
    story = Story(["cpu"])
    finished = story.stored(story.create(10, "pods", "web", pod()) | FINISHED)
    story.watched(20.5, "update", "pods", finished)
    story.request(22.5, "patch", "pods", "web", requestObject={"metadata": {"labels": {"seen": "yes"}}})
    body = {"responseObject": finished} if copy_has_body else {"requestObject": FINISHED}
    story.request(25.3, "patch", "pods/status", "web", took=5, **body)
    assert differences_from_a_replay(story) == []
