"""Limits that were raised or taken away."""

import pytest

from ledger import Ledger
from ledger.reports.words import headline
from tests.reports.story import at, between, pick, rows
from tests.support.recordings import expected, log_of, succeed

QUOTA = "ResourceQuota"
REMOVALS = {
    "quota-deleted": lambda story: story.delete(20, "q", QUOTA, by="mallory"),
    "limit-dropped": lambda story: story.limit(20, {"pods": "9"}, by="mallory"),
    "scope-narrowed": lambda story: story.limit(20, {"cpu": "3"}, by="mallory", scopes=["Terminating"]),
}


def lift(story, how="quota-deleted"):
    """A limit of 3 is gone from 20 to 60, and 8 are used from 30 to 40."""
    REMOVALS[how](story.open().limit(0, {"cpu": "3"}).start(10, "a"))
    return story.start(30, "big", "7").delete(40, "big").limit(60, {"cpu": "3"}).record(100)


def verdicts(story, *flags):
    return {row["quota"]: row["verdict"] for row in story.rows("verdicts", *flags)}


def test_the_recording_gives_its_verdicts_and_its_peak_in_the_headline(tmp_path):
    db, right = tmp_path / "ledger.db", expected("field/quota-lifted")
    succeed(db, "import", log_of("field/quota-lifted"))
    period = ("--since", right["since"], "--until", right["until"])
    assert {row["namespace"]: row["verdict"] for row in rows(db, "verdicts", *period)} == right["verdicts"]
    assert succeed(db, "report", *period).stdout.splitlines()[0] == (
        "1 of 2 quotas was lifted. team-a-ci deleted pay / compute for 8s, "
        f"and use reached {right['peak']} processor cores against a limit of 3."
    )


@pytest.mark.parametrize("how", REMOVALS)
def test_a_limit_that_was_taken_away_and_then_passed_is_lifted(story, how):
    assert pick(lift(story, how).row("verdicts"), "verdict lifted covered") == ("lifted", ["cpu"], 1)
    assert pick(story.row("summary"), "verdict lifted held") == ("lifted", 1, 0)
    (change,) = (row for row in story.rows("limit-changes") if row["resource"] == "cpu")
    assert pick(change, "kind how actor at until") == ("removal", how, "mallory", at(20), at(60))
    assert pick(change, "seconds before peak peak_at over_seconds") == (40, "3", "8", at(30), 10)


@pytest.mark.parametrize(
    ("since", "until", "verdict"),
    [(0, 35, "lifted"), (35, 100, "lifted"), (0, 25, "held"), (45, 100, "held"), (70, 100, "held"), (25, 50, None)],
)
def test_it_applies_to_a_period_with_the_excess_and_the_removal_or_the_restoring(story, since, until, verdict):
    assert verdicts(lift(story), *between(since, until)).get("q") == verdict
    assert bool(story.rows("no-quota", *between(since, until))) == (since < 60)


def test_a_period_wholly_inside_a_removal_tells_of_it(story):
    period = between(25, 50)
    assert pick(lift(story, "limit-dropped").row("limit-changes", *period), "earlier peak") == (True, "8")
    assert "The limit has been gone since" in succeed(story.db, "report", *period).stdout.partition("Verdicts:")[0]
    assert story.rows("limit-changes", *between(45, 50)) == []


@pytest.mark.parametrize("made", [19, 21])
def test_after_a_renaming_only_the_new_quota_answers_for_the_limit(story, made):
    story.open().limit(0, {"cpu": "3"}).limit(made, {"cpu": "3"}, "new").delete(20, "q", QUOTA, by="helm")
    story.delete(30, "new", QUOTA, by="mallory").start(40, "big", "8").record(100)
    assert verdicts(story) == {"q": "held", "new": "lifted"}
    assert [row["actor"] for row in story.rows("limit-changes") if row["over_seconds"]] == ["mallory"]


def test_a_removal_that_nobody_used_is_listed_and_not_lifted(story):
    story.open().limit(0, {"cpu": "3"}).delete(20, "q", QUOTA).start(30, "a", "3").limit(60, {"cpu": "3"}).record(100)
    assert verdicts(story) == {"q": "held"}
    assert pick(story.row("limit-changes"), "kind peak over_seconds") == ("removal", "3", 0)


