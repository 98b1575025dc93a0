"""Kubeconfigs for a real API server, and whom kubectl and the ledger are with them."""

import json
import subprocess

import yaml

from ledger.sources.live.api import Api
from tests.live.cluster import CANARY
from tests.support.cli import run_ledger

EXEC = "client.authentication.k8s.io/v1"
_REVIEWS = "/apis/authentication.k8s.io/v1/selfsubjectreviews"
_QUESTION = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}


def identity(api):
    return json.loads(api.review(_REVIEWS, _QUESTION, 10))["status"]["userInfo"]


class Desk:
    """Where someone works: a home folder, a KUBECONFIG and the real kubectl."""

    def __init__(self, plane, folder, monkeypatch):
        self.plane, self.folder, self.setenv = plane, folder, monkeypatch.setenv
        self.setenv("HOME", str(folder))
        self.setenv("KUBECONFIG", str(folder / "config"))
        for name in ("HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
            monkeypatch.delenv(name.lower(), raising=False)

    def write(self, user=None, server=None, *, file="config", name="lab", context=None, **top):
        """One cluster, user and context of this name. A key of `server` or `top` that is None is left out."""
        config = json.loads(self.plane.kubeconfig.read_text())
        cluster = config["clusters"][0]["cluster"] | (server or {})
        config |= {
            "current-context": name,
            "clusters": [{"name": name, "cluster": {key: one for key, one in cluster.items() if one is not None}}],
            "users": [{"name": name, "user": {"token": "token-admin"} if user is None else user}],
            "contexts": [{"name": name, "context": {"cluster": name, "user": name} | (context or {})}],
        }
        config |= {key.replace("_", "-"): value for key, value in top.items()}
        (path := self.folder / file).parent.mkdir(exist_ok=True)
        path.write_text(yaml.safe_dump({key: value for key, value in config.items() if value is not None}))
        return path

    def plugin(self, script, **settings):
        """A user whose plugin is this shell script. It finds its own folder in $HERE, and counts its runs there."""
        (path := self.folder / "plugin").write_text(f'#!/bin/sh\necho >> "$HERE/runs"\n{script}\n')
        path.chmod(0o755)
        env = [{"name": "HERE", "value": str(self.folder)}]
        return {"exec": {"apiVersion": EXEC, "command": "./plugin", "interactiveMode": "Never", "env": env} | settings}

    @property
    def runs(self):
        return len(file.read_text()) if (file := self.folder / "runs").exists() else 0

    def kubectl(self, *args, stdin=""):
        return subprocess.run(
            [self.plane.bin / "kubectl", *map(str, args)], input=stdin, text=True, capture_output=True
        )

    def kubectls_identity(self, *flags):
        done = self.kubectl("create", "--raw", _REVIEWS, "-f", "-", *flags, stdin=json.dumps(_QUESTION))
        return json.loads(done.stdout)["status"]["userInfo"] if done.returncode == 0 else done.stderr

    def agreed_user(self, *flags, **arguments):
        """What the API server takes both for. `flags` are kubectl's, and `arguments` the same for the ledger."""
        ours, kubectls = identity(Api(**arguments)), self.kubectls_identity(*flags)
        assert ours == kubectls, (ours, kubectls)
        return ours

    def refusal(self, *flags):
        """The ledger's one line, where kubectl fails too."""
        assert self.kubectl("get", "--raw", "/api/v1/resourcequotas", *flags).returncode == 1
        result = run_ledger("usage", "--live", *flags)
        assert (result.exit_code, result.stdout, result.stderr.count("\n")) == (2, "", 1)
        assert CANARY not in result.stderr
        return result.stderr


def credential(version=EXEC, **status):
    """A plugin's last line. The shell expands what is in it."""
    return f"cat <<END\n{json.dumps({'apiVersion': version, 'kind': 'ExecCredential', 'status': status})}\nEND"
