"""One idea of a quota: limits, the namespaces that are its members, and a count that it reports.

A ResourceQuota is the case with one member, its own namespace.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from ledger.errors import LedgerError
from ledger.quota.holdings import Holding, Holdings
from ledger.quota.objects import QUOTAS, Object
from ledger.quota.quantity import ZERO, Amounts, parse_amounts
from ledger.quota.quota_kinds import QUOTA_SPEC, QUOTA_STATUS, QuotaKind
from ledger.quota.scopes import Predicate, matches, predicate
from ledger.quota.selectors import NamespaceSelector, Traits
from ledger.quota.shared import SHARED_KINDS

Labels = Mapping[str, str]

QUOTA_KINDS = {
    QUOTAS: QuotaKind("ResourceQuota", "v1", QUOTA_SPEC, QUOTA_STATUS, charges_requests=True),
    **SHARED_KINDS,
}


@dataclass(frozen=True)
class Quota:
    resource: str
    name: str
    hard: Amounts
    scopes: Predicate
    spec: Object = field(default_factory=dict)

    @staticmethod
    def of(resource: str, name: str, spec: Object) -> "Quota":
        limits = QUOTA_KINDS[resource].limits_in(spec)
        return Quota(resource, name, parse_amounts(limits.get("hard")), predicate(limits), spec)

    @property
    def kind(self) -> QuotaKind:
        return QUOTA_KINDS[self.resource]

    @property
    def shared(self) -> bool:
        """Whether it spans namespaces."""
        return self.resource in SHARED_KINDS

    @cached_property
    def selectors(self) -> list[NamespaceSelector]:
        return self.kind.selectors(self.spec) if self.spec else []

    @property
    def reads_annotations(self) -> bool:
        return any(selector.annotations for selector in self.selectors)

    def selects(self, traits: Traits | None) -> bool:
        """Whether a shared quota has a namespace as a member."""
        with suppress(LedgerError):  # A CRD lets any operator through, and its controller then selects nothing.
            return any(selector.selects(traits) for selector in self.selectors)
        return False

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


def parent_of(labels: Labels) -> tuple[str, str] | None:
    """The resource and the name of the shared quota that generated a ResourceQuota with these labels."""
    labelled = ((resource, labels.get(kind.part_label)) for resource, kind in SHARED_KINDS.items() if kind.part_label)
    return next(((resource, name) for resource, name in labelled if name), None)


def as_meant(resource: str, spec: Object) -> Object:
    """A spec that a user wrote for the ledger, and no cluster holds."""
    meant = resource in SHARED_KINDS and SHARED_KINDS[resource].as_meant(spec)
    return meant[0] if meant else spec


GivenQuotas = Mapping[str, Quota]
"""Shared quotas from a user's files, by name. Each replaces a recorded one of that name."""
