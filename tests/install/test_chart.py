"""The Helm chart, with real Helm and a real API server. `scripts/try-install` runs its pods."""

import base64
import json
import re
import subprocess
from functools import cache
from pathlib import Path

import click
import pytest
import yaml
from cryptography import x509

from ledger.cli.main import main
from tests.install.images import VERSION
from tests.install.manifests import CHART, DEPLOY, manifests, rendered, template
from tests.support.control_plane import helm

NAMESPACE = "chart-test"
EVERYTHING = f"--values={Path(__file__).with_name('everything.yaml')}"
ROLES = "--set=database.secret=recorder,database.ownerSecret=owner,database.auditorSecret=auditor"
SETUPS = {
    "nothing on SQLite": (),
    "nothing on PostgreSQL": ("--set=database.secret=recorder",),
    "everything on SQLite": (EVERYTHING,),
    "everything on PostgreSQL": (EVERYTHING, ROLES),
}


@cache
def objects(setup):
    text = rendered(*SETUPS[setup], release="books", namespace=NAMESPACE)
    return [obj for obj in yaml.load_all(text, getattr(yaml, "CSafeLoader", yaml.SafeLoader)) if obj]


def of_kind(setup, kind):
    return {obj["metadata"]["name"]: obj for obj in objects(setup) if obj["kind"] == kind}


def pods(setup):
    specs = [obj["spec"].get("jobTemplate", obj)["spec"] for obj in objects(setup) if "spec" in obj]
    return [spec["template"] for spec in specs if "template" in spec]


def containers(setup):
    return [one for pod in pods(setup) for one in pod["spec"].get("initContainers", []) + pod["spec"]["containers"]]


@pytest.mark.parametrize("setup", ["nothing on SQLite", "everything on PostgreSQL"])
def test_it_passes_helm_lint(setup):
    done = subprocess.run([helm(), "lint", "--strict", CHART, *SETUPS[setup]], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_manifests_are_the_charts():
    assert [path for path, text in manifests() if path.read_text() != text] == [], "run scripts/render-deploy"


@pytest.mark.parametrize("path", ["chart/Chart.yaml", "base/kustomization.yaml", "Dockerfile", "../docs/deploy.md"])
def test_the_image_is_tagged_with_this_version(path):
    tags = re.findall(r"(?:quota-ledger:|newTag: |[vV]ersion: )(\d+\.\d+\.\d+)", (DEPLOY / path).read_text())
    assert set(tags) == {VERSION}


def test_the_base_keeps_the_selectors_of_version_1():
    """Kubernetes refuses to change them."""
    for name in ("watch", "serve"):
        documents = yaml.safe_load_all((DEPLOY / f"base/{name}.yaml").read_text())
        (deployment,) = [obj for obj in documents if obj["kind"] == "Deployment"]
        labels = {"app.kubernetes.io/name": "quota-ledger", "app.kubernetes.io/component": name}
        assert deployment["metadata"]["name"] == f"quota-ledger-{name}"
        assert deployment["spec"]["selector"] == {"matchLabels": labels}


@pytest.fixture(scope="module")
def restricted(control_plane):
    labels = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}
    control_plane.must("POST", "/api/v1/namespaces", {"metadata": {"name": NAMESPACE, "labels": labels}})
    return control_plane


@pytest.mark.parametrize("setup", SETUPS)
def test_an_api_server_accepts_it_under_restricted(restricted, setup):
    # The Prometheus Operator's kinds are not served here. A workload is only warned of, and a pod is refused.
    items = [obj for obj in objects(setup) if not obj["apiVersion"].startswith("monitoring.coreos.com")]
    for number, pod in enumerate(pods(setup)):
        metadata = pod["metadata"] | {"name": f"pod-{number}", "namespace": NAMESPACE}
        items.append(pod | {"apiVersion": "v1", "kind": "Pod", "metadata": metadata})
    flags = ["--server-side", "--dry-run=server", "--validate=strict", "--warnings-as-errors"]
    listed = json.dumps({"apiVersion": "v1", "kind": "List", "items": items})
    assert restricted.kubectl("apply", *flags, "-f", "-", stdin=listed, check=True).count("dry run") == len(items)


@pytest.mark.parametrize("setup", SETUPS)
def test_each_container_gives_its_command_real_flags(setup):
    for name, *flags in (one["args"] for one in containers(setup) if "command" not in one):
        command = main.get_command(click.Context(main), name)
        _, left_over, _ = command.make_parser(click.Context(command)).parse_args(flags)
        assert left_over == (["upgrade"] if name == "db" else [])


