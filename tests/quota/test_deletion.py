import pytest

from ledger.errors import LedgerError
from ledger.quota.deletion import after_delete, is_removed
from ledger.quota.objects import NAMESPACES, PODS, SERVICES
from ledger.quota.rules import DEFAULT, KUBERNETES, load_rules
from ledger.times import SECOND, parse_timestamp
from tests.support.objects import pod, service

NOON = parse_timestamp("2026-01-31T12:00:00Z")
BOUND = pod(nodeName="node-1")


def seconds_left(obj):
    return (parse_timestamp(obj["metadata"]["deletionTimestamp"]) - NOON) // SECOND


@pytest.mark.parametrize(
    ("subject", "asked", "grace"),
    [
        (BOUND, None, 30),
        (BOUND, 5, 5),
        (BOUND, 0, 0),
        (BOUND, -3, 1),
        (pod(nodeName="node-1", terminationGracePeriodSeconds=90), None, 90),
        (pod(), 60, 0),
        (BOUND | {"status": {"phase": "Succeeded"}}, 60, 0),
    ],
)
def test_the_grace_that_a_pod_gets(subject, asked, grace):
    deleted = after_delete(PODS, subject, NOON + 999_999, {"gracePeriodSeconds": asked})
    assert seconds_left(deleted) == deleted["metadata"]["deletionGracePeriodSeconds"] == grace
    assert is_removed(PODS, deleted) is (grace == 0)


@pytest.mark.parametrize(("asked", "ends"), [(None, 30), (60, 30), (20, 20), (5, 10), (0, 10)])
def test_a_second_delete_can_only_shorten_the_grace(asked, ends):
    first = after_delete(PODS, BOUND, NOON, {})
    assert seconds_left(after_delete(PODS, first, NOON + 10 * SECOND, {"gracePeriodSeconds": asked})) == ends


def test_finalizers_hold_an_object():
    assert is_removed(SERVICES, after_delete(SERVICES, service(), NOON, {}))
    assert not is_removed(SERVICES, after_delete(SERVICES, service(), NOON, {"propagationPolicy": "Foreground"}))
    assert not is_removed(NAMESPACES, after_delete(NAMESPACES, {"spec": {"finalizers": ["kubernetes"]}}, NOON, {}))


def test_kubernetes_adds_the_grace_twice_and_the_default_rules_once():
    deleted = after_delete(PODS, BOUND, NOON, {})
    assert DEFAULT.charge_ends(PODS, deleted) == NOON + 30 * SECOND
    assert KUBERNETES.charge_ends(PODS, deleted) == NOON + 60 * SECOND
    assert DEFAULT.charge_ends(SERVICES, deleted) is DEFAULT.charge_ends(PODS, BOUND) is None
    del deleted["metadata"]["deletionGracePeriodSeconds"]
    assert KUBERNETES.charge_ends(PODS, deleted) is None


def test_rules_are_loaded_by_name():
    assert load_rules("kubernetes") is KUBERNETES
    assert load_rules("ledger.quota.rules:KUBERNETES").charge_ends is KUBERNETES.charge_ends
    for name, cause in (
        ("strict", "no rules named"),
        ("absent_module:RULES", "cannot load"),
        ("os:sep", "not a rule set"),
    ):
        with pytest.raises(LedgerError, match=cause):
            load_rules(name)
