"""Where a log shows only the request, the ledger works out the result. The API server must agree."""

import random

import msgspec
import pytest

from ledger.journal.allow_list import trim_patch, trim_status
from ledger.quota.deletion import after_delete, is_removed
from ledger.quota.objects import PODS
from ledger.quota.patches import apply_patch
from ledger.times import SECOND, now, parse_timestamp
from tests.live.cluster import Namespace, pod


@pytest.fixture(scope="module")
def namespace(control_plane):
    return Namespace(control_plane)


def stored_status(obj):
    return msgspec.json.decode(trim_status(PODS, msgspec.json.encode(obj["status"])))


def state(name, cpu):
    return {"name": name, "image": "app", "allocatedResources": {"cpu": cpu}, "resources": {"requests": {"cpu": cpu}}}


def order(key, field, *values):
    return {f"$setElementOrder/{key}": [{field: value} for value in values]}


READY, PENDING = {"type": "Ready", "status": "True"}, {"type": "PodResizePending", "status": "True"}
STARTED = {
    "phase": "Running",
    "containerStatuses": [state("app", "100m"), state("proxy", "200m")],
    "conditions": [READY, PENDING | {"reason": "Deferred"}],
}
PATCHES = {
    "whole list": {"containerStatuses": [state("proxy", "300m"), state("app", "100m")]},
    "shorter list": {"containerStatuses": [state("proxy", "300m")]},
    "bare item": {"containerStatuses": [{"name": "app"}, {"name": "proxy"}]},
    "deleted item": {"containerStatuses": [{"name": "app", "$patch": "delete"}]},
    "replaced conditions": {"conditions": [{"$patch": "replace"}, READY]},
    "null list": {"containerStatuses": None, "phase": "Failed"},
    "changed condition": order("conditions", "type", "Ready", "PodResizePending")
    | {"conditions": [{"type": "PodResizePending", "reason": "Infeasible"}]},
    "added condition": order("conditions", "type", "Initialized", "Ready", "PodResizePending")
    | {"conditions": [{"type": "Initialized", "status": "True"}]},
    "deleted condition": order("conditions", "type", "Ready")
    | {"conditions": [{"type": "PodResizePending", "$patch": "delete"}]},
    "null reason": {"conditions": [{"type": "PodResizePending", "reason": None}]},
}


@pytest.mark.parametrize("name", PATCHES)
def test_a_status_patch_gives_the_api_servers_result(namespace, name):
    body = pod(name.replace(" ", "-"))
    body["spec"]["containers"].append(body["spec"]["containers"][0] | {"name": "proxy"})
    path = f"{namespace.path}/pods/{namespace.create('pods', body)['metadata']['name']}/status"
    before = namespace.plane.must("PATCH", path, {"status": STARTED})
    patch = {"status": PATCHES[name]}

    after = namespace.plane.must("PATCH", path, patch)

    assert stored_status(apply_patch({"status": stored_status(before)}, trim_patch(PODS, patch))) == stored_status(
        after
    )


@pytest.mark.parametrize("seed", range(3))
def test_evictions_and_repeated_deletes_give_the_api_servers_result(namespace, seed):
    chance, plane = random.Random(seed), namespace.plane
    for number in range(15):
        name = f"doomed-{seed}-{number}"
        path = f"{namespace.path}/pods/{name}"
        body = pod(name, nodeName=chance.choice(["node-1", "node-1", "node-1", None]))
        body["spec"]["terminationGracePeriodSeconds"] = chance.choice([None, 0, 45])
        body["metadata"]["finalizers"] = chance.choice([None, ["example.com/hold"]])
        namespace.create("pods", body)
        phase = chance.choice(["Pending", "Running", "Running", "Succeeded"])
        before = plane.must("PATCH", f"{path}/status", {"status": {"phase": phase}})
        for _ in range(3):
            options = chance.choice([{}, *({"gracePeriodSeconds": grace} for grace in (-1, 0, 20, 100))])
            started = now()
            if evicted := chance.random() < 0.5:
                eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": name}}
                plane.must("POST", f"{path}/eviction", eviction | {"deleteOptions": options})
            else:
                plane.must("DELETE", path, options)
            # The server read its clock at some moment of the call.
            moments = [*range(started, now(), SECOND // 2), now()]
            expected = [after_delete(PODS, before, at, options) for at in moments]
            code, after = plane.call("GET", path)
            story = (before["metadata"], before["spec"].get("nodeName"), phase, options, evicted)
            assert is_removed(PODS, expected[0]) == (code == 404), story
            if code == 404:
                break
            assert deletion_of(after) in map(deletion_of, expected), story
            before = after


def deletion_of(obj):
    return parse_timestamp(obj["metadata"]["deletionTimestamp"]), obj["metadata"]["deletionGracePeriodSeconds"]
