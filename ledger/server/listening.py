"""The socket, TLS and uvicorn."""

import asyncio
import errno
import ipaddress
import logging
import signal
import socket
import ssl
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from ledger.errors import LedgerError
from ledger.server.access import CERTIFIED_NAME

# Go's client keeps an idle connection for 90 s. Closing one first would now and then cut off a request.
_IDLE_SECONDS = 120
_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EPROTONOSUPPORT, errno.EADDRNOTAVAIL)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Address:
    family: socket.AddressFamily
    place: tuple[Any, ...]

    @classmethod
    def resolve(cls, host: str, port: int) -> "Address":
        try:
            family, *_, place = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
        except (OSError, UnicodeError):
            raise LedgerError(f"--host {host} is no address: give one such as 127.0.0.1 or 0.0.0.0") from None
        return cls(family, place)

    @property
    def is_loopback(self) -> bool:
        return ipaddress.ip_address(self.place[0]).is_loopback

    def bind(self) -> socket.socket:
        """`::` is every address of both families, or of IPv4 alone on a machine that has no IPv6."""
        host, port, *_ = self.place
        try:
            return self._bound()
        except OSError as error:
            if host == "::" and error.errno in _NO_IPV6:
                return Address(socket.AF_INET, ("0.0.0.0", port)).bind()
            raise LedgerError(f"cannot listen on {host} port {port}: {error.strerror}") from None

    def _bound(self) -> socket.socket:
        # asyncio turns off Nagle's algorithm only where the protocol is named, and it would add 40 ms to an answer.
        bound = socket.socket(self.family, socket.SOCK_STREAM, socket.IPPROTO_TCP)
        try:
            bound.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            if self.place[0] == "::":
                # Whether it takes IPv4 too otherwise depends on the machine's settings.
                bound.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
            bound.bind(self.place)
        except OSError:
            bound.close()
            raise
        return bound


def tls_context(certificate: str, key: str | None, client_ca: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")
    except OSError as error:
        cause = (
            "they must be a PEM certificate and its unencrypted key"
            if isinstance(error, ssl.SSLError)
            else error.strerror
        )
        raise LedgerError(f"cannot use --tls-cert {certificate} with --tls-key {key or certificate}: {cause}") from None
    if client_ca:
        try:
            context.load_verify_locations(client_ca)
        except OSError as error:
            cause = "it holds no PEM certificate" if isinstance(error, ssl.SSLError) else error.strerror
            raise LedgerError(f"cannot use --client-ca {client_ca}: {cause}") from None
        context.verify_mode = ssl.CERT_OPTIONAL  # Probes and Prometheus have none.
    return context


class _Protocol(H11Protocol):
    """uvicorn tells an application nothing of the client's certificate."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        subject = (transport.get_extra_info("peercert") or {}).get("subject", ())
        name = dict(pair for part in subject for pair in part).get("commonName")
        self.app_state = {CERTIFIED_NAME: name}
        super().connection_made(transport)


class Server(uvicorn.Server):
    """`run([socket])` returns after SIGTERM or SIGINT, once every request that was accepted has its answer."""

    def __init__(
        self, application: ASGIApp, tls: ssl.SSLContext | None, on_stop: Callable[[], None] = lambda: None
    ) -> None:
        config = uvicorn.Config(
            application,
            http=_Protocol,
            ws="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            proxy_headers=False,
            server_header=False,
            timeout_keep_alive=_IDLE_SECONDS,
        )
        config.load()
        config.ssl = tls
        super().__init__(config)
        self._on_stop = on_stop

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        for host, port, *_ in (bound.getsockname() for bound in sockets or ()):
            url = f"http{'s' * bool(self.config.ssl)}://{f'[{host}]' if ':' in host else host}:{port}"
            log.info("listening", extra={"url": url})

    def handle_exit(self, sig: int, frame: Any) -> None:
        # uvicorn's own handler raises the signal again at the end, which would end the process before its last commit.
        self.force_exit = self.should_exit and sig == signal.SIGINT
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._on_stop()
        await super().shutdown(sockets)
