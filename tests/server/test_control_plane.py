"""A real API server, set up from the files in deploy/, posts its audit events and asks the webhook."""

import base64
import json
import shutil
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace
from urllib.error import URLError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, build_opener

import pytest
import yaml

from ledger.times import format_time, now, parse_time
from tests.server.servers import Server, certificate
from tests.support import ROOT, eventually, free_port, unavailable
from tests.support.cli import start_ledger
from tests.support.control_plane import ControlPlane
from tests.support.objects import global_quota, pod, quota, service
from tests.support.postgres import fresh_database

DEPLOY = ROOT / "deploy"
TOKEN = "token-of-lab"


def adapted(name, folder, replacements=()):
    text = (DEPLOY / name).read_text().replace("/etc/kubernetes/quota-ledger", str(folder))
    for old, new in dict(replacements).items():
        assert old in text
        text = text.replace(old, new)
    (path := folder / name.rpartition("/")[2]).write_text(text)
    return path


@contextmanager
def running(process):
    try:
        yield process
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def lab(tmp_path_factory, postgres_server):
    """Two servers on one PostgreSQL. The first gets the audit events."""
    folder = tmp_path_factory.mktemp("lab")
    cert, key = certificate(folder, "ledger")
    shutil.copy(cert, folder / "ca.crt")
    (folder / "token").write_text(TOKEN)
    (folder / "tokens").write_text(f"default {TOKEN}\n")
    (folder / "shared.json").write_text(json.dumps(global_quota({"pods": "50"}, {"matchLabels": {"tenant": "race"}})))
    flags = ["--tls-cert", cert, "--tls-key", key, "--tokens", folder / "tokens", "--delay", "3s", "--settle", "3s"]
    flags += ["--webhook", "enforce", "--global-quota", folder / "shared.json"]
    with ExitStack() as stack:
        db = stack.enter_context(fresh_database(postgres_server))
        servers = [stack.enter_context(Server(folder, db, *flags, trust=cert)) for _ in range(2)]
        sink = adapted("audit-webhook.yaml", folder, {"https://quota-ledger.example.com": servers[0].url})
        adapted("webhook/admission-kubeconfig.yaml", folder, {"quota-ledger.quota-ledger.svc": '"*"'})
        api_flags = [
            f"--audit-webhook-config-file={sink}",
            "--audit-webhook-batch-max-wait=200ms",
            "--audit-webhook-truncate-enabled",
            "--audit-webhook-truncate-max-event-size=8388608",
            f"--admission-control-config-file={adapted('webhook/admission-configuration.yaml', folder)}",
        ]
        policy = yaml.safe_load((DEPLOY / "audit-policy.yaml").read_text())
        plane = stack.enter_context(ControlPlane(policy=policy, api_flags=api_flags))
        yield SimpleNamespace(folder=folder, db=db, servers=servers, plane=plane, cert=cert)


def incident(plane):
    """A workload, and then a create that fails after admission. It gives the namespace."""
    namespace = plane.new_namespace()
    path = f"/api/v1/namespaces/{namespace}"
    plane.must("POST", f"{path}/resourcequotas", quota({"requests.cpu": "3", "count/pods": "9", "services": "2"}))
    eventually(lambda: plane.must("GET", f"{path}/resourcequotas/q")["status"].get("used"))
    plane.must("POST", f"{path}/services", service())
    plane.must("POST", f"{path}/pods", pod("web", {"cpu": "1"}))
    assert [plane.call("POST", f"{path}/pods", pod("web", {"cpu": "1"}))[0] for _ in range(2)] == [409, 409]
    assert plane.call("POST", f"{path}/pods", pod("api", {"cpu": "1"}))[0] == 403
    return namespace


def books(ledger, db, namespace, at):
    rows = ledger("findings", "--db", db, "-n", namespace, "-o", "json").json
    findings = [[row[key] for key in ("id", "quota", "kind", "cause", "since", "until", "count")] for row in rows]
    return ledger("usage", "--db", db, "-n", namespace, "--at", at, "-o", "json").json, findings


def equals_the_import(ledger, lab, namespace):
    def compare():
        assert len(books(ledger, lab.db, namespace, "0s")[1]) == 2
        at = format_time(now())
        lab.plane.new_namespace()
        eventually(lambda: all(row["complete"] for row in books(ledger, lab.db, namespace, at)[0]), pause=0.5)
        return at

    at, db = eventually(compare, pause=0.5), lab.folder / f"{namespace}.db"
    log = lab.plane.audit_log.read_text()
    assert ledger("import", "--db", db, "--settle", "3s", "-", stdin=log[: log.rindex("\n") + 1]).exit_code == 0
    usage, findings = books(ledger, lab.db, namespace, at)
    assert (usage, findings) == books(ledger, db, namespace, at)
    assert [(row["used"], row["reported"]) for row in usage] == [("1", "3"), ("1", "3"), ("1", "1")]


@pytest.fixture(scope="module")
def miscounted(lab):
    return incident(lab.plane)


@pytest.fixture(scope="module")
def watch(lab):
    flags = ["--db", lab.db, "--kubeconfig", lab.plane.kubeconfig, "--cluster", "default"]
    with running(start_ledger("watch", *flags, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)):
        yield


def watched_until(ledger, lab, at):
    query = "SELECT max(at) AS at FROM entries JOIN batches USING (cluster, batch) WHERE source = 'watch'"
    (row,) = ledger("sql", "--db", lab.db, "-o", "json", query + " AND type = 'chunk'").json
    return row["at"] and parse_time(row["at"]) > at


