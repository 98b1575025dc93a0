"""When each namespace was a member of a quota that spans namespaces."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ledger.coverage.periods import left_by
from ledger.fold.charges import Charge, Terms
from ledger.quota.objects import NAMESPACES
from ledger.times import BEGINNING, FOREVER


class Membership(NamedTuple):
    """`until` is exclusive. The positions are those of the writes to the quota or the namespace that bound it."""

    since: int
    until: int
    opened_by: int
    closed_by: int
    # What the quota counted meanwhile: a JSON object with the names as its keys, and its predicate.
    limits: str
    predicate: str


def memberships(versions: Iterable[Charge], lives: list[Charge]) -> list[Membership]:
    """From the charges of one quota and of one namespace, each oldest first. Those that count alike are joined."""
    joined: list[Membership] = []
    for one in _overlaps(versions, lives):
        if joined and joined[-1].until == one.since and joined[-1][-2:] == one[-2:]:
            joined[-1] = joined[-1]._replace(until=one.until, closed_by=one.closed_by)
        else:
            joined.append(one)
    return joined


def unseen_life(namespace: str, since: int, until: int) -> Charge:
    """Stands in for a namespace's own charge. Only a quota that selects every namespace selects this."""
    return Charge(namespace, 0, NAMESPACES, namespace, "", since, until, since, until, 0, 0, "", Terms("{}", "{}", ""))


def with_unseen_lives(namespace: str, lives: list[Charge]) -> list[Charge]:
    """For all other times, in which it holds nothing unless it exists."""
    holes = left_by(((life.since, life.until) for life in lives), BEGINNING, FOREVER)
    return sorted([*lives, *(unseen_life(namespace, *hole) for hole in holes)], key=lambda life: life.since)


def _overlaps(versions: Iterable[Charge], lives: list[Charge]) -> Iterator[Membership]:
    for version in versions:
        quota, terms = version.quota, version.terms
        counted = terms.limits, terms.predicate
        for life in lives:
            first = life if life.since >= version.since else version
            last = life if life.until <= version.until else version
            if first.since < last.until and quota.selects(life.traits):
                yield Membership(first.since, last.until, first.opened_by, last.closed_by, *counted)
