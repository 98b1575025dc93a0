"""What objects hold, and the one sum of it."""

from typing import NamedTuple

from ledger.quota.costs import is_count
from ledger.quota.objects import Object
from ledger.quota.quantity import Amounts, add
from ledger.quota.rules import DEFAULT, Rules
from ledger.quota.scopes import Predicate, ScopeSet, matches


class Holding(NamedTuple):
    """What one object holds, and under which scope set. That is None where the object was never seen whole."""

    resource: str
    scopes: ScopeSet | None
    amounts: Amounts


def holding(resource: str, obj: Object, at: int, rules: Rules = DEFAULT) -> Holding:
    amounts, ends = rules.cost(resource, obj), rules.charge_ends(resource, obj)
    if ends is not None and ends <= at:
        amounts = {name: amount for name, amount in amounts.items() if is_count(name)}
    return Holding(resource, rules.scopes(resource, obj), amounts)


class Holdings:
    """Many objects' holdings, added up so that any quota's count can be read off."""

    def __init__(self) -> None:
        self._totals: dict[tuple[str, ScopeSet | None], Amounts] = {}

    def add(self, held: Holding, times: int = 1) -> None:
        """A negative number of `times` takes it away."""
        alike = held.resource, held.scopes
        amounts = held.amounts if times == 1 else {name: amount * times for name, amount in held.amounts.items()}
        self._totals[alike] = add(self._totals.get(alike, {}), amounts)

    def used(self, required: Predicate) -> Amounts:
        """The total of the objects that match a quota's scopes."""
        total: Amounts = {}
        for (resource, scopes), amounts in self._totals.items():
            if matches(required, resource, scopes):
                total = add(total, amounts)
        return total

    def copy(self) -> "Holdings":
        other = Holdings()
        other._totals = dict(self._totals)
        return other
