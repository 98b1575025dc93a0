from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger.admission.manifests import parse_manifest
from ledger.admission.sandbox import open_sandbox
from ledger.journal.database import Database
from tests.support.objects import claim, limit_range, manifest, pod, quota, service, within, workload


def second(number):
    return f"2026-01-31T12:{number // 60:02}:{number % 60:02}Z"


@pytest.mark.parametrize(
    ("name", "hard", "existing", "new", "used", "refusal"),
    [
        ("memory", "500Mi", "100Mi", "100Mi", "200Mi", None),
        (
            "memory",
            "500Mi",
            "100Mi",
            "450Mi",
            "100Mi",
            "requested: memory=450Mi, used: memory=100Mi, limited: memory=500Mi",
        ),
        (
            "memory",
            "500Mi",
            "100M",
            "450Mi",
            "100M",
            "requested: memory=450Mi, used: memory=100M, limited: memory=500Mi",
        ),
        ("cpu", "2", "1", "1", "2", None),
        ("cpu", "1500m", "1", "600m", "1", "exceeded quota: q, requested: cpu=600m, used: cpu=1, limited: cpu=1500m"),
        ("memory", "500Mi", "100Mi", None, "100Mi", "failed quota: q: must specify memory for: app"),
        ("cpu", "2", "1", None, "1", "failed quota: q: must specify cpu for: app"),
    ],
)
def test_a_second_pod(sandbox, name, hard, existing, new, used, refusal):
    sandbox.apply(quota({name: hard}), pod("first", {name: existing}))
    row = sandbox.verdict("apply", pod("second", new and {name: new}))
    assert row["message"].endswith(refusal) if refusal else row["allowed"]
    assert sandbox.used() == {("q", name): used}


def test_a_deadline_moves_a_pod_between_quotas_or_is_refused_whole(sandbox_on_each_database):
    sandbox = sandbox_on_each_database
    sandbox.apply(
        *(quota({"count/pods": 1}, scope.lower(), scopes=[scope]) for scope in ("Terminating", "NotTerminating"))
    )

    def counts():
        return [sandbox.used()[name, "count/pods"] for name in ("notterminating", "terminating")]

    sandbox.apply(pod("first"))
    assert counts() == ["1", "0"]
    sandbox.apply(pod("first", activeDeadlineSeconds=60))
    assert counts() == ["0", "1"]
    sandbox.apply(pod("second"))
    assert (
        "exceeded quota: terminating," in sandbox.verdict("apply", pod("second", activeDeadlineSeconds=60))["message"]
    )
    assert counts() == ["1", "1"]
    writes = [
        (row["name"], row["operation"], row["outcome"]) for row in sandbox.read("log") if row["resource"] == "pods"
    ]
    assert writes[1:] == [
        ("first", "update", "admitted"),
        ("second", "create", "admitted"),
        ("second", "update", "denied"),
    ]
    assert sandbox.read("findings") == []


def test_a_deleted_pod_holds_its_cpu_for_its_grace_period(sandbox):
    sandbox.apply(quota({"cpu": 1, "count/pods": 1}), pod("web", {"cpu": 1}), at=second(0))
    sandbox.verdict("delete", pod("web"), at=second(60), flags=["--grace-period", 30])
    assert sandbox.used("--at", second(89))["q", "cpu"] == "1"
    assert sandbox.used("--at", second(91))["q", "cpu"] == "0"
    assert not sandbox.verdict("apply", pod("next", {"cpu": 1}), at=second(89))["allowed"]
    sandbox.apply(pod("web", {"cpu": "500m"}), at=second(91))
    assert sandbox.used() == {("q", "cpu"): "500m", ("q", "count/pods"): "1"}


@pytest.mark.parametrize("sides", [("requests", "limits"), ("requests",), ("limits",)])
def test_a_pod_older_than_a_range_cannot_grow_but_can_get_a_deadline(sandbox, sides):
    def sized(cpu, **spec):
        return pod(**{side: {"cpu": cpu} for side in sides}, **spec)

    sandbox.apply(quota({"cpu": 10}, scopes=["Terminating"]), sized(2), limit_range(max={"cpu": 1}))
    row = sandbox.verdict("apply", sized(3))
    assert not row["allowed"] and "maximum cpu usage per Container is 1" in row["message"] + row["hint"]
    sandbox.apply(sized(2, activeDeadlineSeconds=60))
    assert sandbox.used() == {("q", "cpu"): "2"}


def test_an_update_keeps_the_defaults_that_the_pod_was_given(sandbox):
    sandbox.apply(quota({"cpu": 5}), limit_range(default={"cpu": 2}), pod(), limit_range(default={"cpu": 3}))
    sandbox.apply(pod(activeDeadlineSeconds=5))
    assert sandbox.used() == {("q", "cpu"): "2"}


def test_an_overfull_quota_blocks_only_increases(sandbox):
    sandbox.apply(pod("web", {"cpu": 4}), quota({"cpu": 1}), service(), pod("web", {"cpu": 3}))
    assert "requested: cpu=500m, used: cpu=3," in sandbox.verdict("apply", pod("web", {"cpu": 3.5}))["message"]


