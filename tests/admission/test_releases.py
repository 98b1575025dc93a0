"""What a pipeline checks: rendered charts, and releases that change nothing."""

import copy
import json

import pytest

from tests.support import ROOT
from tests.support.objects import quota, workload
from tests.support.scenes import Space

INPUTS = ROOT / "tests" / "inputs"


def check(ledger, folder, manifests, *flags):
    files = ["-f", INPUTS / folder / manifests, "--snapshot", INPUTS / folder / "cluster.json"]
    return ledger("check", *files, "-n", "shop", "-o", "json", *flags)


def test_an_install_never_creates_test_hooks(ledger):
    done = check(ledger, "helm-test-hook", "rendered.yaml")
    assert done.exit_code == 0 and any("Not counted" in (row["hint"] or "") for row in done.json)


def test_the_releases_own_secret_counts_once_the_release_is_named(ledger):
    named, unnamed = (
        check(ledger, "helm-secret", "rendered.yaml", *flags) for flags in (["--helm-release", "shop"], [])
    )
    assert (named.exit_code, named.json[-1]["kind"], named.json[-1]["outlook"]) == (1, "Secret", "refused")
    assert unnamed.exit_code == 0 and "--helm-release" in unnamed.json[-1]["hint"]


def test_an_unchanged_release_passes_in_a_full_namespace(ledger):
    done = check(ledger, "unchanged-recreate", "web.json")
    assert (done.exit_code, [row["outlook"] for row in done.json]) == (0, ["unchanged"])


def test_a_new_ledger_suggests_a_live_look(ledger, tmp_path):
    done = ledger("explain", "-n", "shop", "--db", tmp_path / "none.db")
    assert done.exit_code == 2 and "--live" in done.stderr


# What people write in a container, much of which the API server adds defaults to.
FIELDS = {
    "image": "registry.example/app",
    "ports": [{"containerPort": 80}],
    "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}, {"name": "A", "value": ""}],
    "readinessProbe": {"httpGet": {"port": 80}},
    "livenessProbe": {"grpc": {"port": 90}, "periodSeconds": 5},
    "resources": {"requests": {"cpu": 0.5, "memory": "1024Mi"}},
    "securityContext": {"runAsNonRoot": False},
    "imagePullPolicy": "Never",
}


@pytest.mark.parametrize("field", FIELDS)
def test_unchanged_is_said_exactly_where_the_api_server_sees_no_change(control_plane, ledger, field):
    space, plain = Space(control_plane, f"unchanged-{field.lower()}"), workload(replicas=2)
    written = copy.deepcopy(plain)
    written["spec"]["template"]["spec"]["containers"][0][field] = FIELDS[field]
    space.create(quota({"pods": "9"}))
    space.create(written)
    space.until(lambda: len(space.names("pods")) == 2)

    def outlook(release):
        flags = ["--live", "--kubeconfig", control_plane.kubeconfig, "-n", space.name, "-o", "json"]
        return ledger("check", "-f", "-", *flags, stdin=json.dumps(release)).json[0]["outlook"]

    assert (outlook(written), outlook(plain)) == ("unchanged", "fits")
    templates = [
        control_plane.must("PUT", space.path("deployments/web?dryRun=All"), release)["spec"]["template"]
        for release in (written, plain)
    ]
    assert templates[0] == space.get("deployments/web")["spec"]["template"] != templates[1]
