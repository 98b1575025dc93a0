"""`--live`, `--snapshot` and `watch --once`."""

import itertools
import json
import threading
import time
from types import SimpleNamespace

import pytest

from ledger.sources.live import listing, one_look, survey
from ledger.sources.live.api import ClusterError
from tests.live.cluster import CANARY, Namespace, figures, pod, rows
from tests.support import RECORDINGS, eventually, free_port

HARD = {"pods": "50", "requests.cpu": "50", "secrets": "5"}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def namespace(control_plane):
    return Namespace(control_plane, HARD)


@pytest.fixture
def live(namespace):
    return ("--live", "--kubeconfig", namespace.plane.kubeconfig, "-n", namespace.name)


def test_usage_is_counted_across_pages_with_no_database(namespace, relay, folder, monkeypatch):
    monkeypatch.setattr(listing, "PAGE_SIZE", 2)
    monkeypatch.setenv("KUBECONFIG", str(relay.kubeconfig))
    other = Namespace(namespace.plane)
    for number in range(5):
        namespace.add_pod(f"web-{number}", "250m")

    mine = [row for row in rows("usage", "--live") if row["namespace"] == namespace.name]

    assert [(row["cluster"], row["resource"], row["used"], row["complete"]) for row in mine] == [
        ("lab", "pods", "5", True),
        ("lab", "requests.cpu", "1250m", True),
        ("lab", "secrets", "0", True),
    ]
    assert not any(folder.iterdir())
    paths = [path for path, _ in relay.requests]
    assert any(path.startswith("/api/v1/pods?") and "continue=" in path for path in paths)
    assert not any(path.startswith(("/api/v1/secrets", f"{other.path}/secrets")) for path in paths)


def test_findings_sees_a_failed_write_after_looking_again(namespace, live, ledger, folder):
    namespace.add_pod("web", "2")
    namespace.fail_a_write("web", "2")

    result = ledger("findings", *live, "--settle", "300ms", "--exit-code", "-o", "json")

    [finding] = result.json
    assert (finding["quota"], finding["until"], finding["confirmed"]) == ("compute", None, True)
    assert {name: by["difference"] for name, by in finding["amounts"].items()} == {"pods": "1", "requests.cpu": "2"}
    assert result.exit_code == 1
    assert "looking again" in result.stderr
    assert not any(folder.iterdir())


def test_explain_and_check_see_the_same_miscount(namespace, live, ledger):
    namespace.add_pod("web", "20")
    namespace.fail_a_write("web", "20")
    manifest = json.dumps(pod("next", "20") | {"apiVersion": "v1", "kind": "Pod"})

    [verdict] = ledger("check", "-f", "-", *live, "-o", "json", stdin=manifest).json

    assert verdict["allowed"] and "miscount" in verdict["hint"]
    assert "too high by 20" in " ".join(ledger("explain", *live, "--settle", "1ms").stdout.split())


def test_check_puts_a_manifest_where_kubectl_would(namespace, ledger):
    live = ("--live", "--kubeconfig", namespace.plane.kubeconfig_for("admin", namespace=namespace.name))
    large = pod("large", "51") | {"apiVersion": "v1", "kind": "Pod"}
    elsewhere = large | {"metadata": {"name": "large", "namespace": "default"}}

    verdicts = ledger("check", "-f", "-", *live, "-o", "json", stdin=json.dumps([large, elsewhere])).json

    assert [(row["namespace"], row["allowed"]) for row in verdicts] == [(namespace.name, False), ("default", True)]


def test_one_look_never_advises_an_import(namespace, ledger):
    live = ("--live", "--kubeconfig", namespace.kubeconfig_with_rights("resourcequotas", "pods"))
    secret = json.dumps({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "key"}})

    for command in (["usage"], ["usage", "-o", "json"], ["check", "-f", "-"], ["explain", "-n", namespace.name]):
        said = " ".join(ledger(*command, *live, stdin=secret).stdout.split())
        assert "Use credentials that may list" in said and "ledger import" not in said


