"""A judge that goes on from a mark reviews when one that never stopped would."""

import json

from msgspec.structs import replace

from ledger.journal.database import Database
from tests.support.feeding import Input, record_calmly
from tests.support.recordings import ask
from tests.support.stories import Story, moment, pod


def admitted():
    story = Story(["pods"])
    story.report(1, {"pods": "0"})
    story.report(5, {"pods": "1"}, "system:apiserver")
    return story


def record(database, story, until):
    record_calmly(database, [Input("log", moment(0), moment(until), list(map(replace, story.seen)))])


def test_a_mark_is_the_same_however_far_ahead_the_horizon_is():
    story, marks = admitted(), []
    story.create(5.01, "pods", "a", pod())
    for horizon in (6, 100):
        with Database.in_memory() as database:
            record(database, story, horizon)
            with database.reading() as connection:
                marks += connection.exec_driver_sql("SELECT state FROM marks WHERE namespace = 'ns'").scalars()
    assert [json.loads(mark)["due"] for mark in marks] == [moment(15)] * 2


def test_a_mark_that_names_no_review_gets_one(tmp_path):
    story = admitted()
    story.request(5.01, "create", "pods", "a", 409)
    with Database(db := tmp_path / "ledger.db", create=True) as database:
        record(database, story, 6)
        with database.writing() as connection:
            connection.exec_driver_sql("UPDATE marks SET state = json_remove(state, '$.due')")
        record(database, story, 100)
    assert [finding["cause"] for finding in ask(db, "findings")] == ["failed-write"]
