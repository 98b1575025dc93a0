"""Each quota's count at one moment."""

import shlex
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import chain

from ledger.books.cluster import ClusterBooks
from ledger.books.counts import QuotaCount, Share
from ledger.books.moment import NamespaceAt
from ledger.books.shared import ClusterAt
from ledger.journal.clusters import Cluster
from ledger.quota.costs import counted_resource
from ledger.quota.objects import DEVICE_CLASSES, NAMESPACES, PODS, QUOTAS, RESOURCE_CLAIMS
from ledger.quota.quantity import Amounts, Quantity


@dataclass(frozen=True)
class Figure:
    """One resource of one quota. Where it is not `complete`, `reason` says why and `remedy` what would complete it.

    A ResourceQuota that a shared quota generates is `part_of` that one, and its `hard` is no limit of its own.
    """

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
    part_of: str | None = None


def read_usage(books: ClusterBooks, namespace: str | None = None, at: int | None = None) -> list[Figure]:
    """Of the quotas within a namespace."""
    moments = (NamespaceAt(books, name, at) for name in (books.namespaces() if namespace is None else [namespace]))
    return [figure for one in moments for figure in figures_of(books.cluster, *map(one.count, one.of(QUOTAS)))]


def read_shared_usage(books: ClusterBooks, namespace: str | None = None, at: int | None = None) -> Iterator[Figure]:
    """Of each quota that spans namespaces: the total, and then each member's share, or only that of `namespace`."""
    for count in ClusterAt(books, at).shared_counts(namespace):
        yield from figures_of(books.cluster, count)
        for member, share in count.shares.items():
            if namespace in (None, member):
                yield from _figures(
                    books.cluster, member, count, share, share.reported, _remedy(books.cluster, [share])
                )


def figures_of(cluster: Cluster, *counts: QuotaCount) -> list[Figure]:
    """Each quota's total, with one remedy that completes them all."""
    remedy = _remedy(cluster, [count.total for count in counts], [one for one in counts if one.quota.shared])
    each = (_figures(cluster, one.namespace, one, one.total, one.reported, remedy) for one in counts)
    return list(chain.from_iterable(each))


def _figures(
    cluster: Cluster, namespace: str | None, count: QuotaCount, share: Share, reported: Amounts, remedy: str | None
) -> Iterator[Figure]:
    quota, parent = count.quota, count.charge and count.charge.part_of
    for name, hard in sorted(quota.hard.items()):
        ours, theirs, shortfall = share.used[name], reported.get(name), share.shortfalls.get(name)
        # A sum's notation depends on the order of its terms, so equal counts are given Kubernetes' spelling.
        ours = theirs if theirs is not None and theirs == ours else ours
        figure = Figure(
            cluster.name,
            namespace,
            quota.name,
            name,
            ours,
            hard,
            theirs,
            True,
            shared=quota.shared,
            part_of=parent[1] if parent else None,
        )
        yield replace(figure, complete=False, reason=shortfall.reason, remedy=remedy) if shortfall else figure


def _remedy(cluster: Cluster, shares: Iterable[Share], shared: Iterable[QuotaCount] = ()) -> str | None:
    """A listing may show that the `shared` ones have more members, so it must show what those hold too."""
    missing = {shortfall.resource for share in shares for shortfall in share.shortfalls.values()}
    for count in shared:
        missing.update(
            map(counted_resource, count.total.shortfalls), [count.quota.resource] * bool(count.charge and missing)
        )
    return remedy_for(cluster, missing) if missing else None


def remedy_for(cluster: Cluster, resources: Iterable[str]) -> str:
    """The command that completes figures from now on, and backwards for as long as the log has no gap."""
    wanted = set(resources)
    if not wanted.isdisjoint((DEVICE_CLASSES, RESOURCE_CLAIMS)):
        wanted |= {DEVICE_CLASSES, RESOURCE_CLAIMS, PODS}
    kinds = shlex.quote(",".join(dict.fromkeys([NAMESPACES, QUOTAS, *sorted(wanted)])))
    record = f"ledger import - --cluster {shlex.quote(cluster.name)} --at 0s -A --kinds {kinds}"
    return f"kubectl get {kinds} -A -o json | {record}"
