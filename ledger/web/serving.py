"""The server from its settings, until it is told to stop."""

import asyncio
import gc
import logging
from dataclasses import dataclass

from ledger.errors import LedgerError
from ledger.library.browsing import Browser
from ledger.library.looks import Access, connect
from ledger.server.listening import Address, Server, tls_context
from ledger.web import pages
from ledger.web.access import Gate, Loopback
from ledger.web.routes import Routes

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Settings:
    """The flags of `ledger web`. `access` leads to the cluster that `auth` asks."""

    host: str
    port: int
    tls_cert: str | None
    tls_key: str | None
    auth: str | None
    cluster: str | None
    access: Access


def serve(books: Browser, settings: Settings) -> None:
    address = Address.resolve(settings.host, settings.port)
    if not (settings.auth or address.is_loopback):
        raise LedgerError(f"anyone who reaches {settings.host} could read every namespace: give --auth kubernetes")
    if settings.tls_key and not settings.tls_cert:
        raise LedgerError("--tls-key needs --tls-cert")
    tls = tls_context(settings.tls_cert, settings.tls_key, None) if settings.tls_cert else None
    # A mistake in --db shows now, and not on the first page.
    clusters = list(books.horizons()) if books.has_history else []
    gate = _kubernetes_gate(books, clusters, settings) if settings.auth else Loopback(books, settings.cluster)
    if not (tls or address.is_loopback):
        log.warning("without --tls-cert, tokens travel in the clear unless a proxy adds TLS")
    with address.bind() as bound:
        pages.warm_up()
        gc.freeze()
        asyncio.run(Server(Routes(books, gate).application(), tls).serve([bound]))
    log.info("stopped")


def _kubernetes_gate(books: Browser, clusters: list[str], settings: Settings) -> Gate:
    from ledger.library.rights import Rights
    from ledger.web.kubernetes_gate import KubernetesGate

    rights = Rights(connect(settings.access))
    # The ledger's only cluster may well be another than the kubeconfig's, unless nobody ever named it.
    known = rights.cluster if rights.cluster in clusters else "default" if clusters == ["default"] else None
    if (cluster := settings.cluster or known) is None:
        raise LedgerError(
            "say with --cluster which books this Kubernetes decides on, since its answers must not open another's "
            f"(the ledger has: {', '.join(clusters) or 'none'})"
        )
    log.info("showing one cluster's books", extra={"cluster": cluster})
    return KubernetesGate(books, cluster, rights)
