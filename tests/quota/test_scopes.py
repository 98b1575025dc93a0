from itertools import product

import pytest

from ledger.quota.objects import CLAIMS, PODS, SERVICES
from ledger.quota.scopes import covers, matches, predicate, scope_set
from tests.support.objects import claim, container, pod, service


def selects(spec, resource, obj):
    return matches(predicate(spec), resource, scope_set(resource, obj))


def selector(scope, operator, *values):
    return {"scopeSelector": {"matchExpressions": [{"scopeName": scope, "operator": operator, "values": values}]}}


def test_a_scope_set_is_sorted_and_empty_for_kinds_without_scopes():
    subject = pod(requests={"cpu": "1"}, priorityClassName="high")
    assert scope_set(PODS, subject) == ("NotBestEffort", "NotTerminating", "PriorityClass=high")
    assert scope_set(SERVICES, service()) == ()


def test_terminating_is_about_the_deadline_and_not_about_deletion():
    assert "Terminating" in scope_set(PODS, pod(activeDeadlineSeconds=0))
    assert "NotTerminating" in scope_set(PODS, pod() | {"metadata": {"deletionTimestamp": "2026-01-01T00:00:00Z"}})


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        (pod(), "BestEffort"),
        (pod(requests={"cpu": "0", "ephemeral-storage": "1G", "example.com/gpu": "1"}), "BestEffort"),
        (pod(overhead={"cpu": "1"}), "BestEffort"),
        (pod(limits={"memory": "1"}), "NotBestEffort"),
        (pod(initContainers=[container("first", {"cpu": "1m"})]), "NotBestEffort"),
        (pod(resources={"limits": {"cpu": "1"}}), "NotBestEffort"),
        (pod(requests={"cpu": "1"}) | {"status": {"qosClass": "BestEffort"}}, "BestEffort"),
        (pod() | {"status": {"qosClass": "Burstable"}}, "NotBestEffort"),
    ],
)
def test_best_effort(subject, expected):
    assert expected in scope_set(PODS, subject)


@pytest.mark.parametrize(
    ("operator", "values", "expected"),
    [
        ("In", ["high"], ["high"]),
        ("NotIn", ["high"], ["low", None]),
        ("Exists", [], ["high", "low"]),
        ("DoesNotExist", [], [None]),
    ],
)
def test_priority_class(operator, values, expected):
    spec = selector("PriorityClass", operator, *values)
    assert [name for name in ("high", "low", None) if selects(spec, PODS, pod(priorityClassName=name))] == expected


@pytest.mark.parametrize("side", ["podAffinity", "podAntiAffinity"])
@pytest.mark.parametrize(
    ("term", "crosses"), [({"namespaces": ["b"]}, True), ({"namespaceSelector": {}}, True), ({"namespaces": []}, False)]
)
def test_cross_namespace_affinity(side, term, crosses):
    required = {"requiredDuringSchedulingIgnoredDuringExecution": [term]}
    preferred = {"preferredDuringSchedulingIgnoredDuringExecution": [{"podAffinityTerm": term}]}
    for terms in (required, preferred):
        assert selects({"scopes": ["CrossNamespacePodAffinity"]}, PODS, pod(affinity={side: terms})) is crosses


def test_a_claim_is_in_each_attributes_class_that_it_has_or_moves_to():
    status = {"currentVolumeAttributesClassName": "b", "modifyVolumeStatus": {"targetVolumeAttributesClassName": "c"}}
    subject = claim(volumeAttributesClassName="a") | {"status": status}
    assert [name for name in "abcd" if selects(selector("VolumeAttributesClass", "In", name), CLAIMS, subject)] == list(
        "abc"
    )
    assert selects(selector("VolumeAttributesClass", "NotIn", "a"), CLAIMS, subject)
    assert not selects(selector("VolumeAttributesClass", "NotIn", *"abc"), CLAIMS, subject)
    assert selects(selector("VolumeAttributesClass", "DoesNotExist"), CLAIMS, claim())


def test_scopes_and_expressions_must_all_match():
    spec = {"scopes": ["Terminating"]} | selector("PriorityClass", "Exists")
    assert selects(spec, PODS, pod(activeDeadlineSeconds=5, priorityClassName="high"))
    assert not selects(spec, PODS, pod(activeDeadlineSeconds=5))
    assert not selects(spec, PODS, pod(priorityClassName="high"))


def test_a_scoped_quota_matches_no_other_kind():
    assert selects({}, SERVICES, service())
    assert not selects(selector("PriorityClass", "DoesNotExist"), SERVICES, service())
    assert not selects(selector("PriorityClass", "NotIn", "high"), CLAIMS, claim())
    assert not selects(selector("VolumeAttributesClass", "DoesNotExist"), PODS, pod())


def test_one_predicate_covers_another_exactly_if_it_matches_every_pod_that_the_other_does():
    by_class = [selector("PriorityClass", operator) for operator in ("Exists", "DoesNotExist")]
    by_class += [selector("PriorityClass", op, *names) for op in ("In", "NotIn") for names in ("a", "b", "ab")]
    specs = [one | {"scopes": more} for one in ({}, *by_class) for more in ([], ["Terminating"], ["NotBestEffort"])]
    pods = [
        pod(requests=requests, **deadline, **name)
        for requests in (None, {"cpu": "1"})
        for deadline in ({}, {"activeDeadlineSeconds": 1})
        for name in ({}, *({"priorityClassName": letter} for letter in "abc"))
    ]
    for wider, narrower in product(specs, repeat=2):
        is_so = all(selects(wider, PODS, one) for one in pods if selects(narrower, PODS, one))
        assert covers(predicate(wider), predicate(narrower)) == is_so, (wider, narrower)