def test_default_classes_and_overhead_are_applied(sandbox):
    fast = manifest(
        "StorageClass",
        "fast",
        None,
        "storage.k8s.io/v1",
        annotations={"storageclass.kubernetes.io/is-default-class": "true"},
    )
    usual = manifest("PriorityClass", "usual", None, "scheduling.k8s.io/v1") | {"value": 5, "globalDefault": True}
    boxed = manifest("RuntimeClass", "boxed", None, "node.k8s.io/v1") | {"overhead": {"podFixed": {"cpu": "250m"}}}
    storage = "fast.storageclass.storage.k8s.io/requests.storage"
    sandbox.apply(fast, usual, boxed, quota({"cpu": 2}, "ranked", scopes=["PriorityClass"]), quota({storage: "9Gi"}))
    sandbox.apply(pod("web", {"cpu": 1}, runtimeClassName="boxed"), claim(), claim("unclassed", storageClassName=""))
    assert sandbox.used() == {("ranked", "cpu"): "1250m", ("q", storage): "1Gi"}


def test_writes_at_one_moment_keep_their_order_and_the_clock_never_goes_back(sandbox):
    sandbox.apply(quota({"cpu": 9}), *(pod("web", {"cpu": cpu}) for cpu in (3, 1, 5)), at=second(5))
    for cpu in (2, 7, 4):
        sandbox.verdict("delete", pod("web"), at=second(5), flags=["--grace-period", 0])
        assert sandbox.used() == {("q", "cpu"): "0"}
        sandbox.apply(pod("web", {"cpu": cpu}), at=second(5))
        assert sandbox.used() == {("q", "cpu"): str(cpu)}
    late = sandbox.run("apply", pod("late"), at=second(4))
    assert late.exit_code == 2 and "before the sandbox's last write" in late.stderr


def test_a_workload_gets_its_pods_and_takes_them_with_it(sandbox):
    sandbox.apply(quota({"cpu": 6}), workload(replicas=3), at=second(0))
    entries = len(sandbox.read("log"))
    sandbox.apply(workload(replicas=3), at=second(1))
    assert len(sandbox.read("log")) == entries
    assert not sandbox.verdict("apply", workload(replicas=7), at=second(2))["allowed"]
    assert sandbox.used() == {("q", "cpu"): "3"}
    sandbox.apply(workload(replicas=4, cpu="500m"), at=second(3))
    assert sandbox.used() == {("q", "cpu"): "2"}
    sandbox.verdict("delete", workload(), at=second(4))
    assert sandbox.used("--at", second(33)) == {("q", "cpu"): "2"}
    assert sandbox.used("--at", second(35)) == {("q", "cpu"): "0"}


def test_a_finalizer_holds_an_object_until_it_is_removed(sandbox):
    held = claim() | {"metadata": {"name": "data", "finalizers": ["example.com/hold"]}}
    sandbox.apply(quota({"requests.storage": "5Gi"}), held)
    assert "finalizers" in sandbox.verdict("delete", held)["hint"]
    assert sandbox.used() == {("q", "requests.storage"): "1Gi"}
    sandbox.apply(claim())
    assert sandbox.used() == {("q", "requests.storage"): "0"}


def test_deleting_a_namespace_empties_it(sandbox):
    objects = [manifest("Namespace", "team"), within("team", quota({"pods": 1})), within("team", pod())]
    sandbox.apply(*objects, at=second(0))
    assert sandbox.run("delete", *objects, at=second(0)).exit_code == 0
    assert sandbox.used() == {}
    assert sandbox.verdict("delete", objects[2], at=second(0))["message"] == 'pods "web" not found'
    sandbox.apply(*objects[1:], at=second(0))
    assert sandbox.used() == {("q", "pods"): "1"}


def test_a_custom_kind_is_counted_under_the_plural_of_its_definition(sandbox):
    spec = {"group": "example.com", "scope": "Namespaced", "names": {"kind": "Mouse", "plural": "mice"}}
    definition = manifest("CustomResourceDefinition", "mice.example.com", spec, "apiextensions.k8s.io/v1")
    sandbox.apply(definition, quota({"count/mice.example.com": 1}), manifest("Mouse", "a", {}, "example.com/v1"))
    assert not sandbox.verdict("apply", manifest("Mouse", "b", {}, "example.com/v1"))["allowed"]
    sandbox.verdict("delete", definition)
    assert sandbox.used() == {("q", "count/mice.example.com"): "0"}


def test_a_mistake_in_any_manifest_records_nothing(sandbox):
    sandbox.apply(quota({"pods": 5}))
    result = sandbox.run("apply", pod("fine"), within("other", pod()), flags=["-n", "default"])
    assert result.exit_code == 2 and "-n says default" in result.stderr
    assert sandbox.used() == {("q", "pods"): "0"}


def test_secrets_are_not_stored(sandbox):
    leaky = pod()
    leaky["spec"]["containers"][0]["env"] = [{"name": "PASSWORD", "value": "canary-never-stored"}]
    sandbox.apply(leaky, manifest("Secret", "key") | {"stringData": {"key": "canary-never-stored"}})
    assert len(sandbox.read("log")) >= 3
    assert not any(b"canary" in path.read_bytes() for path in sandbox.db.parent.glob("ledger.db*"))


def test_racing_applies_cannot_overspend(sandbox_on_each_database):
    sandbox = sandbox_on_each_database
    sandbox.apply(quota({"pods": 3}))

    def apply(number):
        with Database(str(sandbox.db)) as database, open_sandbox(database, "apply", []) as racer:
            return racer.apply(parse_manifest(pod(f"web-{number}"), "test")).allowed

    with ThreadPoolExecutor(8) as pool:
        assert sorted(pool.map(apply, range(8))) == [False] * 5 + [True] * 3
    assert sandbox.used() == {("q", "pods"): "3"}
