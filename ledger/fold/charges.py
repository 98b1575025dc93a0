"""What one object holds in its namespace, from one moment until another."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple, TypeVar

import msgspec

from ledger.errors import LedgerError
from ledger.journal.allow_list import to_text
from ledger.journal.observations import as_object, read_part
from ledger.quota import objects
from ledger.quota.costs import is_count
from ledger.quota.holdings import Holding, Holdings
from ledger.quota.objects import NAMESPACES, PODS, QUOTAS, Object, controller_of
from ledger.quota.pods import MINOR_VERSION
from ledger.quota.quantity import Amounts, Notation, Quantity, add, base_units, parse_quantity
from ledger.quota.quotas import QUOTA_KINDS, Quota, parent_of
from ledger.quota.rules import DEFAULT, KUBERNETES, Rules
from ledger.quota.scopes import SCOPED_RESOURCES, ScopeSet, read_scopes
from ledger.quota.selectors import Traits
from ledger.times import FOREVER

NO_SCOPES = "[]"
# The price of an object that is in no namespace.
_FREE = ("{}", "{}", NO_SCOPES)
_T = TypeVar("_T")

# The kinds whose spec says what other objects may hold, so that their charges carry it.
GOVERNING = frozenset(
    {
        *QUOTA_KINDS,
        objects.LIMIT_RANGES,
        objects.PRIORITY_CLASSES,
        objects.RUNTIME_CLASSES,
        objects.DEFINITIONS,
    }
)


class Terms(NamedTuple):
    """All that a charge says of its object. A write that changes any of it closes the charge and opens another.

    The text is JSON, and "" where unknown. `amounts` and `limits` repeat `cost` and `spec.hard` as numbers for the
    views. From `expires` on, only the `count/` name is held, though Kubernetes goes on charging until `lingers`.
    A namespace has its `Traits` as its `spec`.
    """

    cost: str
    amounts: str
    scopes: str
    expires: int = FOREVER
    lingers: int = FOREVER
    labels: str = ""
    owner: str = ""
    spec: str = ""
    predicate: str = ""
    limits: str = ""


class HoldingKey(msgspec.Struct, frozen=True, gc=False, cache_hash=True):
    """A holding as it is stored, so that the many objects which hold the same are counted at once."""

    resource: str
    scopes: str
    cost: str
    expired: bool = False

    def read(self) -> Holding:
        return Holding(self.resource, read_scopes(self.scopes), read_cost(self.cost, self.expired))


class Charge(msgspec.Struct, gc=False):
    """`until` is exclusive. `status` is what a quota reported when the charge began, if that is known."""

    namespace: str
    serial: int
    resource: str
    name: str
    uid: str
    since: int
    until: int
    opened_at: int
    closed_at: int
    opened_by: int
    closed_by: int
    status: str
    terms: Terms

    def cost_at(self, at: int) -> Amounts:
        return read_cost(self.terms.cost, self.terms.expires <= at)

    def holding_at(self, at: int) -> HoldingKey:
        terms = self.terms
        return HoldingKey(self.resource, terms.scopes, terms.cost, terms.expires <= at)

    @property
    def key(self) -> str:
        return f"{self.resource}/{self.name}"

    @property
    def scopes(self) -> ScopeSet:
        return read_scopes(self.terms.scopes) or ()

    @property
    def quota(self) -> Quota:
        """For a quota's own charge. One that was never seen whole limits nothing."""
        return _read_quota(self.resource, self.name, self.terms.spec)

    @property
    def part_of(self) -> tuple[str, str] | None:
        """The resource and the name of the shared quota whose controller made this ResourceQuota."""
        return parent_of(read_part(self.terms.labels)) if self.resource == QUOTAS and self.terms.labels else None

    @property
    def traits(self) -> Traits | None:
        """For a namespace's own charge, if it was seen whole."""
        return _read_traits(self.terms.spec) if self.terms.spec else None


def holdings_of(alike: Mapping[HoldingKey, int]) -> Holdings:
    holdings = Holdings()
    for key, count in alike.items():
        holdings.add(key.read(), count)
    return holdings


@lru_cache(maxsize=1024)
def _read_quota(resource: str, name: str, spec: str) -> Quota:
    return Quota.of(resource, name, read_part(spec))


@lru_cache(maxsize=8192)
def _read_traits(text: str) -> Traits:
    return Traits(*msgspec.json.decode(text))


