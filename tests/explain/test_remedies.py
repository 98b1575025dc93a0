"""Each piece of advice is carried out on a real control plane, which then shows the problem gone.

A scene sets its problem up, gets its explanation from `yield`, and does as that says. The remedies that need a stalled
controller are in `test_stalled_controller.py`, and those that need an old version or a race in `slow_remedies.py`.
"""

import json
import re
import subprocess
import time
from string import Template

import pytest

from ledger import Ledger
from ledger.explain.words.refusals import nudge
from ledger.judge.causes import RECOUNT
from ledger.times import MINUTE, format_time, now
from tests.support import injector
from tests.support.cli import run_ledger, start_ledger
from tests.support.control_plane import CONTROLLERS, ControlPlane
from tests.support.kubelet import NAME as NODE
from tests.support.kubelet import StandInKubelet, placed
from tests.support.objects import claim, limit_range, manifest, new_release, pod, quota, workload
from tests.support.scenes import advice_with, explained, play

SCENES = []
# For these a listing shows as much as the log does.
SEEN_LIVE = []


def scene(script):
    SCENES.append(script)
    return script


def also_live(script):
    SEEN_LIVE.append(script.__name__.replace("_", "-"))
    return scene(script)


def ready(space, tail):
    return space.get(tail)["status"].get("readyReplicas", 0)


def is_rolled_out(space, replicas):
    web = space.get("deployments/web")
    counts = [web["status"].get(name) for name in ("replicas", "updatedReplicas", "readyReplicas")]
    return web["status"].get("observedGeneration") == web["metadata"]["generation"] and counts == [replicas] * 3


def release(space, image):
    space.patch(
        "deployments/web", {"spec": {"template": {"spec": {"containers": [{"name": "app", "image": image}]}}}}, None
    )


def retry(space, told):
    for blocked in told.blocked:
        space.paste(nudge(told, blocked.controller))


def requests(space, verb, code, *resources):
    """How many the audit log has."""
    lines = space.plane.audit_log.read_text().split("\n")[:-1]
    events = (json.loads(line) for line in lines if f'"namespace":"{space.name}"' in line and f'"code":{code}' in line)
    return sum(event["verb"] == verb and event["objectRef"]["resource"] in resources for event in events)


def run_then_limit(space, stateful_set, hard):
    """A StatefulSet's controller repeats a create when its cache lags, and a quota would charge or refuse that too."""
    space.create(placed(stateful_set))
    space.until(lambda: ready(space, "statefulsets/pg") == stateful_set["spec"].get("replicas", 1))
    space.limit(hard)


def recount_if_charged_twice(space):
    """What `explain` advises after such a repeated create."""
    if requests(space, "create", 409, "pods", "persistentvolumeclaims"):
        space.paste(Template(RECOUNT).substitute(namespace=space.name, quota="q"))


def ask_again(space):
    """Kubernetes may miscount the pods that rush in after a quota's edit. Recount and retry as then advised."""
    told = explained(space.plane, [space.name], space.plane.dir / f"{space.name}.db")[space.name]
    for advice in told.advice:
        if "ledger/retry" in advice or ("force a recount" in advice and " ended at " not in advice):
            space.paste(advice)


def blocked(told):
    return [(one.subject, one.existing, one.desired, {k: str(v) for k, v in one.needs.items()}) for one in told.blocked]


def finish(space, name, phase="Succeeded", **spec):
    space.create(pod(name, **spec))
    if not spec.get("nodeName"):
        space.patch(f"pods/{name}/status", {"status": {"phase": phase}})
    space.until(lambda: space.get(f"pods/{name}")["status"]["phase"] == phase)


