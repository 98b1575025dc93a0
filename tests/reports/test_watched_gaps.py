from ledger.journal.batches import Span
from ledger.journal.database import Database
from ledger.recording.recorder import Recorder
from ledger.times import SECOND
from tests.reports.story import MIDNIGHT, at, pick, rows

USUAL = ("pods", "resourcequotas", "services")


def gaps_after(tmp_path, spans, *flags):
    """Each span is the seconds that a watch vouches for, its kinds and its namespace."""
    db = tmp_path / "ledger.db"
    db.unlink(missing_ok=True)
    with Database(str(db), create=True) as database, Recorder(database, "lab").batch("watch", "test") as batch:
        batch.record(
            [], [Span(MIDNIGHT + since * SECOND, MIDNIGHT + until * SECOND, *of) for since, until, *of in spans]
        )
    return [pick(row, "namespace resource until") for row in rows(db, "coverage", *flags) if row["kind"] == "gap"]


def test_a_kind_that_is_watched_only_where_it_counts_is_no_gap(tmp_path):
    assert gaps_after(tmp_path, [(0, 60, USUAL), (0, 60, ("secrets",), "shop")]) == []


def test_one_downtime_is_one_gap(tmp_path):
    spans = [(*period, *of) for period in ((0, 10), (20, 60)) for of in ((USUAL,), (("secrets",), "shop"))]
    assert gaps_after(tmp_path, spans) == [(None, None, at(20))]


def test_a_kind_that_was_missed_alone_is_named(tmp_path):
    spans = [(0, 60, USUAL), (0, 10, ("secrets",), "shop"), (20, 60, ("secrets",), "shop")]
    assert gaps_after(tmp_path, spans) == [("shop", "secrets", at(20))]


def test_a_watch_of_one_namespace_leaves_a_gap_only_in_the_others(tmp_path):
    spans = [(0, 60, USUAL, "shop")]
    assert [gap[1] for gap in gaps_after(tmp_path, spans)] == ["pods", "resourcequotas"]
    assert gaps_after(tmp_path, spans, "-n", "shop") == []
