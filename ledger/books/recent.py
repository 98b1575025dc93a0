"""One namespace at a moment, and what led up to that. Each query runs along an index, from the moment backwards."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property

from ledger.books.cluster import ClusterBooks
from ledger.books.counts import QuotaCount
from ledger.books.moment import NamespaceAt
from ledger.books.shared import ClusterAt
from ledger.fold.charges import Charge
from ledger.fold.versions import Version
from ledger.journal.observations import Entry
from ledger.journal.prunings import read_pruning
from ledger.quota.kinds import reference_to
from ledger.quota.objects import QUOTAS, Object
from ledger.quota.quantity import Amounts
from ledger.quota.quotas import Quota
from ledger.store.denials import DenialGroup, group_denials, latest_of
from ledger.times import DAY, FOREVER

LOOK_BACK = DAY


def cut_short(books: ClusterBooks, at: int | None) -> Iterator[str]:
    """A warning, if the look-back from a moment reaches the pruned past."""
    cluster = books.cluster
    since = min(cluster.present, FOREVER if at is None else at) - LOOK_BACK
    if since < cluster.pruned_before and (pruning := read_pruning(books.store.connection, cluster)):
        yield f"earlier refusals and changes are not told, as {pruning.describe(cluster.name)}"


class RecentHistory:
    """Objects, and owners too, go by their keys. Several can share one `whole` cluster at the same moment."""

    def __init__(
        self,
        books: ClusterBooks,
        namespace: str,
        at: int | None,
        whole: ClusterAt | None = None,
        among: list[Charge] | None = None,
    ) -> None:
        self.books, self.cluster, self.namespace = books, books.cluster, namespace
        self.now = NamespaceAt(books, namespace, at, among=among)
        self.stored, self.at = self.now.stored, self.now.at
        self.since = min(self.at, self.cluster.present) - LOOK_BACK
        self.live = {charge.key: charge for charge in self.now.charges}
        self.resources = {charge.resource for charge in self.now.charges}
        self.writes = cache(self.stored.writes)
        self.denials = cache(lambda since: group_denials(self.stored, since, self.at))
        self.shared_at = cache(
            lambda at: (whole if whole and at == self.at else ClusterAt(books, at)).shared_counts(namespace or None)
        )

    @cached_property
    def counts(self) -> list[QuotaCount]:
        """Under its own quotas, and then under those that it shares. CLUSTER_WIDE shares in all."""
        own = (
            quota
            for quota in self.now.quotas
            if quota.resource == QUOTAS and self.quota_behind(quota.name) == quota.name
        )
        return [*map(self.now.count, own), *self.shared_at(self.at)]

    def quota_behind(self, name: str) -> str:
        """The shared quota that generated the ResourceQuota of this name, if that is on record. Or else the same."""
        parent = (own := self.live.get(f"{QUOTAS}/{name}")) and own.part_of
        shared = (count.quota for count in self.shared_at(self.at)) if parent else ()
        return next((quota.name for quota in shared if (quota.resource, quota.name) == parent), name)

    def enforced(self, quota: Quota) -> Amounts | None:
        if quota.shared:
            return next(count.enforced for count in self.counts if count.quota is quota)
        return self.now.enforced(self.live[f"{quota.resource}/{quota.name}"])

    def objects(self, charges: list[Charge]) -> dict[str, Object]:
        """Those that were seen whole."""
        seen = zip(charges, self.now.objects(charges) if charges else (), strict=True)
        return {charge.key: obj for charge, obj in seen if obj}

    def owned_by(self, key: str, resource: str) -> list[Charge]:
        """What an object controls directly."""
        return self._owned.get((key, resource), [])

    @cached_property
    def _owned(self) -> dict[tuple[str, str], list[Charge]]:
        owned, key_of = defaultdict(list), cache(self.key_of)
        for charge in self.now.charges:
            owned[key_of(charge.terms.owner), charge.resource].append(charge)
        return owned

    def earlier(self, at: int) -> NamespaceAt:
        return self.now if at == self.at else NamespaceAt(self.books, self.namespace, at, later=self.now)

    def start_of_last(self, count: int) -> int:
        """When the namespace's last so many entries began, within the look-back."""
        return self.stored.start_of_last(count, self.since, self.at)

    def last_denied(self, group: DenialGroup) -> Entry:
        return latest_of(self.stored, group)

    def version(self, key: str, at: int) -> Version | None:
        return self.stored.versions([key], at).get(key)

    def key_of(self, owner: str | None) -> str:
        return self.now.ownership.key_of(owner) if owner else ""

    def owner_of(self, key: str) -> str:
        """As last known, even of an object that has gone."""
        return self.key_of(self.now.owners.controller(reference_to(key)))

    def lineage(self, subject: str) -> list[str]:
        """The object, and then its owners."""
        return list(map(self.key_of, self.now.owners.lineage(subject and reference_to(subject))))

    def workload_of(self, owner: str) -> str:
        return self.lineage(owner)[-1]

    def belongs_to(self, charge: Charge, subject: str) -> bool:
        return charge.key == subject or subject in self.lineage(charge.terms.owner)
