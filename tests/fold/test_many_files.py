"""Many small inputs are summed up as they come. That must leave the gaps that the inputs have one by one."""

import os
import random

import pytest

from ledger.coverage.spans import Coverage
from ledger.journal.batches import Damage, Span
from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.recording.recorder import Recorder
from ledger.store.batches import Vouchers, read_batches, vouchings_of
from ledger.store.store import Store
from ledger.times import HOUR, MINUTE


@pytest.mark.parametrize("seed", range(int(os.environ.get("LEDGER_TEST_SEEDS", 10))))
def test_a_summary_vouches_for_what_its_batches_do(monkeypatch, seed):
    monkeypatch.setattr("ledger.store.batches._MOST_RECENT", 3)
    draw = random.Random(seed)
    hours = sorted(draw.sample(range(40), 34), key=lambda hour: hour + draw.choice([0, 0, 0, 9]))
    with Database.in_memory() as database:
        recorders = [Recorder(database, "c"), Recorder(database, "c")]
        for hour in hours:
            since, until = (
                hour * HOUR + draw.choice([0, 1, 4]) * MINUTE,
                (hour + 1) * HOUR - draw.choice([0, 2]) * MINUTE,
            )
            damage = [Damage(since + MINUTE, since + 2 * MINUTE, "a line")] * (draw.random() < 0.1)
            with draw.choice(recorders).batch("log", "file", draw.choice([None] * 6 + [0, 2 * HOUR])) as batch:
                batch.record([], [Span(since, until, hidden=draw.choice([()] * 8 + [("secrets",)]))], damage)
            with database.reading() as connection:
                store = Store(connection, *find_clusters(connection))
                summed, single = (
                    Vouchers(store).coverage(),
                    Coverage(list(vouchings_of(read_batches(store).values()).values())),
                )
            assert (summed.gaps, summed.horizon) == (single.gaps, single.horizon)
