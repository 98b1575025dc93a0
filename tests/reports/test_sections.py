from decimal import Decimal

from tests.reports.story import Story, at, between, owned_by, pick, rows
from tests.support.objects import limit_range, manifest, pod


def test_changes_name_the_actor_and_both_sides(story):
    story.open().limit(10, {"cpu": "4"}, by="ann").status(11, {"cpu": "4"}, {"cpu": "0"})
    story.limit(20, {"cpu": "8", "pods": "3"}, by="role")
    story.events[-1]["user"]["extra"] = {"sessionName": ["bo"]}
    story.write(30, limit_range(max={"cpu": "1"}), by="cy").write(40, limit_range(max={"cpu": "2"}), by="di")
    changes = story.delete(50, "q", "ResourceQuota", by="ed").limit(60, {"cpu": "1"}).record(100).rows("changes")
    assert [pick(row, "at operation actor person change") for row in changes] == [
        (at(10), "create", "ann", None, "cpu: 4"),
        (at(20), "update", "role", "bo", "cpu: 4 -> 8; pods: none -> 3"),
        (at(30), "create", "cy", None, "Container max cpu: 1"),
        (at(40), "update", "di", None, "Container max cpu: 1 -> 2"),
        (at(50), "delete", "ed", None, "cpu: 8; pods: 3"),
        (at(60), "create", "admin", None, "cpu: 1"),
    ]
    assert pick(changes[1], "before after") == ({"hard": {"cpu": "4"}}, {"hard": {"cpu": "8", "pods": "3"}})
    assert story.rows("changes", *between(20, 40)) == changes[1:3]


def test_a_change_to_a_quota_that_was_never_seen_before_is_listed(story):
    story.open().limit(5, {"cpu": "4"}).forget().start(10, "a").limit(20, {"cpu": "8"}, by="bo").record(100)
    assert pick(story.row("changes"), "at actor before after") == (at(20), "bo", None, {"hard": {"cpu": "8"}})


def test_whoever_first_showed_a_quota_is_not_said_to_have_made_it(story):
    story.open().limit(5, {"cpu": "4"}).events.pop()
    story.status(20, {"cpu": "4"}, {"cpu": "0"}).record(100)
    assert pick(story.row("changes"), "at operation actor") == (at(5), "create", None)


def test_retries_fold_by_workload_and_actor(story):
    story.open().write(1, manifest("ReplicaSet", "web-1", {}, "apps/v1", ownerReferences=owned_by("Deployment", "web")))
    for second in (10, 11, 12):
        story.refuse(second, f"web-1-{second}", by="controller", ownerReferences=owned_by("ReplicaSet", "web-1"))
    story.refuse(20, "lone", by="ann").refuse(21, "lone", by="bo").record(100)
    assert [pick(row, "workload actor count first_at last_at") for row in story.rows("refusals")] == [
        ("Deployment/web", "controller", 3, at(10), at(12)),
        ("pods/lone", "ann", 1, at(20), at(20)),
        ("pods/lone", "bo", 1, at(21), at(21)),
    ]
    assert story.row("refusals", *between(11, 20))["count"] == 2


def test_findings_are_those_of_the_findings_command(ledger, incidents):
    expected = ledger("findings", "--db", incidents, "-o", "json").json
    assert sorted(pick(row, "id cause") for row in rows(incidents, "findings")) == sorted(
        pick(row, "id cause") for row in expected
    )
    ended = next(row for row in expected if row["namespace"] == "search")["until"]
    assert rows(incidents, "findings", "-n", "search", "--since", ended) == []


def test_only_the_requests_of_the_period_are_said_to_have_been_refused_in_it(ledger, incidents):
    (retries,) = rows(incidents, "refusals", "-n", "checkout")
    for flags, words in (
        ((), "held, but 5 requests were refused"),
        (("--since", retries["last_at"]), "held, but 1 request was refused"),
        (("--since", "2026-12-25T12:14:00Z"), "The one quota held."),
    ):
        assert words in ledger("report", "--db", incidents, "-n", "checkout", *flags).stdout