@scene
def recount(space):
    space.limit({"requests.storage": "9Gi"})
    space.create(claim("first", "3Gi"))
    for _ in range(2):
        space.create(claim("first", "3Gi"), 409)
    space.let_admission_catch_up()
    space.create(claim("second", "3Gi"), 403)
    before = space.get("resourcequotas/q")
    told = yield
    assert space.used() == {"requests.storage": "9Gi"}
    space.paste(advice_with(told, "force a recount"))
    space.until(lambda: space.used() == {"requests.storage": "3Gi"})
    space.until(lambda: space.get("resourcequotas/q")["status"]["hard"] == before["status"]["hard"])
    after = space.get("resourcequotas/q")
    assert (after["spec"], after["metadata"].get("annotations")) == (before["spec"], None)
    space.get_admitted(claim("second", "3Gi"))


@scene
def stuck_pod(space):
    space.limit({"pods": "1"})
    space.create(pod("stuck", nodeName="unreachable", terminationGracePeriodSeconds=2))
    space.delete("pods/stuck")
    time.sleep(2.5)
    space.create(pod("next"), 403)
    told = yield
    flags = re.search(r"deleting it with (--\S+ --\S+)", advice_with(told, "unreachable node"))[1]
    space.shell(f"kubectl -n {space.name} delete pod/stuck {flags}")
    space.get_admitted(pod("next"))


@also_live
def scaled_out(space):
    space.limit({"pods": "2", "requests.cpu": "1"})
    space.limit({"count/pods": "5"}, "objects")
    space.create(placed(workload(cpu="250m", replicas=6)))
    space.create(placed(workload(name="api", cpu="100m", replicas=0)))
    space.wait_for_refusal()
    space.patch("deployments/api/scale", {"spec": {"replicas": 2}})
    told = yield
    assert blocked(told) == [
        ("deployment/web", 2, 6, {"count/pods": "6", "pods": "6", "requests.cpu": "1500m"}),
        ("deployment/api", 0, 2, {"pods": "4"}),
    ]
    space.raise_limits(told)
    retry(space, told)

    def fits_exactly():
        return (ready(space, "deployments/web"), ready(space, "deployments/api")) == (6, 2) and all(
            space.used(name) == space.get(f"resourcequotas/{name}")["spec"]["hard"] for name in ("q", "objects")
        )

    space.until(lambda: fits_exactly() or ask_again(space))


@also_live
def refused_claim(space):
    database = workload("StatefulSet", "pg", replicas=1, volumeClaimTemplates=[claim("data", "10Gi")])
    run_then_limit(space, database, {"requests.storage": "15Gi", "pods": "2"})
    space.patch("statefulsets/pg/scale", {"spec": {"replicas": 3}})
    space.wait_for_refusal()
    told = yield
    assert blocked(told) == [("statefulset/pg", 1, 3, {"pods": "3", "requests.storage": "30Gi"})]
    assert "delete" not in " ".join(told.advice)
    space.raise_limits(told)
    retry(space, told)
    space.until(lambda: ready(space, "statefulsets/pg") == 3 or recount_if_charged_twice(space))
    assert requests(space, "patch", 200, "statefulsets") == 2  # The scaling, and one retry.


@also_live
def refused_job(space):
    space.limit({"requests.cpu": "2"})
    space.create(workload("Job", "batch", parallelism=3, completions=5))
    space.wait_for_refusal()
    told = yield
    assert blocked(told) == [("job/batch", 2, 3, {"requests.cpu": "3"})]
    space.raise_limits(told)
    retry(space, told)
    space.until(lambda: len(space.names("pods")) == 3)


@also_live
def refused_daemon(space):
    space.limit({"requests.cpu": "500m"})
    daemon = workload("DaemonSet", "agent")
    daemon["spec"]["template"]["spec"]["tolerations"] = [{"operator": "Exists"}]
    space.create(daemon)
    space.wait_for_refusal()
    told = yield
    assert blocked(told) == [("daemonset/agent", 0, 1, {"requests.cpu": "1"})]
    space.raise_limits(told)
    retry(space, told)
    space.until(lambda: space.names("pods"))


def deadlock(space):
    space.limit({"requests.cpu": "3"})
    space.create(
        first := placed(workload(replicas=3, strategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}}))
    )
    space.until(lambda: is_rolled_out(space, 3))
    release(space, "registry.example/app:2")
    space.wait_for_refusal()
    return first


