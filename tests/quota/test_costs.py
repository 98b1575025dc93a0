import random

import pytest

from ledger.quota.costs import EXTENDED_CLAIM_ANNOTATION, STORAGE_CLASS_ANNOTATION, cost, counted_resources, is_tracked
from ledger.quota.objects import CLAIMS, PODS, RESOURCE_CLAIMS, SERVICES, controller_of, resource_of
from ledger.quota.pods import pod_total
from ledger.quota.quantity import MILLI
from tests.support.objects import claim, container, pod, service

GOLD = "gold.storageclass.storage.k8s.io/"
GPUS = "gpu.deviceclass.resource.k8s.io/devices"
IMPLICIT_GPUS = "requests.deviceclass.resource.kubernetes.io/gpu"


def spelt(resource, obj):
    amounts = cost(resource, obj)
    assert all(resource in counted_resources(name) and is_tracked(name) for name in amounts)
    return {name: str(amount) for name, amount in amounts.items()}


def cpu(name, amount, **fields):
    return container(name, {"cpu": amount}, **fields)


def devices(*requests):
    return {"spec": {"devices": {"requests": list(requests)}}}


def test_every_kind_is_counted_and_a_few_by_their_bare_name():
    assert spelt("deployments.apps", {}) == {"count/deployments.apps": "1"}
    for resource in ("configmaps", "secrets", "replicationcontrollers", "resourcequotas"):
        assert spelt(resource, {}) == {f"count/{resource}": "1", resource: "1"}
    assert spelt("events", {}) == spelt("events.events.k8s.io", {}) == {}


@pytest.mark.parametrize(
    "name", ["limits.example.com/gpu", "example.com/gpu", "limits.hugepages-2Mi", "count/events", "gpus"]
)
def test_names_that_nothing_counts(name):
    assert not is_tracked(name)


def test_the_names_that_a_pod_is_charged_under():
    size = {"cpu": "1", "memory": "2Gi", "ephemeral-storage": "3G", "hugepages-2Mi": "4Mi", "example.com/gpu": "5"}
    assert spelt(PODS, pod(requests=size | {"kubernetes.io/other": "6"}, limits=size)) == {
        "count/pods": "1",
        "pods": "1",
        **{f"{side}{name}": size[name] for name in list(size)[:3] for side in ("", "requests.", "limits.")},
        "hugepages-2Mi": "4Mi",
        "requests.hugepages-2Mi": "4Mi",
        "requests.example.com/gpu": "5",
    }


@pytest.mark.parametrize("phase", ["Succeeded", "Failed"])
def test_a_finished_pod_is_only_counted(phase):
    assert spelt(PODS, pod(requests={"cpu": "1"}) | {"status": {"phase": phase}}) == {"count/pods": "1"}


def test_a_pod_costs_the_fullest_stage_of_its_life():
    rng = random.Random(3)
    for _ in range(500):
        main = [rng.randrange(2000) for _ in range(rng.randint(1, 3))]
        first = [(rng.randrange(4000), rng.random() < 0.5) for _ in range(rng.randint(0, 4))]
        stages, alongside = [], 0
        for size, stays in first:
            stages.append(alongside + size)
            alongside += size * stays
        subject = pod(
            containers=[cpu(f"c{n}", f"{size}m") for n, size in enumerate(main)],
            initContainers=[
                cpu(f"i{n}", f"{size}m", restartPolicy="Always" if stays else None)
                for n, (size, stays) in enumerate(first)
            ],
        )
        assert pod_total(subject, "requests")["cpu"].nanos == max([*stages, alongside + sum(main)]) * MILLI


def test_pod_level_resources_replace_the_sum_for_what_they_name():
    costs = spelt(PODS, pod(requests={"cpu": "1", "memory": "1Gi"}, resources={"requests": {"cpu": "3"}}))
    assert (costs["cpu"], costs["memory"]) == ("3", "1Gi")


def test_quota_never_reads_a_pods_own_status_resources():
    status = {"status": {"resources": {"requests": {"cpu": "4"}}, "allocatedResources": {"cpu": "3"}}}
    assert spelt(PODS, pod(resources={"requests": {"cpu": "2"}}) | status)["cpu"] == "2"
    assert spelt(PODS, pod(requests={"cpu": "2"}) | status)["cpu"] == "2"


def test_overhead_adds_to_requests_and_to_limits_that_are_not_zero():
    overhead = {"cpu": "250m", "memory": "1Mi", "ephemeral-storage": "1G"}
    costs = spelt(PODS, pod(requests={"cpu": "1"}, limits={"cpu": "2", "memory": "0"}, overhead=overhead))
    assert (costs["cpu"], costs["memory"], costs["limits.cpu"], costs["limits.memory"]) == (
        "1250m",
        "1Mi",
        "2250m",
        "0",
    )
    assert "limits.ephemeral-storage" not in costs


