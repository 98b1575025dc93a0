"""The manual's pages on importing say what the commands really do."""

import os
import re
import subprocess
import sys

import yaml

from tests.sources.forms import CANARY, pod
from tests.support import ROOT, eventually
from tests.support.control_plane import NODE, ControlPlane


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (ROOT / "docs" / f"{page}.md").read_text(), re.S)


def test_the_audit_policy_and_the_snapshot_commands_on_a_real_cluster(ledger, tmp_path):
    def counts(database):
        rows = ledger("usage", "--db", tmp_path / database, "-n", namespace, "-o", "json").json
        return {row["resource"]: (row["used"], row["complete"]) for row in rows}

    with ControlPlane(policy=yaml.safe_load((ROOT / "deploy/audit-policy.yaml").read_text())) as plane:
        namespace = plane.new_namespace()
        base = f"/api/v1/namespaces/{namespace}"
        for name in ("running", "finished"):
            spec = {"containers": [pod(name)["spec"]["containers"][0] | {"image": "app"}]}
            plane.must("POST", f"{base}/pods", {"metadata": {"name": name}, "spec": spec})
        plane.must("PATCH", f"{base}/pods/finished/status", {"status": {"phase": "Succeeded"}}, user=NODE)
        plane.must("POST", f"{base}/secrets", {"metadata": {"name": "key"}, "stringData": {"key": "secret-text"}})
        hard = {"requests.cpu": "4", "secrets": "4", "services": "4"}
        plane.must("POST", f"{base}/resourcequotas", {"metadata": {"name": "all"}, "spec": {"hard": hard}})
        eventually(lambda: b'"resource":"resourcequotas"' in plane.audit_log.read_bytes())
        environment = os.environ | {
            "PATH": os.pathsep.join([str(plane.bin), os.path.dirname(sys.executable), os.environ["PATH"]]),
            "KUBECONFIG": str(plane.kubeconfig),
            "KUBECACHEDIR": str(tmp_path / "cache"),
            "LEDGER_DB": str(tmp_path / "snapshot.db"),
        }
        subprocess.run(["sh", "-ec", *blocks("sources/snapshots", "sh")], env=environment, check=True)
        environment["LEDGER_DB"] = str(tmp_path / "dump.db")
        subprocess.run(["sh", "-ec", blocks("sources/dumps", "sh")[0]], env=environment, cwd=tmp_path, check=True)
        log = plane.audit_log.read_bytes().rpartition(b"\n")[0]

    assert b"c2VjcmV0LXRleHQ" not in log
    assert ledger("import", "-", "--db", tmp_path / "log.db", stdin=log).exit_code == 0
    expected = {"requests.cpu": ("1", True), "secrets": ("1", True), "services": ("0", True)}
    assert counts("log.db") == counts("snapshot.db") == counts("dump.db") == expected
    assert not any(CANARY.encode() in path.read_bytes() for path in tmp_path.glob("*.db*"))
