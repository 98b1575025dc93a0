"""What admitted requests hold until the ledger sees their objects. Every call needs `lock_reservations`."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from ledger.books.latest import LONGEST_LAG
from ledger.fold.charges import HoldingKey
from ledger.fold.versions import Version
from ledger.quota.quantity import ZERO, Amounts, add, largest
from ledger.quota.quotas import Quota
from ledger.store.reservations import Reservation, purge_reservations, read_reservations, save_reservation
from ledger.store.store import Store
from ledger.times import FOREVER

_PURGE_EVERY = 100


class ReservedName(NamedTuple):
    """One name's charge, and what requests have reserved for it. Only one of them can stand, so the largest counts."""

    charged: HoldingKey | None
    reserved: frozenset[HoldingKey]

    def share(self, quota: Quota) -> Amounts:
        most: Amounts = {}
        for cost in filter(None, (self.charged, *self.reserved)):
            most = largest(most, quota.share(cost.read()))
        return most

    def beyond_charge(self, quota: Quota) -> Amounts:
        charged = quota.share(self.charged.read() if self.charged else None)
        return {name: amount - charged.get(name, ZERO) for name, amount in self.share(quota).items()}


@dataclass
class Pending:
    """One namespace's reservations that are still unsettled, by object. `unchecked` objects may have been seen.

    Until they are checked their reservations count in full, so the count errs only upwards.
    Checking can release something once the namespace has `changed`.
    """

    waiting: dict[str, list[Reservation]] = field(default_factory=dict)
    names: dict[str, ReservedName] = field(default_factory=dict)
    unchecked: set[str] = field(default_factory=set)
    changed: bool = False
    next_expiry: int = FOREVER
    _totals: dict[str, tuple[Quota, Amounts]] = field(default_factory=dict)

    def outlasts(self, key: str, seen: Version) -> bool:
        return not all(each.is_settled_by(seen) for each in self.waiting.get(key, ()))

    def settle(self, key: str, seen: Version | None, charged: HoldingKey | None) -> None:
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
                    self._keep(key, kept, self.names[key].charged)
            self.next_expiry = min((each.expires for some in self.waiting.values() for each in some), default=FOREVER)

    def _keep(self, key: str, waiting: list[Reservation], charged: HoldingKey | None) -> None:
        self._totals.clear()
        if waiting:
            self.waiting[key] = waiting
            self.names[key] = ReservedName(
                charged, frozenset(HoldingKey(r.resource, r.scopes, r.cost) for r in waiting)
            )
        else:
            self.waiting.pop(key, None)
            self.names.pop(key, None)
            self.unchecked.discard(key)

    def beyond_charges(self, quota: Quota) -> Amounts:
        if self._totals.get(quota.name, (None,))[0] != quota:
            total: Amounts = {}
            for reserved, count in Counter(self.names.values()).items():
                total = add(total, {name: amount * count for name, amount in reserved.beyond_charge(quota).items()})
            self._totals[quota.name] = (quota, total)
        return self._totals[quota.name][1]


class Reservations:
    """One cluster's table, in memory. Rows are never changed: each server works out which of them are settled."""

    def __init__(self) -> None:
        self._serial = 0
        self.pending: defaultdict[str, Pending] = defaultdict(Pending)

    def catch_up(self, store: Store, changed_namespaces: Iterable[str]) -> None:
        for serial, reservation in read_reservations(store, self._serial).items():
            self._serial = serial
            self._hold(reservation)
        for name in self.pending.keys() & changed_namespaces:
            self.pending[name].changed = True
            for key in self.pending[name].waiting:
                self.pending[name].recheck(key)

    def add(self, store: Store, reservation: Reservation, now: int) -> None:
        self._serial += 1
        save_reservation(store, self._serial, reservation)
        self._hold(reservation)
        # Purging only here spares the newest row, so that no serial is used twice.
        if self._serial % _PURGE_EVERY == 0:
            purge_reservations(store, now - LONGEST_LAG)

    def _hold(self, reservation: Reservation) -> None:
        pending = self.pending[reservation.namespace]
        pending.waiting.setdefault(reservation.key, []).append(reservation)
        pending.recheck(reservation.key)
        pending.next_expiry = min(pending.next_expiry, reservation.expires)
