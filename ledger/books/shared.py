"""A whole cluster at one moment, which is what a quota that spans namespaces is counted from."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache, cached_property, partial

from ledger.books.cluster import ClusterBooks
from ledger.books.counts import QuotaCount, Share
from ledger.books.moment import NamespaceAt
from ledger.books.roster import Roster
from ledger.coverage.completeness import Shortfall
from ledger.errors import LedgerError
from ledger.fold.charges import Charge
from ledger.journal.observations import CLUSTER_WIDE
from ledger.quota.costs import counted_resource
from ledger.quota.objects import NAMESPACES, Object
from ledger.quota.quantity import Amounts, parse_amounts
from ledger.quota.quotas import GivenQuotas, Quota
from ledger.quota.selectors import Traits
from ledger.quota.shared import SHARED_KINDS
from ledger.store.findings import find_disputes
from ledger.store.periods import read_shared_quotas

DISPUTED = "the controller counts it otherwise, for no known cause"


class ClusterAt:
    """Reads each namespace once, when it is first asked for."""

    def __init__(self, books: ClusterBooks, at: int | None = None) -> None:
        self.books, self.at = books, books.cluster.present if at is None else at
        self.namespace = cache(partial(NamespaceAt, books, at=self.at))
        self._counts: dict[tuple[str, str], QuotaCount] = {}

    def shared_counts(self, member: str | None = None, *, named: Collection[str] | None = None) -> list[QuotaCount]:
        """Of each quota that spans namespaces, or of those that have this member."""
        quotas = [(quota, charge) for quota, charge in self._quotas if named is None or quota.name in named]
        if member is not None:
            traits = self.namespace(member).traits if quotas else None
            quotas = [(q, c) for q, c in quotas if q.selects(traits) or self._is_said_to_count(member, traits, q, c)]
        for quota, charge in quotas:
            if (quota.resource, quota.name) not in self._counts:
                self._counts[quota.resource, quota.name] = self._count(quota, charge)
        counts = (self._counts[quota.resource, quota.name] for quota, _ in quotas)
        shown = (count for count in counts if count.shares or self.books.only is None)
        return [count for count in shown if member is None or member in count.shares]

    @cached_property
    def traits(self) -> dict[str, Traits | None]:
        """Of each namespace that exists. None where it was never seen whole."""
        return {name: lives[-1].traits for name, lives in self._roster.lives.items()}

    def shortfall(self, *, with_annotations: bool = False) -> Shortfall | None:
        """Why there may be other namespaces, or these may be labelled otherwise."""
        (piece,) = self._roster.pieces(with_annotations)
        return Shortfall(piece.doubt, NAMESPACES) if piece.doubt else None

    @cached_property
    def _roster(self) -> Roster:
        return Roster(self.books, self.at, self.at + 1)

    @cached_property
    def _quotas(self) -> list[tuple[Quota, Charge | None]]:
        recorded = read_shared_quotas(self.books.store, self.at, self.at).values()
        return shared_quotas((versions[-1] for versions in recorded), self.books.given)

    @cached_property
    def _wide(self) -> NamespaceAt:
        return NamespaceAt(self.books, CLUSTER_WIDE, self.at, among=[charge for _, charge in self._quotas if charge])

    def _is_said_to_count(self, name: str, traits: Traits | None, quota: Quota, charge: Charge | None) -> bool:
        """The controller's word stands in for labels that are not on record, as for a user of one namespace."""
        is_unknown = traits is None or (traits.annotations is None and quota.reads_annotations)
        return is_unknown and name in self._reported_shares(charge)

    def _reported_shares(self, charge: Charge | None) -> dict[str, Object]:
        is_known = charge is not None and self._wide.completeness.knows_reported(charge)
        return dict(charge.quota.kind.shares(self._wide.status(charge)) or {}) if charge and is_known else {}

    def _count(self, quota: Quota, charge: Charge | None) -> QuotaCount:
        shortfall, reported = self.shortfall(with_annotations=quota.reads_annotations), self._reported_shares(charge)
        members = {name for name, traits in self.traits.items() if quota.selects(traits)}
        if shortfall:
            members |= {name for name in reported if self._is_said_to_count(name, self.traits.get(name), quota, charge)}
        disputes: dict[str, dict[str, Shortfall]] = defaultdict(dict)
        for namespace, names, *_ in find_disputes(self.books.store, charge, self.at, self.at) if charge else ():
            kinds = {name: counted_resource(name) if namespace in members else NAMESPACES for name in names}
            disputes[namespace] |= {name: Shortfall(DISPUTED, kind) for name, kind in kinds.items()}
        shares = {}
        for name in sorted(members):
            own = self.namespace(name).share(quota)
            shares[name] = Share(
                own.used, disputes.pop(name, {}) | dict(own.shortfalls), {}, _amounts(reported.get(name))
            )
        hidden = [shares.pop(name) for name in sorted(members) if not self.books.shows(name)]
        if charge is None:
            return QuotaCount(quota, shares, shortfall=shortfall, hidden=hidden)
        shortfall = shortfall or self._wide.completeness.of_quota(charge, self.at)
        outside = {name: why for own in disputes.values() for name, why in own.items()}
        return QuotaCount(
            quota, shares, self._wide.reported(charge), shortfall, outside, charge, self._wide.enforced(charge), hidden
        )


def shared_quotas(charges: Iterable[Charge], given: GivenQuotas) -> list[tuple[Quota, Charge | None]]:
    """By name, each with its own charge. A given one has none, and replaces a recorded one of its name."""
    recorded = (one for one in charges if one.resource in SHARED_KINDS and one.terms.spec and one.name not in given)
    found = [*((one.quota, one) for one in recorded), *((quota, None) for quota in given.values())]
    return sorted(found, key=lambda pair: (pair[0].name, pair[0].resource))


def _amounts(used: Object | None) -> Amounts:
    with suppress(LedgerError):
        return parse_amounts(used)
    return {}
