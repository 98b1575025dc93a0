"""Costs that depend on more than the object: device classes, the version of Kubernetes, and the nodes' writes."""

import json

import pytest

from tests.support import INPUTS
from tests.support.recordings import ask, succeed
from tests.support.stories import Story, changed

GPU = "requests.example.com/gpu"
NEW, OLD = "kube-controller-manager/v1.37.0", "kube-controller-manager/v1.34.3"
CLAIMS, CLASSES = "resourceclaims.resource.k8s.io", "deviceclasses.resource.k8s.io"


def figures(ledger, snapshot):
    rows = ledger("usage", "--snapshot", "-", "-o", "json", stdin=json.dumps(snapshot)).json
    return {row["namespace"]: row["used"] if row["complete"] else None for row in rows}


def claim(count):
    return {"spec": {"devices": {"requests": [{"exactly": {"deviceClassName": "gpu", "count": count}}]}}}


def running(version, name):
    """A quota whose status names the version, and holds no count to compare with."""
    story = Story([name])
    story.report(0.2, {}, agent=version)
    return story


@pytest.mark.parametrize(("left_out", "used"), [(None, "1"), ("DeviceClass", None), ("ResourceClaim", None)])
def test_a_snapshot_counts_claims_under_their_class_extended_name_or_cannot_tell(ledger, left_out, used):
    snapshot = json.loads((INPUTS / "dra-extended-name.json").read_text())
    snapshot["items"] = [item for item in snapshot["items"] if item["kind"] != left_out]
    assert figures(ledger, snapshot) == {"shop": used}


def test_the_fields_are_stored_so_that_a_replay_keeps_the_count(database_url):
    succeed(database_url, "import", INPUTS / "dra-extended-name.json")
    succeed(database_url, "replay")
    assert [(row["used"], row["complete"]) for row in ask(database_url, "usage")] == [("1", True)]


def test_a_claim_follows_its_class():
    story = running(NEW, GPU)
    story.create(1, CLAIMS, "c", claim(2))
    gpu = story.create(10, CLASSES, "gpu", {"spec": {"extendedResourceName": "example.com/gpu"}})
    story.write(20, "update", CLASSES, gpu | {"spec": {"extendedResourceName": "example.com/other"}})
    assert story.used(GPU, 1, 10, 20) == ["0?", "2", "0"]


def test_a_version_that_has_no_extended_names_needs_no_class():
    story = running(OLD, GPU)
    story.create(1, CLAIMS, "c", claim(2))
    assert story.used(GPU, 1) == ["0"]


def test_the_claim_that_the_scheduler_made_for_a_pod_is_not_charged_twice():
    story = running(NEW, GPU)
    story.create(0.5, CLASSES, "gpu", {"spec": {"extendedResourceName": "example.com/gpu"}})
    asking = {"spec": {"containers": [{"name": "c", "resources": {"requests": {"example.com/gpu": "2"}}}]}}
    web = story.create(1, "pods", "web", asking)
    owner = {"kind": "Pod", "name": "web", "uid": web["metadata"]["uid"], "controller": True}
    marks = {"annotations": {"resource.kubernetes.io/extended-resource-claim": "true"}, "ownerReferences": [owner]}
    story.create(10, CLAIMS, "c", changed(claim(2), "metadata", **marks))
    assert story.used(GPU, 1, 10) == ["2", "2"]


def test_a_pods_own_status_is_not_counted_and_an_unknown_version_is_not_guessed(ledger):
    path = INPUTS / "pod-level-status.json"
    assert figures(ledger, json.loads(path.read_text())) == {
        "pod-level": "1152Mi",
        "pod-level-shrink": "1",
        "swap-137": None,
    }
    assert ledger("findings", "--snapshot", path, "-o", "json").json == []


@pytest.mark.parametrize(("version", "used"), [(OLD, "6"), (NEW, "4"), ("", "6?")])
def test_two_containers_that_swap_sizes_cost_what_the_version_says(version, used):
    def containers(*sizes):
        return [{"name": name, "resources": {"requests": {"cpu": cpu}}} for name, cpu in zip("ab", sizes, strict=True)]

    story = running(version, "cpu")
    story.create(
        1,
        "pods",
        "web",
        {"spec": {"containers": containers("1", "3")}, "status": {"containerStatuses": containers("3", "1")}},
    )
    assert story.used("cpu", 1) == [used]


def test_a_gke_export_is_incomplete_until_it_shows_a_node_writing(database_url):
    succeed(database_url, "import", INPUTS / "gke-data-write-late.json")
    for minute in (10, 28, 30):
        rows = ask(database_url, "usage", "--at", f"2026-01-31T03:{minute}:00Z")
        assert [row["complete"] for row in rows] == [False]
    assert not any(finding["confirmed"] for finding in ask(database_url, "findings"))
