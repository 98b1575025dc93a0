"""Everything that the ledger wants from a cluster, listed once."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace

from msgspec import structs

from ledger.errors import LedgerError, excerpt
from ledger.journal.observations import read_part
from ledger.quota.kinds import SEEN_FROM_INSIDE
from ledger.quota.objects import NAMESPACES, PODS, QUOTAS
from ledger.quota.quotas import QUOTA_KINDS, Quota
from ledger.quota.selectors import Traits
from ledger.quota.shared import SHARED_KINDS
from ledger.recording.batch import Batch
from ledger.sources.live.api import Api, ClusterError
from ledger.sources.live.kinds import (
    FAILED_CREATES,
    NAMESPACE_NAME,
    Target,
    counted_by,
    locate,
    standard_targets,
    targets_for,
)
from ledger.sources.live.listing import Listing, current_version, list_target, spans_of
from ledger.times import now

Note = Callable[[str], None]

_PARALLEL_LISTS = 6


def choose_scope(api: Api, namespace: str | None, note: Note, *, all_namespaces: bool = False) -> str | None:
    """The namespace to read: the one asked for, else all of them (None), else the context's.

    With `all_namespaces`, the context's is not enough.
    """
    if namespace is not None and not NAMESPACE_NAME.fullmatch(namespace):
        raise LedgerError(f"{excerpt(namespace)} is not the name of a namespace")
    if not (refusal := _refusal_of_quotas(api, namespace)):
        return namespace
    if namespace is None and not all_namespaces and may_list_quotas(api, api.namespace):
        note(f"these credentials may not list all namespaces, so only namespace {api.namespace} is read")
        return api.namespace
    if '"system:anonymous"' in str(refusal):
        raise LedgerError(f"the API server at {api.server} got no credentials that it knows: check the context's user")
    if namespace is not None:
        raise LedgerError(f"these credentials may not list resourcequotas in namespace {namespace}")
    where = "in all namespaces" if all_namespaces else f"everywhere, or in {api.namespace}"
    instead = " in place of -A" * all_namespaces
    raise LedgerError(f"these credentials may not list resourcequotas {where}: name yours with -n{instead}")


def may_list_quotas(api: Api, namespace: str | None) -> bool:
    return not _refusal_of_quotas(api, namespace)


def _refusal_of_quotas(api: Api, namespace: str | None) -> ClusterError | None:
    endpoint = locate(api, Target(QUOTAS, namespace))
    assert endpoint is not None
    try:
        current_version(api, endpoint)
    except ClusterError as error:
        if error.code != 403:
            raise
        return error
    return None


@dataclass
class Survey:
    """All its listings bear one time, because a figure is complete only where each of its kinds is vouched for."""

    at: int = field(default_factory=now)
    listings: list[Listing] = field(default_factory=list)
    counted: set[Target] = field(default_factory=set)
    failures: dict[Target, ClusterError] = field(default_factory=dict)

    def record(self, batch: Batch) -> None:
        observations = [item for listing in self.listings for item in listing.items]
        observations += [claim for listing in self.listings for claim in listing.claims()]
        batch.record(observations, spans_of({listing.target: (self.at, self.at) for listing in self.listings}))

    def with_events_by_now(self) -> "Survey":
        """An Event that was listed has happened, though its time is rounded up, and by another clock."""

        def by_now(listing: Listing) -> Listing:
            return replace(listing, items=[structs.replace(one, at=min(one.at, self.at - 1)) for one in listing.items])

        return replace(
            self, listings=[by_now(one) if one.target.resource == FAILED_CREATES else one for one in self.listings]
        )

    def shows_a_shared_quota(self) -> bool:
        """Over one of the namespaces that it listed."""
        items = [item for listing in self.listings for item in listing.items]
        namespaces = [Traits.of(read_part(item.metadata)) for item in items if item.resource == NAMESPACES]
        quotas = (
            Quota.of(item.resource, item.name, read_part(item.spec)) for item in items if item.resource in SHARED_KINDS
        )
        return any(quota.selects(traits) for quota in quotas for traits in namespaces)

    def warnings(self) -> Iterable[str]:
        for target, error in sorted(self.failures.items(), key=str):
            if error.code != 403:
                yield f"cannot list {target}: {error}"
            elif target in self.counted:
                yield f"these credentials may not list {target}, so figures that count them are incomplete"


def survey(api: Api, namespace: str | None, *, counts_only: bool = False) -> Survey:
    """With `counts_only`, just the quotas and what they count. Raises ClusterError if the quotas can't be listed."""
    result = Survey()
    wanted = standard_targets(namespace)
    if counts_only:
        wanted = {one for one in wanted if one.resource in ((QUOTAS,) if namespace else (*QUOTA_KINDS, NAMESPACES))}
    quota_targets = {target for target in wanted if target.resource in QUOTA_KINDS}
    _list_all(api, quota_targets, result)
    if error := result.failures.get(Target(QUOTAS, namespace)):
        raise error
    for inside, resource in SEEN_FROM_INSIDE.items() if namespace else ():
        if (target := Target(resource, None)) in result.failures:
            with suppress(ClusterError):
                seen = list_target(api, own := Target(inside, namespace), locate(api, own), result.at)
                result.listings.append(replace(seen, target=target, is_partial=True))
    quotas = (quota for listing in result.listings for quota in listing.items)
    result.counted = targets_for({target for quota in quotas for target in counted_by(quota)}, namespace)
    wanted |= result.counted | (set() if counts_only else {Target(FAILED_CREATES, namespace)})
    _list_all(api, wanted - quota_targets, result)
    return result


def _list_all(api: Api, targets: set[Target], result: Survey) -> None:
    def attempt(target: Target) -> None:
        try:
            result.listings.append(list_target(api, target, locate(api, target), result.at))
        except ClusterError as error:
            result.failures[target] = error

    # Pods go first: they change fastest, and are compared with the quotas that have just been read.
    with ThreadPoolExecutor(_PARALLEL_LISTS) as pool:
        list(pool.map(attempt, sorted(targets, key=lambda target: (target.resource != PODS, str(target)))))
    result.listings.sort(key=lambda listing: str(listing.target))
