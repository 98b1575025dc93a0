"""Capsule's GlobalResourceQuota: one quota over all the namespaces that its selectors match. It is only a query."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from typing import NamedTuple

from sqlalchemy import Connection

from ledger.books.moment import NamespaceAt, read_namespaces, read_standing
from ledger.books.usage import Figure, remedy_for
from ledger.coverage.completeness import Shortfall
from ledger.journal.clusters import Cluster
from ledger.journal.observations import CLUSTER_WIDE, read_part
from ledger.quota.objects import GLOBAL_QUOTAS, NAMESPACES, Object, dig
from ledger.quota.quantity import ZERO, Amounts, Quantity, add, parse_amounts
from ledger.quota.scopes import predicate
from ledger.quota.selectors import labels_match
from ledger.store.batches import read_coverage

Labels = Mapping[str, str]
StandingOf = Callable[[str], NamespaceAt]


class Roster(NamedTuple):
    """Each namespace's labels, None where they were never seen; and why there may be other namespaces or labels."""

    labels: dict[str, Labels | None]
    shortfall: Shortfall | None


class Share(NamedTuple):
    """What one namespace holds of a shared quota, and why each incomplete count is so."""

    used: Amounts
    shortfalls: dict[str, Shortfall]


@dataclass(frozen=True)
class GlobalQuota:
    """`spec` is the object's whole spec. `reported` is the total in Capsule's status, where there is one."""

    name: str
    spec: Object
    shares: dict[str, Share]
    reported: Amounts
    shortfall: Shortfall | None

    @property
    def hard(self) -> Amounts:
        return parse_amounts(dig(self.spec, "quota", "hard"))

    @property
    def total(self) -> Share:
        used: Amounts = reduce(add, (share.used for share in self.shares.values()), dict.fromkeys(self.hard, ZERO))
        shortfalls = {
            name: Shortfall(f"in namespace {namespace} {shortfall.reason}", shortfall.resource)
            for namespace, share in self.shares.items()
            for name, shortfall in share.shortfalls.items()
        }
        return Share(used, (dict.fromkeys(self.hard, self.shortfall) if self.shortfall else {}) | shortfalls)


def selects(spec: Object, labels: Labels | None) -> bool:
    """Any selector may match. Of a namespace whose labels are not known, only an empty one can be said to."""
    selectors = spec.get("namespaceSelectors") or ()
    if labels is None:
        return any(not any(selector.values()) for selector in selectors)
    return any(labels_match(selector, labels) for selector in selectors)


def standings(connection: Connection, cluster: Cluster, at: int | None = None) -> StandingOf:
    """Reads each namespace once, when it is first asked for."""
    return cache(partial(read_standing, connection, cluster, at=at, coverage=read_coverage(connection, cluster)))


def read_global_quotas(
    connection: Connection,
    cluster: Cluster,
    namespace: str | None = None,
    at: int | None = None,
    extra: Mapping[str, Object] | None = None,
    standing_of: StandingOf | None = None,
) -> list[GlobalQuota]:
    """Those that existed at `at`, or with `namespace` those that selected it, each with the shares of all members.

    `extra` are specs by name from elsewhere, which replace recorded ones of the same name.
    """
    standing_of = standing_of or standings(connection, cluster, at)
    wide = standing_of(CLUSTER_WIDE)
    recorded = {charge.name: charge for charge in wide.of(GLOBAL_QUOTAS) if charge.terms.spec}
    specs = {name: read_part(charge.terms.spec) for name, charge in recorded.items()} | dict(extra or {})
    if not specs:
        return []
    roster, quotas = read_roster(connection, cluster, standing_of), []
    for name, spec in sorted(specs.items()):
        members = [member for member, labels in roster.labels.items() if selects(spec, labels)]
        if namespace is None or namespace in members:
            reported, shortfall = {}, roster.shortfall
            if name not in (extra or {}):
                reported = parse_amounts(dig(wide.objects([recorded[name]])[0], "status", "total", "used"))
                shortfall = shortfall or wide.completeness.of_quota(recorded[name], wide.at)
            shares = {member: share_of(standing_of(member), spec) for member in members}
            quotas.append(GlobalQuota(name, spec, shares, reported, shortfall))
    return quotas


def share_of(standing: NamespaceAt, spec: Object) -> Share:
    quota = spec.get("quota") or {}
    required, names = predicate(quota), quota.get("hard") or ()
    used = standing.used(required)
    shortfalls = {name: why for name in names if (why := standing.completeness.of_count(name, required, standing.at))}
    return Share({name: used.get(name, ZERO) for name in names}, shortfalls)


def read_roster(connection: Connection, cluster: Cluster, standing_of: StandingOf) -> Roster:
    labels: dict[str, Labels | None] = {}
    shortfall, all_were_seen = None, False
    for name in read_namespaces(connection, cluster):
        standing = standing_of(name)
        if not standing.charges:
            continue
        own = next(iter(standing.objects(standing.of(NAMESPACES))), None)
        labels[name] = None if own is None else own["metadata"].get("labels") or {}
        if own is None or standing.completeness.of_count(f"count/{NAMESPACES}", (), standing.at):
            shortfall = shortfall or Shortfall(f"the present labels of namespace {name} are not on record", NAMESPACES)
        else:
            all_were_seen |= _vouches_for_all(standing)
    if not all_were_seen and not standing_of(CLUSTER_WIDE).completeness.coverage.endless:
        shortfall = shortfall or Shortfall("no listing of all namespaces is on record without a gap", NAMESPACES)
    return Roster(labels, shortfall)


def _vouches_for_all(standing: NamespaceAt) -> bool:
    """A listing of namespaces does, and so does a log that goes back to the cluster's first one."""
    stretch = standing.completeness.coverage.stretches(None, NAMESPACES).around(standing.at)
    return stretch is not None and any(
        stretch[0] <= anchor.at <= stretch[1]
        and (NAMESPACES in anchor.resources or standing.namespace == "kube-system")
        for anchor in standing.completeness.anchors
    )


def read_global_usage(
    connection: Connection,
    cluster: Cluster,
    namespace: str | None = None,
    at: int | None = None,
    extra: Mapping[str, Object] | None = None,
) -> list[Figure]:
    quotas = read_global_quotas(connection, cluster, namespace, at, extra)
    return [figure for quota in quotas for figure in global_figures(cluster, quota, namespace)]


def global_figures(cluster: Cluster, quota: GlobalQuota, namespace: str | None = None) -> Iterator[Figure]:
    """The total, whose namespace is None, and then each share, or only that of `namespace`."""
    shares = {name: share for name, share in quota.shares.items() if namespace in (None, name)}
    for place, (used, shortfalls) in ((None, quota.total), *shares.items()):
        remedy = remedy_for(cluster, {shortfall.resource for shortfall in shortfalls.values()})
        for name, hard in sorted(quota.hard.items()):
            reported: Quantity | None = quota.reported.get(name) if place is None else None
            ours = reported if reported is not None and reported == used[name] else used[name]
            figure = Figure(cluster.name, place, quota.name, name, ours, hard, reported, True, shared=True)
            if name in shortfalls:
                figure = replace(figure, complete=False, reason=shortfalls[name].reason, remedy=remedy)
            yield figure
