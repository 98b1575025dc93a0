from ledger.library.backend import Backend
from ledger.server.metrics import Metrics
from tests.reports.story import Story


def scrape(db, name):
    with Backend(str(db), None, ()) as backend:
        samples = [sample for family in Metrics(backend).registry.collect() for sample in family.samples]
    return [sample.labels for sample in samples if sample.name == f"quota_ledger_{name}"]


def loosened(db):
    return sorted((labels["resource"], labels["how"]) for labels in scrape(db, "loosened_limits"))


def test_a_raise_or_a_removal_shows_for_an_hour_even_if_it_was_taken_back(tmp_path):
    story = Story(tmp_path).open().limit(0, {"cpu": "3", "pods": "5", "secrets": "5"})
    assert loosened(story.limit(10, {"cpu": "2", "pods": "5", "secrets": "5"}).record(15).db) == []
    story.limit(20, {"cpu": "9", "secrets": "5"}).limit(21, {"cpu": "2", "pods": "5", "secrets": "5"}).record(100)
    assert loosened(story.db) == [("cpu", "raised"), ("pods", "limit-dropped")]
    assert loosened(story.record(3700).db) == []


def test_forcing_a_recount_is_no_loosening(tmp_path):
    story = Story(tmp_path).open().limit(0, {"cpu": "3"})
    story.limit(10, {"cpu": "3", "ledger/recount": "0"}).limit(11, {"cpu": "3"}).record(100)
    assert (loosened(story.db), story.rows("limit-changes")) == ([], [])


def test_control_characters_in_labels_are_spelt_out(tmp_path):
    story = Story(tmp_path).open().limit(0, {"cpu": "3"}, "q\u202eevil\x1b").record(100)
    assert [labels["quota"] for labels in scrape(story.db, "hard")] == [r"q\u202eevil\x1b"]
