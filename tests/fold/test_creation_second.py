"""An object is first listed in the second of its creation, while a watch's first span begins and ends."""

import pytest

from ledger.journal.batches import Span
from ledger.journal.database import Database
from ledger.recording.recorder import Recorder
from ledger.sources.listings import observe_objects
from ledger.times import SECOND, parse_time
from tests.support.recordings import ask, succeed

CREATED = "2026-01-31T12:00:00Z"
SERVICE = {"metadata": {"namespace": "shop", "name": "web", "uid": "1", "creationTimestamp": CREATED}, "spec": {}}


def at(milliseconds):
    return parse_time(CREATED) + milliseconds * SECOND // 1000


@pytest.mark.parametrize(
    ("since", "until", "doubts"), [(-500, 800, 1), (200, 800, 1), (200, 1500, 1), (200, 300, 1), (600, 800, 0)]
)
def test_its_creation_is_doubted_as_in_a_replay(tmp_path, since, until, doubts):
    db = tmp_path / "ledger.db"
    with Database(db, create=True) as database, Recorder(database, "lab").batch("watch", "a watch") as batch:
        listed = observe_objects(at(400), [("services", SERVICE)], resources=["services"], all_namespaces=True)
        batch.record(list(listed), [Span(at(since), at(until))])
        batch.record([], [Span(at(until), at(5000))])

    succeed(db, "verify", "--projections")
    assert len(ask(db, "sql", "SELECT * FROM gaps WHERE reason LIKE '%known only to the second'")) == doubts
