"""A cluster's latest folded state, past its horizon too, kept in memory and read again only where it changed."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from sqlalchemy import Connection, bindparam, func, select

from ledger.admission.verdict import Holding, Quota
from ledger.admission.webhook.reservations import LONGEST_LAG
from ledger.books.quotas import Labels, selects
from ledger.coverage.completeness import Anchor, Completeness, Doubt
from ledger.coverage.spans import Coverage, Stretches
from ledger.fold.charges import Charge, read_cost, read_scopes
from ledger.journal.clusters import Cluster
from ledger.journal.database import in_slices
from ledger.journal.observations import read_part
from ledger.judge.disputes import may_pass
from ledger.quota.objects import GLOBAL_QUOTAS, LIMIT_RANGES, NAMESPACES, Object
from ledger.quota.quantity import Amounts, add
from ledger.store import tables
from ledger.store.batches import BatchRecord, read_batches
from ledger.store.namespace import charge_from
from ledger.times import FOREVER

_spaces, _charges, _anchors, _doubts = tables.namespaces.c, tables.charges.c, tables.anchors.c, tables.doubts.c
_CLUSTER, _NAMES = (
    bindparam("cluster", type_=_spaces.cluster_id.type),
    bindparam("names", expanding=True, type_=_spaces.namespace.type),
)
_CHANGED = select(_spaces.namespace).where(_spaces.cluster_id == _CLUSTER, _spaces.changed_by > bindparam("position"))
_OPEN = (_charges.cluster_id == _CLUSTER, _charges.namespace.in_(_NAMES), _charges.closed_at == FOREVER)
_GOVERNING = select(*list(tables.charges.columns)[1:]).where(
    *_OPEN, _charges.resource.in_([NAMESPACES, LIMIT_RANGES, GLOBAL_QUOTAS])
)
_ALIKE = (_charges.namespace, _charges.resource, _charges.scopes, _charges.cost, _charges.expires)
_TOTALS = select(*_ALIKE, func.count()).where(*_OPEN).group_by(*_ALIKE)
_ANCHORS = (
    select(_anchors.namespace, _anchors.resources, func.max(_anchors.at))
    .where(_anchors.cluster_id == _CLUSTER, _anchors.namespace.in_(_NAMES))
    .group_by(_anchors.namespace, _anchors.resources)
)
_DOUBTS = select(*list(tables.doubts.columns)[1:]).where(
    _doubts.cluster_id == _CLUSTER, _doubts.namespace.in_(_NAMES), _doubts.closed_at == FOREVER
)

# Later than any entry, whatever the clocks of their sources say.
PRESENT = FOREVER - 1


class _RecentCoverage(Coverage):
    """No source vouches for the present, so a record that was unbroken until lately is taken to go on."""

    now = 0

    def stretches(self, namespace: str | None, resource: str | None) -> Stretches:
        vouched = super().stretches(namespace, resource)
        if not vouched.periods or vouched.periods[-1][1] < self.now - LONGEST_LAG:
            return vouched
        return Stretches([(vouched.periods[-1][0], FOREVER)], watched=vouched.watched)


@dataclass
class Contents:
    """A namespace's open charges, those that are alike counted together, and how well they are known."""

    charges: list[tuple[str, str, str, int, int]] = field(default_factory=list)
    anchors: list[Anchor] = field(default_factory=list)
    doubts: list[Doubt] = field(default_factory=list)
    _used: dict[str, tuple[Quota, int, Amounts]] = field(default_factory=dict)

    def used(self, quota: Quota, now: int) -> Amounts:
        counted_for, valid_until, total = self._used.get(quota.name, (None, 0, {}))
        if counted_for != quota or valid_until <= now:
            total = {}
            for resource, scopes, cost, expires, count in self.charges:
                share = quota.share(Holding(resource, read_scopes(scopes), read_cost(cost, expires <= now)))
                total = add(total, {name: amount * count for name, amount in share.items()})
            valid_until = min((charge[3] for charge in self.charges if charge[3] > now), default=FOREVER)
            self._used[quota.name] = (quota, valid_until, total)
        return total


