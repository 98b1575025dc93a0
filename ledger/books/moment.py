"""One namespace at one moment, read from the projections."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from sqlalchemy import Connection, select

from ledger.coverage.completeness import Completeness
from ledger.coverage.spans import Coverage
from ledger.errors import LedgerError
from ledger.fold.charges import Charge, read_cost, read_scopes
from ledger.fold.state import Version
from ledger.journal.clusters import Cluster
from ledger.journal.entries import EntryReader
from ledger.journal.observations import CLUSTER_WIDE, EVERY_NAMESPACE, read_part
from ledger.quota.objects import QUOTAS, Object
from ledger.quota.quantity import Amounts, add, parse_amounts
from ledger.quota.scopes import Predicate, matches
from ledger.store import tables
from ledger.store.batches import read_coverage
from ledger.store.namespace import Stored


@dataclass
class NamespaceAt:
    """`charges` are those of every object that existed at `at`, oldest first. It reads through an open connection."""

    cluster: Cluster
    namespace: str
    at: int
    charges: list[Charge]
    completeness: Completeness
    stored: Stored

    def of(self, resource: str) -> list[Charge]:
        return sorted(
            (charge for charge in self.charges if charge.resource == resource), key=lambda charge: charge.name
        )

    @cached_property
    def quotas(self) -> list[Charge]:
        return [quota for quota in self.of(QUOTAS) if quota.terms.spec]

    def used(self, required: Predicate) -> Amounts:
        """The total cost of the objects that match a quota's predicate."""
        total: Amounts = {}
        for (resource, scopes), amounts in self._totals.items():
            if not required or (scopes and matches(required, resource, read_scopes(scopes))):
                total = add(total, amounts)
        return total

    @cached_property
    def _totals(self) -> dict[tuple[str, str], Amounts]:
        alike = Counter((c.resource, c.terms.scopes, c.terms.cost, c.terms.expires <= self.at) for c in self.charges)
        totals: dict[tuple[str, str], Amounts] = {}
        for (resource, scopes, cost, expired), count in alike.items():
            amounts = {name: amount * count for name, amount in read_cost(cost, expired).items()}
            totals[resource, scopes] = add(totals.get((resource, scopes), {}), amounts)
        return totals

    def status(self, quota: Charge) -> Object:
        """The quota's latest known status: `hard` is what admission enforces, and `used` what it reported."""
        version = self._quota_versions.get(f"{QUOTAS}/{quota.name}")
        if version and version.at >= quota.since and not version.gone and version.metadata:
            return read_part(version.status)
        stretch = self.completeness.coverage.stretches(self.namespace, QUOTAS).around(self.at)
        return read_part(quota.status) if stretch and stretch[0] <= quota.opened_at <= stretch[1] else {}

    def reported(self, quota: Charge) -> Amounts:
        try:
            return parse_amounts(self.status(quota).get("used")) if self.completeness.knows_reported(quota) else {}
        except LedgerError:
            return {}

    @cached_property
    def _quota_versions(self) -> dict[str, Version]:
        return self.stored.versions([f"{QUOTAS}/{quota.name}" for quota in self.quotas], self.at) if self.quotas else {}

    def objects(self, charges: list[Charge]) -> list[Object | None]:
        """The stored parts of each charge's object at this moment, or None where it was not yet seen whole."""
        found = self.stored.versions([f"{charge.resource}/{charge.name}" for charge in charges], self.at)
        objects: list[Object | None] = []
        for charge in charges:
            version = found.get(f"{charge.resource}/{charge.name}")
            if version is None or not version.metadata or version.uid != charge.uid:
                objects.append(None)
                continue
            obj = version.as_object()
            identity = {"name": charge.name, "namespace": self.namespace, "uid": charge.uid}
            objects.append(obj | {"metadata": obj["metadata"] | identity})
        return objects


def read_standing(
    connection: Connection, cluster: Cluster, namespace: str, at: int | None = None, coverage: Coverage | None = None
) -> NamespaceAt:
    """`at` is inclusive, and by default the horizon. Pass `coverage` when reading many namespaces."""
    coverage = coverage or read_coverage(connection, cluster)
    at = present(cluster) if at is None else at
    stored = Stored(connection, EntryReader(cluster.id), namespace)
    charges = [charge for charge in stored.charges_closed_after(at) if charge.since <= at < charge.until]
    charges.sort(key=lambda charge: (charge.since, charge.resource, charge.name))
    doubts = [doubt for doubt in stored.doubts_closed_after(at) if doubt.since <= at < doubt.ends]
    anchors = stored.anchors_since(coverage.earliest_unbroken(namespace, at))
    return NamespaceAt(cluster, namespace, at, charges, Completeness(coverage, namespace, anchors, doubts), stored)


def present(cluster: Cluster) -> int:
    """A cluster's "now": its horizon, or while nothing vouches for it, its latest entry."""
    return cluster.latest_at if cluster.horizon is None else cluster.horizon


def read_namespaces(connection: Connection, cluster: Cluster) -> list[str]:
    """Every namespace that an entry names."""
    names = tables.namespaces.c.namespace
    query = select(names).where(
        tables.namespaces.c.cluster_id == cluster.id, names.not_in([CLUSTER_WIDE, EVERY_NAMESPACE])
    )
    return list(connection.execute(query.order_by(names)).scalars())
