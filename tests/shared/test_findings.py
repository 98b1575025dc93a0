import pytest

from tests.shared.tenant import ADMISSION, CAPSULE, OPENSHIFT, Tenant, shared_quota
from tests.support.objects import pod, quota, within
from tests.support.stories import changed, deleting

both = pytest.mark.parametrize("kind", [OPENSHIFT, CAPSULE])


def holding(kind=OPENSHIFT, a=1, b=1, **options):
    """Rightly counted from 3 s on."""
    tenant = Tenant(kind, **options)
    pods = [tenant.add(1 + n / 10, name, f"{name}{n}") for name, count in (("a", a), ("b", b)) for n in range(count)]
    tenant.report(3, a=a, b=b)
    return tenant, pods


@both
def test_a_controller_that_trails_a_busy_namespace_is_no_finding(kind):
    tenant = Tenant(kind, limit=99)
    for n in range(16):
        tenant.add(10 + n, "a", f"web-{n}")
        tenant.report(13.5 + n, a=n + 1)
    assert tenant.findings() == []


@both
def test_a_delete_that_is_never_released_and_the_refusals_that_follow(kind):
    tenant, pods = holding(kind, a=3)
    tenant.delete(10, pods[0])
    tenant.refuse(12, "b", used=4)
    tenant.refuse(30, "b", used=4)
    tenant.report(50, a=2)
    assert tenant.findings() == [
        ("a", "stale-charge", "unreleased-delete", 10, 50),
        ("b", "wrongful-denial", "unreleased-delete", 12, 50),
    ]


@both
def test_a_refusal_by_a_quota_that_is_full_is_no_finding(kind):
    tenant, _ = holding(kind, a=3)
    tenant.refuse(12, "b", used=4)
    assert tenant.findings() == []


def test_a_request_that_admission_charged_and_that_then_failed():
    tenant, pods = holding()
    tenant.report(10, a=2, user=ADMISSION)
    tenant.request(10.01, "create", pods[0], 409, took=0.05, requestObject=pods[0])
    assert tenant.findings() == [("a", "double-charge", "failed-write", 10, None)]


def test_a_stalled_controller_is_one_finding_however_much_goes_on():
    tenant, pods = holding(a=3, limit=99)
    for n, one in enumerate(pods[:3]):
        tenant.delete(10 + 15 * n, one)
        tenant.report(12 + 15 * n, a=4 + n, user=ADMISSION)
        tenant.add(12.01 + 15 * n, "a", f"new-{n}")
    assert tenant.findings() == [("a", "stale-charge", "unreleased-delete", 10, None)]


def test_a_resize_that_nothing_checks_takes_the_total_over():
    tenant, _ = holding(resource="requests.cpu")
    tenant.put(10, within("a", pod("a0", {"cpu": "4"})), subresource="resize")
    assert tenant.findings() == [
        (None, "over-admission", "resize", 10, None),
        ("a", "missed-charge", "resize", 10, None),
    ]


def test_a_pod_that_moves_out_of_the_scope():
    tenant, pods = holding(scopes=["NotTerminating"])
    tenant.put(10, changed(pods[0], "spec", activeDeadlineSeconds=600))
    assert tenant.findings() == [("a", "stale-charge", "scope-transition", 10, None)]


def test_a_pod_in_its_second_grace_period():
    tenant, pods = holding()
    tenant.put(5, changed(pods[0], "spec", nodeName="node-1"))
    tenant.put(10, deleting(changed(pods[0], "spec", nodeName="node-1"), ends=40, grace=30))
    tenant.report(71, a=0)
    assert tenant.findings() == [("a", "stale-charge", "double-grace", 40, 71)]


def test_a_limit_that_was_raised_and_is_not_enforced():
    tenant, _ = holding(a=3)
    tenant.edit(10, {"pods": "8"})
    tenant.refuse(11, "a", used=4)
    tenant.refuse(30, "a", used=4)
    tenant.report(40)
    assert tenant.findings() == [("a", "wrongful-denial", "stale-limit", 30, 40)]


@both
def test_a_share_that_outlives_its_membership(kind):
    tenant, _ = holding(kind)
    tenant.label(10, "b")
    tenant.report(60, b=None)
    assert tenant.findings() == [("b", "stale-charge", "orphaned-share", 10, 60)]
    assert tenant.used(30) == {None: "1", "a": "1"}


@both
def test_a_share_that_outlives_its_namespace_is_found_once_however_slow_the_teardown(kind):
    tenant, pods = holding(kind)
    going = tenant.put(10, deleting(tenant.live["namespaces", "", "b"], ends=10, grace=0))
    tenant.delete(15, pods[1])
    tenant.put(40, going | {"spec": {}}, subresource="finalize")
    assert tenant.findings() == [("b", "stale-charge", "orphaned-share", 40, None)]


def test_a_status_that_is_cleared_and_made_afresh_ends_an_orphaned_share():
    tenant, _ = holding()
    tenant.label(10, "b")
    tenant.quota = tenant.put(50, tenant.quota | {"status": {"total": {"hard": {"pods": "4"}}}}, subresource="status")
    tenant.report(51, b=None)
    assert tenant.findings() == [("b", "stale-charge", "orphaned-share", 10, 51)]


