"""Both kinds on one real API server, with a tenant for each thing that can go wrong, in a log and under a watch."""

import json
import os
import random
import re
import subprocess
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from tests.live.cluster import CANARY, Namespace, logged, pod, rows, shipped_kubeconfig, watching
from tests.shared.controllers import PATHS, USERS, Controllers, define, shares_of, total_of
from tests.shared.tenant import CAPSULE, OPENSHIFT, PART
from tests.support import eventually, objects
from tests.support.cli import run_ledger
from tests.support.control_plane import ControlPlane
from tests.support.recordings import ask, report_of, succeed

SETTLE = 10
KINDS = (OPENSHIFT, CAPSULE)
both = pytest.mark.parametrize("kind", KINDS)


class Tenant:
    """Two namespaces with one pod each, under a limit of three unless another is given."""

    def __init__(self, controllers, kind, purpose, limit=3):
        self.controllers, self.plane, self.name = controllers, controllers.plane, f"{kind}-{purpose}"
        self.a, self.b = Namespace(self.plane), Namespace(self.plane)
        for namespace in (self.a, self.b):
            namespace.add_pod("first")
            self.label(namespace, self.name)
        hard, selector = {"pods": str(limit)}, {"matchLabels": {"tenant": self.name}}
        make = objects.cluster_quota if kind == OPENSHIFT else objects.global_quota
        self.plane.must("POST", PATHS[kind], make(hard, selector, name=self.name))
        self.wait_for(2)

    def label(self, namespace, tenant):
        metadata = {"labels": {"tenant": tenant}, "annotations": {"notes": CANARY}}
        self.plane.must("PATCH", namespace.path, {"metadata": metadata})

    def wait_for(self, total):
        eventually(lambda: total_of(self.controllers.quota(self.name)) == total, pause=0.3)

    def try_pod(self, namespace, name):
        return self.plane.call("POST", f"{namespace.path}/pods", pod(name))

    def healthy(self):
        draw, names = random.Random(1), []
        for number in range(40):
            if names and draw.random() < 0.45:
                self.plane.must("DELETE", names.pop(draw.randrange(len(names))))
            elif self.try_pod(namespace := draw.choice([self.a, self.b]), f"web-{number}")[0] == 201:
                names.append(f"{namespace.path}/pods/web-{number}")
            time.sleep(0.15)
        # A last delete has each share counted once more, as the controller's own resync would within minutes.
        for namespace in (self.a, self.b):
            time.sleep(1)
            self.plane.must("DELETE", f"{namespace.path}/pods/first")

    def left(self):
        self.controllers.deaf.add(self.name)
        time.sleep(1)
        self.label(self.b, None)

    def deleted(self):
        self.controllers.stalled.add(self.name)
        time.sleep(1)
        self.plane.must("DELETE", self.b.path)
        eventually(lambda: self.plane.call("GET", self.b.path)[0] == 404, pause=0.3)

    def drift(self):
        time.sleep(1)
        obj = self.controllers.quota(self.name)
        assert self.controllers.write_status(obj, shares_of(obj), 3)
        assert self.try_pod(self.a, "web")[0] == 403

    def stalled(self):
        self.controllers.stalled.add(self.name)
        time.sleep(1)
        self.plane.must("DELETE", f"{self.a.path}/pods/first")

    def failed(self):
        time.sleep(1)
        self.a.fail_a_write("first")

    def race(self):
        for namespace in (self.a, self.b) * self.name.startswith(CAPSULE):
            eventually(
                lambda n=namespace: (
                    self.plane.must("GET", f"{n.path}/resourcequotas/{PART}")["status"]["hard"] == {"pods": "2"}
                )
            )
        self.controllers.racing[self.name] = threading.Barrier(2)
        with ThreadPoolExecutor(2) as pool:
            assert [code for code, _ in pool.map(self.try_pod, (self.a, self.b), "xy")] == [201, 201]
        self.wait_for(4)

    def joined(self):
        self.joiner = Namespace(self.plane)
        for name in "xyz":
            self.joiner.add_pod(name)
        self.label(self.joiner, self.name)
        self.wait_for(5)
        assert self.try_pod(self.a, "web")[0] == 403


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, purposes = (
        tmp_path_factory.mktemp("shared"),
        ["healthy", "left", "deleted", "drift", "stalled", "failed", "race", "joined"],
    )
    log, watched = folder / "log.db", folder / "watched.db"
    with ControlPlane(users=USERS) as plane, Controllers(plane).running() as controllers:
        flags = ("--db", watched, "--kubeconfig", shipped_kubeconfig(plane))
        with watching(folder / "watch.log", *flags), ThreadPoolExecutor(16) as pool:
            eventually(lambda: any(line["message"] == "recording" for line in logged(folder / "watch.log")))
            places = [(kind, purpose) for kind in KINDS for purpose in purposes]
            made = pool.map(lambda place: Tenant(controllers, *place, limit=99 if "healthy" in place else 3), places)
            tenants = dict(zip(places, made, strict=True))
            list(pool.map(lambda place: getattr(tenants[place], place[1])(), places))

            def record():
                time.sleep(SETTLE + 1)
                plane.new_namespace()
                succeed(log, "import", plane.audit_log)

            record()
            yield SimpleNamespace(
                plane=plane, controllers=controllers, tenants=tenants, log=log, watched=watched, record=record
            )


