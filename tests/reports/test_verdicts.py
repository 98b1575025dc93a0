import random
from collections import Counter
from decimal import Decimal

import pytest

from tests.reports.story import at, between, pick, rows
from tests.support.objects import pod
from tests.support.recordings import ask, succeed

OVER = "over_seconds over_admitted_seconds over_lowered_seconds over_unexplained_seconds"


def test_figures_are_weighted_by_time(story):
    story.open().limit(0, {"cpu": "4"}).start(10, "a").start(96, "b", "3").record(100)
    row = story.row("quotas", *between(0, 100))
    assert pick(row, "verdict peak peak_at mean p95 full_seconds") == ("held", "4", at(96), "1020m", "1", 4)
    assert pick(row, "held_exact unused_exact held_hours") == (102, 298, Decimal("0.028333333"))
    assert story.row("quotas", *between(20, 100))["p95"] == "1"
    assert story.row("quotas", *between("20.000001", 100))["p95"] == "4"


def test_the_incidents_tell_a_lowered_limit_from_failed_admission(ledger, incidents):
    figures = {pick(row, "namespace quota"): row for row in rows(incidents, "quotas") if row["verdict"] != "held"}
    admitted, lowered = figures.pop(("batch", "terminating")), figures.pop(("reports", "compute"))
    assert not figures
    assert admitted["over_seconds"] == admitted["over_admitted_seconds"] > 60
    assert lowered["over_seconds"] == lowered["over_lowered_seconds"] > 60
    log = {entry["position"]: entry for entry in ledger("log", "--db", incidents, "-o", "json").json}
    assert pick(log[admitted["over_position"]], "name operation") == ("second", "create")
    assert pick(log[lowered["over_position"]], "name operation") == ("compute", "update")
    assert log[admitted["peak_position"]]["at"] == admitted["peak_at"]


def test_a_peak_of_one_microsecond_counts(story):
    story.open().limit(0, {"cpu": "4"}).start(50, "flash", "5").delete("50.000001", "flash").record(100)
    assert pick(story.row("quotas"), "verdict peak over_seconds") == ("exceeded", "5", Decimal("0.000001"))


def test_steps_at_one_instant_net_out(story):
    story.open().limit(0, {"cpu": "4"}).start(10, "old", "3").start(50, "new", "3").delete(50, "old").record(100)
    assert pick(story.row("quotas"), "verdict peak peak_at") == ("held", "3", at(10))


def test_the_largest_limits_stay_exact(story):
    story.open().limit(0, {"memory": "9223372036854775807"}).start(0, "a", memory="9223372036854775806").record(100)
    row = story.row("quotas", *between(0, "33.333333"))
    assert pick(row, "mean full_seconds unused_exact") == ("9223372036854775806", 0, Decimal("33.333333"))


def test_each_part_of_an_excess_keeps_its_cause_in_any_period(story):
    story.open().limit(0, {"cpu": "4"}).start(10, "a", "3").limit(20, {"cpu": "2"})
    story.start(50, "let-in").delete(60, "let-in").limit(80, {"cpu": "3"}).record(100)
    assert pick(story.row("quotas"), OVER) == (60, 10, 50, 0)
    assert pick(story.row("quotas", *between(55, 70)), OVER) == (15, 5, 10, 0)
    assert story.row("quotas", *between(80, 100))["verdict"] == "held"


def test_a_request_that_came_before_a_lower_limit_took_effect_is_no_failure_of_admission(story):
    story.open().limit(0, {"cpu": "4"}).status(1, {"cpu": "4"}, {"cpu": "0"}).limit(20, {"cpu": "2"})
    story.start(21, "quick", "3").status(22, {"cpu": "2"}, {"cpu": "3"}).record(100)
    assert pick(story.row("quotas", "--until", at(100)), OVER) == (79, 0, 79, 0)


def test_an_excess_that_no_request_made_is_not_blamed_on_admission(story):
    grown = {"containerStatuses": [{"name": "app", "allocatedResources": {"cpu": "5"}, "resources": {}}]}
    story.open().limit(0, {"cpu": "4"}).start(10, "a")
    story.write(40, pod("a", {"cpu": "1"}) | {"status": grown}, subresource="status").record(100)
    assert pick(story.row("quotas", "--until", at(100)), OVER) == (60, 0, 0, 60)


@pytest.mark.parametrize(
    ("since", "until", "reason"),
    [("-0.000001", 50, "before the record begins"), (50, "100.000002", "past the horizon"), (200, 300, "horizon")],
)
def test_a_period_that_reaches_beyond_the_record_is_never_compliant(story, since, until, reason):
    story.open().limit(10, {"cpu": "4"}).start(20, "a").record(100)
    assert story.row("summary", *between(0, "100.000001"))["verdict"] == "held"
    for section in ("summary", "verdicts", "quotas"):
        assert story.row(section, *between(since, until))["verdict"] == "unknown"
    assert reason in story.row("quotas", *between(since, until))["reason"]
    assert [row["kind"] for row in story.rows("coverage", *between(since, until))].count("gap") == 1


def test_nothing_is_billed_past_the_horizon(story):
    story.open().limit(0, {"cpu": "4"}).start(0, "a").record(100)
    assert story.row("quotas", *between(0, 9999))["held_exact"] == Decimal("100.000001")
    assert pick(story.row("quotas", "--since", at(500)), "verdict peak mean") == ("unknown", None, None)


