"""A real Kubernetes control plane on loopback: etcd, kube-apiserver and kube-controller-manager.

There is no kubelet, and a scheduler only on request: a test binds pods and writes their status itself.
The programs come from conda-forge, and are cached for each version.
"""

import http.client
import json
import os
import shutil
import ssl
import subprocess
import tempfile
import uuid
from pathlib import Path

from filelock import FileLock

from tests.support import eventually, free_port, unavailable

NEWEST, OLDEST = "1.34.3", "1.30.3"
NODE = "system:node:node-1"
CONTROLLER_MANAGER = "system:kube-controller-manager"
SCHEDULER = "system:kube-scheduler"
SUPERUSERS = ("admin", "team-a-ci", "team-b-ci", NODE, CONTROLLER_MANAGER, SCHEDULER)
CONTROLLERS = "resourcequota,namespace,garbagecollector,replicaset,deployment,job,pvc-protection"

_NOISE = ["events.k8s.io", "coordination.k8s.io", "flowcontrol.apiserver.k8s.io", "rbac.authorization.k8s.io"]


def _core(*resources):
    return [{"group": "", "resources": list(resources)}]


def _policy(*extra_rules):
    rules = [
        {"level": "None", "verbs": ["get", "list", "watch"]},
        {"level": "None", "resources": _core("events") + [{"group": g} for g in [*_NOISE, "apiregistration.k8s.io"]]},
        {"level": "Metadata", "resources": _core("secrets", "configmaps", "serviceaccounts/token")},
        *extra_rules,
        {"level": "RequestResponse"},
    ]
    return {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules}


POLICY = _policy()
# What EKS and GKE log: a node's status patches and a namespace's teardown have no response body.
MANAGED_POLICY = _policy(
    {"level": "Request", "users": [NODE], "resources": _core("pods/status")},
    {
        "level": "Request",
        "users": ["system:serviceaccount:kube-system:namespace-controller"],
        "verbs": ["deletecollection"],
    },
)


def binaries(version):
    """The folder that holds one version's programs, installed on first use."""
    packages = [f"kubernetes-server={version}", f"kubernetes-client={version}", "etcd"]
    return _installed(f"kube-{version}", packages, ["etcd", "kube-apiserver", "kubectl"])


def helm():
    return _installed("kube-helm", ["kubernetes-helm"], ["helm"]) / "helm"


def s3_server():
    return _installed("seaweedfs", ["seaweedfs"], ["weed"]) / "weed"


def _installed(folder, packages, programs):
    prefix = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / folder
    prefix.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{prefix}.lock"):
        if not all((prefix / "bin" / name).exists() for name in programs):
            if not shutil.which("micromamba"):
                unavailable(f"{packages[0]} is not in {prefix}, and there is no micromamba to install it")
            command = ["micromamba", "create", "-y", "-q", "-p", prefix, "-c", "conda-forge", *packages]
            done = subprocess.run(command, capture_output=True, text=True)
            if done.returncode:
                unavailable(f"{packages[0]} could not be installed: {done.stderr[-300:]}")
    return prefix / "bin"


def posting_to(url, folder):
    """The API server's flags for sending its audit events to a sink."""
    config = {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": "sink",
        "clusters": [{"name": "sink", "cluster": {"server": url}}],
        "contexts": [{"name": "sink", "context": {"cluster": "sink"}}],
    }
    (path := Path(folder) / "sink.kubeconfig").write_text(json.dumps(config))
    return [f"--audit-webhook-config-file={path}", "--audit-webhook-batch-max-wait=1s"]


