"""What the namespaces of a shared quota hold and have reserved, with each object counted once."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial

from sqlalchemy import Connection

from ledger.admission.verdict import Holding, Quota, holding
from ledger.admission.webhook.reservations import Claim, Cost, Pending, Reservation, Reservations
from ledger.admission.webhook.reviews import Write
from ledger.books.latest import PRESENT, LatestState
from ledger.fold.charges import Charge
from ledger.journal.allow_list import to_text
from ledger.journal.entries import EntryReader
from ledger.journal.observations import read_part
from ledger.quota.objects import LIMIT_RANGES, NAMESPACES, Object
from ledger.quota.quantity import ZERO, Amounts, add
from ledger.quota.rules import Rules
from ledger.store.namespace import Stored

_FIRST_NAMESPACE = "kube-system"


class Count:
    """One transaction's look at charges and reservations. `why` says for a quota's resource why it is incomplete.

    Unless it is `exact`, it may be too high: it looks up the reserved objects of one changed namespace at most.
    """

    def __init__(
        self,
        connection: Connection,
        latest: LatestState,
        reservations: Reservations,
        reader: EntryReader,
        rules: Rules,
        at: int,
    ) -> None:
        self._connection, self._reservations, self._reader = connection, reservations, reader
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
        self.latest.load(self._connection, [charge.namespace])
        if shortfall := self.latest.completeness(charge.namespace).of_quota(charge, PRESENT):
            self.doubts.append(f"{charge.resource}/{charge.name} may have changed: {shortfall.reason}")
        return not shortfall

    def limit_ranges(self, namespace: str) -> dict[str, Object]:
        self.latest.load(self._connection, [namespace])
        if shortfall := self.latest.completeness(namespace).of_kind(LIMIT_RANGES, PRESENT):
            self.doubts.append(f"the LimitRanges of namespace {namespace} are not all known: {shortfall.reason}")
        charges = self.latest.governing(namespace, LIMIT_RANGES)
        return {charge.name: read_part(charge.terms.spec) for charge in charges if self.stands(charge)}

    def total(self, quota: Quota, members: list[str], write: Write, new: Holding) -> Quota:
        """The quota with all that its namespaces hold or have reserved, less what already counts of this write."""
        latest, wanted = self.latest, quota.share(new)
        latest.load(self._connection, [*members, _FIRST_NAMESPACE])
        used: Amounts = {}
        doubted: Amounts = {}
        if not self._knows_every_namespace([_FIRST_NAMESPACE, *members]):
            for name in wanted:
                self._doubt(quota, name, "no listing of all namespaces is on record without a gap")
                doubted[name] = ZERO
        for member in members:
            share = latest.contents[member].used(quota, self.at)
            own = self._settle(member, write if member == write.namespace else None)
            if pending := self._reservations.pending.get(member):
                share = add(share, pending.beyond_charges(quota))
            if own:
                share = add(share, self._already_counted(quota, own, write, wanted))
            used = add(used, share)
            known = latest.completeness(member)
            unsure_of_labels = known.of_count(f"count/{NAMESPACES}", (), PRESENT)
            for name in wanted:
                if shortfall := known.of_count(name, quota.scopes, PRESENT) or unsure_of_labels:
                    self._doubt(quota, name, f"in namespace {member} {shortfall.reason}")
                    doubted = add(doubted, {name: max(ZERO, share.get(name, ZERO))})
        return replace(quota.moved(used), doubted=doubted)

    def reserve(self, write: Write, new: Holding, expires: int) -> None:
        resource, scopes, cost = _as_cost(new)
        held = Reservation(write.namespace, resource, write.identity, write.uid, write.version, scopes, cost, expires)
        self._reservations.add(self._connection, held, self.at)

    def _doubt(self, quota: Quota, name: str, reason: str) -> None:
        self.why[quota.name, name] = f"the count of quota {quota.name} is incomplete: {reason}"

    def _knows_every_namespace(self, some: Iterable[str]) -> bool:
        stretch = self.latest.coverage.stretches(None, NAMESPACES).around(PRESENT)
        return stretch is not None and any(
            anchor.at >= stretch[0] and (NAMESPACES in anchor.resources or name == _FIRST_NAMESPACE)
            for name in some
            for anchor in self.latest.contents[name].anchors
        )

    def _settle(self, namespace: str, write: Write | None) -> Claim | None:
        """Release the reservations whose objects are on record, and give the claim on the write's own name."""
        pending = self._reservations.pending.get(namespace) or Pending()
        if not self.exact and (self._has_looked or not pending.changed):
            return None
        own = f"{write.request.resource}/{write.identity}" if write else ""
        keys, claim = sorted({*pending.unchecked, own} - {""}), None
        seen = Stored(self._connection, self._reader, namespace).versions(keys) if keys else {}
        self._has_looked, self.latest.has_read, pending.changed = True, True, False
        for key in keys:
            version, charged = seen.get(key), None
            if version and not version.gone and (key == own or pending.outlasts(key, version)):
                charged = _as_cost(holding(key.partition("/")[0], version.as_object(), self.at, self.rules))
            pending.settle(key, version, charged)
            if key == own:
                claim = pending.claims.get(own) or Claim(charged, frozenset())
        return claim

    def _already_counted(self, quota: Quota, own: Claim, write: Write, wanted: Amounts) -> Amounts:
        """Minus the part of the write's increase that an earlier try has reserved, or that its name is charged."""
        old = write.request.old
        before = quota.share(holding(write.request.resource, old, self.at, self.rules) if old else None)
        return {
            name: min(ZERO, before.get(name, ZERO) - min(amount, wanted.get(name, ZERO)))
            for name, amount in own.share(quota).items()
        }


def _as_cost(held: Holding) -> Cost:
    return Cost(held.resource, to_text(held.scopes), to_text({name: str(size) for name, size in held.amounts.items()}))