def test_a_gap_spoils_compliance_but_not_a_proven_excess(story):
    story.open().limit(0, {"cpu": "1"}, "tight").limit(0, {"cpu": "9"}, "wide").limit(0, {"cpu": "9"}, "gone")
    story.start(40, "a", "2").delete(50, "gone", "ResourceQuota").record(100).start(1000, "b").record(1100)
    gone, tight, wide = story.rows("quotas")
    assert (gone["verdict"], wide["verdict"]) == ("unknown", "unknown")
    assert pick(tight, "verdict complete over_seconds") == ("exceeded", False, Decimal("60.000001"))
    assert tight["maybe_over_seconds"] == 1000
    assert {row["verdict"] for row in story.rows("quotas", *between(200, 1100))} == {"unknown"}
    (gap,) = (row for row in story.rows("coverage") if row["kind"] == "gap")
    assert pick(gap, "since until") == (at("100.000001"), at(1000))


def test_a_few_seconds_of_doubt_are_told_as_such(story):
    story.open().limit(0, {"cpu": "4"}).start(10, "a").record(100)
    row = story.row("verdicts", *between(-7, 93))
    assert pick(row, "verdict covered unknown_seconds") == ("unknown", Decimal("0.93"), 7)
    assert succeed(story.db, "report", *between(-7, 93)).stdout.startswith(
        "The one quota held wherever the record is whole: 93% of the period, 7s unknown."
    )


@pytest.mark.parametrize(("until", "said"), [(52, "too brief to be a finding"), (150, "too little of Kubernetes' own")])
def test_the_report_says_why_an_excess_is_no_finding(story, incidents, until, said):
    story.open().limit(0, {"cpu": "4"}).status(1, {"cpu": "4"}, {"cpu": "0"}).start(50, "big", "5")
    assert pick(story.delete(until, "big").record(200).row("quotas"), "verdict too_brief") == ("exceeded", until == 52)
    assert [row for row in ask(story.db, "findings") if row["kind"] == "over-admission"] == []
    assert said in succeed(story.db, "report").stdout.partition("Verdicts:")[0]
    assert said not in succeed(incidents, "report").stdout


def test_a_log_that_starts_in_the_middle_proves_nothing(story):
    story.open().forget().limit(10, {"cpu": "4"}).start(20, "a").record(100)
    assert pick(story.row("verdicts"), "verdict unknown") == ("unknown", ["cpu"])


def test_a_cluster_is_not_compliant_while_a_namespace_s_quotas_were_never_listed(story):
    story.open(0, "old").forget().start(1, "a").open(5, "new").limit(6, {"cpu": "4"}).record(100)
    assert pick(story.row("summary"), "verdict held unknown") == ("unknown", 1, 0)
    assert not story.row("no-quota")["complete"]
    assert story.row("summary", "-n", "new")["verdict"] == "held"


def test_a_quota_made_anew_says_nothing_of_a_namesake_that_was_never_seen(story):
    story.open().limit(1, {"cpu": "1"}).forget().start(10, "a", "5").delete(20, "a").delete(30, "shop", "Namespace")
    story.live.clear()
    story.open(40).limit(41, {"cpu": "4"}).record(100)
    assert story.row("verdicts")["verdict"] == "unknown"
    assert story.row("verdicts", "--since", at(40))["verdict"] == "held"


def test_a_doubt_about_one_object_spoils_only_its_own_time_and_kind(story):
    story.open().limit(0, {"cpu": "4", "configmaps": "4"}).start(40, "a").events.pop()
    story.start(60, "a").record(100)
    assert [pick(row, "verdict unknown_seconds") for row in story.rows("quotas")] == [("held", 0), ("unknown", 20)]
    assert story.row("summary", *between(60, 100))["verdict"] == "held"
    assert "doubt" in {row["kind"] for row in story.rows("coverage")}


def test_having_no_quota_is_not_compliance(story):
    story.open().start(10, "a").limit(30, {"cpu": "4"}).delete(50, "q", "ResourceQuota").delete(55, "a").record(100)
    assert pick(story.row("no-quota"), "since until seconds peak_pods complete") == (at(10), at(55), 25, 1, True)
    assert story.rows("no-quota", *between(30, 50)) == []
    assert story.row("summary", *between(0, 30))["verdict"] == "unknown"


@pytest.mark.parametrize("seed", range(4))
def test_a_random_history_matches_a_count_second_by_second_wherever_it_is_cut(story, seed):
    chance, running, hard, expected = random.Random(seed), {}, 6, Counter()
    story.open().limit(0, {"cpu": "6"})
    for second in range(60):
        for step in range(chance.randrange(3) if second else 0):
            if (move := chance.random()) < 0.2 and not step:
                story.limit(second, {"cpu": str(hard := chance.randrange(9))})
            elif move < 0.6 and running:
                story.delete(second, name := chance.choice(sorted(running)))
                del running[name]
            else:
                running[f"p{second}-{step}"] = cpu = chance.randrange(1, 4)
                story.start(second, f"p{second}-{step}", str(cpu))
        used = sum(running.values())
        expected.update(held_exact=used, unused_exact=max(hard - used, 0))
        expected.update(full_seconds=int(used == hard), over_seconds=int(used > hard))
    story.record(60)
    whole, cut = story.row("quotas", *between(0, 60)), chance.randrange(1, 60)
    assert {key: whole[key] for key in expected} == dict(expected)
    assert whole["over_seconds"] == whole["over_admitted_seconds"] + whole["over_lowered_seconds"]
    halves = story.row("quotas", *between(0, cut)), story.row("quotas", *between(cut, 60))
    for key in (*expected, *OVER.split()):
        assert sum(half[key] for half in halves) == whole[key], key