class ControlPlane:
    """A context manager. `users` are further names to accept, which have only the rights that RBAC gives them."""

    def __init__(
        self, version=NEWEST, gates="", resync="5m", policy=POLICY, api_flags=(), users=(), controllers=CONTROLLERS
    ):
        self.controllers = controllers
        self.bin, self.gates, self.resync, self.policy = binaries(version), gates, resync, policy
        self.api_flags, self.users, self.processes = list(api_flags), list(users), {}
        self.port, self.etcd = free_port(), f"http://127.0.0.1:{free_port()}"

    def __enter__(self):
        self.dir = Path(tempfile.mkdtemp(prefix="kube-"))
        self.audit_log = self.dir / "audit.log"
        try:
            subprocess.run(["openssl", "genrsa", "-out", self.dir / "sa.key", "2048"], check=True, capture_output=True)
            groups = dict.fromkeys(self.users, "testers") | dict.fromkeys(SUPERUSERS, "system:masters")
            (self.dir / "tokens.csv").write_text("".join(f"token-{u},{u},{u},{g}\n" for u, g in groups.items()))
            (self.dir / "policy.json").write_text(json.dumps(self.policy))
            self._start_etcd()
            self.start_api_server()
            self.kubeconfig = self.kubeconfig_for("admin")
            self.start_controllers()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for name in reversed(list(self.processes)):
            self.stop(name)
        shutil.rmtree(self.dir, ignore_errors=True)

    def _spawn(self, name, *args):
        gates = [f"--feature-gates={self.gates}"] if self.gates and name != "etcd" else []
        with open(self.dir / f"{name}.out", "ab") as log:
            self.processes[name] = subprocess.Popen([self.bin / name, *args, *gates], stdout=log, stderr=log)

    def stop(self, name):
        """Kill `etcd`, `kube-apiserver` or `kube-controller-manager`."""
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def _start_etcd(self):
        peer = f"http://127.0.0.1:{free_port()}"
        self._spawn(
            "etcd",
            f"--data-dir={self.dir}/etcd",
            f"--listen-client-urls={self.etcd}",
            f"--advertise-client-urls={self.etcd}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )

    def start_api_server(self):
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self.etcd}",
            f"--cert-dir={self.dir}/certs",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--token-auth-file={self.dir}/tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=lab",
            f"--service-account-key-file={self.dir}/sa.key",
            f"--service-account-signing-key-file={self.dir}/sa.key",
            "--disable-admission-plugins=ServiceAccount",
            f"--audit-policy-file={self.dir}/policy.json",
            f"--audit-log-path={self.audit_log}",
            "--audit-log-maxsize=4000",
            *self.api_flags,
        )
        eventually(self._is_ready, timeout=120, pause=0.2)

    def _is_ready(self):
        if self.processes["kube-apiserver"].poll() is not None:
            raise RuntimeError((self.dir / "kube-apiserver.out").read_text()[-2000:])
        try:
            return self.call("GET", "/readyz")[0] == 200
        except OSError:
            return False

    def restart_api_server(self):
        self.stop("kube-apiserver")
        self.start_api_server()

    def start_controllers(self):
        self._spawn(
            "kube-controller-manager",
            f"--kubeconfig={self.kubeconfig_for(CONTROLLER_MANAGER)}",
            "--leader-elect=false",
            "--secure-port=0",
            f"--controllers={self.controllers}",
            f"--resource-quota-sync-period={self.resync}",
            "--use-service-account-credentials",
            "--kube-api-qps=200",
            "--kube-api-burst=400",
        )

    def start_scheduler(self):
        kubeconfig = f"--kubeconfig={self.kubeconfig_for(SCHEDULER)}"
        self._spawn("kube-scheduler", kubeconfig, "--leader-elect=false", "--secure-port=0")

    def compact(self):
        """Make etcd forget its history. The API server's watch cache keeps its own until the server restarts."""
        etcdctl = [self.bin / "etcdctl", f"--endpoints={self.etcd}"]
        status = json.loads(subprocess.check_output([*etcdctl, "endpoint", "status", "--write-out=json"]))
        revision = status[0]["Status"]["header"]["revision"]
        subprocess.run([*etcdctl, "compact", "--physical", str(revision)], check=True, capture_output=True)

    def kubeconfig_for(self, user=None, *, token=None, namespace=None, port=None):
        """A kubeconfig for a user or a bearer token. Its cluster and context are both named `lab`."""
        server = f"https://127.0.0.1:{port or self.port}"
        cluster = {"server": server, "certificate-authority": str(self.dir / "certs/apiserver.crt")}
        context = {"cluster": "lab", "user": "lab"} | ({"namespace": namespace} if namespace else {})
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "lab",
            "clusters": [{"name": "lab", "cluster": cluster}],
            "users": [{"name": "lab", "user": {"token": token or f"token-{user}"}}],
            "contexts": [{"name": "lab", "context": context}],
        }
        path = self.dir / f"{uuid.uuid4().hex}.kubeconfig"
        path.write_text(json.dumps(config))
        return path

    def token_for(self, namespace, service_account):
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{service_account}/token"
        return self.must("POST", path, {"spec": {}})["status"]["token"]

    def connect(self):
        context = ssl.create_default_context(cafile=self.dir / "certs/apiserver.crt")
        return http.client.HTTPSConnection("127.0.0.1", self.port, context=context, timeout=60)

    def call(self, method, path, body=None, user="admin", content_type=None, conn=None, accept="*/*"):
        """The status code and the decoded body. A PATCH is a strategic merge patch unless told otherwise."""
        connection = conn or self.connect()
        default_type = "application/strategic-merge-patch+json" if method == "PATCH" else "application/json"
        headers = {
            "Authorization": f"Bearer token-{user}",
            "Content-Type": content_type or default_type,
            "Accept": accept,
        }
        try:
            connection.request(
                method, path, None if body is None else json.dumps(body), headers | {"User-Agent": "lab"}
            )
            response = connection.getresponse()
            raw = response.read()
        finally:
            if conn is None:
                connection.close()
        return response.status, json.loads(raw) if raw[:1] == b"{" else raw.decode(errors="replace")

    def must(self, method, path, body=None, **options):
        """The decoded body of a call that has to succeed."""
        code, answer = self.call(method, path, body, **options)
        assert code < 300, f"{method} {path}: {code} {answer}"
        return answer

    def new_namespace(self, labels=None):
        metadata = {"generateName": "test-", "labels": labels or {}}
        return self.must("POST", "/api/v1/namespaces", {"metadata": metadata})["metadata"]["name"]

    def kubectl(self, *args, stdin=None, check=False):
        """Standard output, then standard error."""
        command = [self.bin / "kubectl", f"--kubeconfig={self.kubeconfig}", f"--cache-dir={self.dir}/cache", *args]
        done = subprocess.run(command, input=stdin, text=True, capture_output=True)
        assert not (check and done.returncode), done.stderr
        return done.stdout + done.stderr
