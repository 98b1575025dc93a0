"""The HTTP routes, with the bounds and the headers that hold for all."""

import asyncio
import logging
import re
from collections.abc import Awaitable, Callable
from functools import partial

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route

from ledger.errors import DatabaseError, LedgerError, NotOnRecord
from ledger.library.browsing import Browser
from ledger.library.rights import ClusterError
from ledger.server.status import failure
from ledger.web import api, pages
from ledger.web.access import Gate, Visit

MOST_WORKING, MOST_IN_HAND = 4, 32
# Seconds for asking the cluster which namespaces a reader may see. A page can show those that are known so far.
_PAGE_PATIENCE, _API_PATIENCE = 1, 30
_READY_SECONDS = 3
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'self'; img-src data:; form-action 'self'; "
    "base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}

log = logging.getLogger(__name__)


class Routes:
    def __init__(self, books: Browser, gate: Gate) -> None:
        self._books, self._gate = books, gate
        self._working, self._in_hand = asyncio.Semaphore(MOST_WORKING), 0

    def application(self) -> Starlette:
        page = partial(self._guarded, patience=_PAGE_PATIENCE)
        routes = [
            Route("/", page(pages.home)),
            Route("/namespaces/{namespace}", page(pages.story)),
            Route("/namespaces/{namespace}/report", page(pages.report)),
            Route("/namespaces/{namespace}/{subject:path}", page(pages.story)),
            Route("/findings/{subject}", self._guarded(pages.story, _API_PATIENCE)),
            *(Route(f"/api/v1/{one}", self._guarded(partial(api.answer, one), _API_PATIENCE)) for one in api.ROUTES),
            Route("/style.css", lambda _: Response(pages.style_sheet(), headers=_HEADERS, media_type="text/css")),
            Route("/healthz", self._healthz),
            Route("/readyz", self._readyz),
        ]
        application = Starlette(routes=routes, exception_handlers={HTTPException: _refuse, LedgerError: _refuse})
        application.router.redirect_slashes = False  # The redirect would trust the Host header.
        return application

    def _guarded(
        self, answer: Callable[[Visit], Response], patience: float
    ) -> Callable[[Request], Awaitable[Response]]:
        async def endpoint(request: Request) -> Response:
            if self._in_hand >= MOST_IN_HAND:
                raise HTTPException(503, "the server has too many requests in hand: try again", {"Retry-After": "1"})
            self._in_hand += 1
            try:
                visit = await run_in_threadpool(self._gate.admit, request, patience)
                async with self._working:
                    response = await run_in_threadpool(answer, visit)
            finally:
                self._in_hand -= 1
            response.headers.update(_HEADERS)
            return response

        return endpoint

    async def _healthz(self, _: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def _readyz(self, _: Request) -> Response:
        try:
            if self._books.has_history:
                await asyncio.wait_for(asyncio.to_thread(self._books.horizons), _READY_SECONDS)
        except (LedgerError, TimeoutError) as error:
            log.warning("not ready", extra={"error": str(error) or "the database is slow"})
            return PlainTextResponse("the database does not answer\n", 503)
        return PlainTextResponse("ok\n")


async def _refuse(request: Request, error: Exception) -> Response:
    code, why, headers = 404 if isinstance(error, NotOnRecord) else 400, str(error), _HEADERS
    if isinstance(error, HTTPException):
        code, why, headers = error.status_code, error.detail, _HEADERS | dict(error.headers or {})
    elif isinstance(error, DatabaseError):  # Its message names the database and its user.
        log.warning("cannot read the database", extra={"error": why})
        code, why = 503, "the ledger's database does not answer; the server's log says why"
    elif isinstance(error, ClusterError):  # Of a live look.
        code = 503
    if code in (401, 403):
        log.info("refused a request", extra={"path": request.scope["path"][:300], "code": code, "error": why})
    why = re.sub(r"--(at|since|until)\b", r"\1", why)  # Here they are parameters.
    return (failure if request.scope["path"].startswith("/api/") else pages.refusal)(code, why, headers)
