"""Who is let in, and to which books."""

import ipaddress
from dataclasses import dataclass
from typing import Protocol

from starlette.exceptions import HTTPException
from starlette.requests import Request

from ledger.library.browsing import Browser
from ledger.web.questions import Question


@dataclass(frozen=True)
class Visit:
    """`books` show only what the reader may see. It is `unsettled` while that may turn out to be more."""

    books: Browser
    question: Question
    user: str | None = None
    unsettled: bool = False


class Gate(Protocol):
    def admit(self, request: Request, patience: float) -> Visit:
        """Raises HTTPException to refuse. `patience` is how many seconds it may spend on a list of namespaces."""


class Loopback:
    """No login: whoever can connect is on this machine."""

    def __init__(self, books: Browser, cluster: str | None) -> None:
        self._books, self._cluster = books, cluster

    def admit(self, request: Request, patience: float) -> Visit:
        # A page on the web can make its own name resolve to this machine, but can't change the name that is sent.
        if not _names_this_machine(request.headers.get("host", "")):
            raise HTTPException(403, "with no --auth, this server answers only as localhost or a loopback address")
        return Visit(self._books, within(Question.of(request), self._cluster))


def within(question: Question, cluster: str | None) -> Question:
    """For a server that shows only one cluster."""
    if cluster is None:
        return question
    if question.cluster not in (None, cluster):
        raise HTTPException(403, f"this server shows only the books of cluster {cluster}")
    return question._replace(cluster=cluster)


def _names_this_machine(host: str) -> bool:
    name, _, port = host.lower().rpartition(":")
    name = name if port.isdecimal() else host.lower()
    try:
        return name == "localhost" or ipaddress.ip_address(name.removeprefix("[").removesuffix("]")).is_loopback
    except ValueError:
        return False