def found(findings, tenant):
    names = {None: None, tenant.a.name: "a", tenant.b.name: "b"}
    own = (one for one in findings if tenant.name in (one["quota"], one["part_of"]))
    return [(names[one["namespace"]], one["kind"], one["cause"] + "?" * (not one["confirmed"])) for one in own]


def expected(*, with_requests):
    """A watch shows no request. Capsule's share of a failed write is Kubernetes' own count of the generated quota."""
    return {
        "healthy": [],
        "joined": [],
        "left": [("b", "stale-charge", "orphaned-share")],
        "deleted": [("b", "stale-charge", "orphaned-share")],
        "drift": [(None, "stale-charge", "total-drift"), *[("a", "wrongful-denial", "total-drift")] * with_requests],
        "stalled": [("a", "stale-charge", "unreleased-delete")],
        "failed": [("a", "double-charge", "failed-write" if with_requests else "unknown")],
        "race": [(None, "over-admission", "concurrent-admission")],
    }


@both
def test_each_miscount_is_found_once_in_the_log_and_health_gives_none(world, kind):
    findings, wanted = ask(world.log, "findings"), expected(with_requests=True)
    assert {purpose: found(findings, world.tenants[kind, purpose]) for purpose in wanted} == wanted


@both
def test_a_watch_under_the_shipped_role_finds_them_too(world, kind):
    def agree():
        findings, wanted = ask(world.watched, "findings"), expected(with_requests=False)
        assert {purpose: found(findings, world.tenants[kind, purpose]) for purpose in wanted} == wanted
        return True

    eventually(agree, timeout=20, pause=1)


def test_a_live_look_at_one_namespace_counts_the_whole_tenant_and_confirms_what_lasts(world):
    tenant, flags = world.tenants[OPENSHIFT, "drift"], ("--live", "--kubeconfig", world.plane.kubeconfig)
    usage = rows("usage", "-n", tenant.a.name, *flags)
    assert [(one["namespace"], one["used"], one["reported"], one["complete"]) for one in usage] == [
        (None, "2", "3", True),
        (tenant.a.name, "1", "1", True),
    ]
    assert found(rows("findings", "-n", tenant.a.name, "--settle", "1s", *flags), tenant) == [
        (None, "stale-charge", "total-drift")
    ]


