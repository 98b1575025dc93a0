"""Allowed writes after which every quota has held, although a namespace used more than it was given."""

import pytest

from ledger import Ledger
from ledger.reports import words
from ledger.reports.stories import stories
from tests.reports.story import pick
from tests.support.objects import claim, manifest, pod
from tests.support.recordings import succeed

NORMAL = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["normal"]}]}


def recreate(story):
    story.terminate(20).delete(21, "q", "ResourceQuota").delete(22, "shop", "Namespace")
    return story.write(25, manifest("Namespace", "shop"), by="mallory")


def a_recreated_namespace(story):
    recreate(story.open().limit(0, {"cpu": "3"})).start(30, "big", "8").delete(40, "big").limit(50, {"cpu": "3"})
    story.record(100)
    return (
        "Re-created",
        "mallory re-created the namespace. It lacked the limit for 25s, and use reached 8 processor cores",
    )


def an_uncovered_scope(story):
    story.open().limit(0, {"cpu": "3"}, scopes=["NotTerminating"]).start(10, "a", "2")
    story.write(30, pod("big", {"cpu": "8"}, activeDeadlineSeconds=10**9)).record(100)
    return "Outside the quotas", "no quota covers, and some did for 1m10s. In all it used 10,"


def an_uncovered_priority_class(story):
    story.open().limit(0, {"cpu": "3"}, scopeSelector=NORMAL)
    story.write(30, pod("big", {"cpu": "8"}, priorityClassName="vip")).record(100)
    return (
        "Outside the quotas",
        "(priority class vip), and some did for 1m10s. In all it used 8, and its quotas gave it 3.",
    )


def a_retracted_batch(story):
    story.open().limit(0, {"cpu": "3"}).record(100).start(30, "big", "8").delete(40, "big").record()
    succeed(story.db, "retract", 2, "--reason", "noise")
    return "Retracted", 'so no figure counts it. The reason given: "noise".'


def a_temporary_raise(story):
    story.open().limit(0, {"cpu": "3"}).limit(20, {"cpu": "9"}, by="mallory").start(30, "big", "8").delete(40, "big")
    story.limit(50, {"cpu": "3"}).record(100)
    return "Raised for a time", "mallory raised the limit to 9 for 30s, and use reached 8 processor cores"


def a_limit_dropped_before_the_namespace_is_recreated(story):
    recreate(story.open().limit(0, {"cpu": "3", "pods": "9"}).limit(10, {"pods": "9"})).limit(26, {"pods": "9"})
    story.start(30, "big", "8").delete(40, "big").limit(50, {"cpu": "3", "pods": "9"}).record(100)
    return "Re-created", "It lacked the limit for 25s, and use reached 8 processor cores"


def a_raise_that_does_not_quite_go_back(story):
    story.open().limit(0, {"cpu": "3"}).limit(20, {"cpu": "9"}).start(30, "big", "8").delete(40, "big")
    story.limit(50, {"cpu": "3001m"}).record(100)
    return "Raised for a time", "raised the limit to 9 for 30s"


WAYS = [a_recreated_namespace, an_uncovered_scope, an_uncovered_priority_class, a_retracted_batch, a_temporary_raise]
WAYS += [a_limit_dropped_before_the_namespace_is_recreated, a_raise_that_does_not_quite_go_back]


def report_of(story):
    with Ledger(story.db) as books:
        return books.report()


@pytest.mark.parametrize("way", WAYS)
def test_each_is_in_the_headline_the_caveats_and_the_first_story(story, way):
    title, text = way(story)
    report = report_of(story)
    assert words.headline(report).startswith("The one quota held, but ")
    assert (words.tone(report), len(report.summary[0].caveats)) == ("finding", 1)
    assert (stories(report)[0].title, text in stories(report)[0].text) == (title, True), stories(report)
    assert text in "\n".join(succeed(story.db, "report").stdout.splitlines()[:5])


def test_a_namespace_that_gets_its_quota_back_before_any_use_is_clean(story):
    recreate(story.open().limit(0, {"cpu": "3"})).limit(26, {"cpu": "3"}).start(30, "a").record(100)
    assert (words.headline(report := report_of(story)), stories(report)) == ("The one quota held.", [])


@pytest.mark.parametrize("second", [{"scopes": ["Terminating"]}, {}])
def test_scopes_that_together_cover_every_pod_are_clean(story, second):
    story.open().limit(0, {"cpu": "3"}, scopes=["NotTerminating"]).limit(0, {"cpu": "9"}, "second", **second)
    story.write(30, pod("big", {"cpu": "8"}, activeDeadlineSeconds=600)).record(100)
    assert (words.headline(report_of(story)), story.rows("uncovered")) == ("All 2 quotas held.", [])


def test_uncovered_use_within_what_was_given_is_only_noted(story):
    story.open().limit(0, {"cpu": "3"}, scopeSelector=NORMAL).start(30, "a", "2").record(100)
    assert pick(story.row("uncovered"), "resource given outside over_seconds") == ("requests.cpu", "3", "2", 0)
    assert words.headline(report := report_of(story)) == "The one quota held."
    assert [one.tone for one in stories(report)] == ["notice"]


def test_a_cap_on_one_kind_of_work_and_a_moment_outside_are_only_noted(story):
    story.open(0, "cap").limit(0, {"pods": "1"}, scopes=["BestEffort"]).start(5, "a").start(5, "b")
    story.open(0, "gold").limit(0, {"gold.storageclass.storage.k8s.io/requests.storage": "1Gi"}).write(
        5, claim(size="9Gi")
    )
    story.open(0, "brief").limit(0, {"cpu": "3"}, scopeSelector=NORMAL).start(5, "a", "8").delete(6, "a").record(100)
    assert words.headline(report := report_of(story)) == "All 3 quotas held."
    assert [(one.title, one.tone) for one in stories(report)] == [("Outside the quotas", "notice")] * 3


def test_a_large_limit_on_an_unused_class_hides_nothing(story):
    story.open().limit(0, {"cpu": "3"}, scopes=["NotTerminating"]).limit(
        0, {"cpu": "999"}, "decoy", scopeSelector=NORMAL
    )
    story.start(10, "a").write(30, pod("big", {"cpu": "8"}, activeDeadlineSeconds=600)).record(100)
    assert pick(story.row("uncovered"), "given beyond") == ("3", True)


def test_a_raise_that_was_trimmed_or_went_with_its_namespace_is_noted(story):
    story.open(0, "trimmed").limit(0, {"cpu": "3"}).limit(20, {"cpu": "99"}).start(30, "a", "8").limit(50, {"cpu": "9"})
    recreate(story.open().limit(0, {"cpu": "3"}).limit(5, {"cpu": "9"}).start(6, "a", "8").delete(7, "a")).record(100)
    assert words.headline(report := report_of(story)) == "All 2 quotas held."
    assert [one.title for one in stories(report)] == ["Limit raised"] * 2


def test_the_same_story_of_many_places_is_told_once(story):
    for name in "abcd":
        story.open(0, name).limit(0, {"cpu": "1"}).start(5, "a", "2")
    assert [one.place for one in stories(report_of(story.record(100)))] == ["a / q, b / q and 2 more"]


def test_many_stories_of_one_kind_do_not_push_another_kind_off_the_screen(story):
    for number in range(12):
        story.open(0, f"over-{number}").limit(0, {"cpu": "1"}).start(5, "a", str(2 + number))
    an_uncovered_scope(story)
    assert [one.title for one in stories(report_of(story))[:2]] == ["Over its limit", "Outside the quotas"]