def see_rollout_through(space, told):
    """After each old pod, the controller's pause is as long as all its pauses before."""
    space.until(lambda: is_rolled_out(space, 3) or retry(space, told))


@also_live
def deadlock_gives_way(space):
    deadlock(space)
    told = yield
    assert "deadlocked" in told.answer and not is_rolled_out(space, 3)
    space.paste(advice_with(told, "maxUnavailable 1"))
    see_rollout_through(space, told)


@scene
def deadlock_gets_room(space):
    deadlock(space)
    told = yield
    assert blocked(told) == [("deployment/web", 0, 3, {"requests.cpu": "4"})]
    space.raise_limits(told)
    see_rollout_through(space, told)


@scene
def long_pause(space):
    """Left to itself, a controller that has failed for this long would pause for minutes within five more tries."""
    space.limit({"pods": "0"})
    space.create(workload(replicas=1))
    space.wait_for_refusal()
    told = yield
    for _ in range(5):
        time.sleep(1)  # The annotation's value is the time in seconds.
        before = requests(space, "create", 403, "pods")
        retry(space, told)
        space.until(lambda before=before: requests(space, "create", 403, "pods") > before)


@also_live
def finished_pods(space):
    space.limit({"count/pods": "3"})
    space.create(pod("running"))
    finish(space, "passed")
    finish(space, "failed", "Failed")
    space.create(pod("next"), 403)
    told = yield
    space.paste(advice_with(told, "delete the finished pods"))
    assert space.names("pods") == ["running"]
    space.get_admitted(pod("next"))
    finish(space, "again")
    space.patch("resourcequotas/q", {"spec": {"hard": {"count/pods": None, "pods": "3"}}})
    space.get_admitted(pod("third"))


@also_live
def finished_jobs(space):
    space.limit({"count/jobs.batch": "2"})
    space.create(workload("Job", "unfinished"))
    space.create(placed(workload("Job", "done")))
    space.until(lambda: space.get("jobs/done")["status"].get("completionTime"))
    space.create(workload("Job", "next"), 403)
    told = yield
    space.paste(advice_with(told, "finished Job"))
    assert space.names("jobs") == ["unfinished"]
    space.get_admitted(workload("Job", "next"))


@also_live
def job_history(space):
    space.limit({"count/jobs.batch": "2"})
    space.create(placed(workload("CronJob", "sync", suspend=True)))
    for name in ("first", "second"):
        space.shell(f"kubectl -n {space.name} create job {name} --from=cronjob/sync")
        space.until(lambda name=name: space.get(f"jobs/{name}")["status"].get("completionTime"))
    # A run that it has missed is made up at once.
    space.patch("cronjobs/sync/status", {"status": {"lastScheduleTime": format_time(now() - 90 * MINUTE)}})
    space.patch("cronjobs/sync", {"spec": {"suspend": False}})
    space.wait_for_refusal()
    told = yield
    assert "never run again" in told.answer
    space.paste(advice_with(told, "keep fewer"))
    space.until(lambda: any(name.startswith("sync-") for name in space.names("jobs")) or retry(space, told))


@also_live
def old_releases(space):
    space.limit({"count/replicasets.apps": "2"})
    space.create(placed(workload(replicas=1)))
    for version in (2, 3):
        space.until(lambda: is_rolled_out(space, 1) and len(space.names("pods")) == 1)
        time.sleep(1)
        release(space, f"registry.example/app:{version}")
    space.wait_for_refusal()
    running = space.names("pods")
    told = yield
    assert blocked(told) == [("deployment/web", 0, 1, {"count/replicasets.apps": "3"})]
    space.paste(advice_with(told, "ReplicaSet"))
    assert running[0].rpartition("-")[0] in space.names("replicasets")
    space.until(lambda: is_rolled_out(space, 1) or retry(space, told))