def test_a_share_of_a_namespace_that_the_log_never_showed_waits_for_a_listing():
    tenant, _ = holding()
    tenant.report(10, ghost=1)
    assert tenant.findings() == [("ghost", "stale-charge", "orphaned-share?", 10, None)]
    assert tenant.used(30) == {None: "2?", "a": "1", "b": "1"}
    tenant.snapshot(50)
    assert tenant.findings() == [("ghost", "stale-charge", "orphaned-share", 10, None)]


@both
def test_a_total_that_is_not_the_sum_of_its_shares_even_while_both_move(kind):
    tenant, _ = holding(kind, limit=99)
    for n in range(8):
        tenant.add(10 + 3 * n, "a", f"web-{n}")
        tenant.report(10.5 + 3 * n, a=2 + n, total=4 + n)
    tenant.report(60)
    assert tenant.findings() == [(None, "stale-charge", "total-drift", 10.5, 60)]


@both
def test_two_namespaces_that_admit_at_once(kind):
    tenant, _ = holding(kind, a=2)
    tenant.add(10, "a", "x", took=0.1)
    last = tenant.add(10.05, "b", "x", took=0.1)
    tenant.report(11, a=3, b=2)
    tenant.delete(60, last)
    tenant.report(61, b=1)
    assert tenant.findings() == [(None, "over-admission", "concurrent-admission", 10.05, 60)]


def test_a_request_that_is_let_into_a_quota_long_full_is_no_race():
    tenant, _ = holding(a=3)
    tenant.add(30, "b", "x")
    tenant.report(31, b=2)
    assert tenant.findings() == [(None, "over-admission", "unknown", 30, None)]


@both
def test_a_namespace_that_joins_a_full_quota_is_no_fault_nor_is_what_came_before_it_was_counted(kind):
    tenant, _ = holding(kind, a=2)
    for name in "xyz":
        tenant.add(5, "c", name)
    tenant.label(10, "c", tenant="red")
    tenant.add(10.2, "a", "late")
    tenant.report(11, a=3, c=3)
    assert (tenant.findings(), tenant.used(20)[None]) == ([], "7")


def test_nor_is_what_came_before_a_wider_selector_or_a_new_quota_was_counted():
    tenant, _ = holding(a=2)
    for name in "xyz":
        tenant.add(5, "c", name)
    selector = {"labels": {"matchExpressions": [{"key": "tenant", "operator": "NotIn", "values": ["blue"]}]}}
    tenant.quota = tenant.put(20, changed(tenant.quota, "spec", selector=selector))
    tenant.add(20.1, "a", "before-c-was-counted")
    tenant.report(20.5, a=3, c=3)
    tenant.delete(40, tenant.quota)
    tenant.quota, tenant.shares = tenant.put(50, shared_quota(OPENSHIFT, {"pods": "4"})), {}
    tenant.report(50.1, a=3)
    tenant.add(50.2, "a", "before-b-was-counted")
    tenant.report(50.3, a=4, b=1)
    assert tenant.findings() == []


def test_nor_is_the_first_request_of_a_namespace_that_has_only_just_joined():
    tenant, _ = holding(a=3)
    tenant.label(20, "c", tenant="red")
    tenant.add(20.02, "c", "first")
    tenant.report(21, c=1)
    assert tenant.findings() == []


def test_a_lowered_limit_is_no_fault_nor_is_what_came_before_it_was_enforced():
    tenant, _ = holding()
    tenant.edit(10, {"pods": "1"})
    tenant.add(10.2, "a", "late")
    tenant.report(11, a=2)
    assert tenant.findings() == []


@both
def test_a_write_that_the_log_lost_makes_the_figures_incomplete_and_accuses_nobody(kind):
    tenant, _ = holding(kind)
    tenant.add(10, "a", "unlogged", lost=True)
    tenant.report(10.5, a=2)
    assert tenant.findings() == [("a", "double-charge", "unknown?", 10.5, None)]
    assert (tenant.used(5), tenant.used(30)) == ({None: "2", "a": "1", "b": "1"}, {None: "2?", "a": "1?", "b": "1"})
    tenant.snapshot(50)
    assert (tenant.findings(), tenant.used(60)) == ([], {None: "3", "a": "2", "b": "1"})


def test_a_lost_create_is_not_put_down_to_a_delete_that_was_released():
    tenant, pods = holding(a=2)
    tenant.add(10, "a", "unlogged", lost=True)
    tenant.report(10, a=3, user=ADMISSION)
    tenant.delete(12, pods[0])
    tenant.report(12.5, a=2)
    assert [one[2] for one in tenant.findings()] == ["unknown?"]


