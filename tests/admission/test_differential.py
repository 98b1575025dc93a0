"""Seeded creates, updates and resizes, each judged by `check` and by a real API server's dry run."""

import copy
import json
import os
import random
import re
from collections import Counter
from typing import NamedTuple

from ledger.quota.objects import resource_of
from tests.support import eventually
from tests.support.objects import (
    claim,
    container,
    limit_range,
    manifest,
    new_release,
    pod,
    quota,
    service,
    within,
    workload,
)

SEED = int(os.environ.get("LEDGER_TEST_SEED", "1"))
CASES = 90
SIZES = {"cpu": ["100m", "0.5", "1", "1500m", "2", "4"], "memory": ["100M", "100Mi", "129e6", "1G", "1.5Gi", "4Gi"]}
COMPUTE = [f"{side}{name}" for side in ("", "requests.", "limits.") for name in SIZES]
CLASS = "differential"
GROWING = manifest("StorageClass", CLASS, None, "storage.k8s.io/v1") | {
    "provisioner": "a.b/c",
    "allowVolumeExpansion": True,
}


class Case(NamedTuple):
    """What exists comes before the policies, so a quota may be overfull and a pod older than its range."""

    write: str
    existing: dict
    policies: list
    wanted: dict


def random_container(rng, name, **fields):
    requests, limits = {}, {}
    for resource, sizes in SIZES.items():
        low, high = sorted(rng.choices(range(len(sizes)), k=2))
        requests |= {resource: sizes[low]} if rng.random() < 0.85 else {}
        limits |= {resource: sizes[high]} if rng.random() < 0.8 else {}
    return container(name, requests, limits, **fields)


def random_pod(rng, name):
    first = [
        random_container(rng, f"i{n}", restartPolicy=rng.choice(["Always", None])) for n in range(rng.choice([0, 0, 2]))
    ]
    return pod(
        name, containers=[random_container(rng, f"c{n}") for n in range(rng.randint(1, 2))], initContainers=first
    )


def pod_policies(rng):
    def hard():
        names = rng.sample(COMPUTE, rng.randint(1, 2))
        return {name: f"{rng.randint(1, 9)}{'Gi' * name.endswith('memory')}" for name in names} | {
            "pods": rng.choice([1, 5, 5])
        }

    scopes = rng.choice(
        [[[]], [["NotBestEffort"]], [["Terminating"], ["NotTerminating"]], [["Terminating"], ["NotTerminating"]]]
    )
    policies = [quota(hard(), f"q{n}", scopes=each) for n, each in enumerate(scopes)]
    # One resource to a bound, because the API server takes several in a random order.
    name = rng.choice(list(SIZES))
    bounds = {"min": SIZES[name][1], "max": SIZES[name][4], "maxLimitRequestRatio": "3"}
    bounds = {bound: {name: amount} for bound, amount in bounds.items() if rng.random() < 0.5}
    return policies + [limit_range(rng.choice(["Container", "Container", "Pod"]), **bounds)] * bool(
        bounds and rng.random() < 0.6
    )


def random_case(rng, write):
    if write == "service":
        old, new = (
            service(ports=rng.randint(1, 3), type=rng.choice(["ClusterIP", "NodePort", "LoadBalancer"])) for _ in "ab"
        )
        return Case(
            write,
            old,
            [quota({"services.nodeports": rng.randint(0, 2), "services.loadbalancers": rng.randint(0, 1)})],
            new,
        )
    if write == "expand":
        old, new = (
            claim(size=rng.choice(sizes), storageClassName=CLASS) for sizes in (["1G", "1Gi"], ["1.5Gi", "2G", "5Gi"])
        )
        hard = {
            rng.choice(["", f"{CLASS}.storageclass.storage.k8s.io/"]) + "requests.storage": rng.choice(
                ["1Gi", "2G", "9Gi"]
            )
        }
        return Case(write, old, [quota(hard), limit_range("PersistentVolumeClaim", max={"storage": "4Gi"})], new)
    old = random_pod(rng, "old")
    new = copy.deepcopy(old)
    if write == "create":
        new = random_pod(rng, "new")
        new["spec"] |= rng.choice(
            [{}, {}, {"activeDeadlineSeconds": 9}, {"resources": {"limits": {"cpu": "16", "memory": "16Gi"}}}]
        )
    elif write == "deadline":
        new["spec"]["activeDeadlineSeconds"] = 60
    else:
        # A resize may not change the QoS class, so the request stays below the limit.
        for subject, (low, high) in zip(
            (old, new), rng.sample([(0, 1), (1, 2), (2, 4), (3, 5), (4, 5)], 2), strict=True
        ):
            size = subject["spec"]["containers"][0]["resources"]
            for side, index in (("requests", low), ("limits", high)):
                size[side] = size.get(side, {}) | {"cpu": SIZES["cpu"][index]}
    return Case(write, old, pod_policies(rng), new)


