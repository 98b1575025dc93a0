"""A cluster's latest folded state, past its horizon too, kept in memory and read again only where it changed."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import msgspec

from ledger.coverage.completeness import Completeness
from ledger.coverage.doubts import may_pass
from ledger.coverage.spans import Coverage, Stretches
from ledger.fold.charges import Charge
from ledger.journal.clusters import Cluster
from ledger.quota.holdings import Holdings
from ledger.quota.objects import LIMIT_RANGES, NAMESPACES
from ledger.quota.quantity import Amounts
from ledger.quota.quotas import Quota
from ledger.quota.selectors import Traits
from ledger.quota.shared import SHARED_KINDS
from ledger.store.batches import Vouchers
from ledger.store.charges import Contents, open_charges, read_contents
from ledger.store.namespaces import changed_after
from ledger.store.store import Store
from ledger.times import FOREVER, MINUTE

_GOVERNING = (NAMESPACES, LIMIT_RANGES, *SHARED_KINDS)

# A record that is further behind than this says nothing of the present, so no reservation waits longer for it.
LONGEST_LAG = 5 * MINUTE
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


class _Counted(NamedTuple):
    """It holds until the next pod passes its deletion time."""

    quota: Quota
    valid_until: int
    used: Amounts


class LatestState:
    """Good until a rebuild. What is read after a later commit is put right by the next `catch_up`."""

    def __init__(self, cluster: Cluster) -> None:
        self.rebuilds, self._position = cluster.rebuilds, -1
        self.coverage = _RecentCoverage(())
        # Whether anything was read since `catch_up` began, and so may be newer than the head that it was given.
        self.has_read = False
        self.traits: dict[str, Traits] = {}
        self._contents: dict[str, Contents] = {}
        self._counted: defaultdict[str, dict[str, _Counted]] = defaultdict(dict)
        self._vouchers: Vouchers | None = None
        self._governing: defaultdict[str, list[Charge]] = defaultdict(list)
        self._members: dict[str, tuple[Quota, list[str]]] = {}

    def catch_up(self, store: Store, now: int) -> list[str]:
        """The namespaces that have changed."""
        changed: list[str] = []
        self.has_read = store.cluster.position != self._position
        if self.has_read:
            if self._vouchers is None:
                self._vouchers = Vouchers(store)
            else:
                self._vouchers.catch_up(store, self._position)
            self.coverage = _RecentCoverage(self._vouchers.summary().vouchings)
            changed = changed_after(store, self._position)
            self._read_governing(store, changed)
            self._position = store.cluster.position
        self.coverage.now = now
        return changed

    def _read_governing(self, store: Store, names: list[str]) -> None:
        for name in names:
            for known in (self._contents, self._counted, self._governing):
                known.pop(name, None)
        for charge in open_charges(store, names, _GOVERNING):
            self._governing[charge.namespace].append(charge)
        for name in names:
            traits = next((own.traits for own in self.governing(name, NAMESPACES)), None)
            if traits != self.traits.pop(name, None):
                self._members.clear()
            if traits is not None:
                self.traits[name] = traits

    def load(self, store: Store, names: Iterable[str]) -> None:
        """Call this before asking what a namespace holds, or how well that is known."""
        if missing := [name for name in set(names) if name not in self._contents]:
            self.has_read = True
            self._contents |= read_contents(store, missing)

    def used(self, namespace: str, quota: Quota) -> Amounts:
        counted, now = self._counted[namespace].get(quota.name), self.coverage.now
        if counted is None or counted.quota != quota or counted.valid_until <= now:
            holdings, alike = Holdings(), self._contents[namespace].alike
            for (held, expires), count in alike.items():
                holdings.add(msgspec.structs.replace(held, expired=expires <= now).read(), count)
            valid_until = min((expires for _, expires in alike if expires > now), default=FOREVER)
            counted = self._counted[namespace][quota.name] = _Counted(quota, valid_until, quota.used_by(holdings))
        return counted.used

    def governing(self, namespace: str, *resources: str) -> list[Charge]:
        return [charge for charge in self._governing.get(namespace, ()) if charge.resource in resources]

    def members(self, quota: Quota) -> list[str]:
        if self._members.get(quota.name, (None,))[0] != quota:
            self._members[quota.name] = (quota, [name for name, own in self.traits.items() if quota.selects(own)])
        return self._members[quota.name][1]

    def completeness(self, namespace: str) -> Completeness:
        contents = self._contents[namespace]
        now = self.coverage.now
        # The webhook's own reservations stand for the requests in flight.
        doubts = [doubt for doubt in contents.doubts if doubt.ends > now and not may_pass(doubt, now)]
        return Completeness(self.coverage, namespace, contents.anchors, doubts)

    def expiry_clock(self, namespace: str, resource: str) -> int:
        """A watch that is behind may yet show the object, so its reservations expire by that watch's time."""
        now, watched = self.coverage.now, self.coverage.stretches(namespace, resource).watched
        return min(now, watched[-1][1]) if watched and watched[-1][1] >= now - LONGEST_LAG else now
