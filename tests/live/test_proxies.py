"""Real proxies between the ledger, or kubectl, and a real API server."""

import ssl
from contextlib import contextmanager
from functools import partial

import anyio
import pytest
from anyio.from_thread import start_blocking_portal
from anyio.streams.tls import TLSListener
from tiny_proxy import HttpProxyHandler, Socks5ProxyHandler
from urllib3.util import parse_url

from ledger.sources.live.api import Api
from ledger.sources.live.client.proxies import choose_proxy
from tests.live.cluster import CANARY
from tests.support import free_port


@contextmanager
def proxy(plane, scheme):
    """Its URL, and a list that grows with each connection."""
    handler, port, connections = Socks5ProxyHandler if scheme == "socks5" else HttpProxyHandler, free_port(), []

    async def handle(stream):
        connections.append(stream)
        await handler("me", f"{CANARY}@").handle(stream)

    with start_blocking_portal() as portal:
        listener = portal.call(partial(anyio.create_tcp_listener, local_host="127.0.0.1", local_port=port))
        if scheme == "https":
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(plane.dir / "certs/apiserver.crt", plane.dir / "certs/apiserver.key")
            listener = TLSListener(listener, tls, standard_compatible=False)
        serving = portal.start_task_soon(listener.serve, handle)
        try:
            yield f"{scheme}://me:{CANARY}%40@127.0.0.1:{port}", connections
        finally:
            serving.cancel()
            portal.call(listener.aclose)


@pytest.mark.parametrize("scheme", ["socks5", "http", "https"])
def test_the_kubeconfigs_proxy_is_used_whatever_the_environment_says(desk, scheme):
    desk.setenv("NO_PROXY", "*")
    with proxy(desk.plane, scheme) as (url, connections):
        desk.write(server={"proxy-url": url})
        assert (desk.agreed_user()["username"], len(connections)) == ("admin", 2)
        query = {"watch": "true", "resourceVersion": "0", "fieldSelector": "metadata.name=default"}
        with Api().stream("/api/v1/namespaces", query, "*/*", 10) as lines:
            assert b'"ADDED"' in next(lines)

        desk.write(server={"proxy-url": url.replace("me:", "you:")})
        said = desk.refusal()
        assert f"through the proxy {scheme}://127.0.0.1:" in said and "auth" in said.lower()


@pytest.mark.parametrize("scheme", ["socks5", "http"])
def test_a_proxy_that_is_down_is_named(desk, scheme):
    desk.write(server={"proxy-url": f"{scheme}://me:{CANARY}@127.0.0.1:{(port := free_port())}"})
    assert f"through the proxy {scheme}://127.0.0.1:{port}: Connection refused" in desk.refusal()


@pytest.mark.parametrize(
    ("host", "settings", "is_used"),
    [
        ("0.0.0.0", {"HTTPS_PROXY": "{url}"}, True),
        ("0.0.0.0", {"https_proxy": "{url}", "NO_PROXY": "10.0.0.0/8,0.0.0.0:1,.0"}, True),
        ("0.0.0.0", {"HTTPS_PROXY": "{url}", "https_proxy": "127.0.0.1:1"}, True),
        ("0.0.0.0", {"HTTP_PROXY": "{url}", "ALL_PROXY": "{url}"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{url}", "no_proxy": "example.com, 0.0.0.0/8"}, False),
        ("0.0.0.0", {"HTTPS_PROXY": "{url}", "NO_PROXY": "0.0.0.0:{port}"}, False),
        ("127.0.0.1", {"HTTPS_PROXY": "{url}"}, False),
    ],
)
def test_the_environments_proxy_is_used_where_kubectl_uses_it(desk, host, settings, is_used):
    """0.0.0.0 leads to this machine, but is no loopback address."""
    with proxy(desk.plane, "socks5") as (url, connections):
        desk.write(server={"server": f"https://{host}:{desk.plane.port}", "tls-server-name": "kubernetes"})
        for name, value in settings.items():
            desk.setenv(name, value.format(url=url, port=desk.plane.port))
        assert (desk.agreed_user()["username"], len(connections)) == ("admin", 2 * is_used)


@pytest.mark.parametrize(
    ("rule", "exempt"),
    [
        ("Example.com", ["example.com", "api.example.com"]),
        (".example.com", ["api.example.com"]),
        ("*.example.com:443", ["api.example.com"]),
        ("example.com:6443,", []),
        ("fd00::/8", ["[fd00::1]"]),
        ("[fd00::1]:443", ["[fd00::1]"]),
    ],
)
def test_the_names_that_no_proxy_covers(monkeypatch, rule, exempt):
    monkeypatch.setenv("HTTPS_PROXY", "proxy:3128")
    monkeypatch.setenv("NO_PROXY", rule)
    hosts = ["example.com", "api.example.com", "badexample.com", "[fd00::1]"]
    assert [host for host in hosts if not choose_proxy(parse_url(f"https://{host}"), "")] == exempt
