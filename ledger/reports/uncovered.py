"""Use that no quota limits, of a resource that the namespace's quotas limit only in some scopes or classes."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from ledger.books.history import Level, NamespaceHistory, Slice, level_at, levels_of
from ledger.fold.charges import Charge, read_cost
from ledger.quota.costs import STORAGE_CLASS_INFIX, full_name, is_tracked
from ledger.quota.objects import QUOTAS
from ledger.quota.quantity import Quantity
from ledger.quota.scopes import Predicate, matches
from ledger.reports.measures import length_of
from ledger.reports.numbers import seconds
from ledger.reports.rows import UncoveredRow

# A key of `spec.hard`, and the scopes of its quota.
_Limit = tuple[str, Predicate]


def uncovered_rows(history: NamespaceHistory) -> Iterator[UncoveredRow]:
    @cache
    def outside(name: str, limits: frozenset[_Limit]) -> tuple[list[Charge], list[Level]]:
        charges = [charge for charge, _ in history.holders.get(name, ()) if not _is_limited(charge, name, limits)]
        return charges, levels_of(charges, name, ())

    found: dict[str, list[tuple[Slice, int, Quantity, frozenset[_Limit]]]] = defaultdict(list)
    for since, until, limits in _standing(history):
        for name, given in _given_in_part(limits).items():
            levels = outside(name, standing := frozenset(limits))[1]
            for one in history.slices(name, (), given.nanos, history.of_count(name), since, until):
                if used := level_at(levels, one.since).used:
                    found[name].append((one, used, given, standing))
    for name, parts in sorted(found.items()):
        top, used, given, standing = max(parts, key=lambda part: (part[0].excess, part[1]))
        there = (charge for charge in outside(name, standing)[0] if charge.since <= top.since < charge.until)
        yield UncoveredRow(
            cluster=history.cluster.name,
            namespace=history.namespace,
            resource=name,
            since=parts[0][0].since,
            until=parts[-1][0].until,
            seconds=seconds(length_of(one for one, *_ in parts)),
            over_seconds=seconds(length_of(one for one, *_ in parts if one.excess)),
            given=given,
            used=Quantity(top.level.used, given.notation),
            outside=Quantity(used, given.notation),
            at=top.since,
            scopes=sorted({scope for charge in there for scope in charge.scopes}),
            position=top.position,
            complete=not any(one.doubt for one, *_ in parts),
        )


def _standing(history: NamespaceHistory) -> Iterator[tuple[int, int, dict[_Limit, Quantity]]]:
    """The limits of each stretch between two changes to a quota."""
    versions = [charge for charge in history.charges if charge.resource == QUOTAS]
    if not any(one.quota.scopes or STORAGE_CLASS_INFIX in one.terms.limits for one in versions):
        return
    for since, until in pairwise(sorted({at for one in versions for at in (one.since, one.until)})):
        quotas = (one.quota for one in versions if one.since <= since < one.until)
        every = [((full_name(name), one.scopes), hard) for one in quotas for name, hard in one.hard.items()]
        yield since, until, dict(sorted((pair for pair in every if is_tracked(pair[0][0])), key=_loosest_first))


def _loosest_first(pair: tuple[_Limit, Quantity]) -> int:
    return -pair[1].nanos


def _given_in_part(limits: dict[_Limit, Quantity]) -> dict[str, Quantity]:
    """The sum of the limits on each resource that has none for the whole namespace. A zero only bans."""
    given: dict[str, Quantity] = {}
    for (name, _), hard in limits.items():
        if hard and ((whole := _in_any_class(name)), ()) not in limits:
            given[whole] = hard + given.get(whole, Quantity())
    return given


def _is_limited(charge: Charge, name: str, limits: frozenset[_Limit]) -> bool:
    """A limit on `limits.cpu` bounds `requests.cpu` too, and any limit on a pod bounds the number of pods."""
    held, is_a_number = read_cost(charge.terms.cost), not name.startswith(("requests.", "limits."))
    return any(
        other in held
        and (is_a_number or _in_any_class(other).partition(".")[2] == name.partition(".")[2])
        and matches(scopes, charge.resource, charge.scopes)
        for other, scopes in limits
    )


def _in_any_class(name: str) -> str:
    return name.rpartition(STORAGE_CLASS_INFIX)[2]
