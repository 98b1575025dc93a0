"""Credential plugins, and the older auth-provider, beside kubectl."""

import base64
import json
import os
import ssl
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest
import yaml

from ledger import Ledger, format_time
from ledger.sources.live.api import Api, ClusterError
from ledger.sources.live.client import logins, plugins
from ledger.times import SECOND, now
from tests.live.cluster import CANARY, Namespace, pod, wait_for_agreement
from tests.live.kubeconfigs import EXEC, credential, identity
from tests.support import eventually

FROM_FILE = "$(cat $HERE/token)"
EXPIRED = "e30." + base64.b64encode(b'{"exp":1}').decode() + ".e30"


def after(seconds):
    return format_time(now() + seconds * SECOND)


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr(logins, "_PAUSE_SECONDS", 0)


@pytest.mark.parametrize("version", [EXEC, f"{EXEC}beta1"])
def test_a_plugin_is_told_what_kubectl_tells_it(desk, version):
    script = 'echo "[$KUBERNETES_EXEC_INFO, \\"$*\\", \\"$PWD\\"];" >> $HERE/told\n'
    settings = {"apiVersion": version, "provideClusterInfo": True, "args": ["a b", "c"]}
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "lab"}}]
    user = desk.plugin(script + credential(version, token="token-team-a-ci"), **settings)
    desk.write(user, {"extensions": extensions, "tls-server-name": "kubernetes"})

    assert desk.agreed_user()["username"] == "team-a-ci"
    ours, kubectls = map(json.loads, (desk.folder / "told").read_text().split(";")[:-1])
    assert ours == kubectls


def test_a_plugin_is_looked_for_on_our_path_and_not_on_its_own(desk):
    user = desk.plugin(credential(token="token-team-a-ci"), command="plugin")
    user["exec"]["env"].append({"name": "PATH", "value": os.environ["PATH"]})
    desk.write(user)
    desk.setenv("PATH", os.pathsep.join([str(desk.folder), os.environ["PATH"]]))
    assert desk.agreed_user()["username"] == "team-a-ci"


def test_a_plugin_may_give_a_certificate(desk, authority):
    certificate, key = (file.read_text() for file in authority.issue("dave"))
    desk.write(desk.plugin(credential(clientCertificateData=certificate, clientKeyData=key)))
    assert desk.agreed_user()["username"] == "dave"


def test_a_five_minute_token_serves_a_whole_check_and_a_whole_watch(desk, ledger):
    namespace, db = Namespace(desk.plane, {"pods": "5"}), desk.folder / "ledger.db"
    user = desk.plugin(credential(token="token-admin", expirationTimestamp=after(299)))
    desk.write(user, context={"namespace": namespace.name})
    assert (desk.kubectl("get", "quota,pods").returncode, desk.runs) == (0, 1)

    manifest = json.dumps(pod("web") | {"apiVersion": "v1", "kind": "Pod"})
    assert (ledger("check", "-f", "-", "--live", stdin=manifest).exit_code, desk.runs) == (0, 2)

    stops = []
    with Ledger(db, create=True) as books, ThreadPoolExecutor() as pool:
        watch = pool.submit(books.watch, namespace=namespace.name, started=stops.append)
        try:
            namespace.add_pod("web")
            wait_for_agreement(db, namespace)
        finally:
            eventually(lambda: stops or watch.done())
            stops[0]()
        watch.result()
    assert desk.runs == 3


def test_a_token_is_renewed_before_it_expires_while_requests_go_on(desk, monkeypatch, no_pause):
    gate = "while [ -e $HERE/slow ]; do sleep 0.05; done\n"
    desk.write(desk.plugin(gate + credential(token=FROM_FILE, expirationTimestamp=after(300))))
    (desk.folder / "token").write_text("token-team-a-ci")
    identity(api := Api())

    (desk.folder / "token").write_text("token-team-b-ci")
    (desk.folder / "slow").touch()
    clock = time.time
    monkeypatch.setattr(time, "time", lambda: clock() + 275)
    assert [identity(api)["username"] for _ in range(3)] == ["team-a-ci"] * 3
    (desk.folder / "slow").unlink()
    eventually(lambda: identity(api)["username"] == "team-b-ci", timeout=10)
    assert desk.runs == 2


@pytest.mark.parametrize("expiry", [{}, {"expirationTimestamp": "2020-01-01T00:00:00Z"}])
def test_a_token_with_no_usable_expiry_is_kept_until_it_is_refused(desk, no_pause, expiry):
    desk.write(desk.plugin(credential(token=FROM_FILE, **expiry)))
    (desk.folder / "token").write_text("revoked")
    with pytest.raises(ClusterError, match="did not accept the login"):
        identity(api := Api())
    (desk.folder / "token").write_text("token-admin")
    assert ([identity(api)["username"] for _ in range(3)], desk.runs) == (["admin"] * 3, 2)


