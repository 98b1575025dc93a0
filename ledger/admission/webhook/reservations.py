"""What admitted requests hold until the ledger sees their objects. Every call needs `lock_reservations`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from sqlalchemy import Connection, Integer, bindparam, func, literal, select

from ledger.admission.verdict import Holding, Quota
from ledger.fold.charges import read_cost, read_scopes
from ledger.fold.state import Version
from ledger.journal.clusters import Cluster
from ledger.journal.schema import cluster_table, clusters, numbers, texts
from ledger.quota.quantity import ZERO, Amounts, add, largest
from ledger.times import FOREVER, MINUTE

table = cluster_table(
    "reservations",
    *numbers("serial", key=True),
    *texts("namespace", "resource", "name", "uid"),
    *numbers("version"),
    *texts("scopes", "cost"),
    *numbers("expires"),
)

# A record that is further behind than this says nothing of the present, so no reservation waits longer for it.
LONGEST_LAG = 5 * MINUTE

_HERE = table.c.cluster_id == bindparam("cluster")
_NEWER = select(*list(table.columns)[1:]).where(_HERE, table.c.serial > bindparam("after")).order_by(table.c.serial)
_PURGE = table.delete().where(_HERE, table.c.expires < bindparam("before"))
_INSERT = table.insert()
_PURGE_EVERY = 100
_HEAD = select(clusters).where(clusters.c.name == bindparam("name"))
_LOCK = _HEAD.add_columns(func.pg_advisory_xact_lock(literal(int.from_bytes(b"resv"), Integer), clusters.c.id))


def lock_reservations(connection: Connection, cluster: str) -> Cluster:
    """Wait for the cluster's other reservers, and give its head as it was before that.

    On PostgreSQL this is not the recorders' lock, so that no request waits for an import or a replay.
    """
    row = connection.execute(_HEAD if connection.dialect.name == "sqlite" else _LOCK, {"name": cluster}).one()
    return Cluster(*row[: len(clusters.columns)])


def read_head(connection: Connection, cluster: str) -> Cluster:
    return Cluster(*connection.execute(_HEAD, {"name": cluster}).one())


class Cost(NamedTuple):
    """A holding as text, so that the many objects which hold the same are added up at once."""

    resource: str
    scopes: str
    cost: str

    def holding(self) -> Holding:
        return Holding(self.resource, read_scopes(self.scopes), read_cost(self.cost))


class Reservation(NamedTuple):
    """All that an object will hold if the write succeeds. `version` is the one that it replaces, and 0 for a create."""

    namespace: str
    resource: str
    name: str
    uid: str
    version: int
    scopes: str
    cost: str
    expires: int

    @property
    def key(self) -> str:
        return f"{self.resource}/{self.name}"

    def is_settled_by(self, seen: Version | None) -> bool:
        """An update succeeds as the very next version or never, so any later one settles it."""
        if seen is None or not seen.uid or seen.uid != self.uid:
            return False
        return not self.version or seen.version > self.version or bool(seen.gone)


class Claim(NamedTuple):
    """One name's charge, and what requests have reserved for it. Only one of them can stand, so the largest counts."""

    charged: Cost | None
    reserved: frozenset[Cost]

    def share(self, quota: Quota) -> Amounts:
        most: Amounts = {}
        for cost in filter(None, (self.charged, *self.reserved)):
            most = largest(most, quota.share(cost.holding()))
        return most

    def beyond_charge(self, quota: Quota) -> Amounts:
        charged = quota.share(self.charged.holding() if self.charged else None)
        return {name: amount - charged.get(name, ZERO) for name, amount in self.share(quota).items()}


@dataclass
class Pending:
    """One namespace's reservations that are still unsettled, by object. `unchecked` objects may have been seen.

    Until they are checked their reservations count in full, so the count errs only upwards.
    Checking can release something once the namespace has `changed`.
    """

    waiting: dict[str, list[Reservation]] = field(default_factory=dict)
    claims: dict[str, Claim] = field(default_factory=dict)
    unchecked: set[str] = field(default_factory=set)
    changed: bool = False
    next_expiry: int = FOREVER
    _totals: dict[str, tuple[Quota, Amounts]] = field(default_factory=dict)

    def outlasts(self, key: str, seen: Version) -> bool:
        return not all(each.is_settled_by(seen) for each in self.waiting.get(key, ()))

    def settle(self, key: str, seen: Version | None, charged: Cost | None) -> None:
        self._keep(key, [each for each in self.waiting.get(key, ()) if not each.is_settled_by(seen)], charged)
        self.unchecked.discard(key)

    def recheck(self, key: str) -> None:
        self._keep(key, self.waiting[key], None)
        self.unchecked.add(key)

    def expire(self, clock: Callable[[str], int], now: int) -> None:
        """`clock` gives the time by which a resource's reservations expire, which is never after `now`."""
        if self.next_expiry <= now:
            for key, waiting in list(self.waiting.items()):
                if any(each.expires <= now for each in waiting):
                    kept = [each for each in waiting if each.expires > clock(each.resource)]
                    self._keep(key, kept, self.claims[key].charged)
            self.next_expiry = min((each.expires for some in self.waiting.values() for each in some), default=FOREVER)

    def _keep(self, key: str, waiting: list[Reservation], charged: Cost | None) -> None:
        self._totals.clear()
        if waiting:
            self.waiting[key] = waiting
            self.claims[key] = Claim(charged, frozenset(Cost(r.resource, r.scopes, r.cost) for r in waiting))
        else:
            self.waiting.pop(key, None)
            self.claims.pop(key, None)
            self.unchecked.discard(key)

    def beyond_charges(self, quota: Quota) -> Amounts:
        if self._totals.get(quota.name, (None,))[0] != quota:
            total: Amounts = {}
            for claim, count in Counter(self.claims.values()).items():
                total = add(total, {name: amount * count for name, amount in claim.beyond_charge(quota).items()})
            self._totals[quota.name] = (quota, total)
        return self._totals[quota.name][1]


class Reservations:
    """One cluster's table, in memory. Rows are never changed: each server works out which of them are settled."""

    def __init__(self, cluster_id: int) -> None:
        self._cluster_id, self._serial = cluster_id, 0
        self.pending: defaultdict[str, Pending] = defaultdict(Pending)

    def catch_up(self, connection: Connection, changed_namespaces: Iterable[str]) -> None:
        for serial, *row in connection.execute(_NEWER, {"cluster": self._cluster_id, "after": self._serial}):
            self._serial = serial
            self._hold(Reservation(*row))
        for name in self.pending.keys() & changed_namespaces:
            self.pending[name].changed = True
            for key in self.pending[name].waiting:
                self.pending[name].recheck(key)

    def add(self, connection: Connection, reservation: Reservation, now: int) -> None:
        self._serial += 1
        connection.execute(_INSERT, {"cluster_id": self._cluster_id, "serial": self._serial, **reservation._asdict()})
        self._hold(reservation)
        # Purging only here spares the newest row, so that no serial is used twice.
        if self._serial % _PURGE_EVERY == 0:
            connection.execute(_PURGE, {"cluster": self._cluster_id, "before": now - LONGEST_LAG})

    def _hold(self, reservation: Reservation) -> None:
        pending = self.pending[reservation.namespace]
        pending.waiting.setdefault(reservation.key, []).append(reservation)
        pending.recheck(reservation.key)
        pending.next_expiry = min(pending.next_expiry, reservation.expires)