@also_live
def held_claims(space):
    space.limit({"persistentvolumeclaims": "2"})
    for name in ("work", "database"):
        space.create(claim(name))
    volumes = {name: [{"name": "v", "persistentVolumeClaim": {"claimName": name}}] for name in ("work", "database")}
    finish(space, "task", nodeName=NODE, restartPolicy="Never", volumes=volumes["work"])
    space.create(pod("postgres", nodeName=NODE, volumes=volumes["database"]))
    for name in volumes:
        space.delete(f"persistentvolumeclaims/{name}")
    space.create(claim("next"), 403)
    told = yield
    space.paste(advice_with(told, "finished pods"))
    assert space.names("pods") == ["postgres"]
    space.get_admitted(claim("next"))


def fill_with_revisions(space):
    space.limit({"count/secrets": "5"})
    space.create(manifest("Secret", "database-login"))
    (chart := space.plane.dir / space.name).mkdir()
    (chart / "Chart.yaml").write_text(json.dumps({"apiVersion": "v2", "name": "site", "version": "1.0.0"}))
    upgrade = f"helm upgrade --install -n {space.name} site {chart}"
    space.shell(f"for _ in 1 2 3 4; do {upgrade}; done")
    assert "exceeded quota" in space.shell(upgrade, check=False)
    return upgrade


@also_live
def helm_keeps_fewer(space):
    upgrade = fill_with_revisions(space)
    told = yield
    flag = re.search(r"--history-max [0-9]+", advice_with(told, "helm upgrade"))[0]
    space.until(lambda: "deployed" in space.shell(f"{upgrade} {flag}", check=False))
    assert "database-login" in space.names("secrets")


@scene
def helm_drops_history(space):
    upgrade = fill_with_revisions(space)
    told = yield
    space.paste(advice_with(told, "superseded"))
    assert space.names("secrets") == ["database-login", "sh.helm.release.v1.site.v4"]
    space.until(lambda: "deployed" in space.shell(upgrade, check=False))


@scene
def already_there(space):
    space.limit({"requests.storage": "1Gi"})
    space.create(claim("home"))
    space.create(claim("home"), 403)
    told = yield
    assert advice_with(told, "get or apply pvc/home") == told.advice[0] == told.advice[-1]
    space.shell(f"echo '{json.dumps(claim('home'))}' | kubectl -n {space.name} apply -f -")


@scene
def too_large(space):
    space.limit({"requests.cpu": "1"})
    space.create(pod("big", {"cpu": "2"}), 403)
    told = yield
    advice_with(told, "ask for less requests.cpu")
    space.create(pod("big", {"cpu": "1"}))


@scene
def out_of_range(space):
    space.create(limit_range(max={"cpu": "700m"}))
    space.until(lambda: space.create(pod("big", limits={"cpu": "2"}), None, "?dryRun=All") == 403)
    space.create(pod("big", limits={"cpu": "2"}), 403)
    told = yield
    largest = re.search(r"cpu +- +(\S+)", space.paste(advice_with(told, "within the bounds")))[1]
    space.create(pod("big", limits={"cpu": largest}))


@scene
def unsized(space):
    space.limit({"requests.cpu": "1"})
    space.create(pod("bare"), 403)
    told = yield
    advice_with(told, "every container of pod/bare")
    space.create(pod("bare", {"cpu": "100m"}))


def inject_unsized(space):
    space.limit({"requests.cpu": "4"})
    space.create(workload(replicas=2))
    space.wait_for_refusal("must specify")


@also_live
def injected_gets_defaults(space):
    inject_unsized(space)
    told = yield
    assert f"Container proxy is not in deployment/web: webhook {injector.NAME} added it" in told.answer
    advice_with(told, "LimitRange with defaults")
    space.create(limit_range(defaultRequest={"cpu": "10m"}))
    space.until(lambda: len(space.names("pods")) == 2 or retry(space, told))


@scene
def injected_gets_sizes(space):
    inject_unsized(space)
    space.patch("resourcequotas/q", {"spec": {"hard": {"requests.cpu": "8"}}})
    told = yield
    advice_with(told, f"of proxy in the settings of webhook {injector.NAME}")
    injector.REQUESTS[space.name] = {"cpu": "10m"}
    space.until(lambda: len(space.names("pods")) == 2 or retry(space, told))


