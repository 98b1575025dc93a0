"""What a namespace holds at the moment that is being judged, and which pods will pass their deletion time."""

import heapq

from ledger.fold.charges import Charge, HoldingKey
from ledger.quota.objects import LIMIT_RANGES
from ledger.times import FOREVER


class Held:
    def __init__(self) -> None:
        self.alike: dict[HoldingKey, int] = {}
        self.limit_ranges: dict[str, Charge] = {}
        # Pods past their deletion time, by uid.
        self.lingering: dict[str, Charge] = {}
        self.next_expiry = FOREVER
        self._expiring: dict[int, Charge] = {}
        self._expiries: list[tuple[int, int]] = []

    def hold(self, charge: Charge, at: int) -> HoldingKey:
        holding = charge.holding_at(at)
        self.alike[holding] = self.alike.get(holding, 0) + 1
        if holding.expired:
            self.lingering[charge.uid] = charge
        elif charge.terms.expires < FOREVER:
            self._expiring[charge.serial] = charge
            heapq.heappush(self._expiries, (charge.terms.expires, charge.serial))
            self.next_expiry = self._expiries[0][0]
        elif charge.resource == LIMIT_RANGES:
            self.limit_ranges[charge.name] = charge
        return holding

    def release(self, charge: Charge, at: int) -> HoldingKey:
        holding = charge.holding_at(at)
        if (count := self.alike[holding]) == 1:
            del self.alike[holding]
        else:
            self.alike[holding] = count - 1
        if holding.expired:
            self.lingering.pop(charge.uid, None)
        elif charge.resource == LIMIT_RANGES:
            self.limit_ranges.pop(charge.name, None)
        self._expiring.pop(charge.serial, None)
        return holding

    def pop_expiry(self) -> Charge | None:
        """The charge that is next to expire, or None if it has been released meanwhile."""
        _, serial = heapq.heappop(self._expiries)
        self.next_expiry = self._expiries[0][0] if self._expiries else FOREVER
        return self._expiring.get(serial)
