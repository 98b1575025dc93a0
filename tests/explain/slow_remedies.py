"""The remedies that need an old version of Kubernetes, or a race. They run only when this file is named."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from threading import Event

import pytest

from tests.support.control_plane import NEWEST, OLDEST, ControlPlane
from tests.support.objects import claim, limit_range, pod, service
from tests.support.scenes import Space, advice_with, explained

RESIZING = "InPlacePodVerticalScaling=true"
# Old controller managers know fewer names.
OLD_CONTROLLERS = "resourcequota,pvc-protection"


def told_of(space, tmp_path):
    return explained(space.plane, [space.name], tmp_path / f"{time.monotonic_ns()}.db")[space.name]


def causes(told):
    return {finding.cause for finding in told.findings if finding.confirmed}


def plane_of(version, gates=""):
    return ControlPlane(version, gates, controllers=OLD_CONTROLLERS)


def fill_a_priority_quota(plane):
    plane.must("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", {"metadata": {"name": "high"}, "value": 10})
    space = Space(plane, "science")
    selector = {"matchExpressions": [{"scopeName": "PriorityClass", "operator": "In", "values": ["high"]}]}
    space.limit({"pods": "2"}, scopes=["PriorityClass"], scopeSelector=selector)
    for name in ("first", "second"):
        space.create(pod(name, priorityClassName="high"))
    time.sleep(2)
    space.patch("resourcequotas/q", {"spec": {"hard": {"count/pods": "9"}}})
    space.until(lambda: "count/pods" in space.used())
    return space, selector


def test_priority_scope_goes_with_the_entry_under_scopes(tmp_path):
    with plane_of("1.25.3") as plane:
        space, selector = fill_a_priority_quota(plane)
        told = told_of(space, tmp_path)
        assert (causes(told), space.used()["pods"]) == ({"priority-scope"}, "0")
        advice_with(told, "delete the quota and create it again")
        space.delete("resourcequotas/q")
        space.limit({"pods": "2"}, scopeSelector=selector)
        assert space.used() == {"pods": "2"}
        space.create(pod("third", priorityClassName="high"), 403)


def test_priority_scope_goes_with_an_upgrade():
    with plane_of(OLDEST) as plane:
        assert fill_a_priority_quota(plane)[0].used()["pods"] == "2"


def label_a_claim_at_the_limit(plane):
    space = Space(plane, "backup")
    space.limit({"requests.storage": "4Gi"})
    space.create(claim("data", "4Gi"))
    space.let_admission_catch_up()
    path = space.path("persistentvolumeclaims/data")
    return space, lambda: plane.call("PATCH", path, {"metadata": {"labels": {"tier": "cold"}}})[0]


def test_a_free_update_gets_through_while_there_is_room_for_it_twice(tmp_path):
    with plane_of("1.29.4", RESIZING) as plane:
        space, update = label_a_claim_at_the_limit(plane)
        assert update() == 403
        advice_with(told_of(space, tmp_path), "room for the whole object a second time")
        space.patch("resourcequotas/q", {"spec": {"hard": {"requests.storage": "8Gi"}}})
        space.until(lambda: update() == 200)


@pytest.mark.parametrize(("version", "gates"), [("1.29.4", ""), (OLDEST, RESIZING)])
def test_a_free_update_gets_through_without_the_gate_or_after_an_upgrade(version, gates):
    with plane_of(version, gates) as plane:
        assert label_a_claim_at_the_limit(plane)[1]() == 200


def overfill_node_ports(plane):
    space = Space(plane, "edge")
    space.create(service("public", type="NodePort"))
    space.limit({"services.nodeports": "0"})
    return space


def test_a_zero_request_gets_through_once_usage_and_limit_meet(tmp_path):
    with plane_of("1.18.8") as plane:
        (space := overfill_node_ports(plane)).create(service("internal"), 403)
        told = told_of(space, tmp_path)
        assert causes(told) == {"free-request"}
        space.raise_limits(told)
        space.get_admitted(service("internal"))


def test_a_zero_request_gets_through_after_an_upgrade():
    with plane_of(OLDEST) as plane:
        overfill_node_ports(plane).create(service("internal"))


def test_a_pod_takes_its_charge_to_its_new_scope_after_an_upgrade():
    with plane_of(NEWEST) as plane:
        space = Space(plane, "batch")
        space.limit({"pods": "1"}, "lasting", scopes=["NotTerminating"])
        space.limit({"pods": "1"}, "bounded", scopes=["Terminating"])
        space.create(pod("report"))
        space.patch("pods/report", {"spec": {"activeDeadlineSeconds": 600}})
        space.until(lambda: (space.used("lasting"), space.used("bounded")) == ({"pods": "0"}, {"pods": "1"}))


@pytest.mark.parametrize(("version", "gates", "tail"), [(OLDEST, RESIZING, ""), (NEWEST, "", "/resize")])
def test_a_breach_of_a_limit_range_ends_with_a_resize_back_and_an_upgrade_prevents_it(tmp_path, version, gates, tail):
    with plane_of(version, gates) as plane:
        space = Space(plane, "web")
        space.create(limit_range(max={"cpu": "1"}))
        space.create(pod("front", {"cpu": "100m"}, {"cpu": "500m"}))

        def resize(cpu):
            change = {"spec": {"containers": [{"name": "app", "resources": {"limits": {"cpu": cpu}}}]}}
            return plane.call("PATCH", space.path(f"pods/front{tail}"), change)[0]

        assert resize("3") == (403 if tail else 200)
        if not tail:
            advice_with(told_of(space, tmp_path), "Resize the pod back")
            assert resize("1") == 200 and told_of(space, tmp_path).findings[0].until is not None


@contextmanager
def churning(space, clients=8):
    """Other clients create and delete Services, so that writes to a quota's status keep colliding."""
    stop, numbers = Event(), count()

    def churn():
        while not stop.is_set():
            name = f"churn-{next(numbers)}"
            if space.create(service(name, clusterIP="None"), None) == 201:
                space.delete(f"services/{name}")

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(churn) for _ in range(clients)]
        try:
            yield
        finally:
            stop.set()
    for future in running:
        future.result()


