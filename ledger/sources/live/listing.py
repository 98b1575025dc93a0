"""One kind, listed page by page."""

from dataclasses import dataclass

import msgspec

from ledger.errors import LedgerError
from ledger.journal.batches import Span
from ledger.journal.observations import LISTED, Observation, observe_object, parse_version
from ledger.sources.listings import claims_of, namespaced, observe_claims
from ledger.sources.live.api import Api, ClusterError
from ledger.sources.live.events import observe_refusal
from ledger.sources.live.kinds import FAILED_CREATES, Endpoint, Target

PAGE_SIZE = 500


class ListMetadata(msgspec.Struct, rename={"token": "continue"}):
    resourceVersion: str = ""
    token: str = ""


class _Page(msgspec.Struct):
    metadata: ListMetadata
    items: list[msgspec.Raw] | None


@dataclass(frozen=True)
class Listing:
    """`at` is from before the first request, so that every change which it lacks is dated after it.

    One that `is_partial` may lack objects that were there.
    """

    target: Target
    at: int
    version: int
    items: list[Observation]
    is_partial: bool = False

    def claims(self) -> list[Observation]:
        resource, namespace = self.target
        if resource == FAILED_CREATES or self.is_partial:
            return []
        claims = claims_of(self.items, [resource], [namespace] if namespace else [])
        everywhere = set() if namespace else namespaced(self.items, [resource])
        return observe_claims(self.at, self.items, claims, everywhere, self.version)


def list_target(api: Api, target: Target, endpoint: Endpoint | None, at: int) -> Listing:
    """A kind that is not served (`endpoint` is None) has no objects."""
    items: list[Observation] = []
    if endpoint is None:
        return Listing(target, at, 0, items)
    token = ""
    while True:
        page = _read_page(api, endpoint, PAGE_SIZE, token)
        items += filter(None, (observe(LISTED, at, target, bytes(raw)) for raw in page.items or ()))
        if not (token := page.metadata.token):
            return Listing(target, at, parse_version(page.metadata.resourceVersion), items)


def current_version(api: Api, endpoint: Endpoint) -> str:
    return _read_page(api, endpoint, 1, "").metadata.resourceVersion


def observe(type_: str, at: int, target: Target, raw: bytes, **fields: str) -> Observation | None:
    try:
        if target.resource == FAILED_CREATES:
            return observe_refusal(raw)
        return observe_object(type_, at, target.resource, raw, **fields)
    except (msgspec.DecodeError, LedgerError) as error:
        raise ClusterError(f"one of the {target} cannot be read: {error}") from None


def _read_page(api: Api, endpoint: Endpoint, limit: int, token: str) -> _Page:
    query = endpoint.selector | {"limit": str(limit)} | ({"continue": token} if token else {})
    try:
        return msgspec.json.decode(api.get(endpoint.path, query, endpoint.accept(listing=True)), type=_Page)
    except msgspec.DecodeError as error:
        raise ClusterError(f"the answer to {endpoint.path} is no list: {error}") from None


def spans_of(periods: dict[Target, tuple[int, int]]) -> list[Span]:
    """As few spans as say that each target was seen throughout its period."""
    alike: dict[tuple[int, int, str], list[str]] = {}
    for (resource, namespace), (since, until) in periods.items():
        if resource != FAILED_CREATES:
            alike.setdefault((since, until, namespace or ""), []).append(resource)
    return [
        Span(since, until, tuple(sorted(kinds)), place or None)
        for (since, until, place), kinds in sorted(alike.items())
    ]
