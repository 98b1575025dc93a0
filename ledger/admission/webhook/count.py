"""What the namespaces of a shared quota hold and have reserved, with each object counted once."""

from functools import partial

from ledger.admission.verdict import CountedQuota
from ledger.admission.webhook.reservations import Pending, Reservations, ReservedName
from ledger.admission.webhook.reviews import Write
from ledger.books.counts import QuotaCount, Share
from ledger.books.latest import PRESENT, LatestState
from ledger.books.roster import NOT_ALL_NAMESPACES
from ledger.coverage.completeness import FIRST_NAMESPACE, Shortfall
from ledger.fold.charges import Charge, HoldingKey
from ledger.journal.allow_list import to_text
from ledger.journal.observations import read_part
from ledger.quota.holdings import Holding, holding
from ledger.quota.objects import LIMIT_RANGES, NAMESPACES, Object
from ledger.quota.quantity import ZERO, Amounts, add
from ledger.quota.quotas import Quota
from ledger.quota.rules import Rules
from ledger.store.namespace import NamespaceStore
from ledger.store.reservations import Reservation
from ledger.store.store import Store


class Count:
    """One transaction's look at charges and reservations. `why` says for a quota's resource why it is incomplete.

    Unless it is `exact`, it may be too high: it looks up the reserved objects of one changed namespace at most.
    """

    def __init__(self, store: Store, latest: LatestState, reservations: Reservations, rules: Rules, at: int) -> None:
        self._store, self._reservations = store, reservations
        self.latest, self.rules, self.at = latest, rules, at
        self.exact = self._has_looked = False
        self.doubts: list[str] = []
        self.why: dict[tuple[str, str], str] = {}
        for namespace, pending in list(reservations.pending.items()):
            pending.expire(partial(latest.expiry_clock, namespace), at)
            if not pending.waiting:
                del reservations.pending[namespace]

    def stands(self, charge: Charge | None) -> bool:
        """Whether a recorded quota or LimitRange is known to be still like this."""
        if charge is None:
            return True
        self.latest.load(self._store, [charge.namespace])
        if shortfall := self.latest.completeness(charge.namespace).of_quota(charge, PRESENT):
            self.doubts.append(f"{charge.resource}/{charge.name} may have changed: {shortfall.reason}")
        return not shortfall

    def limit_ranges(self, namespace: str) -> dict[str, Object]:
        self.latest.load(self._store, [namespace])
        if shortfall := self.latest.completeness(namespace).of_kind(LIMIT_RANGES, PRESENT):
            self.doubts.append(f"the LimitRanges of namespace {namespace} are not all known: {shortfall.reason}")
        charges = self.latest.governing(namespace, LIMIT_RANGES)
        return {charge.name: read_part(charge.terms.spec) for charge in charges if self.stands(charge)}

    def total(self, quota: Quota, write: Write, new: Holding) -> CountedQuota:
        """The quota with all that its namespaces hold or have reserved, less what already counts of this write."""
        latest, wanted, members = self.latest, quota.share(new), self.latest.members(quota)
        latest.load(self._store, [*members, FIRST_NAMESPACE])
        knows_all = any(latest.completeness(name).shows_all_namespaces(PRESENT) for name in (FIRST_NAMESPACE, *members))
        shares = {member: self._share(member, quota, write, wanted) for member in members}
        total = QuotaCount(
            quota, shares, shortfall=None if knows_all else Shortfall(NOT_ALL_NAMESPACES, NAMESPACES)
        ).total
        for name, shortfall in total.shortfalls.items():
            self.why[quota.name, name] = f"the count of quota {quota.name} is incomplete: {shortfall.reason}"
        return CountedQuota.counting(quota, total)

    def _share(self, member: str, quota: Quota, write: Write, wanted: Amounts) -> Share:
        used = self.latest.used(member, quota)
        own = self._settle(member, write if member == write.namespace else None)
        if pending := self._reservations.pending.get(member):
            used = add(used, pending.beyond_charges(quota))
        if own:
            used = add(used, self._already_counted(quota, own, write, wanted))
        known = self.latest.completeness(member)
        of_labels = known.of_labels(PRESENT)
        shortfalls = {name: why for name in wanted if (why := known.of_count(name, quota.scopes, PRESENT) or of_labels)}
        return Share(used, shortfalls, {name: max(ZERO, used[name]) for name in shortfalls})

    def reserve(self, write: Write, new: Holding, expires: int) -> None:
        key, name = _as_key(new), write.identity
        held = Reservation(write.namespace, key.resource, name, write.uid, write.version, key.scopes, key.cost, expires)
        self._reservations.add(self._store, held, self.at)

    def _settle(self, namespace: str, write: Write | None) -> ReservedName | None:
        """Release the reservations whose objects are on record, and give what stands under the write's own name."""
        pending = self._reservations.pending.get(namespace) or Pending()
        if not self.exact and (self._has_looked or not pending.changed):
            return None
        own = f"{write.request.resource}/{write.identity}" if write else ""
        keys, reserved = sorted({*pending.unchecked, own} - {""}), None
        seen = NamespaceStore(self._store, namespace).versions(keys) if keys else {}
        self._has_looked, self.latest.has_read, pending.changed = True, True, False
        for key in keys:
            version, charged = seen.get(key), None
            if version and not version.gone and (key == own or pending.outlasts(key, version)):
                charged = _as_key(holding(key.partition("/")[0], version.as_object(), self.at, self.rules))
            pending.settle(key, version, charged)
            if key == own:
                reserved = pending.names.get(own) or ReservedName(charged, frozenset())
        return reserved

    def _already_counted(self, quota: Quota, own: ReservedName, write: Write, wanted: Amounts) -> Amounts:
        """Minus the part of the write's increase that an earlier try has reserved, or that its name is charged."""
        old = write.request.old
        before = quota.share(holding(write.request.resource, old, self.at, self.rules) if old else None)
        return {
            name: min(ZERO, before.get(name, ZERO) - min(amount, wanted.get(name, ZERO)))
            for name, amount in own.share(quota).items()
        }


def _as_key(held: Holding) -> HoldingKey:
    return HoldingKey(
        held.resource, to_text(held.scopes), to_text({name: str(size) for name, size in held.amounts.items()})
    )
