"""A whole cluster at one moment, which is what a quota that spans namespaces is counted from."""

from collections.abc import Iterable
from functools import cache, cached_property, partial
from typing import NamedTuple

from ledger.books.cluster import ClusterBooks
from ledger.books.counts import QuotaCount
from ledger.books.moment import NamespaceAt
from ledger.coverage.completeness import Shortfall
from ledger.fold.charges import Charge
from ledger.journal.observations import CLUSTER_WIDE
from ledger.quota.objects import NAMESPACES, dig
from ledger.quota.quotas import SHARED_KINDS, GivenQuotas, Labels, Quota

NOT_ALL_NAMESPACES = Shortfall("no listing of all namespaces is on record without a gap", NAMESPACES)


class Roster(NamedTuple):
    """Each namespace's labels, None where they were never seen; and why there may be other namespaces or labels."""

    labels: dict[str, Labels | None]
    shortfall: Shortfall | None


class ClusterAt:
    """Reads each namespace once, when it is first asked for."""

    def __init__(self, books: ClusterBooks, at: int | None = None) -> None:
        self.books, self.namespace = books, cache(partial(NamespaceAt, books, at=at))

    def shared_counts(self, member: str | None = None) -> list[QuotaCount]:
        """Of each quota that spans namespaces, or of those that have this member."""
        wide, counts = self.namespace(CLUSTER_WIDE), []
        for quota, charge in shared_quotas(wide.quotas, self.books.given):
            members = [name for name, labels in self.roster.labels.items() if quota.selects(labels)]
            if member is None or member in members:
                reported, shortfall = {}, self.roster.shortfall
                if charge:
                    reported = quota.kind.reported_in(dig(wide.objects([charge])[0], "status") or {})
                    shortfall = shortfall or wide.completeness.of_quota(charge, wide.at)
                shares = {name: self.namespace(name).share(quota) for name in members}
                counts.append(QuotaCount(quota, shares, reported, shortfall))
        return counts

    @cached_property
    def roster(self) -> Roster:
        labels: dict[str, Labels | None] = {}
        shortfall, all_were_seen = None, self.books.coverage.endless
        for namespace in (one for one in map(self.namespace, self.books.namespaces()) if one.charges):
            own = next(iter(namespace.objects(namespace.of(NAMESPACES))), None)
            labels[namespace.name] = None if own is None else own["metadata"].get("labels") or {}
            if own is None or namespace.completeness.of_count(f"count/{NAMESPACES}", (), namespace.at):
                reason = f"the present labels of namespace {namespace.name} are not on record"
                shortfall = shortfall or Shortfall(reason, NAMESPACES)
            else:
                all_were_seen |= namespace.completeness.shows_all_namespaces(namespace.at)
        return Roster(labels, shortfall or (None if all_were_seen else NOT_ALL_NAMESPACES))


def shared_quotas(charges: Iterable[Charge], given: GivenQuotas) -> list[tuple[Quota, Charge | None]]:
    """By name, each with its own charge. A given one has none, and replaces a recorded one of its name."""
    found: dict[str, tuple[Quota, Charge | None]]
    found = {one.name: (one.quota, one) for one in charges if one.resource in SHARED_KINDS and one.terms.spec}
    found |= {name: (quota, None) for name, quota in given.items()}
    return [found[name] for name in sorted(found)]
