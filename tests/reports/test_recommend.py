import json
import random

import pytest
import yaml

from ledger.quota.quantity import UNIT, parse_quantity
from ledger.reports.numbers import round_up
from tests.reports.story import at, pick, rows
from tests.support.objects import autoscaler, limit_range, quota, workload
from tests.support.recordings import ask, expected, log_of, succeed

DAY = 86_400


def recommended(story, *flags):
    return ask(story.db, "recommend", *flags)


def only(story, *flags):
    (row,) = recommended(story, *flags)
    return row


def for_days(story, days):
    """One log that vouches for all of them."""
    for second in range(240, int(days * DAY), 240):
        story.read(second)
    return story.record()


@pytest.fixture(scope="module")
def scaled_out(tmp_path_factory):
    db = tmp_path_factory.mktemp("recommend") / "ledger.db"
    succeed(db, "import", log_of("field/scaled-out"))
    return db


def test_the_demand_of_a_blocked_deployment_is_what_it_needs(scaled_out):
    found = ask(scaled_out, "recommend")
    assert {row["resource"]: row["demand"] for row in found} == expected("field/scaled-out")["needs"]
    assert [pick(row, "resource verdict peak surge proposed") for row in found] == [
        ("pods", "too-small", "4", "8", "50"),
        ("requests.cpu", "too-small", "1", "2", "12"),
    ]
    assert found[0]["reason"].startswith("It wanted 30 at once, with 26 refused to deployment/front,")
    assert [row | {"section": "recommendations"} for row in found] == rows(scaled_out, "recommendations")


def test_what_if_does_not_praise_a_limit_that_is_below_the_demand(scaled_out):
    proposal = json.dumps(quota({"requests.cpu": "1500m"}))
    (row,) = rows(scaled_out, "quotas", "-f", "-", "-n", "web", command="what-if", stdin=proposal)
    assert pick(row, "verdict peak requests demand") == ("held", "1", 0, "7500m")
    said = succeed(scaled_out, "what-if", "-f", "-", "-n", "web", stdin=proposal).stdout
    assert "is too small: the namespace wanted 7500m" in said and "would have held" not in said


@pytest.mark.parametrize("name", ["claim-refused", "stuck-rollout", "finished-jobs", "rollout-finished"])
def test_demand_is_never_below_what_explain_says_a_workload_needs(tmp_path, name):
    succeed(db := tmp_path / "ledger.db", "import", log_of(f"field/{name}"))
    found = {(row["namespace"], row["resource"]): row for row in ask(db, "recommend")}
    assert any(row["demand"] != row["peak"] or row["surge"] != "0" for row in found.values())
    for told in ask(db, "explain"):
        for resource, amount in (pair for blocked in told["blocked"] for pair in blocked["needs"].items()):
            assert not parse_quantity(found[told["namespace"], resource]["demand"]) < parse_quantity(amount)


def test_retries_count_once_and_different_requests_add_up(story):
    story.open().limit(0, {"cpu": "2"}).start(5, "small")
    for second in range(10, 20):
        story.refuse(second, "a")
    assert pick(only(story.record(50)), "peak demand proposed") == ("1", "10", "12")
    assert only(story.refuse(60, "b").record(100))["demand"] == "19"


def test_a_refused_request_stops_counting_once_it_is_admitted_or_long_given_up(story):
    story.open().limit(0, {"cpu": "2"}).refuse(10, "a").limit(15, {"cpu": "9"}).start(20, "a", "9").delete(30, "a")
    for_days(story.refuse(40, "b").refuse(4000, "c"), 0.1)
    assert only(story)["demand"] == "9"


def test_it_covers_an_autoscalers_most_and_the_largest_rollout(story):
    story.open().limit(0, {"cpu": "2"}).write(1, workload(name="web", cpu="500m", replicas=1))
    story.write(2, workload(name="api", cpu="100m", replicas=1)).write(3, autoscaler("web", 1, 8)).record(100)
    row = only(story, "--headroom", "0%")
    assert pick(row, "autoscaled surge proposed verdict") == ("4", "1", "5", "too-small")
    assert "autoscaling deployment/web can take that to 4, and a rollout of deployment/web adds 1" in row["reason"]


def test_rows_rank_the_starving_first_then_the_most_unused_and_a_zero_is_left_alone(story):
    for name, hard, used in (("idle", "100", "1"), ("banned", "0", None), ("loose", "9", "2"), ("snug", "5", "4")):
        story.open(0, name).limit(0, {"cpu": hard})
        story.start(5, "a", used) if used else story.refuse(5, "a")
    story.open(0, "full").limit(0, {"cpu": "2"}).start(5, "a", "2")
    for_days(story.open(0, "starved").limit(0, {"cpu": "2"}).refuse(5, "a"), 7.1)
    assert [pick(row, "namespace verdict proposed") for row in recommended(story)] == [
        ("starved", "too-small", "11"),
        ("full", "too-small", "3"),
        ("idle", "too-big", "1200m"),
        ("loose", "too-big", "3"),
        ("snug", "right", "5"),
        ("banned", "right", "0"),
    ]