def test_a_resize_is_not_blamed_where_a_write_was_lost():
    tenant, _ = holding(resource="requests.cpu", limit=99)
    resized = tenant.put(10, within("a", pod("a0", {"cpu": "2"})), subresource="resize")
    tenant.delete(10.5, resized, lost=True)
    tenant.report(10.6, a=0)
    tenant.put(12, changed(tenant.live["namespaces", "", "b"], "metadata", labels={}), lost=True)
    tenant.report(12.1, b=None)
    tenant.put(40, within("b", pod("b0", {"cpu": "2"})), subresource="resize")
    assert [(one[0], one[2]) for one in tenant.findings()] == [("a", "unknown?"), ("b", "unknown?"), ("b", "resize?")]


def test_a_lost_write_makes_a_busy_share_incomplete_from_when_the_counts_parted():
    tenant, pods = holding(limit=99)
    tenant.delete(10, pods[0], lost=True)
    tenant.report(10.5, a=0)
    for n in range(3):
        tenant.add(11 + n, "a", f"web-{n}")
        tenant.report(11.5 + n, a=1 + n)
    assert tenant.used(10.8)["a"] == "1?"


def test_a_lost_delete_is_no_over_admission():
    tenant, pods = holding(a=3)
    tenant.delete(10, pods[0], lost=True)
    tenant.report(10.5, a=2)
    tenant.add(12, "b", "x")
    tenant.report(12.5, b=2)
    assert tenant.findings() == [("a", "missed-charge", "unknown?", 10.5, None)]


def test_a_listing_that_bears_the_ledger_out_confirms_and_a_person_needs_none():
    tenant, _ = holding()
    tenant.report(10, a=3)
    tenant.report(12, b=0, user="mallory")
    assert [one[2] for one in tenant.findings()] == ["unknown?", "unknown"]
    tenant.snapshot(50)
    assert ([one[2] for one in tenant.findings()], tenant.used(30)[None]) == (["unknown", "unknown"], "2")


def test_a_status_that_is_logged_without_its_body_or_not_at_all_is_not_compared():
    tenant, pods = holding()
    tenant.delete(10, pods[0])
    tenant.report(10.5, a=0, body=False)
    assert tenant.findings() == []
    tenant.events = [event for event in tenant.events if event["objectRef"]["subresource"] != "status"]
    tenant.snapshot(20)
    tenant.delete(30, pods[1])
    assert tenant.findings() == []


def test_a_relabelling_that_is_logged_without_its_body_makes_the_total_incomplete():
    tenant, _ = holding()
    tenant.put(10, tenant.live["namespaces", "", "c"], responseObject=None)
    assert (tenant.used(5)[None], tenant.used(20)[None]) == ("2", "2?")
    tenant.label(30, "c")
    assert tenant.used(40)[None] == "2"


def test_a_finding_ends_with_its_quota_and_outlasts_an_edit():
    tenant, pods = holding()
    tenant.delete(10, pods[0])
    tenant.edit(30, {"pods": "9", "services": "1"})
    tenant.delete(60, tenant.quota)
    assert tenant.findings() == [("a", "stale-charge", "unreleased-delete", 10, 60)]


def with_a_part(**how):
    tenant = Tenant(CAPSULE)
    tenant.part(0.6, "a", hard=4)
    pods = [tenant.add(2, "a", f"web-{n}", **how) for n in range(4)]
    tenant.part(2.1, "a", hard=4, used=4)
    tenant.report(2.2, a=4)
    return tenant, pods


def test_a_miscount_of_a_generated_quota_is_found_once_and_its_harm_where_it_falls():
    tenant, pods = with_a_part()
    tenant.delete(10, pods[0])
    tenant.refuse(40, "b", used=4)
    assert tenant.findings() == [
        ("a", "stale-charge", "unreleased-delete", 10, None),
        ("b", "wrongful-denial", "miscounted-part", 40, None),
    ]


def test_a_lost_write_under_a_generated_quota_makes_the_total_incomplete_too():
    tenant, _ = with_a_part(lost=True)
    tenant.refuse(40, "b", used=4)
    assert ([one[2] for one in tenant.findings()], tenant.used(30)[None]) == (["unknown?", "miscounted-part?"], "0?")


@pytest.mark.parametrize("name", ["own", "red"])
def test_openshifts_refusal_leaves_the_namespaces_own_quota_charged(name):
    tenant = Tenant(limit=0)
    own = tenant.put(1, within("a", quota({"pods": "9"}, name)))
    for at, used, user in ((1.1, "0", "system:kube-controller-manager"), (9.995, "1", ADMISSION)):
        own = tenant.put(
            at,
            own | {"status": {"hard": {"pods": "9"}, "used": {"pods": used}}},
            user=user,
            subresource="status",
            took=0.001,
        )
    tenant.refuse(10, "a", used=0, hard=0)
    assert [one[:3] for one in tenant.findings()] == [("a", "double-charge", "failed-write")]


def test_what_the_ledger_does_not_count_is_never_blamed_on_the_controller():
    tenant = Tenant(resource="openshift.io/imagestreams")
    tenant.report(10, a=2)
    tenant.snapshot(50)
    assert ([one[2] for one in tenant.findings()], tenant.used(60)[None]) == (["unknown?"], "0?")
