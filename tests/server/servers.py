"""`ledger serve` or `ledger web` as a process, and what a test posts to it."""

import http.client
import json
import signal
import ssl
import subprocess
import uuid
from contextlib import closing
from pathlib import Path

from prometheus_client.parser import text_string_to_metric_families

from ledger.times import format_time
from tests.support import eventually
from tests.support.cli import start_ledger


class Server:
    """A context manager. With a certificate among its flags, give `trust` too."""

    def __init__(self, folder, db, *flags, trust=None, command="serve"):
        self.log_file, self.trust = Path(folder) / f"serve-{uuid.uuid4().hex}.log", trust
        with self.log_file.open("w") as log:
            self.process = start_ledger(command, "--db", db, "--port", 0, *flags, stdout=log, stderr=log)

    def __enter__(self):
        try:
            self.url = eventually(self._listening, pause=0.05)
        except BaseException:
            self.__exit__()
            raise
        self.port = int(self.url.rpartition(":")[2])
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()

    def _listening(self):
        if self.process.poll() is not None:
            raise RuntimeError(self.log_file.read_text())
        return next((line["url"] for line in self.logs() if line["message"] == "listening"), None)

    def logs(self):
        return [json.loads(line) for line in self.log_file.read_text().split("\n")[:-1]]

    def stop(self):
        self.process.send_signal(signal.SIGTERM)
        assert self.process.wait(60) == 0

    def connect(self, identity=None):
        if not self.trust:
            return http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        context = ssl.create_default_context(cafile=self.trust)
        if identity:
            context.load_cert_chain(*identity)
        return http.client.HTTPSConnection("127.0.0.1", self.port, timeout=60, context=context)

    def call(self, method, path, body=None, token=None, headers=None, identity=None):
        headers = (headers or {}) | ({"Authorization": f"Bearer {token}"} if token else {})
        with closing(self.connect(identity)) as connection:
            connection.request(method, path, json.dumps(body) if isinstance(body, dict) else body, headers)
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, json.loads(text) if text[:1] == "{" else text

    def post(self, events, cluster="default", **options):
        return self.call("POST", f"/audit/{cluster}", event_list(events), **options)[0]

    def samples(self, name):
        families = text_string_to_metric_families(self.call("GET", "/metrics")[1])
        return [(s.labels, s.value) for family in families for s in family.samples if s.name == f"quota_ledger_{name}"]


def certificate(folder, name, signer=None):
    """The paths of a certificate for loopback and its key."""
    paths = (Path(folder) / f"{name}-{uuid.uuid4().hex}.crt", Path(folder) / f"{name}-{uuid.uuid4().hex}.key")
    command = [
        "openssl",
        "req",
        "-x509",
        "-newkey",
        "ec",
        "-pkeyopt",
        "ec_paramgen_curve:P-256",
        "-nodes",
        "-days",
        "2",
    ]
    command += ["-subj", f"/CN={name}", "-addext", "subjectAltName=IP:127.0.0.1", "-out", paths[0], "-keyout", paths[1]]
    command += ["-CA", signer[0], "-CAkey", signer[1]] if signer else []
    subprocess.run(command, check=True, capture_output=True)
    return paths


def event_list(events):
    return {"kind": "EventList", "apiVersion": "audit.k8s.io/v1", "metadata": {}, "items": events}


def in_posts(events, size):
    return [events[start : start + size] for start in range(0, len(events), size)]


def created(resource, obj, at):
    """The audit event of a create."""
    metadata = {"uid": str(uuid.uuid4()), "resourceVersion": str(at), "creationTimestamp": format_time(at)}
    obj = obj | {"metadata": metadata | obj["metadata"]}
    return {
        "auditID": str(uuid.uuid4()),
        "stage": "ResponseComplete",
        "verb": "create",
        "user": {"username": "admin"},
        "objectRef": {"resource": resource} | {key: obj["metadata"].get(key, "") for key in ("namespace", "name")},
        "responseStatus": {"code": 201},
        "responseObject": obj,
        "requestReceivedTimestamp": format_time(at),
        "stageTimestamp": format_time(at),
    }


def review(obj, old=None, resource="pods", **fields):
    request = {
        "uid": str(uuid.uuid4()),
        "operation": "UPDATE" if old else "CREATE",
        "resource": {"group": "", "version": "v1", "resource": resource},
        "namespace": obj["metadata"].get("namespace", ""),
        "name": obj["metadata"].get("name", ""),
        "object": obj,
        "oldObject": old,
    }
    return {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request | fields}
