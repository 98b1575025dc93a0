"""Several API servers, whose clocks may disagree, and events that are dated far from all others."""

from itertools import permutations
from unittest.mock import Mock

import pytest

from ledger.journal.batches import Span
from ledger.journal.database import Database, in_slices
from ledger.journal.observations import Observation
from ledger.recording import projector
from ledger.recording.recorder import Recorder
from ledger.sources.audit import decode_event, observe_event
from ledger.times import DAY, SECOND, format_time, now, parse_time
from tests.findings.test_episodes import with_one_pod
from tests.support import hardships
from tests.support.recordings import (
    INCIDENTS,
    ask,
    assert_findings,
    events_of,
    expected,
    lasting,
    lines_of,
    log_of,
    succeed,
)
from tests.support.stories import Story, deleting, pod


@pytest.mark.parametrize("early", [0.02, 5])
def test_a_binding_dated_before_its_pods_create_costs_no_finding_and_no_figure(early):
    story, web = with_one_pod()
    story.request(50 - early, "create", "pods/binding", "late", 201, requestObject={"target": {"name": "node-1"}})
    story.write(10, "patch", "pods/resize", web | pod("500m"))
    story.report(40, {"cpu": "500m"})
    story.report(49.998, {"cpu": "1500m"}, "system:apiserver")
    story.create(50, "pods", "late", pod())
    assert story.used("cpu", 5, 44, 49.99, 50) == ["1", "500m", "500m", "1500m"]
    assert story.findings() == [("stale-charge", "resize", 10, 40)]


@pytest.mark.parametrize("recording", INCIDENTS)
def test_three_servers_files_in_any_order_give_the_result_of_one_log(database_url, tmp_path, recording):
    logs = hardships.write_logs(tmp_path, hardships.on_servers(events_of(recording), [0, 0, 0]))
    succeed(database_url, "import", log_of(recording), "--cluster", "merged")
    merged = ask(database_url, "findings")
    for number, order in enumerate(permutations(logs)):
        for log in order:
            succeed(database_url, "import", log, "--cluster", number)
        found = lasting(ask(database_url, "findings", "--cluster", number))
        assert sorted(map(_anywhere, found)) == sorted(map(_anywhere, lasting(merged)))
    succeed(database_url, "verify", "--projections")


def _anywhere(finding):
    return str(finding | {"id": None, "cluster": None})


@pytest.mark.parametrize("recording", INCIDENTS)
def test_clocks_five_seconds_apart_lose_no_finding_and_add_none(tmp_path, recording):
    logs = hardships.write_logs(tmp_path, hardships.on_servers(events_of(recording), [-2.5, 0, 2.5]))
    succeed(tmp_path / "ledger.db", "import", *logs)
    assert_findings(tmp_path / "ledger.db", recording)


@pytest.mark.parametrize("verb", ["get", "create"])
@pytest.mark.parametrize("place", [0, 50, None], ids=["first", "middle", "last"])
@pytest.mark.parametrize("ahead", ["weeks", "of-now"])
def test_a_stray_event_vouches_for_nothing(database_url, tmp_path, verb, place, ahead):
    events = events_of("incidents-1.30")
    last = max(event["stageTimestamp"] for event in events)
    seconds = 21 * DAY // SECOND if ahead == "weeks" else (now() - parse_time(last)) // SECOND + 3600
    stray = hardships.shifted(events[-1], seconds) | {"auditID": "stray", "verb": verb}
    stray |= {"objectRef": {"resource": "configmaps", "namespace": "ml", "name": "stray"}, "responseObject": None}
    events.insert(len(events) if place is None else place, stray)
    imported = succeed(database_url, "import", *hardships.write_logs(tmp_path, [events]))

    assert "does not vouch for that time" in imported.stdout + imported.stderr
    assert {parse_time(row["horizon"]) for row in ask(database_url, "sql", "SELECT horizon FROM usage")} == {
        parse_time(last)
    }
    assert not any(row["complete"] for row in ask(database_url, "usage", "--at", format_time(parse_time(last) + DAY)))
    assert_findings(database_url, "incidents-1.30")


