"""An admission webhook for the creates of pods, in a thread of the test."""

import base64
import json
import ssl
import subprocess
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

from tests.support.objects import manifest


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        body = json.dumps(review | {"response": self.server.answer(request) | {"uid": request["uid"]}}).encode()
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


@contextmanager
def answering(plane, kind, name, selector, answer):
    """`kind` is Mutating or Validating, and `answer` turns a request into a response."""
    key, certificate = plane.dir / f"{name}.key", plane.dir / f"{name}.crt"
    subject = ["-subj", "/CN=webhook", "-addext", "subjectAltName=IP:127.0.0.1"]
    command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-keyout", key, "-out", certificate]
    subprocess.run([*command, *subject], check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        server.answer = answer
        Thread(target=server.serve_forever, daemon=True).start()
        authority = base64.b64encode(certificate.read_bytes()).decode()
        webhook = {
            "name": name,
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": authority},
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
            "namespaceSelector": selector,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        group = "admissionregistration.k8s.io/v1"
        configuration = manifest(f"{kind}WebhookConfiguration", name, api_version=group)
        plane.must(
            "POST", f"/apis/{group}/{kind.lower()}webhookconfigurations", configuration | {"webhooks": [webhook]}
        )
        try:
            yield
        finally:
            server.shutdown()