@pytest.mark.parametrize("setup", ["everything on SQLite", "everything on PostgreSQL"])
def test_each_service_leads_to_its_port_and_each_pod_has_its_account(setup):
    for service in of_kind(setup, "Service").values():
        (pod,) = [
            pod for pod in pods(setup) if service["spec"]["selector"].items() <= pod["metadata"]["labels"].items()
        ]
        ports = [port["name"] for one in pod["spec"]["containers"] for port in one.get("ports", [])]
        assert service["spec"]["ports"][0]["targetPort"] in ports
    accounts = {pod["spec"]["serviceAccountName"] for pod in pods(setup) if "serviceAccountName" in pod["spec"]}
    assert accounts == set(of_kind(setup, "ServiceAccount"))


def test_each_container_gets_the_least_database_role_that_will_do():
    given = {
        one["name"]: one["env"][0]["valueFrom"]["secretKeyRef"]["name"]
        for one in containers("everything on PostgreSQL")
    }
    assert given == {
        **dict.fromkeys(["watch", "serve", "import"], "recorder"),
        **dict.fromkeys(["web", "checkpoint", "archive"], "auditor"),
        **dict.fromkeys(["upgrade", "prune"], "owner"),
    }


def test_the_webhook_and_prometheus_trust_the_certificate_that_it_makes():
    setup = "everything on PostgreSQL"
    (hook,) = of_kind(setup, "ValidatingWebhookConfiguration")["books-quota-ledger"]["webhooks"]
    (endpoint,) = of_kind(setup, "ServiceMonitor")["books-quota-ledger"]["spec"]["endpoints"]
    trusted = endpoint["tlsConfig"]["ca"]["secret"]
    data = of_kind(setup, "Secret")[trusted["name"]]["data"]
    certificate = x509.load_pem_x509_certificate(base64.b64decode(data["tls.crt"]))
    for authority in (hook["clientConfig"]["caBundle"], data[trusted["key"]]):
        certificate.verify_directly_issued_by(x509.load_pem_x509_certificate(base64.b64decode(authority)))
    names = {
        str(name.value) for name in certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    }
    host = "{name}.{namespace}.svc".format(**hook["clientConfig"]["service"])
    assert names == {host, "quota-ledger.example.com", "192.0.2.10", "2001:db8::10"}
    assert endpoint["tlsConfig"]["serverName"] == host


def test_the_alerts_are_the_shipped_ones_with_the_pages_address():
    shipped = (DEPLOY / "monitoring/alerts.yaml").read_text()
    expected = yaml.safe_load(shipped.replace("http://localhost:8081", "https://quotas.example.com"))
    assert of_kind("everything on SQLite", "PrometheusRule")["books-quota-ledger"]["spec"] == expected


@pytest.mark.parametrize(
    ("values", "causes"),
    [
        (
            # As a number, this tag would be written as 2.0261229e+07.
            "serve.enable=true,webhook.mode=deny,serve.replicas=two,image.tag=20261229",
            ["'enable'", "/webhook/mode", "/serve/replicas", "/image/tag"],
        ),
        (
            "database.url=postgresql://u:hunter2@db/l,cluster=sandbox,image.repository=ledger:1,monitoring.rules=true,"
            "web.url=quotas.example.com,archive.prune=true,archive.before=2026-01-01,checkpoints.keySecret=key",
            [
                "put it in a Secret",
                "other than sandbox",
                "give that as image.tag",
                "monitoring.rules needs the server",
                "web.url must be an address",
                "give archive.destination",
                "archive.before must be an age",
                "need checkpoints.enabled",
            ],
        ),
        (
            "database.ownerSecret=owner,cluster=Prod_1,webhook.enabled=true,webhook.anonymous=true,serve.tlsSecret=tls,"
            "webhook.annotations.team=a,serve.hosts={a},archive.destination=/data/books,import.urls={s3://key:hunter2@logs}",
            [
                "need database.secret",
                "part of the webhook's path",
                "webhook.enabled needs the server",
                "in serve.allowFrom",
                "give webhook.caBundle",
                "either it or serve.tlsSecret",
                "archive.destination must be",
                "import.urls must be",
            ],
        ),
    ],
)
def test_wrong_values_are_refused_with_every_cause(values, causes):
    done = template("--set", values)
    assert done.returncode == 1
    assert [cause for cause in causes if cause not in done.stderr] == [], done.stderr
    assert "hunter2" not in done.stderr