@pytest.mark.parametrize("name", ["q", "successor"])
def test_a_quota_that_is_replaced_at_once_by_an_equal_one_is_not_lifted(story, name):
    story.open().limit(0, {"cpu": "3"}).start(10, "a", "3").delete(20, "q", QUOTA)
    story.limit("20.01", {"requests.cpu": "3"}, name).start(30, "slipped-in").record(100)
    assert verdicts(story)[name] == "exceeded"
    assert not any(row["lifted"] for row in story.rows("verdicts"))


def test_a_quota_that_is_deleted_with_its_namespace_is_not_lifted(story):
    story.open().limit(0, {"cpu": "5"}).start(10, "a", "4").limit(15, {"cpu": "3"})
    story.terminate(20).delete(21, "q", QUOTA).delete(50, "a").delete(51, "shop", "Namespace").open(60, "other").record(
        100
    )
    assert verdicts(story, *between(0, 15)) == {"q": "held"}
    assert (story.row("verdicts")["lifted"], story.rows("limit-changes")) == ([], [])


@pytest.mark.parametrize(
    ("other", "scopes", "verdict"), [("3", [], "held"), ("9", [], "lifted"), ("3", ["Terminating"], "lifted")]
)
def test_another_quota_excuses_it_only_if_it_is_as_tight_and_as_wide(story, other, scopes, verdict):
    story.open().limit(0, {"cpu": other}, "other", scopes=scopes).limit(0, {"cpu": "3"}).delete(20, "q", QUOTA)
    assert verdicts(story.start(30, "big", "8").record(100))["q"] == verdict


def test_it_ranks_below_exceeded_and_above_unknown(story):
    lift(story).record(2000)
    assert pick(story.row("verdicts"), "verdict complete") == ("lifted", False)
    story = type(story)(story.folder, story.folder / "second.db").open(0, "over").limit(0, {"cpu": "1"})
    assert pick(lift(story.start(5, "a", "2")).row("summary"), "verdict exceeded lifted") == ("exceeded", 1, 1)


def test_an_excess_by_an_incomplete_count_is_not_proven(story):
    story.open().limit(0, {"cpu": "3"}).delete(20, "q", QUOTA).record(30).start(2000, "big", "8").record(2100)
    assert pick(story.row("quotas"), "verdict lifted_seconds maybe_over_seconds") == ("unknown", 0, pytest.approx(100))


def test_raises_are_told_from_temporary_ones_and_from_first_creations(story):
    story.open().limit(0, {"cpu": "3", "pods": "5"}).limit(20, {"cpu": "9", "pods": "6"}, by="bo")
    story.start(30, "big", "8").delete(40, "big").limit(50, {"cpu": "3", "pods": "6"}).record(100)
    assert [pick(row, "resource kind actor before after seconds peak") for row in story.rows("limit-changes")] == [
        ("cpu", "temporary-raise", "bo", "3", "9", 30, "8"),
        ("pods", "raise", "bo", "5", "6", pytest.approx(80), "1"),
    ]
    assert [row["first"] for row in story.rows("changes")] == [True, False, False]


def test_a_quota_that_comes_back_higher_was_raised(story):
    story.open().limit(0, {"cpu": "3"}).delete(20, "q", QUOTA).limit(21, {"cpu": "9"}).start(30, "big", "8").record(100)
    assert verdicts(story) == {"q": "held"}
    assert [pick(row, "kind peak") for row in story.rows("limit-changes")] == [("removal", "0"), ("raise", "8")]


def test_a_removal_before_a_prune_still_counts_after_it(story, tmp_path):
    def told():
        with Ledger(story.db) as books:
            report = books.report(since=at(25))
        return headline(report), report.verdicts, report.limit_changes

    before = (lift(story), told())[1]
    succeed(story.db, "archive", tmp_path / "archive", "--before", at(25))
    succeed(story.db, "prune", "--archive", tmp_path / "archive", "--before", at(25))
    assert "mallory deleted shop / q for 40s" in before[0]
    assert told() == before
