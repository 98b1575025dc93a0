"""A relay on loopback in front of a real API server, to see requests and to inject faults."""

import json
import threading
from contextlib import suppress
from http.client import HTTPException
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Relay(ThreadingHTTPServer):
    """`refuse(path)` may give a status to answer with. `passes(path, line)` decides whether a watch's line arrives,
    and sees the end of the watch as an empty line."""

    request_queue_size = 64

    def __init__(self, plane, kubeconfig):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.plane, self.kubeconfig, self.requests = plane, kubeconfig, []
        self.refuse, self.passes = lambda path: None, lambda path, line: True
        self.closing = threading.Event()
        self.log_in("token-admin")

    def log_in(self, token):
        config = json.loads(self.plane.kubeconfig_for(token=token).read_text())
        config["clusters"][0]["cluster"] = {"server": f"http://127.0.0.1:{self.server_port}"}
        self.kubeconfig.with_suffix(".new").write_text(json.dumps(config))
        self.kubeconfig.with_suffix(".new").replace(self.kubeconfig)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def log_message(self, *_):
        pass

    def handle(self):
        with suppress(OSError, HTTPException):
            super().handle()

    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        if status := self.server.refuse(self.path):
            self._begin(status, {"Retry-After": "1"} if status == 429 else {})
            self._send(b"")
            return
        upstream = self.server.plane.connect()
        try:
            upstream.request("GET", self.path, headers={key: self.headers[key] for key in ("Accept", "Authorization")})
            answer = upstream.getresponse()
            self._begin(answer.status, {})
            for line in answer:
                if "watch=true" not in self.path or self.server.passes(self.path, line):
                    self._send(line)
            if "watch=true" in self.path and not self.server.passes(self.path, b""):
                self.server.closing.wait()
            self._send(b"")
        finally:
            upstream.close()

    def _begin(self, status, headers):
        self.send_response(status)
        for key, value in (headers | {"Transfer-Encoding": "chunked"}).items():
            self.send_header(key, value)
        self.end_headers()

    def _send(self, data):
        self.wfile.write(b"%x\r\n%s\r\n" % (len(data), data))
