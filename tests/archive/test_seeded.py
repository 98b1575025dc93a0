"""A ledger that is pruned at drawn times, beside one that never is. LEDGER_TEST_SEEDS=200 draws more."""

import json
import os
import random
from dataclasses import replace

import msgspec
import pytest

from ledger import Ledger
from ledger.journal.database import Database
from ledger.times import format_time
from tests.support.archives import query
from tests.support.feeding import log, record_calmly, views, watch
from tests.support.miscounts import FaultyHistory
from tests.support.recordings import ask, lasting, succeed
from tests.support.simulation import SECOND, START

# In 116, a judge that resumed from a mark must review when one that never stopped does.
SEEDS = sorted({*range(int(os.environ.get("LEDGER_TEST_SEEDS", 1))), 116})
SUMMED = (
    "SELECT namespace, quota, resource, sum(amount) FROM postings GROUP BY ALL HAVING sum(amount) <> 0 ORDER BY ALL"
)
HELD = (
    "SELECT namespace, resource, sum(amount * (epoch_us(until) - epoch_us(since))) FROM charges GROUP BY ALL "
    "ORDER BY ALL"
)


def draw_cuts(history, draw):
    """One anywhere, one while a miscount stands, and one in a pod's grace period."""
    graces = [at for at, resource, _, obj in history.changes if obj["metadata"].get("deletionGracePeriodSeconds")]
    standing = [draw.randrange(one.since, one.until) for one in history.miscounts]
    cuts = [draw.choice(some) + 1 for some in (range(START, history.now), standing, graces) if some]
    return sorted(min(cut, history.now - 20 * SECOND) for cut in cuts)


def conclusions(db, cut):
    """All that is said of the time from the cut on."""
    since = format_time(cut)
    with Ledger(db) as books:
        horizon = books.horizons()["c"]
        moments = [cut, horizon, *random.Random(cut).sample(range(cut, horizon + 1), 8)]
        usage = [(at, figure) for at in moments for figure in books.usage(at=at)]
    findings = lasting(ask(db, "findings", "--since", since))
    return {"usage": usage, "findings": findings, "report": sections(db, since)}


def sections(db, since):
    """The prune's own entries move every later position, and `coverage` tells of it."""
    rows = (row for row in ask(db, "report", "--since", since) if row["section"] != "coverage")
    return [
        {k: v for k, v in row.items() if not k.endswith(("position", "evidence", "hash", "command"))} for row in rows
    ]


class Twins:
    def __init__(self, pruned, folder):
        self.pruned, self.whole, self.cut = pruned, str(folder / "whole.db"), None

    def record(self, *inputs):
        for db in (self.pruned, self.whole):
            with Database(db, create=True) as database:
                record_calmly(database, [one for one in inputs if one])

    def both(self, *command):
        for db in (self.pruned, self.whole):
            succeed(db, *command)

    def assert_alike(self):
        ours, theirs = (conclusions(db, self.cut) for db in (self.pruned, self.whole))
        for kind in ours:
            for one, other in zip(ours[kind], theirs[kind], strict=True):
                assert one == other, kind
        succeed(self.pruned, "verify", "--projections")


def disturb(twins, stretch, draw):
    """Record a stretch with some events held back, and with a copy on the wrong names that is then retracted."""
    late = draw.sample(stretch.observations, len(stretch.observations) // 10)
    twins.record(replace(stretch, observations=[one for one in stretch.observations if one not in late]))
    writes = [one for one in stretch.observations if one.resource == "pods" and one.operation == "create"][1:6]
    strangers = [msgspec.structs.replace(one, name=f"x-{one.name}", uid=f"x-{one.uid}") for one in writes]
    twins.record(replace(stretch, observations=strangers))
    (mistake,) = ask(twins.whole, "sql", "SELECT max(batch) AS batch FROM batches")
    twins.record(replace(stretch, observations=late))
    return mistake["batch"] if strangers else None


def run(db, folder, seed):
    draw, history = random.Random(seed), FaultyHistory(seed, managed=bool(seed % 2))
    twins, archive, reached = Twins(db, folder), folder / "archive", START
    cuts = draw_cuts(history, draw)
    for cut, following in zip(cuts, [*cuts[1:], history.now], strict=True):
        ahead = max(reached, min(cut + draw.choice([2, 20, 60]) * SECOND, history.now))
        twins.record(replace(log(history, START, ahead), until=ahead))
        succeed(db, "archive", archive, "--before", format_time(cut))
        succeed(db, "prune", "--archive", archive, "--before", format_time(cut))
        twins.cut, reached = cut, max(ahead, min(following + SECOND, history.now))
        twins.assert_alike()

        # From the cut itself on, so that late events fall among entries that the balance stands just before.
        if stretch := log(history, cut, reached):
            fresh = [one for one in stretch.observations if one.at > ahead]
            mistake = disturb(twins, replace(stretch, since=cut, until=reached), draw) if fresh else None
            twins.assert_alike()
            if mistake:
                twins.both("retract", mistake, "--reason", "a mistake")
        if seed % 3 == 0:
            twins.record(watch(history, cut + 1, reached, 150))
        twins.assert_alike()
    return twins, archive


def check(db, folder, seed):
    twins, archive = run(db, folder, seed)
    assert ask(db, "verify", "--archive", archive)[0]["pruned_position"]

    # The archive, written in steps between the prunes, sums to what one of the whole ledger does.
    succeed(db, "archive", archive, "--before", "2100-01-01")
    succeed(twins.whole, "archive", folder / "at-once", "--before", "2100-01-01")
    for sql in (SUMMED, HELD, "SELECT id, cause, since, until FROM findings ORDER BY ALL"):
        assert query(archive, sql) == query(folder / "at-once", sql), sql

    twins.both("replay", "--rules", "kubernetes")
    twins.assert_alike()

    (folder / "export.jsonl").write_text(succeed(db, "export").stdout)
    restored = str(folder / "restored.db")
    succeed(restored, "import", archive, folder / "export.jsonl")
    succeed(db, "import", archive)
    assert (
        json.loads(succeed(restored, "checkpoint").stdout)["chains"]
        == json.loads(succeed(db, "checkpoint").stdout)["chains"]
    )
    with Database(twins.whole) as whole, Database(restored) as elsewhere, Database(db) as in_place:
        assert views(elsewhere) == views(whole)
        assert views(in_place) == views(whole)
    succeed(db, "verify", "--projections", "--archive", archive)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_pruned_ledger_says_what_a_whole_one_does(tmp_path, seed):
    check(str(tmp_path / "pruned.db"), tmp_path, seed)


def test_so_does_one_on_postgresql(postgres_url, tmp_path):
    check(postgres_url, tmp_path, 1000)
