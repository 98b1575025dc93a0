"""Lease renewals and node status are not stored, and no count depends on them."""

import pytest

from tests.server.servers import Server
from tests.sources.forms import event, lines, stamp
from tests.support.recordings import ask, succeed

LEASES = "count/leases.coordination.k8s.io"


def lease(second, verb, code=200, body=None):
    target = {"resource": "leases", "apiGroup": "coordination.k8s.io", "namespace": "shop", "name": "leader"}
    return event(second, verb, code=code, objectRef=target, responseObject=body)


def made(second, resource, name, **parts):
    metadata = {"name": name, "namespace": "shop", "uid": name, "creationTimestamp": stamp(second)}
    target = {"resource": resource, "namespace": "shop", "name": name}
    return event(second, objectRef=target, responseObject={"metadata": metadata, **parts})


def held(**metadata):
    return {"metadata": {"name": "leader", "namespace": "shop", "uid": "1", **metadata}}


START = [made(0, "namespaces", "shop"), made(1, "resourcequotas", "q", spec={"hard": {LEASES: "5"}})]
NODE = event(500, "patch", code=200, objectRef={"resource": "nodes", "name": "a", "subresource": "status"})
BEATS = [lease(2, "update", 201), lease(3, "update"), lease(4, "update", 409), lease(5, "update", 403), NODE]
WRITES = "SELECT code FROM entries WHERE resource IN ('leases', 'nodes') ORDER BY at"


def count_after(db, events):
    succeed(db, "import", "-", stdin=lines([*START, *events]))
    ((used, complete),) = ((row["used"], row["complete"]) for row in ask(db, "usage"))
    return used if complete else None


@pytest.mark.parametrize(("flags", "codes"), [([], [201, 403]), (["--keep-heartbeats"], [201, 200, 409, 403, 200])])
def test_they_vouch_for_their_time_and_are_stored_only_on_request(tmp_path, flags, codes):
    summary = succeed(tmp_path / "l.db", "import", "-", *flags, stdin=lines(START + BEATS)).stdout
    assert ("heartbeats: 3" in summary) == (not flags)
    assert ask(tmp_path / "l.db", "sql", "SELECT used, complete, horizon FROM usage") == [
        {"used": 1, "complete": 1, "horizon": stamp(500)}
    ]
    with Server(tmp_path, tmp_path / "posted.db", *flags) as server:
        assert server.post(BEATS) == 200
    for db in ("l.db", "posted.db"):
        assert [row["code"] for row in ask(tmp_path / db, "sql", WRITES)] == codes


def test_the_update_that_releases_a_deleted_lease_counts(tmp_path):
    deleted = {"deletionTimestamp": stamp(3), "deletionGracePeriodSeconds": 0}
    events = [
        lease(2, "create", 201, held(finalizers=["a"])),
        lease(3, "delete", 200, held(finalizers=["a"], **deleted)),
    ]
    assert count_after(tmp_path / "held.db", events) == "1"
    assert count_after(tmp_path / "released.db", [*events, lease(4, "update", 200, held(**deleted))]) == "0"


def test_without_bodies_a_lease_that_finalizers_hold_is_in_doubt(tmp_path):
    assert count_after(tmp_path / "l.db", [lease(2, "create", 201), lease(3, "delete"), lease(4, "update")]) is None
