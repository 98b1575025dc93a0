"""What the trials do with a cluster: the commands that an operator would type, and the servers beside it."""

import json
import os
import re
import ssl
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from urllib.error import HTTPError
from urllib.request import HTTPSHandler, ProxyHandler, Request, build_opener

import s3fs

from tests.install.images import LEDGER, VERSION
from tests.install.node import HOST, offered, running
from tests.support import ROOT, eventually, free_port
from tests.support.control_plane import s3_server
from tests.support.objects import quota
from tests.support.postgres import PrivatePostgres

NAMESPACE = "quota-ledger"
# Python starts some tens of times more slowly under emulation.
PATIENCE = 480


def say(line):
    print(f"{time.strftime('%H:%M:%S')} {line}", flush=True)


def soon(check):
    return eventually(check, timeout=PATIENCE, pause=5)


def get(url, token=None, authority=None):
    """The status code and the text."""
    opener = build_opener(ProxyHandler({}), HTTPSHandler(context=ssl.create_default_context(cafile=authority)))
    try:
        with opener.open(
            Request(url, headers={"Authorization": f"Bearer {token}"} if token else {}), timeout=120
        ) as got:
            return got.status, got.read().decode()
    except HTTPError as error:
        return error.code, error.read().decode()
    except OSError as error:
        raise AssertionError(f"{url}: {error}") from None


