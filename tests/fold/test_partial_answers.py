"""A client may ask for an object's metadata alone, or for a Table. Such an answer changes only what it holds."""

import json
import random

import pytest

from tests.live.cluster import Namespace
from tests.support import INPUTS, hardships
from tests.support.recordings import ask, assert_checkpoints, events_of, succeed
from tests.support.stories import Story, changed, deleting, pod

FORMS = [hardships.metadata_of, hardships.as_table]


def answered(story, at, verb, resource, obj, form, **more):
    obj = story.stored(obj)
    story.request(at, verb, resource, obj["metadata"]["name"], responseObject=form(obj), **more)
    return obj


def test_an_orphaned_pod_keeps_its_cost(database_url):
    succeed(database_url, "import", INPUTS / "partial-metadata.log")
    assert [(row["used"], row["complete"]) for row in ask(database_url, "usage")] == [("500m", True)]
    assert ask(database_url, "findings") == []


@pytest.mark.parametrize("managed", [False, True], ids=["whole", "managed"])
@pytest.mark.parametrize("offsets", [[0], [-2.5, 0, 2.5]], ids=["one-clock", "three-clocks"])
def test_everyday_tools_give_every_figure_and_no_finding(database_url, tmp_path, managed, offsets):
    events = hardships.at_managed_levels(events_of("everyday")) if managed else events_of("everyday")
    succeed(database_url, "import", *hardships.write_logs(tmp_path, hardships.on_servers(events, offsets)))
    assert_checkpoints(database_url, "everyday", complete=True)
    assert ask(database_url, "findings") == []


def test_so_they_do_where_every_delete_is_answered_in_part(tmp_path):
    draw, db = random.Random(1), tmp_path / "ledger.db"
    events = [
        hardships.answered_in_part(event, draw) if event["verb"].startswith("delete") else event
        for event in events_of("everyday")
    ]
    succeed(db, "import", *hardships.write_logs(tmp_path, [events]))
    assert_checkpoints(db, "everyday", complete=True)


@pytest.mark.parametrize("form", FORMS)
def test_a_patch_of_the_metadata_leaves_the_cost_and_may_finish_a_delete(form):
    story = Story(["cpu"])
    web = story.create(1, "pods", "web", changed(pod(), "metadata", finalizers=["example.com/hold"]))
    answered(story, 10, "patch", "pods", web, form, requestObject={"metadata": {"ownerReferences": None}})
    web = answered(story, 20, "delete", "pods", deleting(web, 90, 70), form)
    web = answered(story, 30, "delete", "pods", deleting(web, 30, 0), form)
    assert story.used("cpu", 10, 29, 30) == ["1", "1", "0"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("verb", "resource"), [("patch", "pods/resize"), ("update", "pods"), ("update", "pods/status")]
)
def test_a_write_that_may_have_changed_the_cost_is_doubted_until_the_pod_is_seen(form, verb, resource):
    story = Story(["cpu"])
    web = story.create(1, "pods", "web", pod()) | pod("2")
    answered(story, 10, verb, resource, web, form, **{"requestObject": pod("2")} if verb == "patch" else {})
    story.write(20, "patch", "pods", web)
    assert story.used("cpu", 9, 10, 20) == ["1", "1?", "2"]


@pytest.mark.parametrize("form", [*FORMS, lambda _: {"kind": "Table", "rows": [{"cells": []}]}, lambda _: {}])
def test_a_create_is_never_taken_to_be_free(form):
    story = Story(["cpu"])
    story.request(1, "create", "pods", "web", 201, responseObject=form(story.make(1, "web", pod())))
    assert story.used("cpu", 0.5, 2) == ["0", "0?"]


@pytest.mark.parametrize(
    "accept",
    [
        "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1",
        "application/json;as=Table;g=meta.k8s.io;v=v1",
        "application/vnd.kubernetes.protobuf",
    ],
)
def test_no_answer_of_a_real_server_makes_a_complete_figure_wrong(control_plane, tmp_path, accept):
    namespace = Namespace(control_plane, {"requests.cpu": "9", "count/pods": "9", "services.nodeports": "9"})
    for name in "abcd":
        namespace.add_pod(name, "1")
    namespace.create("services", {"metadata": {"name": "front"}, "spec": {"ports": [{"port": 80}]}})
    steps = [
        ("PATCH", "pods/a", {"metadata": {"labels": {"a": "b"}}}, {"requests.cpu": "4", "count/pods": "4"}),
        ("DELETE", "pods/b", None, {"requests.cpu": "3", "count/pods": "3"}),
        ("PATCH", "pods/c/status", {"status": {"phase": "Succeeded"}}, {"requests.cpu": "2", "count/pods": "3"}),
        ("PATCH", "services/front", {"spec": {"type": "NodePort"}}, {"services.nodeports": "1"}),
        ("DELETE", "services/front", None, {"services.nodeports": "0"}),
    ]
    for method, path, body, _ in steps:
        control_plane.must(method, f"{namespace.path}/{path}", body, accept=accept, user="team-b-ci")
    control_plane.new_namespace()

    events = [json.loads(line) for line in control_plane.audit_log.read_bytes().split(b"\n")[:-1]]
    own = [e for e in events if e["user"]["username"] == "team-b-ci" and namespace.name in e["requestURI"]]
    succeed(db := tmp_path / "ledger.db", "import", *hardships.write_logs(tmp_path, [events]))
    for event, (*_, right) in zip(own, steps, strict=True):
        for row in ask(db, "usage", "-n", namespace.name, "--at", event["stageTimestamp"]):
            may_be_unknown = "spec" in event.get("requestObject", ()) and not row["complete"]
            assert (
                row["resource"] not in right
                or may_be_unknown
                or (row["used"], row["complete"]) == (right[row["resource"]], True)
            )


@pytest.mark.parametrize("step", [1, -1])
def test_the_poorer_copy_is_the_duplicate_whichever_came_first(database_url, tmp_path, step):
    events = events_of("incidents-1.34")
    for log in hardships.write_logs(tmp_path, [events, list(map(hardships.without_answer, events))])[::step]:
        succeed(database_url, "import", log)
    creates = "SELECT count(*) AS n, count(spec) AS whole FROM entries WHERE resource = 'pods' AND code = 201"
    (every,), (once,) = (
        ask(database_url, "sql", f"{creates} AND subresource IS NULL AND {w}") for w in ("1 = 1", "NOT duplicate")
    )
    assert once["n"] == once["whole"] == every["n"] / 2 > 0