def path_of(namespace, obj):
    return f"/api/v1/namespaces/{namespace}/{resource_of('v1', obj['kind'])}"


def set_up(plane, case):
    namespace = plane.new_namespace()
    for obj in (case.existing, *case.policies):
        plane.must("POST", path_of(namespace, obj), obj)
    if case.write == "expand":
        plane.must("PATCH", f"{path_of(namespace, case.existing)}/data/status", {"status": {"phase": "Bound"}})
    return namespace


def settled_snapshot(plane, namespaces):
    kinds = "namespaces,resourcequotas,limitranges,pods,services,persistentvolumeclaims,priorityclasses,storageclasses"
    listed = json.loads(plane.kubectl("get", kinds, "-A", "-o", "json", check=True))
    listed["items"] = [item for item in listed["items"] if item["metadata"].get("namespace") in (None, *namespaces)]
    assert all(item["status"].get("used") for item in listed["items"] if item["kind"] == "ResourceQuota")
    return listed


def dry_run(plane, namespace, case):
    path = path_of(namespace, case.wanted)
    if case.write == "create":
        code, body = plane.call("POST", f"{path}?dryRun=All", case.wanted)
    else:
        path += f"/{case.wanted['metadata']['name']}{'/resize' * (case.write == 'resize')}?dryRun=All"
        content_type = "application/merge-patch+json" if case.write == "service" else None
        code, body = plane.call("PATCH", path, {"spec": case.wanted["spec"]}, content_type=content_type)
    return None if code < 300 else body["message"]


def test_check_agrees_with_a_dry_run(control_plane, ledger, tmp_path):
    rng = random.Random(SEED)
    writes = ["create", "create", "deadline", "deadline", "resize", "resize", "resize", "service", "expand"]
    control_plane.must("POST", "/apis/storage.k8s.io/v1/storageclasses", GROWING)
    cases = [random_case(rng, writes[number % len(writes)]) for number in range(CASES)]
    cases = {set_up(control_plane, case): case for case in cases}
    (tmp_path / "snapshot.json").write_text(json.dumps(eventually(lambda: settled_snapshot(control_plane, cases))))
    wanted = json.dumps([within(namespace, case.wanted) for namespace, case in cases.items()])
    rows = ledger("check", "-f", "-", "--snapshot", tmp_path / "snapshot.json", "-o", "json", stdin=wanted).json

    compared = Counter()
    for row, (namespace, case) in zip(rows, cases.items(), strict=True):
        message = dry_run(control_plane, namespace, case)
        # The rest of validation is not the ledger's to repeat.
        if message and re.search("is invalid: .*(Forbidden|QOS|pod limit|aggregate|Required)", message):
            continue
        assert (row["allowed"], row["message"]) == (message is None, message), case
        compared[case.write, row["allowed"]] += 1
    assert len(compared) == 2 * len(set(writes)) and compared.total() > 0.9 * CASES, compared


def test_a_live_check_finds_a_real_deployments_pods(control_plane, ledger):
    namespace = control_plane.new_namespace()
    control_plane.must("POST", path_of(namespace, quota({})), quota({"cpu": 3}))
    control_plane.must("POST", f"/apis/apps/v1/namespaces/{namespace}/deployments", workload(replicas=2))
    eventually(lambda: len(control_plane.must("GET", path_of(namespace, pod()))["items"]) == 2)

    def check(wanted):
        flags = ("--live", "--kubeconfig", control_plane.kubeconfig, "-n", namespace, "-o", "json")
        return ledger("check", "-f", "-", *flags, stdin=json.dumps(wanted)).json[0]

    assert check(workload(replicas=3, strategy={"type": "Recreate"}))["allowed"]
    assert check(workload(replicas=2))["outlook"] == "unchanged"
    hint = check(new_release(workload(replicas=2)))["hint"]
    assert "Quota q needs 1 more cpu. Counted as a rolling update of 2 pods" in hint
