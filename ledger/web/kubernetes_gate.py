"""`--auth kubernetes`: the cluster says who holds a bearer token, and which namespaces they may see."""

import logging
import threading
import time
from collections.abc import Callable, Hashable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

from cachetools import LRUCache, TTLCache
from starlette.exceptions import HTTPException
from starlette.requests import Request

from ledger.errors import NotOnRecord
from ledger.library.browsing import Browser
from ledger.library.rights import ClusterError, Rights, User
from ledger.server.access import bearer_token
from ledger.web.access import Visit, within
from ledger.web.questions import Question

# With the API server's own cache of tokens, a revocation takes effect within a minute.
TRUST_SECONDS = 20
# To list a reader's namespaces takes a question for each, so in a large cluster a "no" is asked again less often.
_SECONDS_A_NAMESPACE = 0.1
_AT_ONCE, _AT_A_TIME = 4, 64

_T = TypeVar("_T")
log = logging.getLogger(__name__)


@dataclass
class _Listing:
    """What one reader's last answers were. Only `refused` is relied on, and only until it `expires`."""

    expires: float = 0
    refused: set[str] = field(default_factory=set)
    allowed: set[str] = field(default_factory=set)


class KubernetesGate:
    """It opens the books of one `cluster`, the one that `rights` speaks for."""

    def __init__(self, books: Browser, cluster: str, rights: Rights) -> None:
        self._books, self._cluster, self._rights = books, cluster, rights
        self._lock, self._askers = threading.Lock(), ThreadPoolExecutor(_AT_ONCE)
        self._answers: TTLCache[Hashable, Any] = TTLCache(20_000, TRUST_SECONDS)
        self._listings: LRUCache[User, _Listing] = LRUCache(500)

    def admit(self, request: Request, patience: float) -> Visit:
        try:
            return self._admit(request, patience)
        except ClusterError as error:
            log.warning("cannot ask the cluster", extra={"error": str(error)})
            raise HTTPException(503, "the cluster can't be asked who may see what, so nothing is shown") from None

    def _admit(self, request: Request, patience: float) -> Visit:
        user = self._user(bearer_token(request))
        question = within(Question.of(request), self._cluster)
        sees_all, namespace = self._may_see(user, None), question.namespace
        if namespace and not (sees_all or self._may_see(user, namespace)):
            raise HTTPException(403, f"{user.username} may not list the pods and the quotas of that namespace")
        if self._cluster not in self._books.horizons():  # The library's own error would name the others.
            raise NotOnRecord(f"the ledger has nothing of cluster {self._cluster} yet")
        if sees_all:
            return Visit(self._books, question, user.username)
        if namespace:
            self._listing(user).refused.discard(namespace)
        names, unsettled = ([namespace], False) if namespace else self._namespaces_of(user, patience)
        return Visit(self._books.showing(names), question, user.username, unsettled)

    def _user(self, token: str) -> User:
        user = token and self._recall(sha256(token.encode()).digest(), partial(self._rights.user_of, token))
        if not user:
            problem = (
                "the cluster does not accept this token" if token else "give a bearer token that the cluster knows"
            )
            raise HTTPException(401, problem, {"WWW-Authenticate": "Bearer"})
        return user

    def _may_see(self, user: User, namespace: str | None) -> bool:
        return self._recall((user, namespace), partial(self._rights.may_see, user, namespace))

    def _namespaces_of(self, user: User, patience: float) -> tuple[list[str], bool]:
        """And whether time ran out first. The next request goes on from there."""
        names, listing, started = self._books.namespaces(self._cluster), self._listing(user), time.monotonic()
        if listing.expires < started:
            listing.refused, listing.expires = set(), started + max(TRUST_SECONDS, len(names) * _SECONDS_A_NAMESPACE)
        likely, found = {*listing.allowed, *user.username.split(":")[2:3]}, list[str]()
        waiting = sorted(set(names) - listing.refused, key=lambda name: (name not in likely, name))
        while waiting and time.monotonic() < started + patience:
            some, waiting = waiting[:_AT_A_TIME], waiting[_AT_A_TIME:]
            for name, is_allowed in zip(some, self._askers.map(partial(self._may_see, user), some), strict=True):
                (found.append if is_allowed else listing.refused.add)(name)
        listing.allowed = set(found)
        return found, bool(waiting)

    def _listing(self, user: User) -> _Listing:
        with self._lock:
            return self._listings.setdefault(user, _Listing())

    def _recall(self, key: Hashable, ask: Callable[[], _T]) -> _T:
        with self._lock:
            known: tuple[_T] | None = self._answers.get(key)
        if known is None:
            known = (ask(),)
            with self._lock:
                self._answers[key] = known
        return known[0]
