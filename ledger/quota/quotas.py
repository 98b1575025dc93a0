"""One idea of a quota: limits, the namespaces that are its members, and a count that it reports.

A ResourceQuota is the case with one member, its own namespace.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from ledger.quota.holdings import Holding, Holdings
from ledger.quota.objects import GLOBAL_QUOTAS, QUOTAS, Object, dig
from ledger.quota.quantity import ZERO, Amounts, parse_amounts
from ledger.quota.scopes import Predicate, matches, predicate
from ledger.quota.selectors import labels_match

Labels = Mapping[str, str]


class QuotaKind(NamedTuple):
    """Where a kind of quota keeps things. With no `selectors_at`, its only member is the namespace that it is in."""

    name: str
    limits_at: tuple[str, ...] = ()
    reported_at: tuple[str, ...] = ("used",)
    selectors_at: tuple[str, ...] = ()

    def limits_in(self, spec: Object) -> Object:
        """The part that is written like a ResourceQuota's spec."""
        return dig(spec, *self.limits_at) or {}

    def reported_in(self, status: Object) -> Amounts:
        return parse_amounts(dig(status, *self.reported_at))


QUOTA_KINDS = {
    QUOTAS: QuotaKind("ResourceQuota"),
    GLOBAL_QUOTAS: QuotaKind("GlobalResourceQuota", ("quota",), ("total", "used"), ("namespaceSelectors",)),
}
SHARED_KINDS = tuple(resource for resource, kind in QUOTA_KINDS.items() if kind.selectors_at)


@dataclass(frozen=True)
class Quota:
    resource: str
    name: str
    hard: Amounts
    scopes: Predicate
    selectors: tuple[Object, ...] = ()

    @staticmethod
    def of(resource: str, name: str, spec: Object) -> "Quota":
        kind = QUOTA_KINDS[resource]
        limits, selectors = kind.limits_in(spec), kind.selectors_at and dig(spec, *kind.selectors_at)
        return Quota(resource, name, parse_amounts(limits.get("hard")), predicate(limits), tuple(selectors or ()))

    @property
    def kind(self) -> QuotaKind:
        return QUOTA_KINDS[self.resource]

    @property
    def shared(self) -> bool:
        """Whether it spans namespaces."""
        return self.resource in SHARED_KINDS

    def selects(self, labels: Labels | None) -> bool:
        """Whether a shared quota has a namespace as a member. Unknown labels match only an empty selector."""
        if labels is None:
            return any(not any(selector.values()) for selector in self.selectors)
        return any(labels_match(selector, labels) for selector in self.selectors)

    def used_by(self, holdings: Holdings) -> Amounts:
        """The count of each resource that it limits."""
        used = holdings.used(self.scopes)
        return {name: used.get(name, ZERO) for name in self.hard}

    def share(self, held: Holding | None) -> Amounts:
        """The part of a holding that counts toward this quota."""
        if held is None or not matches(self.scopes, held.resource, held.scopes):
            return {}
        return {name: amount for name, amount in held.amounts.items() if name in self.hard}

    def change(self, old: Holding | None, new: Holding | None) -> Amounts:
        before, after = self.share(old), self.share(new)
        return {name: step for name in after | before if (step := after.get(name, ZERO) - before.get(name, ZERO))}


GivenQuotas = Mapping[str, Quota]
"""Shared quotas from a user's files, by name. Each replaces a recorded one of that name."""