def test_a_list_that_fails_once_is_mended_by_looking_again(namespace, live, ledger, monkeypatch):
    faults = {"secrets": ClusterError("etcd timed out", 500)}

    def list_target(api, target, *rest):
        if fault := faults.pop(target.resource, None):
            raise fault
        return listing.list_target(api, target, *rest)

    monkeypatch.setattr(survey, "list_target", list_target)

    failed = ledger("usage", *live)

    assert "etcd timed out" in failed.stderr
    assert "look again if a list failed" in " ".join(failed.stdout.split())
    assert {row["complete"] for row in rows("usage", *live)} == {True}


def test_explain_holds_an_earlier_refusal_against_the_present_count(control_plane, ledger):
    namespace = Namespace(control_plane, {"pods": "1"})
    namespace.add_pod("first")
    labels = {"app": "web"}
    spec = {"selector": {"matchLabels": labels}, "template": pod("web") | {"metadata": {"labels": labels}}}
    replica_sets = f"/apis/apps/v1/namespaces/{namespace.name}/replicasets"
    control_plane.must("POST", replica_sets, {"metadata": {"name": "web"}, "spec": spec})
    live = ("--live", "--kubeconfig", namespace.kubeconfig_with_rights("resourcequotas", "pods", "events"))

    def told():
        [explanation] = ledger("explain", "-n", namespace.name, *live, "-o", "json").json
        return explanation["refusals"] and explanation

    explanation = eventually(told, pause=0.5)

    assert "has no room for it now: it asked for pods 1, and 1 of 1 is in use" in explanation["answer"]
    assert explanation["complete"] and len(explanation["advice"]) == 1
    assert f"ledger explain -n {namespace.name} --live --kubeconfig" in ledger("explain", *live).stdout
    assert "a live look shows no 'pod/none'" in ledger("explain", "pod/none", *live).stderr
    control_plane.must("DELETE", f"{replica_sets}/web")


def test_counts_that_agree_need_no_second_look(namespace, live, ledger):
    namespace.add_pod("web")
    result = ledger("findings", *live, "--settle", "1h", "-o", "json")
    assert result.json == []


def test_a_difference_that_has_gone_by_the_second_look_is_no_finding(namespace, live, ledger, monkeypatch):
    def recount(_seconds):
        namespace.plane.must("DELETE", f"{namespace.path}/pods/web")
        eventually(lambda: str(namespace.reported()["compute", "pods"]) == "0")

    namespace.add_pod("web")
    namespace.fail_a_write("web")
    monkeypatch.setattr(one_look, "time", SimpleNamespace(sleep=recount))
    result = ledger("findings", *live, "-o", "json")
    assert result.json == []
    assert "changed or went" in result.stderr


def test_a_busy_namespace_does_not_cry_wolf(namespace, live):
    done = threading.Event()

    def churn():
        while not done.is_set():
            namespace.plane.call("POST", f"{namespace.path}/pods", pod("brief"))
            namespace.plane.call("DELETE", f"{namespace.path}/pods/brief")

    writer = threading.Thread(target=churn)
    writer.start()
    try:
        assert [rows("findings", *live, "--settle", "100ms") for _ in range(4)] == [[]] * 4
    finally:
        done.set()
        writer.join()


def test_a_miscount_is_still_found_while_its_quota_is_being_written_to(namespace, live, monkeypatch):
    def create_another(_seconds):
        namespace.add_pod(f"web-{next(numbers)}")

    namespace.add_pod("web", "2")
    namespace.fail_a_write("web", "2")
    numbers = itertools.count()
    monkeypatch.setattr(one_look, "time", SimpleNamespace(sleep=create_another))
    monkeypatch.setattr(one_look, "_EXTRA_LOOKS_WHEN_BUSY", 2)
    [finding] = rows("findings", *live)
    assert finding["amounts"]["requests.cpu"]["difference"] == "2"
    assert next(numbers) == 3


def test_a_pod_in_its_second_grace_period_is_named_as_the_cause(namespace, live, monkeypatch):
    namespace.add_pod("slow", nodeName="node-1")
    namespace.plane.must("DELETE", f"{namespace.path}/pods/slow", {"gracePeriodSeconds": 600})
    clock = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: clock() + 900 * 10**9)
    [finding] = rows("findings", *live, "--settle", "1ms")
    assert (finding["kind"], finding["cause"]) == ("stale-charge", "double-grace")


