import json

from tests.support.objects import global_quota, manifest, pod, quota, within

GREEN = {"matchLabels": {"tenant": "green"}}


def namespace(name, **labels):
    return manifest("Namespace", name, labels=labels)


def sized(place, name, cpu, **spec):
    return within(place, pod(name, {"cpu": cpu}, **spec))


def shares(rows):
    return {row["namespace"]: row["used"] for row in rows if row["quota"] == "shared"}


def test_a_total_and_each_share_follow_the_labels(sandbox_on_each_database):
    sandbox = sandbox_on_each_database
    named = {"matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "In", "values": ["b"]}]}
    sandbox.apply(namespace("a", tenant="green"), global_quota({"cpu": 4}, GREEN, named), at="2026-02-01")
    sandbox.apply(sized("a", "x", 1), sized("b", "x", 2), sized("c", "x", 8), at="2026-02-02")
    sandbox.apply(namespace("a"), namespace("c", tenant="green"), at="2026-02-03")
    assert shares(sandbox.read("usage", "--at", "2026-02-02")) == {None: "3", "a": "1", "b": "2"}
    assert shares(sandbox.read("usage")) == {None: "10", "b": "2", "c": "8"}
    assert shares(sandbox.read("usage", "-n", "b")) == {None: "10", "b": "2"}
    assert shares(sandbox.read("usage", "-n", "a")) == {}
    assert all(row["complete"] and row["hard"] == "4" for row in sandbox.read("usage"))


def test_manifests_in_several_namespaces_draw_on_one_total(sandbox):
    sandbox.apply(namespace("a", tenant="green"), namespace("b", tenant="green"), global_quota({"cpu": 3}, GREEN))
    sandbox.apply(sized("a", "x", 1))
    rows = sandbox.run(
        "check", sized("a", "y", 1), sized("b", "x", 2), sized("c", "x", 2), namespace("a"), sized("b", "x", 2)
    ).json
    assert [row["allowed"] for row in rows] == [True, False, True, True, True]
    assert rows[1]["message"].endswith("exceeded quota: shared, requested: cpu=2, used: cpu=2, limited: cpu=3")
    assert rows[1]["hint"] == "GlobalResourceQuota shared needs 1 more cpu."


def test_scopes_apply_and_only_an_empty_selector_selects_all(sandbox):
    sandbox.apply(global_quota({"pods": 0}, name="nobody"), global_quota({"pods": 0}, {}, scopes=["Terminating"]))
    sandbox.apply(sized("a", "x", 1))
    assert not sandbox.verdict("apply", sized("a", "x", 1, activeDeadlineSeconds=5))["allowed"]


def test_a_spec_from_a_file_counts_as_a_recorded_one_does(ledger, save, tmp_path):
    shared = global_quota({"cpu": 3}, GREEN)
    (file := tmp_path / "shared.json").write_text(json.dumps(shared))
    objects = [
        namespace("a", tenant="green"),
        namespace("b", tenant="green"),
        sized("a", "x", 2),
        within("b", quota({"pods": 9})),
    ]
    capsule = save(*objects, shared | {"status": {"total": {"used": {"cpu": "1"}}}}, name="capsule.json")
    for flags, reported in (
        (["--snapshot", save(*objects), "--global-quota", file], None),
        (["--snapshot", capsule], "1"),
    ):
        rows = ledger("usage", "-o", "json", *flags).json
        assert shares(rows) == {None: "2", "a": "2", "b": "0"}
        assert [(row["reported"], row["complete"]) for row in rows if row["namespace"] is None] == [(reported, True)]
        assert ledger("check", "-f", "-", *flags, stdin=json.dumps(sized("b", "x", 2))).exit_code == 1


def test_a_total_is_incomplete_where_a_namespaces_labels_are_unknown(ledger, save):
    snapshot = save(
        namespace("a", tenant="green"),
        within("a", quota({"pods": 9})),
        sized("b", "x", 2),
        global_quota({"cpu": 3}, GREEN),
    )
    rows = ledger("usage", "-o", "json", "--snapshot", snapshot).json
    assert {row["namespace"]: row["complete"] for row in rows if row["quota"] == "shared"} == {None: False, "a": True}
    for place in "ab":
        result = ledger("check", "-f", "-", "--snapshot", snapshot, stdin=json.dumps(sized(place, "y", 2)))
        assert result.exit_code == 2 and "labels of namespace b" in result.stdout


def test_a_file_of_another_kind_is_refused(sandbox, tmp_path):
    (file := tmp_path / "quota.json").write_text(json.dumps(quota({"pods": 1})))
    result = sandbox.run("check", pod(), flags=["--global-quota", file])
    assert result.exit_code == 2 and "not a GlobalResourceQuota" in result.stderr


def test_the_very_first_file_may_hold_the_quota_and_its_pods(sandbox):
    everything = global_quota({"cpu": 3}, GREEN), namespace("a", tenant="green"), sized("a", "x", 2), sized("a", "y", 2)
    assert [row["allowed"] for row in sandbox.run("apply", *everything).json] == [True, True, True, False]
