"""A server from its settings, until it is told to stop."""

import asyncio
import gc
import logging
import socket
import ssl
from dataclasses import dataclass

from ledger.errors import LedgerError
from ledger.library.backend import Backend, Timing
from ledger.quota.rules import Rules
from ledger.server.access import Access, read_tokens
from ledger.server.listening import Address, Server, tls_context
from ledger.server.metrics import Metrics
from ledger.server.routes import Routes
from ledger.server.sink import Sink
from ledger.server.webhook import Webhook
from ledger.times import now

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """The flags of `ledger serve`."""

    db: str
    host: str
    port: int
    tls_cert: str | None
    tls_key: str | None
    client_ca: str | None
    tokens: str | None
    delay: int
    silence: int
    settle: int | None
    keep_heartbeats: bool
    rules: Rules | None
    webhook: str | None
    anonymous_webhook: bool
    reservation: int
    global_quotas: tuple[str, ...]


def serve(settings: Settings) -> None:
    address = Address.resolve(settings.host, settings.port)
    access, tls = _security(settings, address)
    with address.bind() as bound, Backend(settings.db, settings.rules, settings.global_quotas) as backend:
        sink = Sink(backend, Timing(settings.delay, settings.silence), settings.settle, settings.keep_heartbeats)
        webhook = None
        if settings.webhook:
            webhook = Webhook(backend, settings.reservation, enforce=settings.webhook == "enforce")
            webhook.warm_up()
        sink.warm_up()
        # A full collection that went over all that is loaded by now would hold up every request for tens of ms.
        gc.freeze()
        metrics = Metrics(backend)
        asyncio.run(_run(Routes(backend, access, sink, webhook, settings.anonymous_webhook, metrics), bound, tls))
    log.info("stopped")


async def _run(routes: Routes, bound: socket.socket, tls: ssl.SSLContext | None) -> None:
    beating, deaf_since = asyncio.create_task(routes.sink.keep_beating()), 0

    def stop() -> None:
        nonlocal deaf_since
        deaf_since = now()
        beating.cancel()

    await Server(routes.application(), tls, stop).serve([bound])
    routes.sink.close(deaf_since)
    if routes.webhook:
        routes.webhook.close()


def _security(settings: Settings, address: Address) -> tuple[Access, ssl.SSLContext | None]:
    if (settings.tls_key or settings.client_ca) and not settings.tls_cert:
        raise LedgerError("--tls-key and --client-ca need --tls-cert")
    if settings.anonymous_webhook and not settings.webhook:
        raise LedgerError("--anonymous-webhook needs --webhook")
    is_open = settings.tokens is None and not settings.client_ca
    if is_open and not address.is_loopback:
        raise LedgerError(f"anyone who reaches {settings.host} could write to the ledger: give --tokens or --client-ca")
    access = Access([] if settings.tokens is None else read_tokens(settings.tokens), is_open=is_open)
    if settings.tls_cert:
        return access, tls_context(settings.tls_cert, settings.tls_key, settings.client_ca)
    if not address.is_loopback:
        log.warning("without --tls-cert, tokens and events travel in the clear unless a proxy adds TLS")
    return access, None
