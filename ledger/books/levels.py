"""A total over time, from the charges that make it up."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator
from functools import cache
from itertools import groupby
from operator import attrgetter
from typing import NamedTuple

from ledger.fold.charges import Charge, read_cost
from ledger.quota.costs import is_count
from ledger.quota.quantity import ZERO
from ledger.quota.scopes import Predicate, matches, read_scopes
from ledger.times import BEGINNING


class Delta(NamedTuple):
    """A charge beginning or ending. `position` is 0 where time alone ended it."""

    at: int
    amount: int
    position: int
    charge: Charge


class Level(NamedTuple):
    """A total from `at` on, after all of that instant's steps. `rises` are the net increases of single objects."""

    at: int
    used: int
    position: int
    rises: tuple[Delta, ...]


class Slice(NamedTuple):
    """A stretch in which the count, the limit and the evidence all stood still."""

    since: int
    until: int
    level: Level
    hard: int
    doubt: str | None
    quota: Charge | None

    @property
    def length(self) -> int:
        return self.until - self.since

    @property
    def excess(self) -> int:
        return max(self.level.used - self.hard, 0)

    @property
    def position(self) -> int | None:
        """The entry that brought it about, unless that came before."""
        if self.level.at == self.since:
            return self.level.position or None
        return self.quota.opened_by if self.quota and self.quota.since == self.since else None


def held_until(charge: Charge, name: str) -> int:
    return charge.until if is_count(name) else min(charge.until, charge.terms.expires)


def levels_of(charges: Iterable[Charge], name: str, required: Predicate) -> list[Level]:
    """The total that those of these charges hold which are in some scopes."""
    return list(_levels(sorted(deltas_of(charges, name, required), key=attrgetter("at"))))


def deltas_of(charges: Iterable[Charge], name: str, required: Predicate) -> list[Delta]:
    is_in_scope = cache(lambda resource, scopes: matches(required, resource, read_scopes(scopes)))

    @cache
    def amount_of(resource: str, scopes: str, cost: str) -> int:
        return read_cost(cost).get(name, ZERO).nanos if is_in_scope(resource, scopes) else 0

    deltas = []
    for charge in charges:
        amount = amount_of(charge.resource, charge.terms.scopes, charge.terms.cost)
        if amount and (until := held_until(charge, name)) > charge.since:
            deltas.append(Delta(charge.since, amount, charge.opened_by, charge))
            deltas.append(Delta(until, -amount, charge.closed_by if until == charge.until else 0, charge))
    return deltas


def level_at(levels: list[Level], at: int) -> Level:
    return levels[bisect_right(levels, at, key=attrgetter("at")) - 1]


def _levels(deltas: list[Delta]) -> Iterator[Level]:
    used = 0
    yield Level(BEGINNING, used, 0, ())
    for at, (first, *others) in groupby(deltas, key=attrgetter("at")):
        if not others:  # As at most instants.
            used += first.amount
            yield Level(at, used, first.position, (first,) if first.amount > 0 else ())
        elif moves := _net([first, *others]):
            used += sum(delta.amount for delta in moves)
            rises = tuple(delta for delta in moves if delta.amount > 0)
            yield Level(at, used, (rises or moves)[-1].position, rises)


def _net(together: list[Delta]) -> list[Delta]:
    """One for each object whose amount changed."""
    by_object: dict[tuple[str, ...], Delta] = {}
    for delta in together:
        key = delta.charge.namespace, delta.charge.resource, delta.charge.name, delta.charge.uid
        if other := by_object.get(key):
            delta = (delta if delta.amount > 0 else other)._replace(amount=delta.amount + other.amount)
        by_object[key] = delta
    return sorted((delta for delta in by_object.values() if delta.amount), key=attrgetter("position"))