def test_chargeback_by_a_label_falls_back_to_the_namespace_and_is_priced(story):
    story.open(team="red").limit(0, {"cpu": "8"}, "wide").limit(0, {"requests.cpu": "4"}, "tight")
    story.limit(0, {"cpu": "1"}, "scoped", scopes=["Terminating"])
    story.start(0, "plain", memory="512Mi").start(0, "guest", "2", labels={"team": "blue"})
    story.open(1800, team="green").open(0, "lab").start(0, "far", "500m", labels={"team": "blue"}).record(3600)
    flags = "--until", at(3600), "--group-by", "label:team", "--price", "cpu=0.1", "--price", "requests.memory=3"
    bills = {pick(row, "group resource"): row for row in story.rows("chargeback", *flags)}
    costs = "held_hours unused_hours held_cost unused_cost complete"
    assert pick(bills["blue", "requests.cpu"], costs) == (2.5, None, Decimal("0.25"), None, True)
    assert pick(bills["red", "requests.cpu"], costs) == (0.5, 0.5, Decimal("0.05"), Decimal("0.05"), True)
    assert pick(bills["green", "requests.memory"], "unit held_hours held_cost") == ("GiB-hours", 0.25, 0.75)


def test_the_bill_has_a_total_for_each_group_and_across_clusters(story):
    for cluster, namespace, gpus in (("east", "ml", "2"), ("east", "web", "1"), ("west", "ml", "4")):
        story.open(0, namespace).write(0, pod("a", {"cpu": "1", "nvidia.com/gpu": gpus}))
        story.record(180, "--cluster", cluster).live.clear()
    bill = story.rows("bill", *between(0, 180), "--price", "nvidia.com/gpu=2.5", "--price", "cpu=1")
    assert [(*pick(row, "kind cluster group"), row["total_cost"] * 20) for row in bill] == [
        ("group", "east", "ml", 6),
        ("group", "east", "web", 3.5),
        ("total", "east", None, 9.5),
        ("group", "west", "ml", 11),
        ("total", "west", None, 11),
        ("group", None, "ml", 17),
        ("group", None, "web", 3.5),
        ("total", None, None, 20.5),
    ]


def test_a_retracted_batch_does_not_count_but_is_shown(ledger, story):
    story.open().limit(0, {"cpu": "1"}).record(100)
    story.start(110, "a", "5").limit(120, {"cpu": "2"}).refuse(130, "b").record(200)
    assert story.row("summary")["verdict"] == "exceeded"
    assert ledger("retract", 2, "--reason", "staging's log", "--db", story.db).exit_code == 0
    assert ledger("replay", "--db", story.db).exit_code == 0
    assert pick(story.row("summary"), "verdict until") == ("held", at("100.000001"))
    period = between(0, 200)
    assert pick(story.row("quotas", *period), "verdict peak hard") == ("unknown", "0", "1")
    assert (len(story.rows("changes", *period)), story.rows("refusals", *period)) == (1, [])
    first, retraction, replay = story.rows("coverage")
    assert pick(first, "kind batch source since until") == ("batch", 1, "log", at(0), at(100))
    assert pick(retraction, "kind batch detail") == ("retraction", 2, "staging's log")
    assert replay["kind"] == "replay"
    assert all(row["by"] and row["at"] for row in (first, retraction, replay))


def test_both_databases_give_the_same_figures_and_charts(ledger, tmp_path, postgres_url):
    def told(db):
        story = Story(tmp_path, db).open().limit(1, {"cpu": "4"}).status(2, {"cpu": "4"}, {"cpu": "0"})
        story.start(10, "a", "5").refuse(20, "b").limit(30, {"cpu": "2"}).record(100)
        found = ledger("report", "--db", story.db, "-o", "json", "--since", at(15), "--group-by", "owner").json
        page = ledger("report", "--db", story.db, "-o", "html").stdout
        # When the batch was recorded differs, and so do the hashes.
        return [row for row in found if row["section"] not in ("summary", "coverage")], page.split('id="coverage"')[0]

    assert told(postgres_url) == told(None)
