"""The database's work for one more chunk doesn't depend on how much it already holds. Work is counted, not timed."""

import pytest
from sqlalchemy import event

from ledger.journal.batches import Span
from ledger.journal.database import Database
from ledger.journal.observations import WATCHED, observe_object
from ledger.recording.projector import Projection
from ledger.recording.recorder import Recorder
from tests.support.stories import moment, pod


def creates(namespace, count, since):
    def named(n):
        return pod() | {"metadata": {"name": f"pod-{since}-{n}", "namespace": namespace, "uid": f"{since}-{n}"}}

    return [
        observe_object(WATCHED, moment(since + n / 1000), "pods", named(n), operation="create", outcome="admitted")
        for n in range(count)
    ]


def steps_for_one_more_chunk(path, others, since):
    """SQLite's virtual machine steps, for a writer that has just started."""
    with Database(path, create=True) as database, Recorder(database, "c").batch("log", "history") as batch:
        for namespace in ["ours", *(f"other-{n}" for n in range(others))]:
            batch.record(creates(namespace, 200, 10), [Span(moment(0), moment(100))])
    steps = []
    with Database(path) as database:
        database.engine.dispose()
        event.listen(
            database.engine, "connect", lambda driver, _: driver.set_progress_handler(lambda: steps.append(1), 100)
        )
        with Recorder(database, "c").batch("log", "more") as batch:
            batch.record(creates("ours", 50, since), [Span(moment(0), moment(100))])
    return len(steps)


@pytest.mark.parametrize("since", [5, 20], ids=["late", "in order"])
def test_other_namespaces_add_no_work(tmp_path, since):
    small, large = (steps_for_one_more_chunk(tmp_path / f"{others}.db", others, since) for others in (1, 30))
    assert large < small * 1.1


@pytest.mark.parametrize(("since", "folded"), [(30, [200, 1, 10, 10, 10]), (1, [200, 1, 10])], ids=["in turn", "late"])
def test_after_a_recount_only_late_chunks_are_put_off(tmp_path, monkeypatch, since, folded):
    sizes, advance = [], Projection.advance
    monkeypatch.setattr(Projection, "advance", lambda *args: sizes.append(len(args[1])) or advance(*args))
    with Database(tmp_path / "l.db", create=True) as database, Recorder(database, "c").batch("log", "long") as batch:
        for count, start in ((200, 10), (1, 5), (10, since), (10, since + 1)):
            batch.record(creates("ours", count, start), [Span(moment(0), moment(max(start, 11)))], more=True)
        batch.record(creates("ours", 10, since + 2))
    assert sizes == folded


def test_a_chunk_that_touches_many_namespaces_is_committed_with_the_next(tmp_path):
    def entries():
        with Database(tmp_path / "l.db") as reader, reader.reading() as connection:
            return connection.exec_driver_sql("SELECT count(*) FROM entries WHERE type = 'watched'").scalar()

    with Database(tmp_path / "l.db", create=True) as database, Recorder(database, "c").batch("log", "wide") as batch:
        for since, more, visible in ((1, True, 0), (2, False, 300), (3, True, 300)):
            batch.record([one for n in range(150) for one in creates(f"ns-{n}", 1, since)], more=more)
            assert entries() == visible
    assert entries() == 450