@also_live
def injected_takes_room(space):
    injector.REQUESTS[space.name] = {"cpu": "500m"}
    space.limit({"requests.cpu": "3"})
    space.create(workload(replicas=3))
    space.wait_for_refusal()
    told = yield
    assert blocked(told) == [("deployment/web", 2, 3, {"requests.cpu": "4500m"})] and "carries proxy" in told.answer
    space.raise_limits(told)
    space.until(lambda: len(space.names("pods")) == 3 or retry(space, told))


@also_live
def uncovered(space):
    space.create(placed(workload(replicas=1), priorityClassName="system-cluster-critical"))
    space.wait_for_refusal("insufficient quota")
    told = yield
    selector = json.loads(advice_with(told, "scopeSelector").partition("scopeSelector: ")[2])
    space.create(quota({"pods": "5"}, scopeSelector=selector))
    space.until(lambda: space.names("pods") or retry(space, told))


@scene
def paused(space):
    deadlock(space)
    space.patch("deployments/web", {"spec": {"paused": True}})
    told = yield
    assert blocked(told) == [("deployment/web", 0, 3, {"requests.cpu": "4"})]
    space.paste(advice_with(told, "resumed"))
    space.raise_limits(told)
    see_rollout_through(space, told)


@scene
def rolled_back(space):
    first = deadlock(space)
    yield
    flags = ["--live", "--kubeconfig", space.plane.kubeconfig, "-n", space.name, "-f", "-", "-o", "json"]
    for wanted, outlook in ((new_release(first), "stuck"), (first, "fits")):
        checking = start_ledger("check", *flags, stdin=subprocess.PIPE)
        assert json.loads(checking.communicate(json.dumps(wanted))[0])[0]["outlook"] == outlook
    space.patch("deployments/web", first)
    space.until(lambda: is_rolled_out(space, 3))


@also_live
def larger_stateful_pods(space):
    run_then_limit(space, workload("StatefulSet", "pg", replicas=3), {"requests.cpu": "3"})
    space.patch("statefulsets/pg", placed(workload("StatefulSet", "pg", cpu="2", replicas=3)))
    space.until(lambda: any("used: requests.cpu=2" in event["message"] for event in space.get("events")["items"]))
    told = yield
    assert blocked(told) == [("statefulset/pg", 0, 3, {"requests.cpu": "6"})]
    space.raise_limits(told)
    space.until(lambda: space.used() == {"requests.cpu": "6"} or retry(space, told))