@both
def test_a_tenant_that_overfills_its_total_is_exceeded_and_both_namespaces_are_named(world, kind):
    tenant, report = world.tenants[kind, "race"], report_of(world.log)
    verdicts = {row["quota"]: (row["namespace"], row["verdict"], row["causes"]) for row in report["verdicts"]}
    assert verdicts[tenant.name] == (None, "exceeded", ["admitted"])
    assert (verdicts[f"{kind}-joined"], verdicts[f"{kind}-healthy"]) == (
        (None, "exceeded", ["joined"]),
        (None, "held", []),
    )
    assert PART not in {
        *verdicts,
        *(row["name"] for row in report["changes"]),
        *(row["quota"] for row in report["limit-changes"]),
    }
    (explained,) = ask(world.log, "explain", "-n", tenant.a.name)
    assert all(f"namespace/{namespace.name} holds 2" in explained["answer"] for namespace in (tenant.a, tenant.b))


@both
def test_a_refusal_says_which_tenant_is_full_and_who_holds_it(world, kind):
    tenant = world.tenants[kind, "joined"]
    (explained,) = ask(world.log, "explain", "-n", tenant.a.name)
    assert [(one["quota"], one["judgement"]) for one in explained["refusals"]] == [(tenant.name, "full")]
    assert f"namespace/{tenant.joiner.name} joined it" in explained["answer"] and "holds 3" in explained["answer"]
    assert f"resourcequota {tenant.name}`" in explained["advice"][0]


def test_a_user_of_one_namespace_gets_the_total_through_the_applied_quota(world):
    """OpenShift serves that kind as a view. Here it is a copy."""
    plane, tenant = world.plane, world.tenants[OPENSHIFT, "joined"]
    define(plane, "quota.openshift.io/v1", "AppliedClusterResourceQuota", "Namespaced")
    applied = world.controllers.quota(tenant.name) | {
        "kind": "AppliedClusterResourceQuota",
        "metadata": {"name": tenant.name},
    }
    plane.must("POST", f"/apis/quota.openshift.io/v1/namespaces/{tenant.a.name}/appliedclusterresourcequotas", applied)
    plane.kubectl(
        "create",
        "role",
        "applied",
        "-n",
        tenant.a.name,
        "--verb=list",
        "--resource=appliedclusterresourcequotas",
        check=True,
    )
    plane.kubectl(
        "create",
        "rolebinding",
        "applied",
        "-n",
        tenant.a.name,
        "--role=applied",
        f"--serviceaccount={tenant.a.name}:reader",
        check=True,
    )
    flags = (
        "--live",
        "--kubeconfig",
        tenant.a.kubeconfig_with_rights("pods", "resourcequotas", "limitranges"),
        "-n",
        tenant.a.name,
    )
    assert [(one["namespace"], one["reported"], one["complete"]) for one in rows("usage", *flags)] == [
        (None, "5", False),
        (tenant.a.name, "1", True),
    ]
    assert (
        f"reports pods 5 of 3, of which namespace/{tenant.joiner.name} holds 3" in rows("explain", *flags)[0]["answer"]
    )
    checked = run_ledger("check", "-f", "-", *flags, stdin=json.dumps(objects.pod()))
    assert checked.exit_code == 2 and "it would be refused" in " ".join(checked.stdout.split())


def test_the_advised_recounts_end_the_miscounts_and_no_annotation_is_stored(world):
    mended = [world.tenants[kind, purpose].name for kind in KINDS for purpose in ("left", "drift")] + [
        f"{OPENSHIFT}-failed"
    ]
    environment = os.environ | {
        "KUBECONFIG": str(world.plane.kubeconfig),
        "PATH": f"{world.plane.bin}:{os.environ['PATH']}",
        "HOME": str(world.plane.dir),
    }
    for finding in ask(world.log, "findings", "--open"):
        if finding["quota"] in mended and finding["kind"].endswith("-charge"):
            subprocess.run(re.findall("`(.*?)`", finding["advice"])[-1], shell=True, check=True, env=environment)
    world.record()
    assert [one["quota"] for one in ask(world.log, "findings", "--open") if one["quota"] in mended] == []
    for db in (world.log, world.watched):
        succeed(db, "verify", "--projections")
        assert CANARY not in succeed(db, "export").stdout
