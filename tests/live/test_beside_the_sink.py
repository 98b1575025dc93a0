"""`watch` and `serve` recording one cluster together, as deploy/base runs them."""

import json
from concurrent.futures import ThreadPoolExecutor
from threading import Event

from ledger import Ledger
from ledger.times import SECOND, format_time, now
from tests.live.cluster import Namespace, logged, rows, shipped_kubeconfig, wait_for_agreement, watching
from tests.server.servers import Server
from tests.support import eventually
from tests.support.cli import start_ledger
from tests.support.control_plane import ControlPlane, posting_to
from tests.support.objects import workload
from tests.support.recordings import report_of, succeed


def wait_until_recorded(db, at):
    def horizon():
        with Ledger(db) as ledger:
            return ledger.horizons().get("lab") or 0

    eventually(lambda: horizon() > at, pause=0.5)


def test_the_books_are_intact_and_whole_and_name_every_actor(database_url, tmp_path):
    with (
        Server(tmp_path, database_url, "--delay", "4s") as sink,
        ControlPlane(api_flags=posting_to(f"{sink.url}/audit/lab", tmp_path)) as plane,
        watching(tmp_path / "log", "--db", database_url, "--kubeconfig", shipped_kubeconfig(plane)),
    ):
        eventually(lambda: '"recording"' in (tmp_path / "log").read_text())
        namespace = Namespace(plane, {"pods": "50"})
        plane.kubectl("create", "-n", namespace.name, "-f", "-", stdin=json.dumps(workload()), check=True)
        for replicas in (3, 2, 6, 1, 4):
            plane.kubectl("scale", "-n", namespace.name, "deployment/web", f"--replicas={replicas}", check=True)
        namespace.fail_a_write(namespace.add_pod("twice")["metadata"]["name"])
        wait_until_recorded(database_url, now() + 12 * SECOND)

        succeed(database_url, "verify", "--projections")
        assert rows("sql", "--db", database_url, "SELECT * FROM gaps") == []
        report = report_of(database_url, "-n", namespace.name)
        assert [row["verdict"] for row in report["summary"]] == ["held"]
        assert [row for row in report["coverage"] if row["kind"] == "gap"] == []
        assert [(row["cause"], row["confirmed"]) for row in report["findings"]] == [("failed-write", True)]

    (story,) = rows("explain", "--db", database_url, "-n", namespace.name, "deployment/web")
    scales = [
        event for event in story["events"] if event["subject"] == "deployment/web" and "scaled" in event["action"]
    ]
    assert [event["actor"]["username"] for event in scales] == ["admin"] * 5
    here = f"namespace = '{namespace.name}' AND outcome = 'admitted'"
    query = f"SELECT DISTINCT type FROM entries WHERE {here} AND "
    assert rows("sql", "--db", database_url, query + "NOT duplicate") == [{"type": "write"}]
    assert rows("sql", "--db", database_url, query + "duplicate") == [{"type": "watched"}]
    posters = "SELECT DISTINCT e.type FROM postings p JOIN entries e ON e.position = p.position"
    assert rows("sql", "--db", database_url, posters) == [{"type": "write"}]


def test_recording_goes_on_through_a_replay_an_archive_and_a_prune(postgres_url, tmp_path):
    archive, done, made = tmp_path / "books", Event(), []

    def keep_writing():
        while not done.wait(0.15):
            made.append(namespace.add_pod(f"pod-{len(made)}", "1m")["metadata"]["name"])

    def has_a_post_after(moment):
        entries = rows("log", "--db", postgres_url, "--since", format_time(moment))
        return any(entry["type"] == "write" for entry in entries)

    def run(*command):
        """As a process, and in the midst of the writes."""
        before = len(made)
        with start_ledger(*command, "--db", postgres_url) as process:
            output, errors = process.communicate()
        assert len(made) > before
        assert process.returncode == 0 or (command[0] == "prune" and "is not up to date" in errors), errors
        return output

    def archive_and_prune():
        """A prune keeps the last seconds before its cut, which on a busy machine may be all that there is.

        It also refuses if the slower source records something for that time after the archive.
        """
        cut = now() + 12 * SECOND
        eventually(lambda: has_a_post_after(cut + 2 * SECOND), timeout=90, pause=1)
        run("archive", archive, "--before", format_time(cut))
        return run("prune", "--archive", archive, "--before", format_time(cut)).startswith("Pruned")

    with (
        Server(tmp_path, postgres_url, "--delay", "4s") as sink,
        ControlPlane(api_flags=posting_to(f"{sink.url}/audit/lab", tmp_path)) as plane,
        watching(tmp_path / "log", "--db", postgres_url, "--kubeconfig", shipped_kubeconfig(plane)),
        ThreadPoolExecutor(1) as writer,
    ):
        eventually(lambda: '"recording"' in (tmp_path / "log").read_text())
        namespace = Namespace(plane, {"pods": "5000"})
        writing = writer.submit(keep_writing)
        try:
            run("replay")
            assert any(archive_and_prune() for _ in range(3))
            run("replay", "--rules", "kubernetes")
        finally:
            done.set()
        writing.result()
        wait_until_recorded(postgres_url, now() + 5 * SECOND)
        wait_for_agreement(postgres_url, namespace)
        assert [row["verdict"] for row in report_of(postgres_url, "-n", namespace.name)["summary"]] == ["held"]
        succeed(postgres_url, "verify", "--projections", "--archive", archive)

        succeed(postgres_url, "import", archive)
        assert rows("sql", "--db", postgres_url, "SELECT * FROM gaps") == []
        assert rows("findings", "--db", postgres_url, "-n", namespace.name) == []
        assert [line for line in [*sink.logs(), *logged(tmp_path / "log")] if "left out" in line["message"]] == []
    creates = f"namespace = '{namespace.name}' AND resource = 'pods' AND operation = 'create' AND outcome = 'admitted'"
    for source in ("write", "watched"):
        seen = rows("sql", "--db", postgres_url, f"SELECT name FROM entries WHERE {creates} AND type = '{source}'")
        assert sorted(row["name"] for row in seen) == sorted(made)


def test_a_restart_costs_only_the_namespace_that_changed_its_verdict(tmp_path):
    db = str(tmp_path / "ledger.db")
    with ControlPlane() as plane:
        quiet, busy = Namespace(plane, {"pods": "5"}), Namespace(plane, {"pods": "5"})
        flags = (tmp_path / "log", "--db", db, "--kubeconfig", plane.kubeconfig)
        succeed(db, "db", "upgrade")
        with watching(*flags) as process:
            wait_until_recorded(db, now())
            since = now()
            wait_until_recorded(db, since)
            process.terminate()
            process.wait()
        busy.add_pod("meanwhile")
        with watching(*flags):
            wait_for_agreement(db, quiet, busy)
            wait_until_recorded(db, now())
    verdicts = report_of(db, "--since", format_time(since))["verdicts"]
    assert {row["namespace"]: row["verdict"] for row in verdicts} == {quiet.name: "held", busy.name: "unknown"}
