"""Use that no quota limits, of a resource that the namespace's quotas limit only in some scopes or classes."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cache
from itertools import pairwise

from ledger.books.history import NamespaceHistory
from ledger.books.levels import Level, Slice, level_at, levels_of
from ledger.coverage.periods import left_by, united
from ledger.fold.charges import Charge, read_cost
from ledger.quota.costs import STORAGE_CLASS_INFIX, full_name, is_tracked
from ledger.quota.quantity import Quantity
from ledger.quota.scopes import Predicate, matches
from ledger.reports.measures import length_of
from ledger.reports.numbers import seconds
from ledger.reports.rows import UncoveredRow

# A key of `spec.hard`, and the scopes of its quota.
_Limit = tuple[str, Predicate]
# A quota with one of these scopes caps a kind of work, and is not meant as all that a namespace may have.
_CAPS = ("BestEffort", "CrossNamespacePodAffinity", "VolumeAttributesClass")


def uncovered_rows(history: NamespaceHistory, shared: list[tuple[int, int]]) -> Iterator[UncoveredRow]:
    """Not in the times under a `shared` quota, which may be the one that covers it."""

    @cache
    def outside(name: str, limits: frozenset[_Limit]) -> tuple[list[Charge], list[Level]]:
        charges = [charge for charge, _ in history.holders.get(name, ()) if not _is_limited(charge, name, limits)]
        return charges, levels_of(charges, name, ())

    found: dict[str, list[tuple[Slice, int, Quantity, frozenset[_Limit]]]] = defaultdict(list)
    for since, until, limits in _standing(history, united(shared)):
        for name, given in _given_in_part(history, limits).items():
            levels = outside(name, standing := frozenset(limits))[1]
            for one in history.slices(name, (), given.nanos, history.of_count(name), since, until):
                if used := level_at(levels, one.since).used:
                    found[name].append((one, used, given, standing))
    for name, parts in sorted(found.items()):
        top, used, given, standing = max(parts, key=lambda part: (part[0].excess, part[1]))
        there = (charge for charge in outside(name, standing)[0] if charge.since <= top.since < charge.until)
        over = length_of(one for one, *_ in parts if one.excess)
        yield UncoveredRow(
            cluster=history.cluster.name,
            namespace=history.namespace,
            resource=name,
            since=parts[0][0].since,
            until=parts[-1][0].until,
            seconds=seconds(length_of(one for one, *_ in parts)),
            over_seconds=seconds(over),
            given=given,
            used=Quantity(top.level.used, given.notation),
            outside=Quantity(used, given.notation),
            at=top.since,
            scopes=sorted({scope for charge in there for scope in charge.scopes}),
            beyond=over >= max(history.cluster.settle, 1) and _is_an_allowance(name, standing),
            position=top.position,
            complete=not any(one.doubt for one, *_ in parts),
        )


def _standing(
    history: NamespaceHistory, but_for: list[tuple[int, int]]
) -> Iterator[tuple[int, int, dict[_Limit, Quantity]]]:
    """The limits of each stretch between two changes to a quota."""
    versions = [one for all_ in history.quotas.values() for one in all_]
    if not any(one.quota.scopes or STORAGE_CLASS_INFIX in one.terms.limits for one in versions):
        return
    for since, until in pairwise(sorted({at for one in versions for at in (one.since, one.until)})):
        quotas = (one.quota for one in versions if one.since <= since < one.until)
        every = [((full_name(name), one.scopes), hard) for one in quotas for name, hard in one.hard.items()]
        limits = dict(sorted((pair for pair in every if is_tracked(pair[0][0])), key=_loosest_first))
        yield from ((start, end, limits) for start, end in left_by(but_for, since, until))


def _loosest_first(pair: tuple[_Limit, Quantity]) -> int:
    return -pair[1].nanos


def _given_in_part(history: NamespaceHistory, limits: dict[_Limit, Quantity]) -> dict[str, Quantity]:
    """For each resource with no limit for the whole namespace, the sum of those that were used, or else the least.

    A zero only bans.
    """
    used, unused = dict[str, Quantity](), dict[str, Quantity]()
    for (name, scopes), hard in limits.items():
        if hard and ((whole := _in_any_class(name)), ()) not in limits:
            if any(level.used for level in history.levels(name, scopes)):
                used[whole] = hard + used.get(whole, Quantity())
            else:
                unused[whole] = min(hard, unused.get(whole, hard))
    return unused | used


def _is_an_allowance(name: str, limits: frozenset[_Limit]) -> bool:
    """Rather than only a cap on one storage class, or on one kind of work."""
    return any(other == name and not any(one.scope in _CAPS for one in scopes) for other, scopes in limits)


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