class Lab:
    def __init__(self, plane, folder, released, helm, has_ipv6):
        self.plane, self.folder, self.released, self.has_ipv6 = plane, folder, released, has_ipv6
        path = [os.path.dirname(helm), plane.bin, os.path.dirname(sys.executable), os.environ["PATH"]]
        self.environment = {"PATH": os.pathsep.join(map(str, path)), "HOME": str(folder)}
        self.environment["KUBECONFIG"] = str(plane.kubeconfig)
        (folder / "deploy").symlink_to(ROOT / "deploy")

    def sh(self, command, stdin=None, may_fail=False):
        """Standard output, and after a failure standard error too."""
        shell = ["bash", "-eo", "pipefail", "-c", command]
        done = subprocess.run(shell, cwd=self.folder, env=self.environment, input=stdin, capture_output=True, text=True)
        assert may_fail or done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        return done.stdout + (done.stderr if done.returncode else "")

    def kubectl(self, command, **options):
        return self.sh(f"kubectl -n {NAMESPACE} {command}", **options)

    def read(self, what):
        return json.loads(self.kubectl(f"get {what} -o json"))

    def helm(self, verb, values=None, flags="", may_fail=False):
        """Install or upgrade, and wait until every pod is ready. It gives what Helm printed."""
        command = (
            f"helm {verb} quota-ledger deploy/chart -n {NAMESPACE} --create-namespace --wait --timeout {PATIENCE}s"
        )
        return self.sh(f"{command} {flags} -f -", json.dumps(values or {}), may_fail)

    def restrict(self):
        self.sh("kubectl apply -f deploy/base/namespace.yaml")

    def secret(self, name, **data):
        self.plane.must(
            "POST", f"/api/v1/namespaces/{NAMESPACE}/secrets", {"metadata": {"name": name}, "stringData": data}
        )

    def pods(self):
        """Those of the Deployments, by name."""
        listed = self.read("pods -l pod-template-hash")["items"]
        return {pod["metadata"]["name"]: pod for pod in listed if "deletionTimestamp" not in pod["metadata"]}

    def assert_healthy(self):
        pods = self.pods()
        assert pods
        for name, pod in pods.items():
            states = {(one["ready"], one["restartCount"]) for one in pod["status"]["containerStatuses"]}
            assert states == {(True, 0)}, f"{name} is not ready, or was restarted"

    def addresses(self, service):
        """As in a URL, for each family that the node has."""
        ipv4, ipv6 = self.read(f"service {service}")["spec"]["clusterIPs"]
        return [ipv4, f"[{ipv6}]"] if self.has_ipv6 else [ipv4]

    def follow(self, notes, pattern):
        """Run the one command in the chart's notes that matches."""
        (command,) = re.findall(rf"^  (kubectl .*{pattern}.*)$", notes, re.M)
        return self.sh(command)

    def run_job(self, cron_job):
        """Start a CronJob's job now, and give its log."""
        name = f"{cron_job}-{time.time_ns()}"
        self.kubectl(f"create job {name} --from=cronjob/quota-ledger-{cron_job}")
        ended = soon(lambda: {one["type"] for one in self.read(f"job {name}")["status"].get("conditions", [])})
        log = self.kubectl(f"logs job/{name} --all-containers", may_fail=True)
        assert ended <= {"SuccessCriteriaMet", "Complete"}, log
        return log

    def new_tenant(self, labels=None):
        """A namespace with a quota on CPU."""
        namespace = self.plane.new_namespace(labels)
        path = f"/api/v1/namespaces/{namespace}"
        self.plane.must("POST", f"{path}/resourcequotas", quota({"requests.cpu": "1"}))
        soon(lambda: self.plane.must("GET", f"{path}/resourcequotas/q")["status"].get("used"))
        soon(lambda: self.plane.call("GET", f"{path}/serviceaccounts/default")[0] == 200)
        return namespace

    def create_pod(self, namespace, name, query=""):
        """One that asks for 10m of CPU. It gives the API server's code and answer."""
        container = {"name": "idle", "image": f"{LEDGER}:{VERSION}", "command": ["sleep", "infinity"]}
        container["resources"] = {"requests": {"cpu": "10m"}}
        pod = {"metadata": {"name": name}, "spec": {"containers": [container], "terminationGracePeriodSeconds": 0}}
        return self.plane.call("POST", f"/api/v1/namespaces/{namespace}/pods{query}", pod)

    def run_pod(self, namespace, name):
        assert self.create_pod(namespace, name)[0] == 201
        self.sh(f"kubectl -n {namespace} wait pod/{name} --for=condition=Ready --timeout={PATIENCE}s")

    def uninstall(self):
        self.sh(f"helm uninstall quota-ledger -n {NAMESPACE} --ignore-not-found")
        self.kubectl(f"wait pods -l pod-template-hash --for=delete --timeout={PATIENCE}s")

    def clear(self):
        self.sh(f"helm uninstall quota-ledger -n {NAMESPACE} --ignore-not-found")
        self.sh("kubectl delete -k deploy/webhook --ignore-not-found")
        self.sh("kubectl delete pods --all --all-namespaces")

    def describe(self):
        print(self.kubectl("get pods,jobs,events -o wide", may_fail=True), flush=True)
        for pod in self.kubectl("get pods -o name", may_fail=True).split():
            print(self.kubectl(f"logs {pod} --all-containers --prefix --tail=15", may_fail=True), flush=True)

    @contextmanager
    def postgresql(self):
        """The URLs of a database's owner, writer and auditor, which pods can reach too. The owner is no superuser."""
        with PrivatePostgres() as server, offered(server.port):
            self.sh(f"psql {server.url} -c 'CREATE USER owner CREATEROLE' -c 'CREATE DATABASE ledger OWNER owner'")
            yield [f"postgresql://{user}@{HOST}:{server.port}/ledger" for user in ("owner", "recorder", "auditor")]

    @contextmanager
    def buckets(self):
        """An S3 server with the bucket `books`, whose settings are in the Secret `cloud`."""
        kinds = [f"-{name}.port{kind}" for name in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]
        ports, data = {kind: free_port() for kind in kinds}, self.folder / f"s3-{time.time_ns()}"
        data.mkdir()
        command = [s3_server(), "server", "-s3", f"-dir={data}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
        command += ["-master.volumeSizeLimitMB=16", "-volume.max=100", *(f"{k}={port}" for k, port in ports.items())]
        url = f"http://{HOST}:{ports['-s3.port']}"
        settings = {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test"}
        settings["AWS_EC2_METADATA_DISABLED"] = "true"
        self.secret("cloud", **settings)
        self.environment |= settings
        files = s3fs.S3FileSystem(key="test", secret="test", endpoint_url=url, use_listings_cache=False)

        def is_ready():
            with suppress(Exception):
                files.makedirs("books", exist_ok=True)
                files.pipe_file("books/probe", b"x")
                return True

        # The server takes its one account from the same variables.
        server = running(*command, env=settings, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        with server, offered(ports["-s3.port"]):
            eventually(is_ready, pause=1)
            yield files
