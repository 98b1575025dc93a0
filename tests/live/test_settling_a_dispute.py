"""The listing that the ledger recommends does settle a difference, on a real control plane."""

import json
import os
import subprocess
import sys
import time

import pytest

from tests.live.cluster import Namespace, figures, rows, watching
from tests.support import eventually
from tests.support.control_plane import ControlPlane
from tests.support.recordings import ask, succeed

GPU = "requests.example.com/gpu"
DEVICES = "/apis/resource.k8s.io/v1"


def follow(advice, plane, db):
    path = os.pathsep.join([str(plane.bin), os.path.dirname(sys.executable), os.environ["PATH"]])
    settings = {"PATH": path, "KUBECONFIG": str(plane.kubeconfig), "LEDGER_DB": str(db), "HOME": str(db.parent)}
    subprocess.run(["bash", "-o", "pipefail", "-c", advice], env=os.environ | settings, check=True)


@pytest.mark.parametrize("at_fault", ["the log", "Kubernetes"])
def test_the_advice_of_an_unconfirmed_finding(control_plane, tmp_path, at_fault):
    namespace, db = Namespace(control_plane, {"pods": "5"}), tmp_path / "ledger.db"
    namespace.add_pod("web")
    time.sleep(1.5)  # Any sooner, a recount that leaves the pod out may have raced with its create.
    if at_fault == "the log":
        control_plane.must("DELETE", f"{namespace.path}/pods/web")
    else:
        status = {"status": {"used": {"pods": "0"}}}
        control_plane.must(
            "PATCH", f"{namespace.path}/resourcequotas/compute/status", status, user="system:kube-controller-manager"
        )
    time.sleep(3)
    control_plane.new_namespace()
    lines = [
        line for line in control_plane.audit_log.read_bytes().split(b"\n")[:-1] if json.loads(line)["verb"] != "delete"
    ]
    succeed(db, "import", "-", "--settle", "1s", stdin=b"\n".join(lines))

    (finding,) = ask(db, "findings", "-n", namespace.name)
    assert (finding["confirmed"], figures(db, namespace)) == (False, {("compute", "pods"): None})
    follow(finding["advice"].split("`")[1], control_plane, db)
    (figure,) = ask(db, "usage", "-n", namespace.name)
    assert (figure["used"], figure["complete"]) == ("0" if at_fault == "the log" else "1", True)
    (finding,) = ask(db, "findings", "-n", namespace.name)
    assert finding["confirmed"] == (finding["until"] is None) == (at_fault == "Kubernetes")


def test_device_classes_are_watched_and_listed(tmp_path):
    with ControlPlane(gates="DRAExtendedResource=true") as plane:
        namespace, watched, listed = Namespace(plane, {GPU: "9"}), tmp_path / "watched.db", tmp_path / "listed.db"
        request = {"name": "r", "exactly": {"deviceClassName": "gpu", "count": 2}}
        claim = {"metadata": {"name": "c"}, "spec": {"devices": {"requests": [request]}}}
        plane.must("POST", f"{DEVICES}/namespaces/{namespace.name}/resourceclaims", claim)
        succeed(watched, "db", "upgrade")
        with watching(tmp_path / "log", "--db", watched, "--kubeconfig", plane.kubeconfig):
            eventually(lambda: _used(watched) == [("0", True)], pause=0.5)
            gpu = {"metadata": {"name": "gpu"}, "spec": {"extendedResourceName": "example.com/gpu"}}
            plane.must("POST", f"{DEVICES}/deviceclasses", gpu)
            eventually(lambda: _used(watched) == [("2", True)], pause=0.5)

        # As a later version would count it.
        status = {"status": {"used": {GPU: "2"}}}
        plane.must("PATCH", f"{namespace.path}/resourcequotas/compute/status", status)
        succeed(
            listed,
            "import",
            "-",
            "--at",
            "0s",
            "-A",
            "--kinds",
            "resourcequotas,pods",
            stdin=plane.kubectl("get", "resourcequotas,pods", "-A", "-o", "json"),
        )
        (figure,) = ask(listed, "usage")
        follow(figure["remedy"], plane, listed)
        assert _used(listed) == [("2", True)]


def _used(db):
    return [(row["used"], row["complete"]) for row in rows("usage", "--db", db)]
