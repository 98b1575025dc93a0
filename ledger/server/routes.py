"""The HTTP routes."""

import asyncio
import logging
from contextlib import suppress
from dataclasses import dataclass

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, PlainTextResponse, Response
from starlette.routing import Route

from ledger.errors import DatabaseError, LedgerError
from ledger.library.backend import SANDBOX, Backend, read_post, read_review, respond
from ledger.server.access import Access
from ledger.server.metrics import Metrics
from ledger.server.sink import Sink
from ledger.server.status import failure
from ledger.server.webhook import Webhook
from ledger.times import SECOND, parse_duration
from ledger.wording import printable

MEBIBYTE = 2**20
LARGEST_POST = 32 * MEBIBYTE
# The API server takes requests of up to 3 MiB, and a review holds the object twice.
LARGEST_REVIEW = 8 * MEBIBYTE
_UPLOAD_SECONDS = 30
_READY_SECONDS = 3
_LONGEST_CLUSTER_NAME = 253

log = logging.getLogger(__name__)


@dataclass
class Routes:
    backend: Backend
    access: Access
    sink: Sink
    webhook: Webhook | None
    anonymous_webhook: bool
    metrics: Metrics

    def application(self) -> Starlette:
        routes = [
            # The name that a kubeconfig gives an EKS cluster has a slash in it.
            Route("/audit/{cluster:path}", self.audit, methods=["POST"]),
            Route("/admit/{cluster:path}", self.admit, methods=["POST"]),
            Route("/metrics", self.scrape),
            Route("/healthz", self.healthz),
            Route("/readyz", self.readyz),
        ]
        return Starlette(routes=routes, exception_handlers={HTTPException: _refuse})

    async def audit(self, request: Request) -> Response:
        code = 500
        try:
            await self._record(request)
            code = 200
        except HTTPException as refusal:
            code = refusal.status_code
            raise
        finally:
            self.metrics.posts.labels(code).inc()
        return JSONResponse({"kind": "Status", "apiVersion": "v1", "status": "Success", "code": code})

    async def _record(self, request: Request) -> None:
        self.access.check(request, request.path_params["cluster"])
        cluster = _cluster_of(request)
        try:
            body = await _read_body(request, LARGEST_POST)
        except HTTPException:
            self.sink.note_unread(cluster)
            raise
        try:
            post = await run_in_threadpool(read_post, body, self.sink.keep_heartbeats)
        except LedgerError as error:
            if b'"auditID"' in body:
                self.sink.note_unread(cluster)
            raise HTTPException(400, str(error)) from None
        del body
        if post is None:
            return
        for problem in post.problems:
            log.warning("cannot read an event", extra={"cluster": cluster, "error": problem})
        try:
            await self.sink.take(cluster, post)
        except LedgerError as error:
            raise HTTPException(503, f"nothing was recorded: {error}") from None

    async def admit(self, request: Request) -> Response:
        if self.webhook is None:
            raise HTTPException(404, "the webhook is off: start the server with --webhook enforce or --webhook warn")
        if not self.anonymous_webhook:
            self.access.check(request, request.path_params["cluster"])
        cluster = _cluster_of(request)
        with self.metrics.review_time.time():
            try:
                review = read_review(await _read_body(request, LARGEST_REVIEW))
            except LedgerError as error:
                raise HTTPException(400, str(error)) from None
            answer = await self.webhook.answer(cluster, review, _patience(request))
        refused = "refused" if self.webhook.enforce else "warned"
        word = refused if answer.refusal else "unchecked" if answer.doubts else "admitted"
        self.metrics.reviews.labels(printable(cluster) if self.webhook.knows(cluster) else "", word).inc()
        if answer.refusal:
            log.info(
                f"{word} a write", extra={"cluster": cluster, "namespace": review.namespace, "reason": answer.refusal}
            )
        return JSONResponse(respond(review, answer, enforce=self.webhook.enforce))

    def scrape(self, _: Request) -> Response:
        return Response(generate_latest(self.metrics.registry), media_type=CONTENT_TYPE_LATEST)

    async def healthz(self, _: Request) -> Response:
        return PlainTextResponse("ok\n")

    async def readyz(self, _: Request) -> Response:
        try:
            await asyncio.wait_for(asyncio.to_thread(self.backend.clusters), _READY_SECONDS)
        except (DatabaseError, TimeoutError) as error:
            # A Service now stops sending posts here, so this server can't know which ones are dropped.
            self.sink.interrupt()
            log.warning("not ready", extra={"error": str(error) or "the database is slow"})
            return PlainTextResponse("the database does not answer\n", 503)
        return PlainTextResponse("ok\n")


def _cluster_of(request: Request) -> str:
    name: str = request.path_params["cluster"]
    if name == SANDBOX:
        raise HTTPException(403, "the cluster sandbox is only for `ledger apply` and `ledger delete`")
    if not (0 < len(name) <= _LONGEST_CLUSTER_NAME and name.isprintable() and name == name.strip(" /")):
        raise HTTPException(404, "the path must end with a cluster's name, of 1 to 253 printable characters")
    return name


async def _read_body(request: Request, limit: int) -> bytes:
    too_large = HTTPException(413, f"the body is larger than {limit // MEBIBYTE} MiB")
    if int(request.headers.get("content-length", 0)) > limit:
        raise too_large
    body = bytearray()
    try:
        async with asyncio.timeout(_UPLOAD_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > limit:
                    raise too_large
    except (ClientDisconnect, TimeoutError):
        raise HTTPException(408, "the body did not arrive whole") from None
    return bytes(body)


def _patience(request: Request) -> int:
    """The API server says how long it waits. An answer just before that can still carry a warning."""
    limit = 10 * SECOND
    with suppress(LedgerError):
        limit = min(parse_duration(request.query_params.get("timeout", "")), 30 * SECOND)
    return limit * 9 // 10


async def _refuse(request: Request, error: Exception) -> Response:
    assert isinstance(error, HTTPException)
    code, client = error.status_code, request.client.host if request.client else None
    log.warning(
        "refused a request",
        extra={"path": request.url.path[:300], "client": client, "code": code, "error": error.detail},
    )
    return failure(code, error.detail, error.headers)
