"""Connections to an API server: its address, TLS, and the proxy on the way."""

import re
import ssl
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import certifi
import urllib3
from urllib3.exceptions import InsecureRequestWarning, LocationParseError
from urllib3.util import Url, parse_url

from ledger.errors import LedgerError
from ledger.sources.live.client.kubeconfig import Context, Server, data_or_file
from ledger.sources.live.client.proxies import choose_proxy, is_loopback

_CONNECTIONS = 128  # Kept for reuse. Each watch holds one.
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]*-----END CERTIFICATE-----")


class Transport:
    """For any thread. `address` and `route` show no password."""

    def __init__(self, context: Context) -> None:
        self._server, url = context.server, _server_url(context)
        self._proxy = choose_proxy(url, self._server.proxy_url)
        self._is_encrypted = url.scheme == "https"
        self.may_carry_credentials = self._is_encrypted or (is_loopback(url) and not self._proxy)
        self.address = str(url._replace(auth=None, query=None, fragment=None)).rstrip("/")
        self.route = self.address + (f" through the proxy {self._proxy._replace(auth=None)}" if self._proxy else "")
        self._lock = threading.Lock()
        self._pools: dict[bytes, urllib3.PoolManager] = {}

    def pool(self, certificate: bytes) -> urllib3.PoolManager:
        """A client certificate belongs to a connection, so a new one needs new connections."""
        with self._lock:
            if certificate not in self._pools:
                self._pools = {certificate: self._new_pool(certificate)}
            return self._pools[certificate]

    def _new_pool(self, certificate: bytes) -> urllib3.PoolManager:
        tls, proxy = _tls(self._server, certificate), self._proxy
        options: dict[str, Any] = {"maxsize": _CONNECTIONS}
        if self._is_encrypted:
            options |= {"ssl_context": tls, "cert_reqs": tls.verify_mode}
            options["server_hostname"] = self._server.tls_server_name or None
        if proxy is None:
            return urllib3.PoolManager(**options)
        user, _, password = map(unquote, (proxy.auth or "").partition(":"))
        if proxy.scheme in ("socks5", "socks5h"):
            from urllib3.contrib.socks import SOCKSProxyManager

            # As in Go, the proxy looks the server's name up: behind a bastion, only it can.
            return SOCKSProxyManager(f"socks5h://{proxy.netloc}", user or None, password or None, **options)
        headers = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}") if user else {}
        # kubectl checks a proxy's certificate against the cluster's authority too.
        options["proxy_ssl_context"] = tls if proxy.scheme == "https" else None
        return urllib3.ProxyManager(f"{proxy.scheme}://{proxy.netloc}", proxy_headers=headers, **options)


def _server_url(context: Context) -> Url:
    given = context.server.server
    with suppress(LocationParseError):
        if (url := parse_url(given if "://" in given else f"http://{given}")).host and url.scheme in ("http", "https"):
            return url
    raise LedgerError(f"cluster {context.cluster} in {context.source} has no server such as https://HOST:PORT")


def _tls(server: Server, certificate: bytes) -> ssl.SSLContext:
    # Not Python's default context, whose strict checks since 3.13 refuse the authorities of older clusters.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN  # Go trusts a given certificate even if it is no root.
    authority = data_or_file(server.certificate_authority_data, server.certificate_authority, "certificate-authority")
    if server.insecure_skip_tls_verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
        urllib3.disable_warnings(InsecureRequestWarning)
    elif authority:
        try:
            tls.load_verify_locations(cadata=b"\n".join(_CERTIFICATE.findall(authority)).decode())
        except (ssl.SSLError, ValueError):
            raise LedgerError("the kubeconfig's certificate-authority holds no PEM certificate") from None
    else:
        tls.load_default_certs()
        if not ssl.get_default_verify_paths().cafile:  # Python can't see the system's on macOS.
            tls.load_verify_locations(certifi.where())
    if certificate:
        _present(tls, certificate)
    return tls


def _present(tls: ssl.SSLContext, certificate: bytes) -> None:
    """Python takes a key only from a file. Only this user can enter its folder, which goes at once."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder) / "client.pem").write_bytes(certificate)
        try:
            tls.load_cert_chain(file, password="")
        except ssl.SSLError:
            raise LedgerError("the client certificate and its key are not a matching, unencrypted PEM pair") from None