class LatestState:
    """Good until a rebuild. What is read after a later commit is put right by the next `catch_up`."""

    def __init__(self, cluster: Cluster) -> None:
        self.cluster_id, self.rebuilds, self._position = cluster.id, cluster.rebuilds, -1
        self.coverage = _RecentCoverage(())
        # Whether anything was read since `catch_up` began, and so may be newer than the head that it was given.
        self.has_read = False
        self.labels: dict[str, Labels] = {}
        self.contents: dict[str, Contents] = {}
        self._batches: dict[int, BatchRecord] = {}
        self._governing: defaultdict[str, list[Charge]] = defaultdict(list)
        self._members: dict[str, tuple[Object, list[str]]] = {}

    def catch_up(self, connection: Connection, cluster: Cluster, now: int) -> list[str]:
        """The namespaces that have changed."""
        changed: list[str] = []
        self.has_read = cluster.position != self._position
        if self.has_read:
            self._batches |= read_batches(connection, cluster, self._position)
            self.coverage = _RecentCoverage(b.vouches for b in self._batches.values() if not b.retracted_at)
            changed += connection.execute(_CHANGED, {"cluster": cluster.id, "position": self._position}).scalars()
            self._read_governing(connection, changed)
            self._position = cluster.position
        self.coverage.now = now
        return changed

    def _read_governing(self, connection: Connection, names: list[str]) -> None:
        for name in names:
            self.contents.pop(name, None)
            self._governing.pop(name, None)
        for some in in_slices(names):
            for row in connection.execute(_GOVERNING, {"cluster": self.cluster_id, "names": some}):
                self._governing[row.namespace].append(charge_from(row))
        for name in names:
            # One that was never seen whole has no uid.
            labels = next((read_part(own.terms.labels) for own in self.governing(name, NAMESPACES) if own.uid), None)
            if labels != self.labels.pop(name, None):
                self._members.clear()
            if labels is not None:
                self.labels[name] = labels

    def load(self, connection: Connection, names: Iterable[str]) -> None:
        for some in in_slices([name for name in set(names) if name not in self.contents]):
            self.contents |= {name: Contents() for name in some}
            self.has_read = True
            wanted: Mapping[str, object] = {"cluster": self.cluster_id, "names": some}
            for name, resource, scopes, cost, expires, count in connection.execute(_TOTALS, wanted):
                self.contents[name].charges.append((resource, scopes, cost, expires, count))
            for name, resources, at in connection.execute(_ANCHORS, wanted):
                self.contents[name].anchors.append(Anchor(at, tuple(resources.split())))
            for row in connection.execute(_DOUBTS, wanted):
                self.contents[row.namespace].doubts.append(Doubt(*row))

    def governing(self, namespace: str, resource: str) -> list[Charge]:
        return [charge for charge in self._governing.get(namespace, ()) if charge.resource == resource]

    def members(self, quota: str, spec: Object) -> list[str]:
        if self._members.get(quota, (None,))[0] != spec:
            self._members[quota] = (spec, [name for name, labels in self.labels.items() if selects(spec, labels)])
        return self._members[quota][1]

    def completeness(self, namespace: str) -> Completeness:
        contents = self.contents[namespace]
        now = self.coverage.now
        # The webhook's own reservations stand for the requests in flight.
        doubts = [doubt for doubt in contents.doubts if doubt.ends > now and not may_pass(doubt, now)]
        return Completeness(self.coverage, namespace, contents.anchors, doubts)

    def expiry_clock(self, namespace: str, resource: str) -> int:
        """A watch that is behind may yet show the object, so its reservations expire by that watch's time."""
        now, watched = self.coverage.now, self.coverage.stretches(namespace, resource).watched
        return min(now, watched[-1][1]) if watched and watched[-1][1] >= now - LONGEST_LAG else now
