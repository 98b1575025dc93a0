"""Who is behind a controller's writes, and what a refusal meant at its own moment, on a real control plane."""

import json
import time

import pytest

from ledger.journal.database import Database
from ledger.journal.observations import WATCHED
from ledger.recording.recorder import Recorder
from ledger.sources.audit import decode_event, observe_event
from ledger.times import format_time, now
from tests.support import eventually
from tests.support.control_plane import ControlPlane
from tests.support.objects import global_quota, manifest, pod, quota, workload
from tests.support.recordings import ask, succeed

SYSTEM = "system:serviceaccount:kube-system:"
ARN = "arn:aws:sts::111122223333:assumed-role/deploy/alice"
MERGE = {"content_type": "application/merge-patch+json"}


class Scene:
    def __init__(self, plane, name):
        self.plane, self.name = plane, name
        plane.must("POST", "/api/v1/namespaces", manifest("Namespace", name, labels={"tenant": "green"}))
        self.core, self.apps, self.batch = (
            f"/{api}/namespaces/{name}" for api in ("api/v1", "apis/apps/v1", "apis/batch/v1")
        )
        plane.must("POST", f"{self.core}/resourcequotas", quota({"requests.cpu": "4"}))
        self.wait_for("0")

    def wait_for(self, used):
        status = lambda: self.plane.must("GET", f"{self.core}/resourcequotas/q")["status"]  # noqa: E731
        eventually(lambda: status().get("used") == {"requests.cpu": used})

    def as_controller(self, name, method, path, body, **options):
        """The control plane runs no such controller, so the test writes as its service account would."""
        self.plane.call("POST", "/api/v1/namespaces/kube-system/serviceaccounts", manifest("ServiceAccount", name))
        config = self.plane.kubeconfig_for(token=self.plane.token_for("kube-system", name))
        verb = {"POST": "create", "PUT": "replace"}[method]
        self.plane.kubectl(f"--kubeconfig={config}", verb, "--raw", path, "-f", "-", stdin=json.dumps(body), check=True)


def scale_up_too_far(scene):
    must = scene.plane.must
    must("POST", f"{scene.apps}/deployments", workload(replicas=1), user="team-a-ci")
    scene.wait_for("1")
    must("POST", f"{scene.core}/pods", pod("debug", {"cpu": "500m"}))
    must("PATCH", f"{scene.apps}/deployments/web/scale", {"spec": {"replicas": 5}}, user="team-b-ci", **MERGE)
    must("PATCH", f"{scene.apps}/deployments/web", {"metadata": {"labels": {"seen": "yes"}}})
    scene.wait_for("3500m")
    eventually(lambda: "exceeded quota" in json.dumps(must("GET", f"{scene.core}/events")))


