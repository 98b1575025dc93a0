"""`ledger watch` under the shipped RBAC and nothing more, on a control plane that may be restarted."""

import json
import random
import signal
import time

import pytest

from tests.live.cluster import (
    CANARY,
    Namespace,
    figures,
    logged,
    pod,
    rows,
    shipped_kubeconfig,
    wait_for_agreement,
    watching,
)
from tests.support import ROOT, eventually
from tests.support.control_plane import NODE, ControlPlane
from tests.support.objects import autoscaler

HARD = {"pods": "500", "requests.cpu": "500", "services.nodeports": "99", "requests.storage": "1Ei", "configmaps": "99"}


@pytest.fixture(scope="module")
def plane():
    with ControlPlane(resync="2s") as running:
        yield running


@pytest.fixture(scope="module")
def kubeconfig(plane):
    return shipped_kubeconfig(plane)


def churn(chance, namespaces, writes):
    """Names are few, so they are reused, and many writes fail."""
    for _ in range(writes):
        namespace, name = chance.choice(namespaces), f"x{chance.randrange(8)}"
        named = {"metadata": {"name": name}}
        service = {"type": chance.choice(["NodePort", "ClusterIP"]), "ports": [{"port": 80}]}
        claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": f"{chance.randint(1, 9)}Gi"}}}
        kind = chance.choice(["pods", "pods", "services", "persistentvolumeclaims", "configmaps"])
        method, path, body = chance.choice(
            [
                ("POST", "pods", pod(name, f"{chance.randint(1, 900)}m")),
                ("POST", "pods", pod(name, "1", activeDeadlineSeconds=900)),
                ("POST", "services", named | {"spec": service}),
                ("POST", "persistentvolumeclaims", named | {"spec": claim}),
                ("POST", "configmaps", named | {"data": {"key": CANARY}}),
                ("PATCH", f"pods/{name}", {"spec": {"activeDeadlineSeconds": 600}}),
                ("PATCH", f"pods/{name}/status", {"status": {"phase": "Succeeded"}}),
                ("DELETE", f"{kind}/{name}", None),
                ("DELETE", f"{kind}/{name}", None),
            ]
        )
        namespace.plane.call(method, f"{namespace.path}/{path}", body, user=NODE)


def test_the_figures_survive_sigkill_a_compaction_and_a_restart_of_the_api_server(plane, kubeconfig, ledger, tmp_path):
    db, log, chance = tmp_path / "ledger.db", tmp_path / "log", random.Random(5)
    flags = (log, "--db", db, "--kubeconfig", kubeconfig)
    namespaces = [Namespace(plane, HARD), Namespace(plane, HARD)]
    namespaces[0].quota("batch", {"pods": "500", "requests.cpu": "500"}, scopes=["Terminating"])
    churn(chance, namespaces, 30)

    with watching(*flags) as watch:
        wait_for_agreement(db, *namespaces)
        churn(chance, namespaces, 60)
        watch.kill()
    namespaces[0].add_pod("while-down")
    downtime = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() + 1))
    churn(chance, namespaces, 40)
    time.sleep(1)

    with watching(*flags) as watch:
        churn(chance, namespaces, 40)
        wait_for_agreement(db, *namespaces)
        assert figures(db, namespaces[0], "--at", downtime)["compute", "pods"] is None

        watch.send_signal(signal.SIGSTOP)
        churn(chance, namespaces, 40)
        plane.compact()
        plane.restart_api_server()
        plane.stop("kube-controller-manager")  # Its own backoff would take most of this test's time.
        plane.start_controllers()
        namespaces.append(Namespace(plane, HARD))  # Waits for the controller, whose absence is a real miscount.
        watch.send_signal(signal.SIGCONT)
        churn(chance, namespaces, 40)
        wait_for_agreement(db, *namespaces)
        watch.terminate()
        assert watch.wait() == 0

    assert any("410" in line.get("error", "") for line in logged(log))
    assert rows("findings", "--db", db) == []
    assert ledger("verify", "--db", db).exit_code == 0
    before = rows("usage", "--db", db)
    assert ledger("replay", "--db", db).exit_code == 0
    assert rows("usage", "--db", db) == before
    assert not any(CANARY.encode() in file.read_bytes() for file in tmp_path.iterdir())


def test_autoscalers_are_recorded_but_not_their_status(plane, kubeconfig, tmp_path):
    namespace, db = Namespace(plane), tmp_path / "ledger.db"
    path = f"/apis/autoscaling/v1/namespaces/{namespace.name}/horizontalpodautoscalers"
    plane.must("POST", path, autoscaler("web", 1, 8))
    stored = "SELECT spec FROM entries WHERE resource = 'horizontalpodautoscalers' AND name = 'web' ORDER BY position"

    def maxima():
        return [json.loads(row["spec"])["maxReplicas"] for row in rows("sql", "--db", db, stored)]

    with watching(tmp_path / "log", "--db", db, "--kubeconfig", kubeconfig):
        eventually(lambda: maxima() == [8], pause=0.3)
        for most in (9, 8):
            for load in range(5):
                plane.must("PATCH", f"{path}/web/status", {"status": {"desiredReplicas": most * 10 + load}})
            plane.must("PATCH", f"{path}/web", {"spec": {"maxReplicas": most}})
        eventually(lambda: maxima() == [8, 9, 8], pause=0.3)


def test_the_shipped_rbac_refuses_only_secrets_until_they_are_opted_in(plane, kubeconfig, ledger, tmp_path):
    namespace = Namespace(plane, {"pods": "5", "secrets": "5"})
    namespace.create("secrets", {"metadata": {"name": "key"}, "stringData": {"key": CANARY}})
    db, log = tmp_path / "ledger.db", tmp_path / "log"

    with watching(log, "--db", db, "--kubeconfig", kubeconfig):
        expected = namespace.reported() | {("compute", "secrets"): None}
        eventually(lambda: figures(db, namespace) == expected, pause=0.3)
        refused = {line["resource"] for line in logged(log) if line["level"] != "info"}
        assert refused == {f"secrets in {namespace.name}"}

        plane.kubectl("apply", "-k", ROOT / "deploy/read-secrets", check=True)
        wait_for_agreement(db, namespace)