def test_posts_give_the_same_books_as_the_log_file(ledger, lab, miscounted):
    equals_the_import(ledger, lab, miscounted)


def test_a_failed_write_fires_the_alert_and_the_dashboard_runs(lab, miscounted):
    labels = {"cluster": "default", "namespace": miscounted, "quota": "q", "cause": "failed-write"}
    eventually(lambda: (labels | {"kind": "double-charge"}, 1) in lab.servers[1].samples("open_findings"), pause=0.5)
    job = {"job_name": "ledger", "scheme": "https", "honor_labels": True, "tls_config": {"ca_file": str(lab.cert)}}
    job["static_configs"] = [{"targets": [f"127.0.0.1:{server.port}" for server in lab.servers]}]
    config = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "scrape_configs": [job]}
    config["rule_files"] = [str(DEPLOY / "monitoring/alerts.yaml")]
    (lab.folder / "prometheus.yaml").write_text(yaml.safe_dump(config))
    address = f"127.0.0.1:{free_port()}"
    command = [shutil.which("prometheus") or unavailable("Prometheus is not installed"), "--log.level=error"]
    command += ["--config.file=prometheus.yaml", "--storage.tsdb.path=tsdb", f"--web.listen-address={address}"]

    def query(expression):
        try:
            with build_opener(ProxyHandler({})).open(
                f"http://{address}/api/v1/query?{urlencode({'query': expression})}"
            ) as answer:
                return json.load(answer)["data"]["result"]
        except URLError as error:
            raise AssertionError(expression) from error

    def firing():
        alerts = query('ALERTS{alertstate="firing", alertname=~"QuotaMiscount.*"}')
        return sorted((a["metric"]["alertname"], a["metric"]["namespace"], a["metric"]["cause"]) for a in alerts)

    with running(subprocess.Popen(command, cwd=lab.folder)):
        expected = [(name, miscounted, "failed-write") for name in ("QuotaMiscountDoesHarm", "QuotaMiscounted")]
        eventually(lambda: firing() == expected, pause=0.5)
        for panel in json.loads((DEPLOY / "monitoring/dashboard.json").read_text())["panels"]:
            expression = panel["targets"][0]["expr"].replace("$cluster", ".*").replace("$namespace", ".*")
            eventually(lambda expression=expression: query(expression), timeout=20)


def test_with_a_watch_as_well_nothing_counts_twice(ledger, lab, watch):
    eventually(lambda: watched_until(ledger, lab, 0), pause=0.5)
    namespace = incident(lab.plane)
    equals_the_import(ledger, lab, namespace)
    query = f"SELECT DISTINCT type FROM entries WHERE namespace = '{namespace}' AND name = 'web'"
    assert {row["type"] for row in ledger("sql", "--db", lab.db, "-o", "json", query).json} == {"write", "watched"}


def test_200_racing_creates_through_two_servers_leave_exactly_50(ledger, lab, watch):
    plane = lab.plane
    namespaces = [plane.new_namespace({"tenant": "race"}) for _ in range(3)]
    configuration = yaml.safe_load((DEPLOY / "webhook/configuration.yaml").read_text())
    (shipped,) = configuration["webhooks"]
    bundle = base64.b64encode(lab.cert.read_bytes()).decode()
    configuration["webhooks"] = [
        shipped
        | {
            "name": f"server-{index}.quota-ledger.local",
            "clientConfig": {"url": f"{server.url}/admit/default", "caBundle": bundle},
            "objectSelector": {"matchLabels": {"via": str(index)}},
            "timeoutSeconds": 30,
        }
        for index, server in enumerate(lab.servers)
    ]
    plane.must("POST", "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations", configuration)

    def create(number, query=""):
        obj = pod() | {"metadata": {"generateName": "racer-", "labels": {"via": str(number % 2)}}}
        return plane.call("POST", f"/api/v1/namespaces/{namespaces[number % 3]}/pods{query}", obj)

    def admitted():
        samples = [server.samples("admission_reviews_total") for server in lab.servers]
        return [sum(count for labels, count in each if labels["answer"] == "admitted") for each in samples]

    def is_ready():
        before = admitted()
        assert [create(number, "?dryRun=All")[0] for number in range(6)] == [201] * 6
        return admitted() == [count + 3 for count in before]

    eventually(is_ready, pause=0.5)
    with ThreadPoolExecutor(40) as pool:
        answers = list(pool.map(create, range(200)))
    assert Counter(code for code, _ in answers) == {201: 50, 403: 150}
    assert all("exceeded quota: shared" in answer["message"] for code, answer in answers if code == 403)
    pods = plane.must("GET", "/api/v1/pods?labelSelector=via")["items"]
    assert len(pods) == 50

    plane.must("DELETE", "/api/v1/namespaces/{namespace}/pods/{name}".format(**pods[0]["metadata"]))
    eventually(lambda: create(0)[0] == 201, timeout=30, pause=0.3)
    assert create(1)[0] == 403
    assert ledger("verify", "--db", lab.db).exit_code == 0


def test_the_manifests_pass_a_server_side_dry_run(lab):
    plane = lab.plane
    # A dry run makes no namespace, and the rest needs it.
    plane.kubectl("apply", "-f", DEPLOY / "base/namespace.yaml", check=True)
    for folder, objects in (("base", 8), ("webhook", 9), ("read-secrets", 2)):
        flags = ["--server-side", "--force-conflicts", "--dry-run=server", "--warnings-as-errors"]
        assert plane.kubectl("apply", "-k", DEPLOY / folder, *flags, check=True).count("server dry run") == objects
