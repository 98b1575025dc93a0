"""How the charges after a replay differ from those before, quota by quota."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import Any

from sqlalchemy import Connection, select

from ledger.books.moment import present
from ledger.fold.charges import hard_limits
from ledger.journal.clusters import Cluster
from ledger.judge.accounts import shape_of
from ledger.quota.objects import QUOTAS
from ledger.quota.quantity import Notation, Quantity
from ledger.store import tables
from ledger.store.namespace import charge_from

Holdings = Counter[tuple[Any, ...]]

_charges = tables.charges.c
_COMPARED = ("namespace", "resource", "scopes", "cost", "since", "until", "expires")


@dataclass(frozen=True)
class UsageChange:
    """One unbroken period in which `used` differs; `until` is None if it still does at the horizon.

    `change` is the new count less the old one, where that was largest.
    """

    namespace: str
    quota: str
    resource: str
    since: int
    until: int | None
    change: Quantity


def read_holdings(connection: Connection, cluster: Cluster, namespaces: list[str]) -> Holdings:
    query = select(*(_charges[name] for name in _COMPARED))
    rows = connection.execute(query.where(_charges.cluster_id == cluster.id, _charges.namespace.in_(namespaces)))
    return Counter(map(tuple, rows.all()))


def holdings_in(rows: list[tuple[Any, ...]]) -> Holdings:
    """The rows have all of the columns of the charges' table."""
    return Counter(map(itemgetter(*map(_charges.keys().index, _COMPARED)), rows))


def usage_changes(connection: Connection, cluster: Cluster, before: Holdings, after: Holdings) -> list[UsageChange]:
    if dict.__eq__(before, after):
        return []
    after.subtract(before)
    differing = defaultdict(list)
    for (namespace, *holding), count in after.items():
        if count:
            differing[namespace].append((*holding, count))
    query = select(*list(tables.charges.columns)[1:]).where(
        _charges.cluster_id == cluster.id,
        _charges.namespace.in_(list(differing)),
        _charges.resource == QUOTAS,
        _charges.spec != "",
    )
    steps: dict[tuple[str, str, str], list[tuple[int, int]]] = defaultdict(list)
    notations: dict[tuple[str, str, str], Notation] = {}
    for quota in map(charge_from, connection.execute(query)):
        shape = shape_of(quota.terms.spec)
        notations |= {(quota.namespace, quota.name, name): hard.notation for name, hard in hard_limits(quota).items()}
        for resource, scopes, cost, since, until, expires, count in differing[quota.namespace]:
            for start, end, expired in ((since, min(until, expires), False), (max(since, expires), until, True)):
                start, end = max(start, quota.since), min(end, quota.until)
                if start < end and (vector := shape.vector((resource, scopes, cost, expired))):
                    for name, amount in zip(shape.names, vector, strict=True):
                        steps[quota.namespace, quota.name, name] += [(start, amount * count), (end, -amount * count)]
    return [
        UsageChange(*key, since, until, Quantity(largest, notations[key]))
        for key in sorted(steps)
        for since, until, largest in _periods(steps[key], present(cluster))
    ]


def _periods(steps: list[tuple[int, int]], horizon: int) -> Iterator[tuple[int, int | None, int]]:
    difference = since = largest = 0
    for at, together in groupby(sorted(step for step in steps if step[0] <= horizon), key=itemgetter(0)):
        difference += sum(amount for _, amount in together)
        if difference:
            since, largest = since if largest else at, max(largest, difference, key=abs)
        elif largest:
            yield since, at, largest
            largest = 0
    if largest:
        yield since, None, largest