def test_a_refused_login_never_takes_another_clusters_credentials(desk, no_pause):
    desk.write({"token": "revoked"})
    api = Api()
    desk.write({"token": "token-admin"}, {"server": "https://127.0.0.1:1"})
    for _ in range(2):
        with pytest.raises(ClusterError, match="did not accept the login"):
            identity(api)


def test_threads_share_a_failure_and_then_recover(desk):
    desk.write(desk.plugin("[ -e $HERE/mended ] || exit 1\n" + credential(token="token-admin")))
    api = Api()

    def outcome(_=None):
        try:
            return identity(api)["username"]
        except ClusterError as error:
            return str(error).rpartition("plugin ")[2]

    with ThreadPoolExecutor(20) as pool:
        assert (set(pool.map(outcome, range(20))), desk.runs) == ({"failed with exit code 1"}, 1)
    (desk.folder / "mended").touch()
    eventually(lambda: outcome() == "admin", timeout=10)


@pytest.mark.parametrize(
    ("script", "settings", "complaint"),
    [
        (f"echo {CANARY}; exit 3", {}, "failed with exit code 3"),
        ("", {"command": "no-such-plugin", "installHint": "See\nthe wiki."}, "is not installed: See the wiki."),
        ("", {"command": "./config"}, "cannot be run: Permission denied"),
        ("", {"interactiveMode": "Always"}, "needs a terminal"),
        ("", {"apiVersion": f"{EXEC}alpha1"}, "has the apiVersion"),
        (f"echo {CANARY}", {}, "something other than an ExecCredential"),
        (credential(token=CANARY, expirationTimestamp="soon"), {}, "something other than an ExecCredential"),
        (credential(f"{EXEC}beta1", token=CANARY), {}, f"did not answer in {EXEC}"),
        (credential(), {}, "neither a token nor a certificate"),
        (credential(clientKeyData=CANARY), {}, "only one of"),
    ],
)
def test_a_failed_plugin_is_named(desk, script, settings, complaint):
    desk.write(desk.plugin(script, **settings))
    said = desk.refusal()
    assert said.startswith("Error: the credential plugin ") and complaint in said


def test_a_watch_ends_at_once_with_the_plugins_own_words(desk, ledger, capfd):
    desk.write(desk.plugin("echo Your session has expired. >&2; exit 1"))
    result = ledger("watch", "--db", desk.folder / "ledger.db")
    assert (result.exit_code, desk.runs, capfd.readouterr().err) == (2, 1, "Your session has expired.\n")


def test_a_stuck_plugin_is_given_up_on(desk, ledger, monkeypatch):
    monkeypatch.setattr(plugins, "_UNATTENDED_SECONDS", 0.2)
    desk.write(desk.plugin("exec sleep 60"))
    assert "did not finish" in ledger("usage", "--live").stderr


class _Issuer(BaseHTTPRequestHandler):
    """Stands in for an OpenID provider. It hands out a real token of the API server's."""

    def do_GET(self):
        self._answer({"token_endpoint": f"https://127.0.0.1:{self.server.server_port}/token"})

    def do_POST(self):
        self.server.asked.append(self.rfile.read(int(self.headers["Content-Length"])))
        self._answer(
            {"access_token": "a", "token_type": "Bearer", "id_token": self.server.token, "refresh_token": "r2"}
        )

    def _answer(self, body):
        self.send_response(200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


def test_an_auth_providers_token_is_renewed_and_saved_for_kubectl(desk):
    namespace, certificate = Namespace(desk.plane), desk.plane.dir / "certs/apiserver.crt"
    namespace.create("serviceaccounts", {"metadata": {"name": "erin"}})
    (tls := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, certificate.with_suffix(".key"))
    with HTTPServer(("127.0.0.1", 0), _Issuer) as issuer:
        issuer.socket, issuer.asked = tls.wrap_socket(issuer.socket, server_side=True), []
        issuer.token = desk.plane.token_for(namespace.name, "erin")
        threading.Thread(target=issuer.serve_forever, args=(0.05,), daemon=True).start()
        config = {"client-id": "c", "client-secret": "s", "idp-issuer-url": f"https://127.0.0.1:{issuer.server_port}"}
        config |= {"id-token": EXPIRED, "refresh-token": "r1"}
        desk.write({"auth-provider": {"name": "oidc", "config": config}})
        assert "gave no token" in desk.refusal()  # Nobody vouches for the issuer.

        config |= {"idp-certificate-authority": str(certificate)}
        path = desk.write({"auth-provider": {"name": "oidc", "config": config}})
        assert desk.agreed_user()["username"].endswith(":erin")
        issuer.shutdown()
    saved = yaml.safe_load(path.read_text())["users"][0]["user"]["auth-provider"]["config"]
    assert (saved, len(issuer.asked)) == (config | {"id-token": issuer.token, "refresh-token": "r2"}, 1)
