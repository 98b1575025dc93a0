"""For seeded rollouts on a real control plane, what `check` foresees is what then happens.

The stand-in for a kubelet is as slow as one can be: it ends or starts no pod until the controllers have done all that
they can, so every rollout reaches its peak.
"""

import json
import random
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger import Ledger
from ledger.quota.quantity import parse_quantity
from ledger.quota.workloads import pace_of, revision_of
from tests.support.cli import run_ledger
from tests.support.objects import manifest, pod, workload
from tests.support.scenes import Space

SEEDS = range(20)


class Rollout:
    def __init__(self, plane, seed):
        chance, self.space = random.Random(seed), Space(plane, f"rollout-{seed}")
        replicas, old = chance.randint(1, 5), chance.choice([200, 300])
        surge, unavailable = chance.choice([(1, 0), ("25%", "25%"), (0, 1), (2, 1), ("100%", 0), ("50%", "50%")])
        self.is_same = chance.random() < 0.15
        self.cpu = old if self.is_same else chance.choice([100, old, old, 400])
        # Otherwise old and new pods would race for the room, and either outcome could happen.
        self.replicas = replicas + chance.randint(0, 1) * (not unavailable and self.cpu >= old and not self.is_same)
        self.hard = max(replicas * old, self.replicas * self.cpu + chance.choice([-100, 0, 0, 100, 300, 600, 2000]))
        strategy = {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}
        self.old = self.manifest(replicas, old, strategy, 1)
        self.new = self.manifest(self.replicas, self.cpu, strategy, 1 if self.is_same else 2)

    def manifest(self, replicas, cpu, strategy, version):
        web = workload(cpu=f"{cpu}m", grace=600, replicas=replicas, strategy=strategy)
        web["spec"]["template"]["spec"]["nodeName"] = "slow"
        web["spec"]["template"]["spec"]["containers"][0]["image"] = f"registry.example/app:{version}"
        return web

    def start(self):
        self.space.limit({"requests.cpu": f"{self.hard}m"})
        self.space.create(self.old)
        self.space.until(lambda: len(self.pods()) == self.old["spec"]["replicas"])
        self.make_ready()
        self.space.until(lambda: self.space.get("deployments/web")["status"].get("readyReplicas") == len(self.pods()))

    def pods(self):
        return self.space.get("pods")["items"]

    def make_ready(self):
        starting = [one for one in self.pods() if one["status"]["phase"] == "Pending" and not is_ending(one)]
        for one in starting:
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            self.space.plane.call(
                "PATCH", self.space.path(f"pods/{one['metadata']['name']}/status"), {"status": status}
            )
        return bool(starting)

    def end_pods(self):
        ending = list(filter(is_ending, self.pods()))
        for one in ending:
            self.space.delete(f"pods/{one['metadata']['name']}?gracePeriodSeconds=0")
        if ending:
            self.space.until(lambda: parse_quantity(self.space.used()["requests.cpu"]).nanos == self.held() * 10**6)
            self.space.let_admission_catch_up()
        return bool(ending)

    def held(self):
        return sum(map(size, self.pods()))

    def controllers_rest(self):
        """The Deployment has scaled as far as it may, and each ReplicaSet has its pods or no room for another."""
        *old, new = sorted(self.space.get("replicasets")["items"], key=revision_of)
        pods = [one for one in self.pods() if not is_ending(one)]
        has = Counter(one["metadata"]["ownerReferences"][0]["name"] for one in pods)
        started = sum(one["status"]["phase"] == "Running" and is_of(one, new) for one in pods)
        pace, kept = pace_of("deployments.apps", self.new["spec"], self.replicas), sum(map(wants, old))
        for one in (*old, new):
            lacks = wants(one) - has[one["metadata"]["name"]]
            has_room = self.held() + size(one["spec"]["template"]) <= self.hard
            if lacks > 0 and has_room:
                self.space.patch(
                    f"replicasets/{one['metadata']['name']}", {"metadata": {"labels": {"try": str(random.random())}}}
                )
            if lacks < 0 or (lacks and (has_room or not self.was_refused())):
                return False
        is_scaled = wants(new) == min(self.replicas, self.replicas + pace.surge - kept)
        return bool(old) and is_scaled and kept <= pace.old_pods_kept(self.replicas, started)

    def was_refused(self):
        return any("exceeded quota" in event["message"] for event in self.space.get("events")["items"])

    def run(self):
        self.space.patch("deployments/web", self.new)
        web = self.space.get("deployments/web")
        if web["metadata"]["generation"] == 1:
            return "unchanged"
        while self.space.until(self.controllers_rest) and (self.end_pods() or self.make_ready()):
            pass
        images = [one["spec"]["containers"][0]["image"] for one in self.pods()]
        if images == ["registry.example/app:2"] * self.replicas:
            return "slow" if self.was_refused() else "fits"
        self.space.create(pod("one-more", {"cpu": f"{self.cpu}m"}), 403, "?dryRun=All")
        return "stuck" if self.replicas * self.cpu <= self.hard else "refused"