def test_a_short_or_incomplete_history_is_said_and_lowers_nothing(story):
    for_days(story.open().limit(0, {"cpu": "100"}).start(5, "a"), 7.1)
    short = only(story, "--since", at(DAY))
    longer = only(story, "--since", at(-DAY))
    ended = only(story.record(8 * DAY))
    assert [pick(row, "verdict proposed complete") for row in (short, longer, ended)] == [
        ("right", "100", True),
        ("right", "100", False),
        ("right", "100", False),
    ]
    for row, words in ((short, "less than a week"), (longer, "whole for only 87.6"), (ended, "ends incomplete")):
        assert words in row["reason"]


def test_no_limit_is_lowered_below_what_a_spec_could_ask_for(story):
    def namespace(name, *objects):
        story.open(0, name).limit(0, {"cpu": "99", "count/secrets": "99"})
        for obj in objects:
            story.write(1, obj)

    namespace("monthly", workload("CronJob", cpu="8", parallelism=2))
    namespace("queued", workload("Job", cpu="8", suspend=True))
    namespace("asleep", workload(cpu="2", replicas=0), autoscaler("web", 1, 5))
    namespace("starting", workload("StatefulSet", cpu="2", replicas=3))
    namespace("defaults", limit_range(defaultRequest={"cpu": "500m"}))
    story.open(0, "new").limit(7 * DAY, {"cpu": "99"}).start(7 * DAY, "first")
    found = recommended(for_days(story, 7.1), "--headroom", "0%")
    assert {row["namespace"]: row["proposed"] for row in found if row["resource"] == "cpu"} == {
        "monthly": "16",
        "queued": "8",
        "asleep": "10",
        "starting": "6",
        "defaults": "500m",
        "new": "99",
    }
    assert {row["proposed"] for row in found if row["resource"] == "count/secrets"} == {"99"}


def test_a_count_has_room_for_the_history_that_controllers_keep(story):
    story.open().limit(0, {"count/replicasets.apps": "2", "count/jobs.batch": "2"})
    story.write(1, workload(replicas=0, revisionHistoryLimit=4)).write(1, workload("CronJob")).record(100)
    assert {row["proposed"] for row in recommended(story, "--headroom", "0%")} == {"6", "5"}


def test_what_a_ban_goes_on_refusing_raises_no_other_limit(story):
    story.open().limit(0, {"cpu": "4", "pods": "0"}).refuse(10, "a").record(100)
    assert [pick(row, "resource demand proposed") for row in recommended(story)] == [
        ("cpu", "0", "4"),
        ("pods", "1", "0"),
    ]


def test_a_refusal_without_its_body_leaves_the_other_limits_unknown(story):
    story.open().limit(0, {"cpu": "2", "memory": "64Gi"}).refuse(10, "a").events[-1].pop("requestObject")
    assert [pick(row, "proposed complete") for row in recommended(for_days(story, 7.1))] == [
        ("11", False),
        ("64Gi", False),
    ]


def test_an_update_that_was_refused_although_it_cost_nothing_is_no_demand(tmp_path):
    succeed(db := tmp_path / "ledger.db", "import", log_of("field/claim-update"))
    assert {pick(row, "peak demand") for row in ask(db, "recommend") if row["resource"] == "requests.storage"} == {
        ("4Gi", "4Gi")
    }


def test_a_peak_from_a_lift_is_said_to_be_one(story):
    story.open().limit(0, {"cpu": "3"}).delete(20, "q", "ResourceQuota").start(30, "big", "8").delete(40, "big")
    assert "(while this limit did not stand)" in only(story.limit(50, {"cpu": "3"}).record(100))["reason"]


def test_the_yaml_has_only_changed_quotas_with_their_scopes_and_other_limits(story):
    story.open().limit(0, {"cpu": "2", "count/pods": "90", "example.com/x": "1"}, scopes=["NotTerminating"])
    story.limit(0, {"pods": "50"}, "roomy").start(5, "a", "2").record(100)
    (manifest,) = yaml.safe_load_all(succeed(story.db, "recommend", "-o", "yaml").stdout)
    assert manifest == {
        "apiVersion": "v1",
        "kind": "ResourceQuota",
        "metadata": {"name": "q", "namespace": "shop"},
        "spec": {"hard": {"cpu": "3", "count/pods": "90", "example.com/x": "1"}, "scopes": ["NotTerminating"]},
    }


def test_an_empty_result_says_why_and_a_bad_headroom_is_refused(ledger, story):
    story.open().limit(0, {"cpu": "2"}).record(100)
    assert "No quota needs a change" in succeed(story.db, "recommend", "-o", "yaml").stderr
    assert "No quota of namespace nope" in succeed(story.db, "recommend", "-n", "nope").stderr
    for headroom in ("0.2", "-5%", "1e9%"):
        done = ledger("recommend", "--db", story.db, "--headroom", headroom)
        assert (done.exit_code, "is not a headroom" in done.stderr) == (2, True)


@pytest.mark.parametrize("name", ["cpu", "limits.memory", "requests.storage", "pods", "requests.example.com/gpu"])
def test_rounding_goes_up_by_little_to_a_short_number(name):
    chance = random.Random(name)
    for nanos in (chance.randrange(10 ** chance.randrange(1, 23)) for _ in range(500)):
        rounded, least = round_up(name, nanos), round_up(name, 0).nanos
        assert nanos <= rounded.nanos <= max(nanos * 3 // 2, nanos + least)
        assert round_up(name, rounded.nanos) == rounded
        assert name == "cpu" or rounded.nanos % UNIT == 0