@also_live
def never_ready(space):
    space.limit({"pods": "3"})
    space.create(placed(workload(replicas=2, strategy={"rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}})))
    space.until(lambda: is_rolled_out(space, 2))
    space.create(pod("in-the-way"))
    space.patch("deployments/web", {"spec": {"template": {"spec": {"nodeName": "down"}}}})
    space.wait_for_refusal()
    space.delete("pods/in-the-way")
    space.until(lambda: sum(name.startswith("web-") for name in space.names("pods")) == 3)
    told = yield
    assert told.advice == ("No quota is in the way of deployment/web now.",)


@also_live
def many_completions(space):
    space.limit({"count/pods": "2"})
    space.create(placed(workload("Job", "batch", completions=5)))
    space.wait_for_refusal()
    told = yield
    assert blocked(told) == [("job/batch", 0, 1, {"count/pods": "5"})]
    space.raise_limits(told)
    retry(space, told)
    space.until(lambda: space.get("jobs/batch")["status"].get("completionTime"))


@also_live
def out_of_time(space):
    space.limit({"pods": "0"})
    space.create(workload("Job", "batch", activeDeadlineSeconds=2))
    space.until(lambda: space.get("jobs/batch")["status"].get("conditions"))
    told = yield
    assert "job/batch has failed" in told.answer and advice_with(told, "Run job/batch again")
    space.raise_limits(told)
    space.create(workload("Job", "again"))
    space.until(lambda: space.names("pods"))


@also_live
def scratch_volumes(space):
    space.limit({"requests.storage": "3Gi"})
    volume = {"name": "scratch", "ephemeral": {"volumeClaimTemplate": {"spec": claim(size="2Gi")["spec"]}}}
    space.create(placed(workload(replicas=3), volumes=[volume]))
    space.wait_for_refusal()
    told = yield
    assert blocked(told) == [("deployment/web", 1, 3, {"requests.storage": "6Gi"})]
    space.raise_limits(told)
    space.until(lambda: len(space.names("persistentvolumeclaims")) == 3)


@scene
def two_full_quotas(space):
    space.limit({"pods": "1"})
    space.limit({"requests.cpu": "1"}, "z")
    space.create(pod("first", {"cpu": "1"}))
    space.let_admission_catch_up()
    space.create(pod("second", {"cpu": "1"}), 403)
    space.raise_limits((yield))
    space.get_admitted(pod("second", {"cpu": "1"}))


@scene
def not_the_stateful_sets_claim(space):
    run_then_limit(space, workload("StatefulSet", "pg", volumeClaimTemplates=[claim()]), {"requests.storage": "1Gi"})
    space.create(claim("data-pg-7"), 403)
    told = yield
    assert "statefulset" not in told.answer
    space.raise_limits(told)
    space.get_admitted(claim("data-pg-7"))


@scene
def helm_drops_failures(space):
    upgrade = fill_with_revisions(space)
    for version, status in ((1, "deployed"), (2, "failed"), (3, "failed"), (4, "failed")):
        space.patch(f"secrets/sh.helm.release.v1.site.v{version}", {"metadata": {"labels": {"status": status}}})
    told = yield
    space.paste(advice_with(told, "superseded and failed"))
    assert [name[-2:] for name in space.names("secrets")] == ["in", "v1", "v4"]
    space.until(lambda: "deployed" in space.shell(upgrade, check=False))


@pytest.fixture(scope="module")
def played(tmp_path_factory):
    folder = tmp_path_factory.mktemp("remedies")
    scope = {"scopeName": "PriorityClass", "operator": "In", "values": ["system-cluster-critical"]}
    kind = {"apiVersion": "apiserver.config.k8s.io/v1"}
    limited = {"kind": "ResourceQuotaConfiguration", "limitedResources": [{"resource": "pods", "matchScopes": [scope]}]}
    plugins = [{"name": "ResourceQuota", "configuration": kind | limited}]
    (folder / "admission.json").write_text(json.dumps(kind | {"kind": "AdmissionConfiguration", "plugins": plugins}))
    flags = [f"--admission-control-config-file={folder}/admission.json"]
    meshed = ["injected-gets-defaults", "injected-gets-sizes", "injected-takes-room"]
    looks = {}

    def look(told):
        books = Ledger.live(kubeconfig=plane.kubeconfig, settle="0s")
        for name in set(SEEN_LIVE) & told.keys():
            screen = run_ledger("explain", "--live", "--settle=0s", "--kubeconfig", plane.kubeconfig, "-n", name).stdout
            looks[name] = told[name], books.explain(namespace=name)[0], screen

    with (
        ControlPlane(
            api_flags=flags, controllers=f"{CONTROLLERS},statefulset,daemonset,cronjob,ephemeral-volume"
        ) as plane,
        StandInKubelet(plane),
        injector.injecting(plane, meshed),
    ):
        return play(plane, SCENES, folder, look), looks


@pytest.mark.parametrize("name", [script.__name__.replace("_", "-") for script in SCENES])
def test_the_advice_ends_the_problem(played, name):
    played[0][name].result()


@pytest.mark.parametrize("name", SEEN_LIVE)
def test_a_live_look_gives_the_same_help(played, name):
    logged, live, screen = played[1][name]

    def commands(told):
        found = {command for advice in told.advice for command in re.findall("`([^`]+)`", advice)}
        return {re.sub(r" --kubeconfig \S+", "", command) for command in found if "ledger/retry" not in command}

    assert (blocked(live), commands(live)) == (blocked(logged), commands(logged))
    assert "can't tell" not in screen
    assert not live.blocked or max(one.count for one in live.refusals) > 1
