"""What a watch claims when its connections, its credentials or its database fail."""

import threading
import time
from contextlib import contextmanager

import pytest

from ledger.journal.clusters import find_clusters
from ledger.journal.database import Database
from ledger.quota.quantity import parse_quantity
from ledger.recording.recorder import Recorder
from ledger.sources.live import follower, track, watcher
from ledger.sources.live.api import Api
from ledger.times import SECOND, format_time, now
from tests.live.cluster import Namespace, figures, logged, rows, wait_for_agreement, watching
from tests.support import eventually

PODS, SERVICES = ("compute", "pods"), ("compute", "services")
ZERO, ONE = parse_quantity("0"), parse_quantity("1")


@pytest.fixture
def namespace(control_plane):
    return Namespace(control_plane, {"pods": "50", "services": "5"})


@pytest.fixture
def db(tmp_path):
    return tmp_path / "ledger.db"


@pytest.fixture
def watch(relay, namespace, db, monkeypatch):
    """Runs a watch in this process, with short rounds."""
    monkeypatch.setattr(follower, "ROUND_SECONDS", 1)
    monkeypatch.setattr(watcher, "_HEARTBEAT_EVERY", SECOND)
    for module in (follower, track, watcher):
        monkeypatch.setattr(module, "SILENCE", 4 * SECOND)

    @contextmanager
    def running():
        with Database(db, create=True) as database:
            recorder = Recorder(database, "lab")
            with recorder.batch("watch", "test") as batch:
                one = watcher.Watcher(Api(str(relay.kubeconfig)), recorder, batch, namespace.name)
                thread = threading.Thread(target=one.run)
                thread.start()
                try:
                    started = now()
                    eventually(lambda: horizon(database) > started)
                    wait_for_agreement(db, namespace)
                    yield
                finally:
                    one.stop()
                    thread.join()

    return running


def horizon(database):
    with database.reading() as connection:
        return max((cluster.horizon or 0 for cluster in find_clusters(connection)), default=0)


def test_a_downtime_is_doubted_only_in_the_objects_that_changed(watch, namespace, db):
    with watch():
        pass
    namespace.add_pod("brief")
    meanwhile = format_time(now())
    namespace.plane.must("DELETE", f"{namespace.path}/pods/brief")
    with watch():
        pass

    query = f"select object_resource, object_name from gaps where since < '{meanwhile}' and until > '{meanwhile}'"
    assert ("pods", "brief") in {tuple(gap.values()) for gap in rows("sql", "--db", db, query)}
    assert figures(db, namespace, "--at", meanwhile) == {PODS: None, SERVICES: ZERO}
    # Entries that came before any span would be taken to follow on from all that was recorded earlier.
    (opening,) = rows("sql", "--db", db, "select detail from entries where type = 'chunk' order by position limit 1")
    assert "spans" in opening["detail"]
    first, *_, last = rows("log", "--db", db, "--name", "brief")
    assert (first["operation"], last["operation"], last["new_scopes"]) == ("create", "delete", [])


def test_a_silent_connection_is_not_vouched_for(watch, relay, namespace, db):
    with watch():
        relay.passes = lambda path, line: "/pods?" not in path
        namespace.add_pod("unseen")
        meanwhile = format_time(now())
        eventually(lambda: figures(db, namespace) == {PODS: None, SERVICES: ZERO}, pause=0.3)
        relay.passes = lambda path, line: True
        wait_for_agreement(db, namespace)
    assert figures(db, namespace, "--at", meanwhile) == {PODS: None, SERVICES: ZERO}


def test_it_waits_out_429_and_logs_in_again_after_401(watch, relay, namespace, db):
    refusals = [401] * 5 + [429] * 30

    def refuse(path):
        return refusals.pop() if refusals else None

    with watch():
        relay.log_in("token-team-a-ci")
        relay.refuse = refuse
        eventually(lambda: not refusals)
        namespace.add_pod("after")
        wait_for_agreement(db, namespace)
    assert relay.requests[-1][1]["Authorization"] == "Bearer token-team-a-ci"


def test_a_lost_event_is_repaired_by_the_next_listing_and_leaves_a_gap(watch, relay, namespace, db, monkeypatch):
    def all_but_one(path, line):
        return b'"name":"lost"' not in line

    with watch():
        relay.passes = all_but_one
        namespace.add_pod("lost")
        namespace.add_pod("seen")
        time.sleep(0.3)
        meanwhile = format_time(now())
        monkeypatch.setattr(track, "RELIST_EVERY", 6 * SECOND)
        eventually(
            lambda: any("lost a change" in gap["reason"] for gap in rows("sql", "--db", db, "select * from gaps"))
        )
        wait_for_agreement(db, namespace)
    assert figures(db, namespace, "--at", meanwhile) == {PODS: None, SERVICES: ZERO}
    assert rows("findings", "--db", db) == []


def test_a_listing_that_only_bears_out_the_watch_is_not_stored(watch, relay, namespace, db, monkeypatch):
    def counts():
        listed = sum("/pods?limit=500" in path for path, _ in relay.requests)
        return listed, rows("sql", "--db", db, "select count(*) as n from entries where type = 'listing'")[0]["n"]

    with watch():
        monkeypatch.setattr(track, "RELIST_EVERY", SECOND)
        listed, stored = counts()
        eventually(lambda: counts()[0] > listed + 2, pause=0.3)
        assert counts()[1] == stored
        monkeypatch.setattr(track, "DAY", 0)
        eventually(lambda: counts()[1] > stored, pause=0.3)


def test_it_follows_what_quotas_count_and_reads_secrets_as_metadata(watch, relay, namespace, db):
    def asked_for(resource):
        return [headers["Accept"] for path, headers in relay.requests if f"/{resource}?" in path]

    namespace.create("secrets", {"metadata": {"name": "key"}})
    namespace.create("serviceaccounts", {"metadata": {"name": "robot"}})
    with watch():
        assert not asked_for("secrets")
        namespace.quota("objects", {"secrets": "3", "count/serviceaccounts": "3", "count/widgets.example.com": "3"})
        expected = namespace.reported() | {("objects", "count/widgets.example.com"): ZERO}
        eventually(lambda: figures(db, namespace) == expected, pause=0.3)
    assert expected["objects", "secrets"] == expected["objects", "count/serviceaccounts"] == ONE
    assert all("as=PartialObjectMetadata" in accept for accept in asked_for("secrets"))
    assert not asked_for("configmaps")


def test_neither_a_crash_of_the_database_nor_sigterm_loses_anything(private_postgres, namespace, tmp_path):
    url, log = private_postgres.url, tmp_path / "log"
    with watching(log, "--db", url, "-n", namespace.name, "--kubeconfig", namespace.plane.kubeconfig) as process:
        wait_for_agreement(url, namespace)
        private_postgres.stop()
        namespace.add_pod("during")
        time.sleep(0.5)
        meanwhile = format_time(now())
        eventually(lambda: any(line["message"] == "cannot commit" for line in logged(log)))
        private_postgres.start()
        namespace.add_pod("last")
        process.terminate()
        assert process.wait() == 0
    assert figures(url, namespace) == namespace.reported()
    assert figures(url, namespace, "--at", meanwhile)[PODS] == ONE
    assert "password" not in log.read_text()