def hammer(space, seconds, until):
    """The codes that pod creates get, from four clients."""
    codes, numbers, end = [], count(), time.monotonic() + seconds

    def create():
        while time.monotonic() < end and not until(codes):
            codes.append(space.create(pod(f"extra-{next(numbers)}"), None))

    with churning(space), ThreadPoolExecutor(4) as pool:
        for future in [pool.submit(create) for _ in range(4)]:
            future.result()
    return codes


def test_one_quota_in_place_of_two_erases_no_denial(tmp_path):
    with plane_of(NEWEST) as plane:
        two, one = Space(plane, "two"), Space(plane, "one")
        two.limit({"pods": "1"})
        two.limit({"services": "1000"}, "settings")
        two.create(pod("first"))
        two.let_admission_catch_up()
        refused = hammer(two, 120, lambda codes: 201 in codes)
        advice_with(told_of(two, tmp_path), "One quota in place of several")
        one.limit({"pods": "1", "services": "1000"})
        one.create(pod("first"))
        one.let_admission_catch_up()
        assert 201 not in hammer(one, 120, lambda codes: len(codes) > max(2000, 10 * len(refused)))


def test_a_create_that_collided_gets_through_when_retried(tmp_path):
    with plane_of(NEWEST) as plane:
        space = Space(plane, "flows")
        space.limit({"pods": "100000", "services": "1000"})
        assert 409 in hammer(space, 120, lambda codes: 409 in codes)
        told = told_of(space, tmp_path)
        collided = next(one for one in told.refusals if one.reason == "quota-conflict" and one.resource == "pods")
        space.create(pod(collided.subject.removeprefix("pod/")))
