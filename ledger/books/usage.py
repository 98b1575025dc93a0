"""Each quota's count at one moment."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass

from sqlalchemy import Connection

from ledger.books.moment import NamespaceAt, read_namespaces, read_standing
from ledger.fold.charges import Charge, hard_limits
from ledger.journal.clusters import Cluster
from ledger.journal.observations import read_part
from ledger.quota.objects import DEVICE_CLASSES, NAMESPACES, PODS, QUOTAS, RESOURCE_CLAIMS
from ledger.quota.quantity import ZERO, Quantity
from ledger.quota.scopes import predicate
from ledger.store.batches import read_coverage


@dataclass(frozen=True)
class Figure:
    """One resource of one quota. Where it is not `complete`, `reason` says why and `remedy` what would complete it."""

    cluster: str
    namespace: str | None
    quota: str
    resource: str
    used: Quantity
    hard: Quantity
    reported: Quantity | None
    complete: bool
    reason: str | None = None
    remedy: str | None = None
    shared: bool = False


def read_usage(
    connection: Connection, cluster: Cluster, namespace: str | None = None, at: int | None = None
) -> list[Figure]:
    coverage = read_coverage(connection, cluster)
    names = read_namespaces(connection, cluster) if namespace is None else [namespace]
    standings = (read_standing(connection, cluster, name, at, coverage) for name in names)
    return [figure for standing in standings for figure in figures_of(standing)]


def figures_of(standing: NamespaceAt, quotas: Iterable[Charge] | None = None) -> list[Figure]:
    quotas = standing.quotas if quotas is None else list(quotas)
    shortfalls = {
        (quota.name, name): standing.completeness.of_figure(quota, name, standing.at)
        for quota in quotas
        for name in hard_limits(quota)
    }
    missing = {shortfall.resource for shortfall in shortfalls.values() if shortfall}
    remedy = remedy_for(standing.cluster, missing) if missing else None
    figures = []
    for quota in quotas:
        used, reported = standing.used(predicate(read_part(quota.terms.spec))), standing.reported(quota)
        for name, hard in sorted(hard_limits(quota).items()):
            ours, theirs, shortfall = used.get(name, ZERO), reported.get(name), shortfalls[quota.name, name]
            # A sum's notation depends on the order of its terms, so equal counts are given Kubernetes' spelling.
            ours = theirs if theirs is not None and theirs == ours else ours
            why = (shortfall.reason, remedy) if shortfall else (None, None)
            figures.append(
                Figure(
                    standing.cluster.name, standing.namespace, quota.name, name, ours, hard, theirs, not shortfall, *why
                )
            )
    return figures


def remedy_for(cluster: Cluster, resources: Iterable[str]) -> str:
    """The command that completes figures from now on, and backwards for as long as the log has no gap."""
    wanted = set(resources)
    if not wanted.isdisjoint((DEVICE_CLASSES, RESOURCE_CLAIMS)):
        wanted |= {DEVICE_CLASSES, RESOURCE_CLAIMS, PODS}
    kinds = shlex.quote(",".join(dict.fromkeys([NAMESPACES, QUOTAS, *sorted(wanted)])))
    record = f"ledger import - --cluster {shlex.quote(cluster.name)} --at 0s -A --kinds {kinds}"
    return f"kubectl get {kinds} -A -o json | {record}"
