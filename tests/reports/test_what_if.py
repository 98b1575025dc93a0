import json

import pytest

from tests.reports.story import at, between, pick, rows
from tests.support.objects import limit_range, pod, quota, within


def tried(story, section, proposal, *flags):
    return rows(story.db, section, "-f", "-", *flags, command="what-if", stdin=json.dumps(proposal))


def test_it_gives_the_peak_the_time_over_and_the_requests_that_cross(story):
    story.open().start(10, "a", "2").start(20, "fits").start(30, "b", by="bo").start(40, "a", "3")
    story.start(45, "b", labels={"only": "relabelled"}).start(50, "a", "2").delete(60, "b").record(100)
    (row,) = tried(story, "quotas", quota({"cpu": "3"}))
    assert pick(row, "verdict peak peak_at over_seconds requests") == ("exceeded", "5", at(40), 30, 2)
    assert [
        pick(r, "at object operation actor used requested") for r in tried(story, "requests", quota({"cpu": "3"}))
    ] == [
        (at(30), "pods/b", "create", "bo", "3", "1"),
        (at(40), "pods/a", "update", "deployer", "4", "1"),
    ]
    (late,) = tried(story, "quotas", quota({"cpu": "3"}), *between(41, 100))
    assert pick(late, "over_seconds requests") == (19, 0)


def test_of_several_requests_at_one_instant_only_those_beyond_the_limit_cross(story):
    story.open().start(10, "a").start(10, "b").start(10, "c").record(100)
    assert [pick(row, "used requested") for row in tried(story, "requests", quota({"pods": "2"}))] == [("2", "1")]


def test_a_move_into_the_scope_is_charged_in_full(story):
    story.open().start(10, "a", "2").write(20, pod("a", {"cpu": "2"}, activeDeadlineSeconds=9)).record(100)
    (request,) = tried(story, "requests", quota({"cpu": "1"}, scopes=["Terminating"]))
    assert pick(request, "at operation requested") == (at(20), "update", "2")


def test_a_pod_that_names_no_memory_would_be_refused_though_there_is_room(story):
    story.open().start(10, "silent").start(20, "named", memory="1Gi").record(100)
    (request,) = tried(story, "requests", quota({"cpu": "9", "memory": "9Gi"}))
    assert pick(request, "object reason resource") == ("pods/silent", "must-specify", "memory")


def test_it_tries_each_namespace_unless_one_is_named_and_trusts_no_thin_evidence(story):
    story.open(0, "old").forget().start(1, "a").open(5, "new").start(10, "a").record(100)
    proposal = quota({"pods": "2"})
    assert [pick(row, "namespace verdict") for row in tried(story, "quotas", proposal)] == [
        ("new", "held"),
        ("old", "unknown"),
    ]
    assert tried(story, "quotas", proposal, "-n", "new") == tried(story, "quotas", within("new", proposal))
    assert tried(story, "quotas", proposal, "-n", "new", *between(0, 100))[0]["verdict"] == "unknown"


@pytest.mark.parametrize("output", ["table", "json", "csv"])
def test_it_says_that_it_simulates_nothing_and_records_nothing(ledger, incidents, output):
    before = rows(incidents, "summary")
    manifests = json.dumps([quota({"pods": "1"}), limit_range()])
    done = ledger("what-if", "-f", "-", "-n", "batch", "--db", incidents, "-o", output, stdin=manifests)
    assert done.exit_code == 0
    assert "does not simulate what those workloads would have done next" in done.stdout
    assert "Passed over 1 manifest" in done.stderr
    assert rows(incidents, "summary") == before


@pytest.mark.parametrize(
    ("manifest", "message"),
    [
        (pod(), "none of the manifests is a ResourceQuota"),
        (quota({}), "names no resource"),
        (quota({"cpus": "1"}), "nothing counts toward 'cpus'"),
        (quota({"cpu": "lots"}), "not a quantity"),
        ([quota({"cpu": "1"}), quota({"cpu": "2"})], "repeats the quota q"),
        (within("ml", quota({"cpu": "1"})), "is for namespace ml, but -n names 'typo'"),
        (quota({"cpu": "1"}), "no history of namespace 'typo'"),
    ],
)
def test_a_bad_proposal_is_refused(ledger, incidents, manifest, message):
    done = ledger("what-if", "-f", "-", "-n", "typo", "--db", incidents, stdin=json.dumps(manifest))
    assert (done.exit_code, done.stdout) == (2, "")
    assert message in done.stderr
