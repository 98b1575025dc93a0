"""Requests to an API server that change nothing."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3

from ledger.errors import LedgerError
from ledger.sources.live.client.kubeconfig import Context, Kubeconfig
from ledger.sources.live.client.logins import Login, Logins, impersonation_headers
from ledger.sources.live.client.transport import Transport
from ledger.times import SECOND

JSON = "application/json"

_CONNECT_SECONDS = 10
_READ_SECONDS = 65  # The API server gives up on a list after a minute.
_TRIES = 4
_LONGEST_RETRY_AFTER = 30


class ClusterError(LedgerError):
    """A request failed. `code` is the HTTP status, or 0 where there was no answer."""

    def __init__(self, message: str, code: int = 0, retry_after: int = 0) -> None:
        super().__init__(message)
        self.code, self.retry_after = code, retry_after


class LoginError(ClusterError):
    """There are no credentials to send, or they may not act as the user that was asked for."""


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""


class Api:
    """One context of a kubeconfig, or else the service account of the pod that this runs in. Threads may share it.

    The arguments are the parts of an `Access`.
    """

    def __init__(
        self,
        kubeconfig: str | None = None,
        context: str | None = None,
        as_user: str | None = None,
        as_groups: Sequence[str] = (),
        as_uid: str | None = None,
        request_timeout: int | None = None,
    ) -> None:
        self._kubeconfig, self._context = kubeconfig, Kubeconfig(kubeconfig).choose(context)
        self._transport, self._logins = Transport(self._context), Logins(self._context, self._reload)
        self._timeout = request_timeout / SECOND if request_timeout else None
        self.cluster, self.namespace = self._context.cluster, self._context.namespace
        self.server = self._transport.address
        asked = {"as_user": as_user, "as_groups": tuple(as_groups), "as_uid": as_uid}
        user = msgspec.structs.replace(self._context.user, **{name: value for name, value in asked.items() if value})
        self._headers = [("User-Agent", "quota-ledger"), *impersonation_headers(user)]

    def _reload(self) -> Context:
        """By name, or `kubectl config use-context` would give a running watch another cluster's credentials."""
        context = Kubeconfig(self._kubeconfig).choose(self._context.name)
        return context if context.server.server == self._context.server.server else self._context

    def get(self, path: str, query: Mapping[str, Any] | None = None, accept: str = JSON) -> bytes:
        """The body of an answer. Waits and tries again a few times where the server asks for that."""
        for _ in range(_TRIES - 1):
            try:
                return self._get(path, query or {}, accept)
            except ClusterError as error:
                if not error.retry_after:
                    raise
                time.sleep(error.retry_after)
        return self._get(path, query or {}, accept)

    def _get(self, path: str, query: Mapping[str, Any], accept: str) -> bytes:
        headers = {"Accept": accept} | ({} if self._context.server.disable_compression else {"Accept-Encoding": "gzip"})
        self._log_in()  # A person may take longer over this than a request may last.
        started, parts = time.monotonic(), []
        with self._request(path, query, headers, self._timeout or _READ_SECONDS) as response:
            for part in response.stream(decode_content=True):
                parts.append(part)
                if self._timeout and time.monotonic() - started > self._timeout:
                    raise TimeoutError("timed out")
        return b"".join(parts)

    def review(self, path: str, question: Mapping[str, Any], seconds: float) -> bytes:
        """The answer to a TokenReview or the like, which is posted but not stored."""
        with self._request(path, {}, {"Content-Type": JSON}, seconds, msgspec.json.encode(question)) as response:
            return response.data

    @contextmanager
    def stream(self, path: str, query: Mapping[str, Any], accept: str, silence: float) -> Iterator[Iterator[bytes]]:
        """The lines of an answer as they arrive. It fails once nothing has come for `silence` seconds."""
        with self._request(path, query, {"Accept": accept}, silence) as response:
            yield iter(response)

    @contextmanager
    def _request(
        self, path: str, query: Mapping[str, Any], headers: dict[str, str], silence: float, body: bytes | None = None
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        login, pool = self._log_in()
        fields = urllib3.HTTPHeaderDict([*self._headers, *headers.items()])
        if login.authorization:
            fields["Authorization"] = login.authorization
        try:
            response = pool.urlopen(
                "GET" if body is None else "POST",
                f"{self.server}{path}?{urlencode(query)}".rstrip("?"),
                body=body,
                headers=fields,
                preload_content=False,
                retries=False,
                redirect=False,
                timeout=urllib3.Timeout(connect=self._timeout or _CONNECT_SECONDS, read=silence),
            )
            try:
                if response.status not in (200, 201):
                    raise self._refusal(path, response, login)
                yield response
            finally:
                # A body that was read to its end has already given its connection back for reuse.
                response.close()
                response.release_conn()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            route = self._transport.route
            raise ClusterError(f"no answer from the API server at {route}: {_root_cause(error)}") from None

    def _log_in(self) -> tuple[Login, urllib3.PoolManager]:
        try:
            login = self._logins.current() if self._transport.may_carry_credentials else Login()
            return login, self._transport.pool(login.certificate)
        except LedgerError as error:
            raise LoginError(str(error)) from None

    def _refusal(self, path: str, response: urllib3.BaseHTTPResponse, login: Login) -> ClusterError:
        if response.status == 401:
            self._logins.refuse(login)
            source = self._context.source
            return ClusterError(f"the API server at {self.server} did not accept the login of {source}", 401)
        try:
            reason = msgspec.json.decode(response.data, type=Status).message
        except msgspec.DecodeError:
            reason = ""
        # As a 403, this would be taken for a lack of rights to one kind.
        if response.status == 403 and "cannot impersonate" in reason:
            return LoginError(f"these credentials may not act as another user: {reason[:300]}")
        wait = response.headers.get("Retry-After", "1" if response.status == 429 else "")
        return ClusterError(
            f"the API server answered {response.status} to {path}: {reason[:300] or response.reason}",
            response.status,
            min(max(int(wait), 1), _LONGEST_RETRY_AFTER) if wait.isdecimal() else 0,
        )


def _root_cause(error: BaseException) -> str:
    while cause := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = cause
    return getattr(error, "strerror", None) or str(error)