@pytest.mark.parametrize(
    ("wanted", "running", "allocated", "reason", "requests", "limits"),
    [
        ("3", "1", "2", "Deferred", "3", "3"),
        ("1", "3", "2", None, "3", "3"),
        ("1", "2", "3", None, "3", "2"),
        ("9", "1", "2", "Infeasible", "2", "1"),
    ],
)
def test_a_resizing_container_costs_its_largest_size(wanted, running, allocated, reason, requests, limits):
    status = container("app", {"cpu": running}, {"cpu": running}, allocatedResources={"cpu": allocated})
    conditions = [{"type": "PodResizePending", "reason": reason}] if reason else []
    subject = pod("web", {"cpu": wanted}, {"cpu": wanted})
    costs = spelt(PODS, subject | {"status": {"containerStatuses": [status], "conditions": conditions}})
    assert (costs["requests.cpu"], costs["limits.cpu"]) == (requests, limits)


def test_a_sidecar_resizes_too_but_an_init_container_does_not():
    status = {"status": {"initContainerStatuses": [cpu("first", "5")]}}
    assert spelt(PODS, pod(initContainers=[cpu("first", "1", restartPolicy="Always")]) | status)["cpu"] == "5"
    assert spelt(PODS, pod(initContainers=[cpu("first", "1")]) | status)["cpu"] == "1"


@pytest.mark.parametrize(
    ("spec", "balancers", "node_ports"),
    [
        ({}, "0", "0"),
        ({"type": "NodePort"}, "0", "3"),
        ({"type": "LoadBalancer"}, "1", "3"),
        ({"type": "LoadBalancer", "allocateLoadBalancerNodePorts": False}, "1", "1"),
    ],
)
def test_services(spec, balancers, node_ports):
    subject = service(ports=3, **spec)
    subject["spec"]["ports"][0]["nodePort"] = 30080
    expected = {"services.loadbalancers": balancers, "services.nodeports": node_ports}
    assert spelt(SERVICES, subject) == {"count/services": "1", "services": "1"} | expected


def test_a_claim_is_charged_in_whole_bytes_and_again_under_its_class():
    own = {CLAIMS: "1", "requests.storage": "1181116007"}
    expected = {f"count/{CLAIMS}": "1"} | own | {GOLD + name: amount for name, amount in own.items()}
    assert spelt(CLAIMS, claim(size="1.1Gi", storageClassName="gold")) == expected


def test_a_claim_costs_what_was_allocated_where_that_is_more():
    for allocated, expected in (("5Gi", "5Gi"), ("1Gi", "2Gi")):
        subject = claim(size="2Gi") | {"status": {"allocatedResources": {"storage": allocated}}}
        assert spelt(CLAIMS, subject)["requests.storage"] == expected


def test_the_annotation_beats_the_storage_class_name():
    subject = claim(storageClassName="bronze") | {"metadata": {"annotations": {STORAGE_CLASS_ANNOTATION: "gold"}}}
    assert {name for name in spelt(CLAIMS, subject) if "storageclass" in name} == {
        GOLD + CLAIMS,
        GOLD + "requests.storage",
    }


@pytest.mark.parametrize(
    ("requests", "expected"),
    [
        ([{"exactly": {"deviceClassName": "gpu"}}, {"exactly": {"deviceClassName": "gpu", "count": 2}}], "3"),
        ([{"deviceClassName": "gpu", "count": 4}], "4"),
        ([{"exactly": {"deviceClassName": "gpu", "allocationMode": "All"}}], "32"),
        ([{"exactly": {"deviceClassName": "gpu", "allocationMode": "OfALaterVersion"}}], "0"),
        (
            [{"firstAvailable": [{"deviceClassName": n, "count": c} for n, c in (("gpu", 2), ("tpu", 9), ("gpu", 5))]}],
            "5",
        ),
    ],
)
def test_devices(requests, expected):
    costs = spelt(RESOURCE_CLAIMS, devices(*requests))
    assert costs[GPUS] == costs[IMPLICIT_GPUS] == expected


def test_a_device_asked_for_as_an_extended_resource_is_paid_for_once():
    assert spelt(PODS, pod(requests={IMPLICIT_GPUS.removeprefix("requests."): "2"}))[IMPLICIT_GPUS] == "2"
    made = devices({"exactly": {"deviceClassName": "gpu", "count": 2}})
    costs = spelt(RESOURCE_CLAIMS, made | {"metadata": {"annotations": {EXTENDED_CLAIM_ANNOTATION: "true"}}})
    assert costs == {f"count/{RESOURCE_CLAIMS}": "1", GPUS: "2"}


def test_a_storage_class_may_be_named_like_another_kind():
    assert "services.storageclass.storage.k8s.io/requests.storage" in spelt(CLAIMS, claim(storageClassName="services"))


@pytest.mark.parametrize(
    ("api_version", "kind", "resource"),
    [
        ("v1", "Endpoints", "endpoints"),
        ("networking.k8s.io/v1", "Ingress", "ingresses.networking.k8s.io"),
        ("networking.k8s.io/v1", "NetworkPolicy", "networkpolicies.networking.k8s.io"),
        ("gateway.networking.k8s.io/v1", "Gateway", "gateways.gateway.networking.k8s.io"),
    ],
)
def test_the_resource_of_a_kind(api_version, kind, resource):
    assert resource_of(api_version, kind) == resource


def test_only_a_controlling_owner_is_the_controller():
    owners = [{"kind": "ConfigMap", "name": "a"}, {"kind": "Job", "name": "b", "controller": True}]
    assert controller_of({"ownerReferences": owners}) == "Job/b"
    assert controller_of({"ownerReferences": owners[:1]}) is None
