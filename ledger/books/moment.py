"""One namespace at one moment."""

from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from operator import attrgetter

from ledger.books.cluster import ClusterBooks
from ledger.books.counts import QuotaCount, Share
from ledger.books.owners import Ownership
from ledger.coverage.completeness import Completeness, Shortfall
from ledger.errors import LedgerError
from ledger.fold.charges import Charge, HoldingKey, holdings_of
from ledger.fold.versions import Version
from ledger.journal.observations import LISTED, WATCHED, read_part
from ledger.quota.holdings import Holdings
from ledger.quota.objects import NAMESPACES, PODS, Object
from ledger.quota.owners import Owners
from ledger.quota.quantity import Amounts, parse_amounts
from ledger.quota.quotas import QUOTA_KINDS, Quota
from ledger.quota.selectors import Traits
from ledger.store.namespace import NamespaceStore


class NamespaceAt:
    """`at` is included, and by default the horizon. `charges` are those of every object that existed, oldest first.

    Given the same namespace at a `later` moment, it reads only the charges that have ended in between, and given
    charges that all of its own are `among`, it reads none.
    """

    def __init__(
        self,
        books: ClusterBooks,
        name: str,
        at: int | None = None,
        later: "NamespaceAt | None" = None,
        among: list[Charge] | None = None,
    ) -> None:
        self.books, self.name, self.stored = books, name, NamespaceStore(books.store, name)
        self.at = at = books.cluster.present if at is None else at
        if later:
            among = later.charges + self.stored.charges(at, begun_by=at, ended_by=later.at)
        found = self.stored.charges(at) if among is None else among
        self.charges: list[Charge] = [charge for charge in found if charge.since <= at < charge.until]
        self.charges.sort(key=attrgetter("since", "resource", "name"))
        doubts = [doubt for doubt in self.stored.doubts(at) if doubt.since <= at < doubt.ends]
        anchors = self.stored.anchors(books.coverage.earliest_unbroken(name, at))
        self.completeness = Completeness(books.coverage, name, anchors, doubts)

    def of(self, *resources: str) -> list[Charge]:
        return sorted((charge for charge in self.charges if charge.resource in resources), key=attrgetter("name"))

    @cached_property
    def quotas(self) -> list[Charge]:
        """Those that were seen whole. The ones that span namespaces are filed under CLUSTER_WIDE."""
        return [quota for quota in self.of(*QUOTA_KINDS) if quota.terms.spec]

    @property
    def traits(self) -> Traits | None:
        return next((own.traits for own in self.of(NAMESPACES)), None)

    @cached_property
    def holdings(self) -> Holdings:
        return holdings_of(Counter(charge.holding_at(self.at) for charge in self.charges))

    def holdings_by_owner(self, wanted: Callable[[Charge], bool] | None = None) -> dict[str, Counter[HoldingKey]]:
        """By the key of each holder: a workload for its pods, and any other object for itself."""
        found: dict[str, Counter[HoldingKey]] = defaultdict(Counter)
        for charge in filter(wanted, self.charges):
            workload = self.owners.workload_of(charge.terms.owner) if charge.resource == PODS else ""
            found[self.ownership.key_of(workload) if workload else charge.key][charge.holding_at(self.at)] += 1
        return found

    @cached_property
    def ownership(self) -> Ownership:
        return Ownership(self.stored, self.charges, self.at)

    @cached_property
    def owners(self) -> Owners:
        return self.ownership.at(self.at)

    def count(self, charge: Charge) -> QuotaCount:
        """Under one of its own quotas."""
        share = self._share(charge.quota, lambda name: self.completeness.of_figure(charge, name, self.at))
        return QuotaCount(charge.quota, {self.name: share}, self.reported(charge), charge=charge)

    def share(self, quota: Quota) -> Share:
        """Under a quota that spans namespaces."""
        return self._share(quota, lambda name: self.completeness.of_count(name, quota.scopes, self.at))

    def _share(self, quota: Quota, shortfall_of: Callable[[str], Shortfall | None]) -> Share:
        return Share(quota.used_by(self.holdings), {name: why for name in quota.hard if (why := shortfall_of(name))})

    def status(self, quota: Charge) -> Object:
        """The quota's latest known status: `hard` is what admission enforces, and `used` what it reported."""
        version = self._quota_versions.get(quota.key)
        if version and version.at >= quota.since and not version.gone and version.metadata:
            return read_part(version.status)
        stretch = self.completeness.coverage.stretches(self.name, quota.resource).around(self.at)
        return read_part(quota.status) if stretch and stretch[0] <= quota.opened_at <= stretch[1] else {}

    def enforced(self, quota: Charge) -> Amounts | None:
        """The limits in its status, which are what admission goes by. None where that status is not on record."""
        version = self._quota_versions.get(quota.key)
        if not self.completeness.knows_reported(quota) or self.completeness.of_quota(quota, self.at):
            return None
        kind = quota.quota.kind
        if kind.charges_requests and (hard := kind.total_in(self.status(quota)).get("hard")):
            with suppress(LedgerError):
                return parse_amounts(hard)
            return None
        # A log may just lack the controller's write, and a file may hold a manifest that no cluster has seen.
        return (
            {} if kind.charges_requests and version and version.version and version.type in (LISTED, WATCHED) else None
        )

    def is_current(self, key: str) -> bool:
        """Whether an object is known as it is now, and not only as it was before a gap or a write with no body."""
        resource = key.partition("/")[0]
        last = next((write for write in self.stored.writes(key, self.at) if write.subresource != "scale"), None)
        stretch = self.completeness.coverage.stretches(self.name, resource).around(self.at)
        is_unbroken = bool(last and stretch and stretch[0] <= last.at)
        return (is_unbroken or not self.completeness.of_kind(resource, self.at)) and (last is None or bool(last.spec))

    def reported(self, quota: Charge) -> Amounts:
        try:
            return quota.quota.kind.reported_in(self.status(quota)) if self.completeness.knows_reported(quota) else {}
        except LedgerError:
            return {}

    @cached_property
    def _quota_versions(self) -> dict[str, Version]:
        return self.stored.versions([quota.key for quota in self.quotas], self.at) if self.quotas else {}

    def objects(self, charges: list[Charge]) -> list[Object | None]:
        """The stored parts of each charge's object at this moment, or None where it was not yet seen whole."""
        found = self.stored.versions([charge.key for charge in charges], self.at)
        objects: list[Object | None] = []
        for charge in charges:
            version = found.get(charge.key)
            if version is None or not version.metadata or version.uid != charge.uid:
                objects.append(None)
                continue
            obj = version.as_object()
            identity = {"name": charge.name, "namespace": self.name, "uid": charge.uid}
            objects.append(obj | {"metadata": obj["metadata"] | identity})
        return objects