def test_a_file_that_holds_only_a_stray_event_leaves_the_horizon_alone(tmp_path):
    succeed(db := tmp_path / "ledger.db", "import", log_of("incidents-1.30"))
    before = ask(db, "sql", "SELECT * FROM usage ORDER BY 2, 3, 4")
    stray = hardships.shifted(events_of("incidents-1.30")[-1], 9000 * DAY // SECOND) | {"auditID": "stray"}
    assert "dated in the future" in succeed(db, "import", *hardships.write_logs(tmp_path, [[stray]])).stderr
    assert ask(db, "sql", "SELECT * FROM usage ORDER BY 2, 3, 4") == before


def test_the_three_stages_of_one_stray_request_are_one_stray(tmp_path):
    events = events_of("incidents-1.30")
    stray = hardships.shifted(events[-1], 21 * DAY // SECOND) | {"auditID": "stray", "verb": "watch"}
    stages = [stray | {"stage": stage} for stage in ("RequestReceived", "ResponseStarted", "ResponseComplete")]
    succeed(db := tmp_path / "ledger.db", "import", *hardships.write_logs(tmp_path, [events + stages]))
    assert ask(db, "sql", "SELECT DISTINCT horizon FROM usage") == [
        {"horizon": max(e["stageTimestamp"] for e in events)}
    ]


def test_a_log_of_three_clocks_is_intact_however_it_is_cut(tmp_path):
    logs = hardships.on_servers(events_of("everyday"), [-2.5, 0, 2.5])
    lines = hardships.as_lines(sorted((e for log in logs for e in log), key=lambda event: event["stageTimestamp"]))
    for start in range(0, len(lines), 17):
        succeed(tmp_path / "ledger.db", "import", "-", stdin=b"".join(lines[max(start - 1, 0) : start + 17]))
    succeed(tmp_path / "ledger.db", "verify", "--projections")


def test_an_eviction_waits_for_the_binding_that_gives_its_pod_a_grace_period():
    story, _ = with_one_pod()
    story.request(20, "create", "pods/eviction", "web", 201, requestObject={})
    story.request(21, "create", "pods/binding", "web", 201, requestObject={"target": {"name": "node-1"}})
    assert story.used("cpu", 19, 22)[1].startswith("1")


@pytest.mark.parametrize("request_", [("create", "pods/eviction"), ("delete", "pods")])
def test_what_removes_a_pod_from_before_the_log_does_not_wait_for_the_create_of_its_successor(request_):
    story = Story(["cpu"], since=10)
    story.request(20, *request_, "web", 201)
    story.snapshot(26, "pods", story.create(24, "pods", "web", pod("2")))
    assert story.used("cpu", 25, 50) == ["2", "2"]


def test_a_create_waits_for_the_collection_delete_that_freed_its_name():
    story, _ = with_one_pod()
    story.create(20, "pods", "web", pod("2"))
    story.request(21, "deletecollection", "pods", "")
    story.report(21.5, {"cpu": "2"})
    assert story.used("cpu", 19, 22) == ["1", "2"]


def test_a_collection_delete_does_not_wait_for_an_update_that_changed_nothing():
    story = Story(["cpu"])
    web = story.create(10, "pods", "web", deleting(pod(nodeName="node-1"), ends=90, grace=80))
    story.request(20, "deletecollection", "pods", "", responseObject={"kind": "PodList", "items": [web]})
    story.request(24, "patch", "pods", "web", responseObject=web)
    assert story.used("cpu", 22) == ["1"]


def test_a_collection_delete_waits_for_the_write_whose_version_it_shows():
    story = Story(["cpu"])
    web = story.create(10, "pods", "web", deleting(pod(nodeName="node-1"), ends=90, grace=80))
    finished = story.stored(web | {"status": {"phase": "Succeeded"}})
    story.request(20, "deletecollection", "pods", "", responseObject={"kind": "PodList", "items": [finished]})
    story.request(21, "patch", "pods/status", "web", responseObject=finished)
    assert story.used("cpu", 19, 20.5, 22) == ["1", "1?", "0"]


def test_the_writes_that_follow_a_collection_delete_are_folded_on_top_of_it(monkeypatch):
    story = Story(["cpu"])
    shown = story.stored(story.create(10, "pods", "web", pod(nodeName="node-1")))
    story.request(20, "deletecollection", "pods", "", responseObject={"kind": "PodList", "items": [shown]})
    story.write(21, "patch", "pods/status", deleting(shown, ends=50, grace=30))
    monkeypatch.setattr(projector, "fold", fold := Mock(wraps=projector.fold))
    with Database.in_memory() as database, Recorder(database, "c").batch("log", "chunks") as batch:
        for write in story.seen:
            batch.record([write], [Span(story.seen[0].at, write.at)])
    assert sum(len(call.args[1]) for call in fold.call_args_list) == len(story.seen)


def test_a_finishing_patch_waits_for_the_answer_that_lacks_it():
    story, web = with_one_pod()
    story.request(20, "patch", "pods/status", "web", requestObject={"status": {"phase": "Succeeded"}})
    story.write(21, "patch", "pods", web)
    story.report(21.5, {"cpu": "0"})
    assert story.used("cpu", 19, 22) == ["1", "0"]


def test_a_busy_log_with_one_clock_is_hardly_ever_folded_twice(tmp_path, monkeypatch):
    seen = (observe_event(decode_event(line)) for line in lines_of("churn"))
    writes = sorted((one for one in seen if isinstance(one, Observation)), key=lambda one: one.at)
    monkeypatch.setattr(projector, "fold", fold := Mock(wraps=projector.fold))
    with Database(tmp_path / "l.db", create=True) as database, Recorder(database, "c").batch("log", "chunks") as batch:
        for chunk in in_slices(writes, 250):
            batch.record(chunk, [Span(writes[0].at, chunk[-1].at)])
    assert sum(len(call.args[1]) for call in fold.call_args_list) < len(writes) * 1.15


@pytest.mark.parametrize("recording", ["lost-apply", "field/recount-overfill", "field/erased-denial"])
@pytest.mark.parametrize("offsets", [[-2, 0, 2], [2, 0, -2], [0, 2, -2], [0.4, -0.4, 0]])
def test_clocks_that_differ_turn_nothing_into_a_race(tmp_path, recording, offsets):
    logs = hardships.write_logs(tmp_path, hardships.on_servers(events_of(recording), offsets))
    succeed(tmp_path / "ledger.db", "import", *logs)
    found = {one["cause"] for one in ask(tmp_path / "ledger.db", "findings") if one["confirmed"]}
    assert found <= {"unknown", *(one["cause"] for one in expected(recording)["findings"])}
    assert recording != "lost-apply" or not found
    succeed(tmp_path / "ledger.db", "verify", "--projections")
