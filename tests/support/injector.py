"""A mutating webhook that adds a container to each pod, as a service mesh does."""

import base64
import json
import ssl
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from tests.support.objects import container, manifest

NAME = "inject.mesh.example"
# By namespace, the requests of the added container.
REQUESTS = {}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        added = container("proxy", REQUESTS.get(request["namespace"]))
        patch = json.dumps([{"op": "add", "path": "/spec/containers/-", "value": added}]).encode()
        answer = {"allowed": True, "patchType": "JSONPatch", "patch": base64.b64encode(patch).decode()}
        body = json.dumps(review | {"response": answer | {"uid": request["uid"]}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def injecting(plane, namespaces):
    key, certificate = plane.dir / "injector.key", plane.dir / "injector.crt"
    subject = ["-subj", "/CN=injector", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*command, *subject], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, daemon=True).start()
        authority = base64.b64encode(certificate.read_bytes()).decode()
        chosen = {"key": "kubernetes.io/metadata.name", "operator": "In", "values": namespaces}
        webhook = {
            "name": NAME,
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": authority},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            "namespaceSelector": {"matchExpressions": [chosen]},
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        group = "admissionregistration.k8s.io/v1"
        configuration = manifest("MutatingWebhookConfiguration", "injector", api_version=group)
        plane.must("POST", f"/apis/{group}/mutatingwebhookconfigurations", configuration | {"webhooks": [webhook]})
        try:
            yield
        finally:
            server.shutdown()