@lru_cache(maxsize=4096)
def read_cost(text: str, expired: bool = False) -> Amounts:
    """Callers share the result, and must not change it."""
    spelt = msgspec.json.decode(text)
    return {name: parse_quantity(amount) for name, amount in spelt.items() if not expired or is_count(name)}


def as_numbers(amounts: Amounts) -> str:
    return to_text({name: msgspec.Raw(base_units(amount.nanos)) for name, amount in amounts.items()})


def costing_more(terms: Terms, more: Amounts) -> Terms:
    cost = add(read_cost(terms.cost), more)
    spelt, numbers = _spell(tuple((name, one.nanos, one.notation) for name, one in cost.items() if one.nanos))
    return terms._replace(cost=spelt, amounts=numbers)


class Costing:
    """Applies a rule set to stored objects."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.terms = lru_cache(maxsize=4096)(self._terms)
        self._spell = lru_cache(maxsize=4096)(_spell)
        # The built-in `cost` and `scopes` are given no pod's metadata, so that a workload's pods are priced only once.
        self._prices_pods_alike = (rules.cost, rules.scopes) == (DEFAULT.cost, DEFAULT.scopes)
        self._price = lru_cache(maxsize=4096)(self._price_of)

    def _terms(
        self, resource: str, namespaced: bool, metadata: str, spec: str, status: str, minor_version: int = 0
    ) -> Terms | None:
        """None where the object holds a value that can't be read. With no parts, the terms of a mere existence."""
        obj = _as_priced(metadata, spec, status, minor_version)
        priced = "" if resource == PODS and self._prices_pods_alike else metadata
        try:
            governs = _governing_terms(resource, obj, spec) if metadata else ("", "", "")
            cost, amounts, scopes = self._price(resource, priced, spec, status, minor_version) if namespaced else _FREE
            ends = self._ask(self.rules.charge_ends, resource, obj) if namespaced else None
        except LedgerError as error:
            if isinstance(error, _BrokenRules):
                raise
            return None
        upstream = FOREVER if ends is None else KUBERNETES.charge_ends(resource, obj)
        return Terms(
            cost,
            amounts,
            scopes if metadata or resource not in SCOPED_RESOURCES else "",
            FOREVER if ends is None else min(ends, FOREVER),
            FOREVER if upstream is None else min(upstream, FOREVER),
            to_text(labels) if (labels := obj["metadata"].get("labels")) else "",
            controller_of(obj["metadata"]) or "",
            *governs,
        )

    def _price_of(
        self, resource: str, metadata: str, spec: str, status: str, minor_version: int
    ) -> tuple[str, str, str]:
        """The `cost`, `amounts` and `scopes` of the terms."""
        obj = _as_priced(metadata, spec, status, minor_version)
        cost, scopes = self._ask(self.rules.cost, resource, obj), self._ask(self.rules.scopes, resource, obj)
        held = tuple([(name, amount.nanos, amount.notation) for name, amount in cost.items() if amount.nanos])
        return *self._spell(held), to_text(sorted(scopes))

    def _ask(self, rule: Callable[[str, Object], _T], resource: str, obj: Object) -> _T:
        try:
            return rule(resource, obj)
        except LedgerError:
            raise
        except Exception as error:
            raise _BrokenRules(f"the rules {self.rules.name} failed on one of the {resource}: {error!r}") from error


class _BrokenRules(LedgerError):
    pass


def _as_priced(metadata: str, spec: str, status: str, minor_version: int) -> Object:
    obj = as_object(metadata, spec, status)
    return obj | {MINOR_VERSION: minor_version} if minor_version else obj


def _spell(cost: tuple[tuple[str, int, Notation], ...]) -> tuple[str, str]:
    amounts = {name: Quantity(nanos, notation) for name, nanos, notation in cost}
    return to_text({name: str(amount) for name, amount in amounts.items()}), as_numbers(amounts)


def _governing_terms(resource: str, obj: Object, spec: str) -> tuple[str, str, str]:
    if resource == NAMESPACES:
        return to_text(Traits.of(obj["metadata"])), "", ""
    if resource not in QUOTA_KINDS:
        return (spec or "{}") * (resource in GOVERNING), "", ""
    quota = Quota.of(resource, "", obj["spec"])
    # A shared quota's postings go by its memberships, which a mere raise of a limit needn't interrupt.
    limits = to_text(dict.fromkeys(quota.hard, 1)) if quota.shared else as_numbers(quota.hard)
    return spec or "{}", to_text(quota.scopes) if quota.scopes else "", limits
