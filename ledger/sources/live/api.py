"""Requests to an API server that change nothing. The `kubernetes` client supplies credentials and transport."""

import os
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import urlencode

import msgspec
import urllib3
from kubernetes import config
from kubernetes.client import Configuration, rest

from ledger.errors import LedgerError

JSON = "application/json"

_CONNECT_SECONDS = 10
_READ_SECONDS = 65  # The API server gives up on a list after a minute.
_CONNECTIONS = 128  # Kept for reuse. Each watch holds one.
_TRIES = 4
_LONGEST_RETRY_AFTER = 30
_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class ClusterError(LedgerError):
    """A request failed. `code` is the HTTP status, or 0 where there was no answer."""

    def __init__(self, message: str, code: int = 0, retry_after: int = 0) -> None:
        super().__init__(message)
        self.code, self.retry_after = code, retry_after


class Status(msgspec.Struct):
    code: int = 0
    message: str = ""


class Api:
    """One context of a kubeconfig, or else the service account of the pod that this runs in. Threads may share it."""

    def __init__(self, kubeconfig: str | None = None, context: str | None = None) -> None:
        self._lock = threading.Lock()
        self._context = context
        # The client reads KUBECONFIG only when it is imported.
        self._kubeconfig = kubeconfig or os.environ.get("KUBECONFIG") or "~/.kube/config"
        found = any(Path(path).expanduser().exists() for path in self._kubeconfig.split(os.pathsep) if path)
        self._in_pod = not (found or kubeconfig or context) and "KUBERNETES_SERVICE_HOST" in os.environ
        if not found and not self._in_pod:
            raise LedgerError(f"there is no kubeconfig at {self._kubeconfig}: name one with --kubeconfig")
        self.cluster: str | None = None
        self.namespace = "default"
        self._load()

    def _load(self) -> None:
        settings = Configuration()
        try:
            if self._in_pod:
                config.load_incluster_config(settings)
                self.namespace = _POD_NAMESPACE.read_text().strip()
            else:
                self._load_kubeconfig(settings)
        except config.ConfigException as error:
            raise ClusterError(f"cannot use {self._credentials}: {' '.join(str(error).split())}") from None
        except Exception as error:  # The client checks little, and a parser's message could quote a token.
            raise ClusterError(f"{self._credentials} is not a valid kubeconfig ({type(error).__name__})") from None
        settings.connection_pool_maxsize = _CONNECTIONS
        self.server = str(urllib3.util.parse_url(settings.host)._replace(auth=None))
        self._settings, self._pool = settings, rest.RESTClientObject(settings).pool_manager

    def _load_kubeconfig(self, settings: Configuration) -> None:
        files = config.kube_config.KubeConfigMerger(self._kubeconfig)
        loader = config.kube_config.KubeConfigLoader(
            files.config, self._context, config_base_path=None, config_persister=files.save_changes
        )
        loader.load_and_set(settings)
        chosen = loader.current_context
        # Pinned, or `kubectl config use-context` would move a running watch to another cluster.
        self._context = chosen["name"]
        self.cluster, self.namespace = chosen["context"]["cluster"], chosen["context"].get("namespace") or "default"

    @property
    def _credentials(self) -> str:
        return "the pod's service account" if self._in_pod else self._kubeconfig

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
        with self._request(path, query, {"Accept": accept, "Accept-Encoding": "gzip"}, _READ_SECONDS) as response:
            return response.data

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
        with self._lock:
            pool, credentials = self._pool, self._settings.auth_settings().values()
        headers |= {"User-Agent": "quota-ledger"} | {part["key"]: part["value"].strip() for part in credentials}
        try:
            response = pool.request(
                "GET" if body is None else "POST",
                f"{self.server}{path}?{urlencode(query)}".rstrip("?"),
                body=body,
                headers=headers,
                preload_content=False,
                retries=False,
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=silence),
            )
            try:
                if response.status not in (200, 201):
                    raise self._refusal(path, response, pool)
                yield response
            finally:
                # A body that was read to its end has already given its connection back for reuse.
                response.close()
                response.release_conn()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise ClusterError(f"no answer from the API server at {self.server}: {_root_cause(error)}") from None

    def _refusal(self, path: str, response: urllib3.BaseHTTPResponse, pool: object) -> ClusterError:
        if response.status == 401:
            with self._lock:
                if pool is self._pool:
                    self._load()
            return ClusterError(f"the API server at {self.server} did not accept the login of {self._credentials}", 401)
        try:
            reason = msgspec.json.decode(response.data, type=Status).message
        except msgspec.DecodeError:
            reason = ""
        wait = response.headers.get("Retry-After", "1" if response.status == 429 else "")
        return ClusterError(
            f"the API server answered {response.status} to {path}: {reason[:300] or response.reason}",
            response.status,
            min(max(int(wait), 1), _LONGEST_RETRY_AFTER) if wait.isdecimal() else 0,
        )


def _root_cause(error: BaseException) -> str:
    while error.__cause__ is not None:
        error = error.__cause__
    return getattr(error, "strerror", None) or str(error)