def test_the_rights_of_one_namespace_are_enough(namespace, ledger):
    namespace.add_pod("web")
    kubeconfig = namespace.kubeconfig_with_rights("resourcequotas", "pods")

    result = ledger("usage", "--live", "--kubeconfig", kubeconfig, "-o", "json")

    assert {row["resource"]: row["complete"] for row in result.json} == dict.fromkeys(HARD, True) | {"secrets": False}
    assert f"only namespace {namespace.name} is read" in result.stderr
    assert "may not list secrets" in result.stderr
    refused = ledger("usage", "--live", "--kubeconfig", kubeconfig, "-n", "default")
    assert (refused.exit_code, "may not list resourcequotas in namespace default" in refused.stderr) == (2, True)


def test_once_records_a_listing_and_each_refusal_once(control_plane, ledger, database_url):
    namespace = Namespace(control_plane, {"pods": "1"})
    namespace.add_pod("first")
    labels = {"app": "web"}
    spec = {"selector": {"matchLabels": labels}, "template": pod("web") | {"metadata": {"labels": labels}}}
    replica_sets = f"/apis/apps/v1/namespaces/{namespace.name}/replicasets"
    control_plane.must("POST", replica_sets, {"metadata": {"name": "web"}, "spec": spec})
    eventually(lambda: control_plane.must("GET", f"{namespace.path}/events")["items"])
    control_plane.must("DELETE", f"{replica_sets}/web")

    for _ in range(2):
        flags = ("--db", database_url, "--kubeconfig", control_plane.kubeconfig, "-n", namespace.name)
        assert ledger("watch", "--once", *flags).exit_code == 0

    assert figures(database_url, namespace) == namespace.reported()
    denials = rows("sql", "--db", database_url, "select workload, quota, message from denials")
    assert {(denial["workload"], denial["quota"]) for denial in denials} == {("ReplicaSet/web", "compute")}
    assert all(denial["message"].startswith("pods ") for denial in denials)
    assert len(denials) == len({denial["message"] for denial in denials})


def test_a_snapshot_gives_the_checkpoint_with_no_database(folder):
    figures = rows("usage", "--snapshot", RECORDINGS / "churn/final-snapshot.json.gz")
    counted = [figure for figure in figures if figure["reported"] is not None]
    assert len(counted) > 100
    assert all(figure["complete"] and figure["used"] == figure["reported"] for figure in counted)
    assert not any(folder.iterdir())


def test_a_snapshots_differences_are_unconfirmed(namespace, ledger):
    namespace.add_pod("web")
    namespace.fail_a_write("web")
    snapshot = namespace.plane.kubectl("get", "quota,pods", "-n", namespace.name, "-o", "yaml", check=True)

    result = ledger("findings", "--snapshot", "-", "-o", "json", stdin=snapshot)

    assert [(finding["quota"], finding["confirmed"]) for finding in result.json] == [("compute", False)]
    assert "Unconfirmed" in result.stderr


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--live"], "there is no kubeconfig"),
        (["--live", "--snapshot", "x"], "not both"),
        (["--context", "x"], "without --live"),
        (["--live", "--at", "1h"], "--at"),
        (["--snapshot", "missing.json"], "missing.json"),
        (["--snapshot", RECORDINGS / "incidents-1.30/audit.log.gz"], "is an audit log"),
        (["--live", "--kubeconfig", "broken"], "broken is not a valid kubeconfig"),
        (["--live", "--kubeconfig", "good", "--context", "elsewhere"], "elsewhere"),
        (["--live", "--kubeconfig", "good", "-n", "../x"], "not the name of a namespace"),
        (["--live", "--kubeconfig", "stranger"], "did not accept the login"),
        (["--live", "--kubeconfig", "closed"], "Connection refused"),
    ],
)
def test_bad_input_gets_one_sentence(control_plane, ledger, folder, flags, complaint):
    (folder / "broken").write_text(json.dumps({"users": [{"token": CANARY}]})[:-3])
    control_plane.kubeconfig_for("admin").replace(folder / "good")
    control_plane.kubeconfig_for(token=CANARY).replace(folder / "stranger")
    control_plane.kubeconfig_for(token=CANARY, port=free_port()).replace(folder / "closed")

    result = ledger("usage", *flags)

    assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
    assert complaint in result.stderr
    assert CANARY not in result.stderr
