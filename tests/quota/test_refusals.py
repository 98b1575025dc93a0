import json
from pathlib import Path

import pytest

from ledger.quota.quantity import parse_amounts
from ledger.quota.refusals import parse_refusal

VERDICTS = Path(__file__).parents[1] / "recordings/verdicts/expected.json"
FORBIDDEN = 'pods "web" is forbidden: '
EXCEEDED = "exceeded quota: q, requested: cpu=2,memory=1Gi, used: cpu=1,memory=0, limited: cpu=2,memory=1M"
BY_CAPSULE, GREEN = 'admission webhook "a.example" denied the request: ', 'GlobalResourceQuota "green"'
PODS = "pods (requested=1, current=4, projected=5, hard=4, exceededBy=1)"


def test_capsules_three_refusals():
    cpu = "requests.cpu (requested=500m, current=1800m, projected=2300m, hard=2, exceededBy=300m)"
    amounts = [parse_amounts({"pods": a, "requests.cpu": b}) for a, b in ((1, "500m"), (4, "1800m"), (4, 2))]
    assert parse_refusal(f"{BY_CAPSULE}resource exceeds {GREEN}: {PODS}; {cpu}") == (
        "exceeded-quota",
        "green",
        *amounts,
    )
    unsized = f"{BY_CAPSULE}resource cannot be evaluated against {GREEN}: must specify requests.cpu for: app"
    unready = f"{BY_CAPSULE}{GREEN} is not ready: QuantityLedger capsule-system/global-1 does not exist"
    assert [parse_refusal(one)[:2] for one in (unsized, unready)] == [
        ("must-specify", "green"),
        ("status-unknown", "green"),
    ]


def test_every_recorded_refusal_is_recognised():
    messages = [verdict["message"] for verdict in json.loads(VERDICTS.read_text())["verdicts"] if verdict["message"]]
    assert {parse_refusal(message).reason for message in messages} == {"exceeded-quota", "must-specify", "limit-range"}


@pytest.mark.parametrize(
    "prefix", [FORBIDDEN, "pods is forbidden: ", f'admission webhook "a.example" denied the request: {FORBIDDEN}']
)
def test_an_exceeded_quota_gives_its_amounts(prefix):
    requested, limited = parse_amounts({"cpu": 2, "memory": "1Gi"}), parse_amounts({"cpu": 2, "memory": "1M"})
    used = parse_amounts({"cpu": 1, "memory": 0})
    assert parse_refusal(prefix + EXCEEDED) == ("exceeded-quota", "q", requested, used, limited)


@pytest.mark.parametrize(
    ("text", "reason", "quota"),
    [
        ("failed quota: a.b: must specify cpu for: app", "must-specify", "a.b"),
        ("status unknown for quota: q, resources: cpu", "status-unknown", "q"),
        ("insufficient quota to match these scopes: [{PriorityClass In [high]}]", "no-matching-quota", None),
        (
            "[minimum cpu usage per Pod is 1.  No request is specified, maximum cpu usage per Pod is 2]",
            "limit-range",
            None,
        ),
        ("cpu max limit to request ratio per Container is 2, but provided ratio is 3.000000", "limit-range", None),
    ],
)
def test_the_other_reasons(text, reason, quota):
    assert parse_refusal(FORBIDDEN + text) == (reason, quota, {}, {}, {})


@pytest.mark.parametrize(
    "message",
    [
        FORBIDDEN + 'violates PodSecurity "restricted:latest"',
        f'Pod "web" is invalid: spec: Invalid value: {FORBIDDEN}{EXCEEDED}',
        FORBIDDEN + EXCEEDED + " and an env value",
        FORBIDDEN + EXCEEDED.replace("1Gi", "much"),
        FORBIDDEN + "failed quota: q: must specify " + "x" * 20_000,
        f"{BY_CAPSULE}resource exceeds {GREEN}: {PODS}; and an env value",
    ],
    ids=range(6),
)
def test_any_other_error_is_no_refusal(message):
    assert parse_refusal(message) is None
