import pytest

from ledger.quota.limit_ranges import join_reasons, violations, with_defaults
from ledger.quota.objects import CLAIMS, PODS
from tests.support.objects import claim, container, limit_range, pod

ONE, TWO, FIVE = ({"cpu": amount} for amount in "125")


def reasons(subject, kind="Container", **bounds):
    return violations(limit_range(kind, **bounds)["spec"], PODS if subject["kind"] == "Pod" else CLAIMS, subject)


@pytest.mark.parametrize(
    ("bounds", "own", "expected"),
    [
        ({"max": FIVE, "min": ONE}, {}, {"requests": FIVE, "limits": FIVE}),
        ({"max": FIVE, "default": TWO}, {}, {"requests": TWO, "limits": TWO}),
        ({"max": FIVE, "defaultRequest": TWO}, {}, {"requests": TWO, "limits": FIVE}),
        ({"min": ONE}, {}, {"requests": ONE}),
        ({"max": FIVE}, {"requests": ONE}, {"requests": ONE, "limits": FIVE}),
    ],
)
def test_defaults_fall_back(bounds, own, expected):
    subject = pod(**own, initContainers=[container("first", **own)])
    spec = with_defaults(limit_range(**bounds)["spec"], subject)["spec"]
    assert spec["containers"][0]["resources"] == spec["initContainers"][0]["resources"] == expected
    assert subject["spec"]["containers"][0]["resources"] == own


@pytest.mark.parametrize(
    ("bound", "requests", "limits", "expected"),
    [
        ("min", None, None, "minimum cpu usage per Container is 2.  No request is specified"),
        ("min", ONE, None, "minimum cpu usage per Container is 2, but request is 1"),
        ("max", ONE, None, "maximum cpu usage per Container is 2.  No limit is specified"),
        ("max", FIVE, FIVE, "maximum cpu usage per Container is 2, but limit is 5"),
        ("max", FIVE, ONE, "maximum cpu usage per Container is 2, but request is 5"),
        ("maxLimitRequestRatio", None, ONE, "is 2, but no request is specified or request is 0"),
        ("maxLimitRequestRatio", ONE, None, "is 2, but no limit is specified or limit is 0"),
        (
            "maxLimitRequestRatio",
            TWO,
            FIVE,
            "cpu max limit to request ratio per Container is 2, but provided ratio is 2.500000",
        ),
    ],
)
def test_wording(bound, requests, limits, expected):
    (reason,) = reasons(pod("web", requests, limits), **{bound: TWO})
    assert reason.endswith(expected)


def test_a_bound_itself_is_allowed():
    assert reasons(pod("web", ONE, TWO), min=ONE, max=TWO, maxLimitRequestRatio=TWO) == []


def test_identical_reasons_print_once_and_several_go_in_brackets():
    subject = pod(containers=[container(name, limits=size) for name, size in zip("abc", (TWO, FIVE, TWO), strict=True)])
    two, five = (f"maximum cpu usage per Container is 1, but limit is {amount}" for amount in "25")
    assert join_reasons(reasons(subject, max=ONE)) == f"[{two}, {five}]"
    assert join_reasons([two, two]) == two


def test_a_pod_is_summed_by_its_spec_without_overhead():
    subject = pod(containers=[container(name, ONE, ONE) for name in "ab"], overhead=FIVE)
    subject["status"] = {"containerStatuses": [container("a", FIVE, FIVE)]}
    assert reasons(subject, "Pod", max=TWO) == []
    assert reasons(subject, "Pod", max=ONE) == ["maximum cpu usage per Pod is 1, but limit is 2"]


def test_a_claim_is_judged_by_its_request():
    expected = "maximum storage usage per PersistentVolumeClaim is 1Gi, but request is 2Gi"
    assert reasons(claim(size="2Gi"), "PersistentVolumeClaim", max={"storage": "1Gi"}) == [expected]
    assert reasons(claim(size="2Gi"), "Container", max=ONE) == []