def is_ending(one):
    return "deletionTimestamp" in one["metadata"]


def is_of(one, replica_set):
    return one["metadata"]["ownerReferences"][0]["uid"] == replica_set["metadata"]["uid"]


def wants(replica_set):
    return replica_set["spec"]["replicas"]


def size(one):
    return parse_quantity(one["spec"]["containers"][0]["resources"]["requests"]["cpu"]).nanos // 10**6


def test_the_outlook_is_what_then_happens(control_plane, tmp_path):
    rollouts = [Rollout(control_plane, seed) for seed in SEEDS]
    with ThreadPoolExecutor(len(rollouts)) as pool:
        list(pool.map(Rollout.start, rollouts))
        releases = [one.new | {"metadata": {"name": "web", "namespace": one.space.name}} for one in rollouts]
        (tmp_path / "all.json").write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": releases}))
        live = ["--live", "--kubeconfig", control_plane.kubeconfig, "-f", tmp_path / "all.json", "-o", "json"]
        foreseen, lenient = run_ledger("check", *live).json, run_ledger("check", *live, "--fail-on", "stuck").json
        happened = list(pool.map(Rollout.run, rollouts))
    assert [row["outlook"] for row in foreseen] == [row["outlook"] for row in lenient] == happened
    assert set(happened) == {"fits", "unchanged", "slow", "stuck", "refused"}
    assert [row["allowed"] for row in foreseen] == [one in ("fits", "unchanged") for one in happened]
    assert [row["allowed"] for row in lenient] == [one not in ("stuck", "refused") for one in happened]
    books = Ledger.live(kubeconfig=control_plane.kubeconfig, settle="0s")
    for rollout, outcome in zip(rollouts, happened, strict=True):
        blocked = books.explain(namespace=rollout.space.name)[0].blocked
        deadlocked = [bool(one.rollout and one.rollout.deadlocked) for one in blocked]
        assert deadlocked == {"stuck": [True], "refused": [False]}.get(outcome, [])


@pytest.mark.parametrize("command", ["check", "explain"])
def test_a_mistyped_namespace_is_an_error(control_plane, tmp_path, command):
    (tmp_path / "web.json").write_text(json.dumps(workload()))
    files = ["-f", tmp_path / "web.json"] * (command == "check")
    done = run_ledger(command, "--live", "--kubeconfig", control_plane.kubeconfig, "-n", "no-such", *files)
    assert (done.exit_code, done.stdout, "no-such" in done.stderr) == (2, "", True)


def test_a_namespace_that_the_manifests_create_is_no_error(control_plane):
    manifests = "\n---\n".join(map(json.dumps, [manifest("Namespace", "not-yet"), workload()]))
    live = ["--live", "--kubeconfig", control_plane.kubeconfig]
    assert run_ledger("check", *live, "-n", "not-yet", "-f", "-", stdin=manifests).exit_code == 0