def autoscale(scene):
    scene.plane.must("POST", f"{scene.apps}/deployments", workload(replicas=1), user="team-a-ci")
    scene.wait_for("1")
    for name, target, user in (("web", "other", "admin"), ("scaler", "web", "team-b-ci")):
        spec = {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": target}, "maxReplicas": 3}
        path = f"/apis/autoscaling/v2/namespaces/{scene.name}/horizontalpodautoscalers"
        scene.plane.must("POST", path, manifest("HorizontalPodAutoscaler", name, spec, "autoscaling/v2"), user=user)
    scale = manifest("Scale", "web", {"replicas": 3}, "autoscaling/v1")
    scene.as_controller("horizontal-pod-autoscaler", "PUT", f"{scene.apps}/deployments/web/scale", scale)
    scene.wait_for("3")


def schedule(scene):
    cron_job = json.dumps(workload("CronJob", "nightly"))
    scene.plane.kubectl(
        "create", "-n", scene.name, "--as=bot", "--as-group=system:masters", "-f-", stdin=cron_job, check=True
    )
    uid = scene.plane.must("GET", f"{scene.batch}/cronjobs/nightly")["metadata"]["uid"]
    job = workload("Job", "nightly-1", cpu="2")
    owner = {"apiVersion": "batch/v1", "kind": "CronJob", "name": "nightly", "uid": uid, "controller": True}
    job["metadata"]["ownerReferences"] = [owner]
    scene.as_controller("cronjob-controller", "POST", f"{scene.batch}/jobs", job)
    scene.wait_for("2")


def refuse_then_free(scene):
    plane, pods = scene.plane, f"{scene.core}/pods"
    plane.must("POST", pods, pod("hog", {"cpu": "3"}))
    scene.wait_for("3")
    assert [plane.call("POST", pods, pod(name, {"cpu": "2"}))[0] for name in ("waiting", "lucky")] == [403, 403]
    plane.must("DELETE", f"{pods}/hog")
    scene.wait_for("0")
    eventually(lambda: plane.call("POST", pods, pod("lucky", {"cpu": "2"}))[0] == 201)


@pytest.fixture(scope="module")
def recorded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("workloads")
    with ControlPlane() as plane:
        for script in (scale_up_too_far, autoscale, schedule, refuse_then_free):
            script(Scene(plane, script.__name__.replace("_", "-")))
        plane.new_namespace()
        events = [json.loads(line) for line in plane.audit_log.read_text().split("\n")[:-1]]
        for event in events:
            if event["user"]["username"] == "team-b-ci":
                # What EKS adds to say who is behind a shared role.
                event["user"]["extra"] = {"arn": [ARN], "sessionName": ["alice"]}
        (folder / "audit.log").write_text("".join(json.dumps(event) + "\n" for event in events))
        succeed(folder / "l.db", "import", folder / "audit.log")
        yield folder, plane


@pytest.fixture
def explained(recorded):
    return lambda *args: ask(recorded[0] / "l.db", "explain", *args)[0]


def origins(told, subject):
    events = (event for event in told["events"] if event["subject"].startswith(subject) and event["origin"])
    return [(event["origin"]["actor"]["username"], event["origin"]["through"][-1]) for event in events]


def test_refused_pods_lead_back_to_whoever_scaled_their_deployment(ledger, recorded, explained):
    told = explained("-n", "scale-up-too-far")
    (refusal,) = told["refusals"]
    assert (refusal["subject"], refusal["judgement"]) == ("deployment/web", "full")
    assert refusal["actor"]["username"] == f"{SYSTEM}replicaset-controller"
    behind = refusal["origin"]["actor"]
    assert (behind["username"], behind["arn"], behind["session_name"]) == ("team-b-ci", ARN, "alice")
    holders = [(h["subject"], h["objects"], h["amounts"]["requests.cpu"]) for h in told["quotas"][0]["holders"]]
    assert holders == [("deployment/web", 3, "3"), ("pod/debug", 1, "500m")]
    changes = [event["action"] for event in told["events"] if event["subject"] == "deployment/web"]
    assert changes == ["created with replicas 1", "scaled from 1 to 5"]
    assert "team-b-ci (alice)" in ledger("explain", "-n", "scale-up-too-far", "--db", recorded[0] / "l.db").stdout


def test_a_deployments_story_posts_what_it_holds(explained):
    told = explained("-n", "scale-up-too-far", "deploy/web")
    assert sum(int(posting["amount"]) for event in told["events"] for posting in event["postings"]) == 3
    assert origins(told, "pod")[0] == ("team-a-ci", "deployment/web")
    assert set(origins(told, "pod")[1:]) == {("team-b-ci", "deployment/web")}
    assert "holds requests.cpu 3 of 4" in told["answer"]


def test_an_autoscalers_scale_leads_back_to_whoever_set_it_up(explained):
    told = explained("-n", "autoscale", "deployment.apps/web")
    assert origins(told, "deployment/web") == [("team-b-ci", "hpa/scaler")]
    assert origins(told, "pod")[-1] == ("team-b-ci", "hpa/scaler")


def test_a_jobs_pod_leads_back_through_its_cron_job(explained):
    (holder,) = explained("-n", "schedule")["quotas"][0]["holders"]
    assert (holder["subject"], holder["objects"]) == ("cronjob/nightly", 1)
    pods = [event for event in explained("-n", "schedule", "job/nightly-1")["events"] if event["postings"]]
    assert {tuple(event["origin"]["through"]) for event in pods} == {("job/nightly-1", "cronjob/nightly")}
    assert (holder["origin"]["actor"]["username"], holder["origin"]["actor"]["impersonated_user"]) == ("admin", "bot")
    assert "holds requests.cpu 2 of 4" in explained("-n", "schedule", "cj/nightly")["answer"]


def test_a_past_refusal_is_judged_by_the_count_at_its_own_moment(explained):
    waiting = explained("-n", "refuse-then-free", "pod/waiting")
    assert "really full: it asked for requests.cpu 2 with 3 of 4 in use" in waiting["answer"]
    assert waiting["advice"] == ["Retry pod/waiting: quota q has room for it now."]
    assert "it was admitted" in explained("-n", "refuse-then-free", "pod/lucky")["advice"][0]


def test_a_write_that_two_sources_saw_is_told_once(recorded, explained, tmp_path):
    log = recorded[0] / "audit.log"
    succeed(tmp_path / "l.db", "import", log)
    writes = [observe_event(decode_event(line)) for line in log.read_bytes().splitlines()]
    twins = [one for one in writes if getattr(one, "outcome", "") == "admitted" and one.metadata]
    for twin in twins:
        twin.type, twin.at, twin.received = WATCHED, twin.at + 1000, 0
        twin.source_id = twin.actor = twin.client = twin.subresource = twin.detail = ""
    with Database(str(tmp_path / "l.db")) as database, Recorder(database, "default").batch("watch", "twins") as batch:
        batch.record(twins)
    assert batch.added > 20
    for args in (["-n", "scale-up-too-far"], ["-n", "scale-up-too-far", "deploy/web"]):
        assert ask(tmp_path / "l.db", "explain", *args)[0]["events"] == explained(*args)["events"]


def test_a_quota_across_namespaces_shows_its_total_and_shares(explained, tmp_path):
    path = tmp_path / "green.json"
    path.write_text(json.dumps(global_quota({"requests.cpu": "10500m"}, {"matchLabels": {"tenant": "green"}})))
    told = explained("-n", "schedule", "--global-quota", path)
    assert "GlobalResourceQuota shared is full (requests.cpu 10500m of 10500m)" in told["answer"]
    assert [(holder["subject"], holder["amounts"]["requests.cpu"]) for holder in told["quotas"][0]["holders"]] == [
        ("namespace/scale-up-too-far", "3500m"),
        ("namespace/autoscale", "3"),
        ("namespace/refuse-then-free", "2"),
        ("namespace/schedule", "2"),
    ]
    own = explained("-n", "schedule", "job/nightly-1", "--global-quota", path)
    assert "requests.cpu 2 of 10500m in GlobalResourceQuota shared" in own["answer"]


def test_one_look_confirms_a_difference_and_a_snapshot_does_not(ledger, recorded, tmp_path):
    plane = recorded[1]
    scene = Scene(plane, "falsified")
    plane.must("PATCH", f"{scene.core}/resourcequotas/q/status", {"status": {"used": {"requests.cpu": "3"}}}, **MERGE)
    (tmp_path / "now.json").write_text(plane.kubectl("get", "ns,quota,pods", "-A", "-o", "json", check=True))
    (seen,) = ledger("explain", "-n", "falsified", "--snapshot", tmp_path / "now.json", "-o", "json").json
    assert "unconfirmed" in seen["answer"] and "--live" in seen["advice"][0] and "miscounted" not in seen["answer"]
    live = ["--live", "--kubeconfig", plane.kubeconfig, "--settle", "1s"]
    (confirmed,) = ledger("explain", "-n", "falsified", *live, "-o", "json").json
    assert "has miscounted quota q" in confirmed["answer"] and "requests.cpu too high by 3" in confirmed["answer"]
    assert ledger("explain", "-n", "falsified", *live, "--at", format_time(now())).exit_code == 2


def test_a_log_that_first_shows_a_quota_being_lowered_tells_of_that(recorded, tmp_path):
    plane = recorded[1]
    scene = Scene(plane, "lowered")
    plane.must("POST", f"{scene.core}/pods", pod("big", {"cpu": "3"}))
    time.sleep(1)  # A creation time is known only to the second.
    start = plane.audit_log.stat().st_size
    plane.must("PATCH", f"{scene.core}/resourcequotas/q", {"spec": {"hard": {"requests.cpu": "2500m"}}})
    (tmp_path / "now.json").write_text(plane.kubectl("get", "ns,quota,pods", "-A", "-o", "json", check=True))
    lines = plane.audit_log.read_bytes()[start:].split(b"\n")[:-1]
    (tmp_path / "late.log").write_bytes(b"\n".join(lines))
    succeed(tmp_path / "l.db", "import", tmp_path / "late.log")
    succeed(tmp_path / "l.db", "import", tmp_path / "now.json", "--at", "0s")
    (told,) = ask(tmp_path / "l.db", "explain", "-n", "lowered")
    assert "the limit was lowered from 4 to 2500m" in told["answer"] and "by admin" in told["answer"]


def test_pods_group_under_their_deployment_where_no_replica_set_was_listed(ledger, recorded, tmp_path):
    (tmp_path / "pods.json").write_text(recorded[1].kubectl("get", "quota,pods", "-n", "autoscale", "-o", "json"))
    (told,) = ledger("explain", "-n", "autoscale", "--snapshot", tmp_path / "pods.json", "-o", "json").json
    assert [(h["subject"], h["objects"]) for h in told["quotas"][0]["holders"]] == [("deployment/web", 3)]
