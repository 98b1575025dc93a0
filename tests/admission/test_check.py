import json
from pathlib import Path

import pytest

from tests.support.objects import container, global_quota, limit_range, manifest, pod, quota, service, within, workload

VERDICTS = Path(__file__).parents[1] / "recordings/verdicts"
TEAM = manifest("Namespace", "team")


def reporting(obj, used, hard=None):
    return within("team", obj) | {"status": {"hard": hard or obj["spec"]["hard"], "used": used}}


@pytest.fixture
def check(ledger):
    def run(snapshot, *manifests):
        result = ledger(
            "check", "-f", "-", "-n", "team", "--snapshot", snapshot, "-o", "json", stdin=json.dumps(manifests)
        )
        return result.exit_code, *result.json

    return run


def test_every_recorded_verdict_and_message(ledger):
    result = ledger(
        "check", "-f", VERDICTS / "requests.json", "--snapshot", VERDICTS / "snapshot.json.gz", "-o", "json"
    )
    expected = json.loads((VERDICTS / "expected.json").read_text())["verdicts"]
    assert [{key: row[key] for key in ("namespace", "allowed", "message")} for row in result.json] == expected
    assert (result.exit_code, len(expected)) == (1, 240)
    assert not any("Kubernetes would" in (row["hint"] or "") for row in result.json)


def test_manifests_count_in_order_and_nothing_is_recorded(sandbox):
    sandbox.apply(quota({"cpu": 3}))
    before = sandbox.read("log")
    pods = [pod(name, {"cpu": cpu}) for name, cpu in (("a", 2), ("b", 2), ("c", 1), ("a", 1), ("d", 1), ("e", 1))]
    result = sandbox.run("check", *pods, quota({"cpu": 4}), pods[-1], limit_range(min={"cpu": 2}), pod("f", {"cpu": 1}))
    assert [row["allowed"] for row in result.json] == [True, False, True, True, True, False, True, True, True, False]
    assert result.json[1]["hint"] == "Quota q needs 1 more cpu."
    assert (result.exit_code, sandbox.read("log")) == (1, before)


def test_the_hint_names_every_quota_that_is_exceeded(sandbox):
    sandbox.apply(quota({"cpu": 1, "memory": "1Gi"}, "a"), quota({"pods": 0}, "b"))
    row = sandbox.verdict("check", pod("web", {"cpu": 1.5, "memory": "1.5Gi"}))
    assert "exceeded quota: a, requested: cpu=1500m,memory=1536Mi," in row["message"]
    assert row["hint"] == "Quota a needs 500m more cpu and 512Mi more memory. Quota b needs 1 more pods."


def test_an_incomplete_count_cannot_tell(check, save):
    snapshot = save(TEAM, reporting(quota({"cpu": 4}), {"cpu": "1"}))
    code, row = check(snapshot, pod("web", {"cpu": 1}))
    assert (code, row["allowed"], row["message"]) == (2, None, None)
    assert "can't tell" in row["hint"] and "kubectl get pods" in row["hint"] and "would be admitted" in row["hint"]


def test_an_answer_that_needs_no_count_stands(check, save):
    snapshot = save(TEAM, reporting(quota({"cpu": 4}), {"cpu": "1"}))
    code, *rows = check(snapshot, pod("a", {"cpu": 5}), pod("b"), workload(replicas=5), service(), pod("c", {"cpu": 4}))
    assert (code, [row["allowed"] for row in rows]) == (1, [False, False, False, True, None])


def test_quotas_that_were_never_listed_cannot_be_taken_as_none(check, save):
    code, row = check(save(TEAM, within("team", pod("old"))), pod())
    assert (code, row["allowed"]) == (2, None) and "which quotas apply" in row["hint"]


def test_a_quota_from_before_a_gap_refuses_nothing(sandbox, ledger, save):
    for at, objects in (
        ("2026-02-01", [reporting(quota({"cpu": 1}), {"cpu": "0"})]),
        ("2026-02-02", [within("team", pod())]),
    ):
        assert ledger("import", save(TEAM, *objects), "--at", at, "--db", sandbox.db).exit_code == 0
    row = sandbox.verdict("check", within("team", pod("new", {"cpu": 2})))
    assert row["allowed"] is None and "as last seen would refuse" in row["hint"]


def test_a_namespace_must_exist_or_come_first(check, save):
    assert check(save(manifest("Namespace", "chosen")), pod())[1]["allowed"] is None
    snapshot = save(manifest("Namespace", "kube-system"))
    assert check(snapshot, pod())[1]["message"] == 'namespaces "team" not found'
    assert [row["allowed"] for row in check(snapshot, TEAM, quota({"pods": 1}), pod("a"), pod("b"))[1:]] == [
        True,
        True,
        True,
        False,
    ]


@pytest.mark.parametrize(
    ("used", "hard", "cpu", "allowed", "hint"),
    [
        (
            {"cpu": "4"},
            None,
            2,
            True,
            "Kubernetes would refuse it for now, because of a miscount: it counts cpu=4 in quota q, not 1.",
        ),
        ({"cpu": "0"}, None, 4, False, "Kubernetes would admit it for now"),
        ({"cpu": "1"}, {"cpu": "2"}, 2, True, "enforces cpu=2 in quota q, not 4"),
        ({}, None, 2, True, "status unknown for quota: q, resources: cpu"),
    ],
)
def test_the_hint_says_when_kubernetes_would_answer_otherwise(check, save, used, hard, cpu, allowed, hint):
    snapshot = save(TEAM, reporting(quota({"cpu": 4}), used, hard), within("team", pod("old", {"cpu": 1})))
    _, row = check(snapshot, pod("new", {"cpu": cpu}))
    assert row["allowed"] is allowed and hint in row["hint"]


def test_a_recorded_deployment_is_found_by_its_pods_alone(check, save):
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web-5d8f", "uid": "u", "controller": True}
    metadata = {"namespace": "team", "labels": {"pod-template-hash": "5d8f"}, "ownerReferences": [owner]}
    pods = [pod("", {"cpu": 1}) | {"metadata": metadata | {"name": f"web-5d8f-{n}"}} for n in range(2)]
    snapshot = save(TEAM, reporting(quota({"cpu": 2}), {"cpu": "2"}), *pods)
    assert check(snapshot, workload(replicas=2, strategy={"type": "Recreate"}))[0] == 0
    assert check(snapshot, workload(replicas=2))[0] == 1


def test_a_table_gives_the_reason_below_each_manifest(sandbox, ledger):
    sandbox.apply(quota({"pods": 0}))
    lines = ledger("check", "-f", "-", "--db", sandbox.db, stdin=json.dumps([service(), pod()])).stdout.splitlines()
    assert lines[:2] == ["Service/front in default: allowed", "Pod/web in default: refused"]
    assert lines[2].startswith('  pods "web" is forbidden') and lines[-1].startswith("Data up to ")


def test_an_update_keeps_what_others_added_to_the_object(check, save):
    injected = pod("web", containers=[container("app", {"cpu": 1}), container("proxy", {"cpu": 1})])
    labelled = manifest("Namespace", "team", labels={"tenant": "green"})
    shared = global_quota({"cpu": 2}, {"matchLabels": {"tenant": "green"}})
    snapshot = save(labelled, shared, within("team", injected), reporting(quota({"pods": 5}), {"pods": "1"}))
    *_, row = check(snapshot, TEAM, pod("web", {"cpu": 2}))
    assert "exceeded quota: shared, requested: cpu=1, used: cpu=2," in row["message"]
