"""Incidents made on real control planes, side by side, each in the namespace of its name.

An incident is a generator. What comes before its `yield` sets the scene, and is missing from the log that is cut.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pytest

from ledger.times import format_time, now
from tests.support import eventually
from tests.support.cli import run_ledger
from tests.support.control_plane import NEWEST, NODE, OLDEST, ControlPlane
from tests.support.objects import claim, pod, service, workload
from tests.support.scenes import Space

SETTLE = 5
GRACE = 8
KINDS = "namespaces,resourcequotas,limitranges,pods,services,persistentvolumeclaims,deployments.apps,replicasets.apps"
INCIDENTS = {}


@dataclass
class Incident:
    script: object
    version: str
    findings: list
    amounts: dict
    findings_when_cut: list


def incident(*findings, amounts=None, version=NEWEST, when_cut=None):
    """Each finding is `quota kind cause`. `amounts` are the differences that the miscounts hold, by cause."""

    def register(script):
        cut = sorted(findings if when_cut is None else when_cut)
        INCIDENTS[script.__name__.replace("_", "-")] = Incident(script, version, sorted(findings), amounts or {}, cut)

    return register


def falsify(space, used):
    space.patch("resourcequotas/q/status", {"status": {"used": used}})
    space.let_admission_catch_up()


def node_ports(name, count):
    return service(name, count, type="NodePort")


def keep_one_port(space, name):
    space.patch(f"services/{name}", {"spec": {"ports": space.get(f"services/{name}")["spec"]["ports"][:1]}})


@incident(
    "q double-charge failed-write",
    "q wrongful-denial failed-write",
    amounts={"failed-write": {"requests.storage": "6Gi", "fast.storageclass.storage.k8s.io/requests.storage": "6Gi"}},
)
def retried_claim(space):
    space.limit({"requests.storage": "10Gi", "fast.storageclass.storage.k8s.io/requests.storage": "20Gi"})
    space.create(claim("data", "3Gi", storageClassName="fast"))
    yield
    for _ in range(2):
        space.create(claim("data", "3Gi", storageClassName="fast"), 409)
    space.let_admission_catch_up()
    space.create(claim("logs", "2Gi"), 403)


@incident("q double-charge failed-write", amounts={"failed-write": {"services": "1", "services.nodeports": "2"}})
def retried_service(space):
    space.limit({"services": "5", "services.nodeports": "9"})
    space.create(node_ports("front", 2))
    yield
    space.create(node_ports("front", 2), 409)


@incident("q double-charge failed-write", amounts={"failed-write": {"count/deployments.apps": "3"}})
def retried_counted_object(space):
    space.limit({"count/deployments.apps": "7"})
    space.create(workload(replicas=0))
    yield
    for _ in range(3):
        space.create(workload(replicas=0), 409)


@incident(
    "q double-charge failed-write",
    amounts={"failed-write": {"requests.example.com/gpu": "2", "limits.memory": "1536Mi"}},
)
def retried_gpu_pod(space):
    trainer = pod("trainer", limits={"example.com/gpu": "2", "memory": "1536Mi"})
    space.limit({"requests.example.com/gpu": "8", "limits.memory": "1Ti"})
    space.create(trainer)
    yield
    space.create(trainer, 409)


@incident(
    "q stale-charge unnoticed-update",
    "q wrongful-denial unnoticed-update",
    amounts={"unnoticed-update": {"services.nodeports": "2"}},
)
def dropped_ports(space):
    space.limit({"services.nodeports": "4"})
    space.create(node_ports("first", 1))
    yield
    space.create(node_ports("front", 3))
    keep_one_port(space, "front")
    space.let_admission_catch_up()
    space.create(node_ports("back", 2), 403)


@incident(
    "q stale-charge unnoticed-update",
    amounts={"unnoticed-update": {"services.nodeports": "3"}},
    # The cut log never shows the Service's four ports, so nothing in it accounts for the amount.
    when_cut=["q stale-charge unknown"],
)
def dropped_old_ports(space):
    space.limit({"services.nodeports": "9"})
    space.create(node_ports("front", 4))
    yield
    keep_one_port(space, "front")


@incident(
    "q double-charge failed-write",
    "q stale-charge unnoticed-update",
    amounts={"failed-write": {"requests.memory": "300M"}, "unnoticed-update": {"services.nodeports": "1"}},
)
def two_causes(space):
    space.limit({"requests.memory": "2G", "services.nodeports": "6"})
    space.create(pod("api", {"memory": "300M"}))
    yield
    space.create(node_ports("front", 2))
    keep_one_port(space, "front")
    space.create(pod("api", {"memory": "300M"}), 409)


@incident(
    "q double-charge failed-write",
    "q stale-charge unnoticed-update",
    amounts={"failed-write": {"services.nodeports": "2"}, "unnoticed-update": {"services.nodeports": "4"}},
)
def two_causes_one_resource(space):
    space.limit({"services.nodeports": "20"})
    space.create(node_ports("back", 2))
    yield
    space.create(node_ports("back", 2), 409)
    space.create(node_ports("front", 5))
    keep_one_port(space, "front")


@incident("q double-charge unknown", "q wrongful-denial unknown", amounts={"unknown": {"requests.memory": "3Gi"}})
def falsified_up(space):
    space.limit({"requests.memory": "4Gi"})
    space.create(pod("first", {"memory": "512Mi"}))
    yield
    space.create(pod("second", {"memory": "512Mi"}))
    falsify(space, {"requests.memory": "4Gi"})
    space.create(pod("third", {"memory": "1Gi"}), 403)


@incident("q missed-charge unknown", "q over-admission unknown", amounts={"unknown": {"requests.storage": "-7Gi"}})
def falsified_down(space):
    space.limit({"requests.storage": "10Gi"})
    space.create(claim("first", "8Gi"))
    yield
    falsify(space, {"requests.storage": "1Gi"})
    space.create(claim("second", "5Gi"))


@incident(
    "q double-charge failed-write",
    "q double-charge unknown",
    amounts={"failed-write": {"requests.cpu": "250m"}, "unknown": {"requests.cpu": "1200m"}},
)
def falsified_on_top(space):
    space.limit({"requests.cpu": "8"})
    space.create(pod("api", {"cpu": "250m"}))
    yield
    space.create(pod("api", {"cpu": "250m"}), 409)
    falsify(space, {"requests.cpu": "1700m"})


@incident("q stale-charge double-grace", amounts={"double-grace": {"requests.memory": "768Mi"}})
def stuck_pod(space):
    space.limit({"requests.memory": "1Gi"})
    space.create(
        pod("stuck", {"memory": "768Mi"}, nodeName=NODE.rpartition(":")[2], terminationGracePeriodSeconds=GRACE)
    )
    yield
    space.delete("pods/stuck")
    time.sleep(GRACE)


@incident("q stale-charge resize", amounts={"resize": {"requests.memory": "1792Mi"}})
def shrunk_pod(space):
    space.limit({"requests.memory": "4Gi"})
    yield
    space.create(pod("cache", {"memory": "2Gi"}))
    smaller = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"memory": "256Mi"}}}]}}
    space.patch("pods/cache/resize", smaller, None)


@incident(
    "q double-charge failed-write", "q wrongful-denial failed-write", amounts={"failed-write": {"requests.cpu": "1"}}
)
def refused_rollout(space):
    space.limit({"requests.cpu": "3"})
    space.create(pod("api", {"cpu": "1"}))
    yield
    space.create(pod("api", {"cpu": "1"}), 409)
    space.create(workload(replicas=2))
    space.wait_for_refusal()


@incident(
    "lasting stale-charge scope-transition",
    "bounded missed-charge scope-transition",
    "bounded over-admission scope-transition",
    version=OLDEST,
)
def given_a_deadline(space):
    space.limit({"limits.memory": "3Gi"}, "lasting", scopes=["NotTerminating"])
    space.limit({"limits.memory": "3Gi"}, "bounded", scopes=["Terminating"])
    yield
    space.create(pod("report", limits={"memory": "2Gi"}))
    space.patch("pods/report", {"spec": {"activeDeadlineSeconds": 600}})
    space.create(pod("second", limits={"memory": "2Gi"}, activeDeadlineSeconds=600))


@incident(
    "q stale-charge unreleased-delete",
    "q wrongful-denial unreleased-delete",
    amounts={"unreleased-delete": {"services.loadbalancers": "1", "requests.ephemeral-storage": "5G"}},
    version=OLDEST,
)
def stalled_controller(space):
    space.limit({"services.loadbalancers": "1", "requests.ephemeral-storage": "20G"})
    space.create(pod("runner", {"ephemeral-storage": "5G"}))
    yield
    space.create(service("edge", type="LoadBalancer"))
    space.delete("services/edge")
    space.delete("pods/runner")
    space.let_admission_catch_up()
    space.create(service("other", type="LoadBalancer"), 403)


@incident()
def lowered(space):
    space.limit({"requests.storage": "10Gi"})
    space.create(claim("data", "8Gi"))
    yield
    space.patch("resourcequotas/q", {"spec": {"hard": {"requests.storage": "5Gi"}}})
    eventually(lambda: space.get("resourcequotas/q")["status"]["hard"]["requests.storage"] == "5Gi")
    space.let_admission_catch_up()
    space.create(claim("logs", "1Gi"), 403)


@incident()
def really_full(space):
    space.limit({"requests.cpu": "2"})
    space.create(pod("api", {"cpu": "500m"}))
    yield
    space.create(workload(replicas=3))
    space.wait_for_refusal()


@incident()
def no_room_for_a_replica_set(space):
    space.limit({"count/replicasets.apps": "1"})
    space.create(workload(name="first", replicas=0))
    eventually(lambda: space.get("replicasets")["items"])
    yield
    space.create(workload(name="second", replicas=0))
    space.wait_for_refusal()


@incident()
def racing(space):
    def create_and_delete(number):
        if space.create(pod(f"burst-{number}", {"cpu": f"{100 + number}m"}), expect=None) == 201:
            space.delete(f"pods/burst-{number}")

    space.limit({"requests.cpu": "1", "pods": "6"})
    space.create(pod("first", {"cpu": "100m"}))
    yield
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(create_and_delete, range(60)))
    # A create that loses the race for the status can leave a true miscount, which one more delete clears.
    eventually(lambda: space.create(pod("last", {"cpu": "1m"}), expect=None) == 201)
    space.delete("pods/last")


@dataclass
class Recording:
    whole: Path
    cut: Path
    snapshot: Path
    taken_at: str


def record(version, folder):
    scripts = {name: one.script for name, one in INCIDENTS.items() if one.version == version}
    with ControlPlane(version) as plane, ThreadPoolExecutor(len(scripts)) as pool:
        running = [script(Space(plane, name)) for name, script in scripts.items()]
        list(pool.map(next, running))
        time.sleep(1.5)  # Creation times are floored, so the scene must be set a whole second before the cut.
        scene = len(plane.audit_log.read_bytes().splitlines())
        if version == OLDEST:
            plane.stop("kube-controller-manager")
        plane.new_namespace()
        list(pool.map(list, running))
        time.sleep(SETTLE + 2)
        plane.new_namespace()
        snapshot, taken_at = plane.kubectl("get", KINDS, "-A", "-o", "json", check=True), format_time(now())
        lines = [line for line in plane.audit_log.read_bytes().splitlines(keepends=True) if line.endswith(b"\n")]
    files = [folder / f"{version}-{name}" for name in ("whole.log", "cut.log", "snapshot.json")]
    for path, content in zip(files, (b"".join(lines), b"".join(lines[scene:]), snapshot.encode()), strict=True):
        path.write_bytes(content)
    return Recording(*files, taken_at)


@pytest.fixture(scope="module")
def found(tmp_path_factory):
    """The findings of each way of importing the recordings."""
    folder = tmp_path_factory.mktemp("incidents")
    with ThreadPoolExecutor() as pool:
        recordings = list(pool.map(record, (NEWEST, OLDEST), (folder, folder)))

    def findings_after(*inputs):
        db = folder / f"{'-'.join(inputs)}.db"
        for number, recording in enumerate(recordings):
            for name in inputs:
                dated = ["--at", recording.taken_at] * (name == "snapshot")
                flags = ["--db", db, "--cluster", f"lab-{number}", "--settle", f"{SETTLE}s", *dated]
                done = run_ledger("import", getattr(recording, name), *flags)
                assert done.exit_code == 0, done.stderr
        return run_ledger("findings", "--db", db, "-o", "json").json

    orders = [("whole",), ("whole", "snapshot"), ("cut",), ("cut", "snapshot"), ("snapshot", "cut")]
    return {order: findings_after(*order) for order in orders}


def told(findings, namespace):
    return sorted(f"{f['quota']} {f['kind']} {f['cause']}" for f in findings if f["namespace"] == namespace)


@pytest.mark.parametrize("name", INCIDENTS)
def test_each_incident_is_found_once(found, name):
    assert told(found["whole",], name) == INCIDENTS[name].findings
    assert told(found["whole", "snapshot"], name) == INCIDENTS[name].findings


@pytest.mark.parametrize("name", [name for name, one in INCIDENTS.items() if one.amounts])
def test_each_cause_holds_its_own_amount(found, name):
    miscounts = [f for f in found["whole",] if f["namespace"] == name and f["kind"].endswith("-charge")]
    differences = {f["cause"]: {key: one["difference"] for key, one in f["amounts"].items()} for f in miscounts}
    assert differences == INCIDENTS[name].amounts


def test_a_controllers_retries_are_one_denial_under_its_name(found):
    (denial,) = (f for f in found["whole",] if (f["namespace"], f["kind"]) == ("refused-rollout", "wrongful-denial"))
    assert denial["count"] > 1
    assert [subject.rpartition("-")[0] for subject in denial["subjects"]] == ["ReplicaSet/web"]


def test_no_other_namespace_has_a_finding(found):
    assert {f["namespace"] for findings in found.values() for f in findings} <= INCIDENTS.keys()


def test_a_log_that_begins_late_blames_nobody(found):
    assert found["cut",] == []


@pytest.mark.parametrize("name", INCIDENTS)
def test_a_snapshot_brings_the_late_logs_findings_out(found, name):
    assert told(found["cut", "snapshot"], name) == INCIDENTS[name].findings_when_cut


def test_the_snapshot_may_come_first(found):
    def without_positions(findings):
        return [finding | {"evidence": len(finding["evidence"])} for finding in findings]

    assert without_positions(found["snapshot", "cut"]) == without_positions(found["cut", "snapshot"]) != []
