"""One namespace over a period: what it held from moment to moment, and how sure that is."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from itertools import chain, groupby
from operator import attrgetter
from typing import NamedTuple

from ledger.books.cluster import ClusterBooks
from ledger.books.owners import Ownership
from ledger.books.period import Period
from ledger.coverage.completeness import Completeness, Shortfall
from ledger.coverage.doubts import may_pass
from ledger.coverage.over_time import Evidence, Question, watched
from ledger.fold.charges import Charge, read_cost
from ledger.fold.state import Denial
from ledger.judge.accounts import shape_of
from ledger.quota.costs import counted_resource, is_count
from ledger.quota.objects import LIMIT_RANGES, NAMESPACES, QUOTAS
from ledger.quota.quantity import ZERO
from ledger.quota.quotas import QUOTA_KINDS
from ledger.quota.scopes import Predicate, matches, read_scopes
from ledger.store.denials import read_denials
from ledger.store.namespace import NamespaceStore
from ledger.times import BEGINNING, FOREVER

NEVER_SEEN = "the quota's limits were never seen"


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


class NamespaceHistory:
    def __init__(self, books: ClusterBooks, namespace: str, period: Period) -> None:
        self.books, self.cluster, self.namespace, self.period = books, books.cluster, namespace, period
        self.stored = NamespaceStore(books.store, namespace)
        charges = self.stored.charges(period.since, begun_by=period.until - 1)
        self.charges = _oldest_first(charge for charge in charges if max(charge.since, period.since) < charge.until)
        self.doubts = [
            doubt for doubt in self.stored.doubts(period.since - 1) if not may_pass(doubt, self.cluster.present)
        ]
        self.evidence = Evidence(books.coverage, namespace, self.stored.anchors(BEGINNING), self.doubts, period.since)
        self._levels: dict[tuple[str, Predicate], list[Level]] = {}

    @cached_property
    def governing(self) -> list[Charge]:
        """Those of the namespace itself, and of its quotas and LimitRanges, in or outside the period."""
        return _oldest_first(self.stored.charges(resources=(NAMESPACES, LIMIT_RANGES, *QUOTA_KINDS)))

    @cached_property
    def denials(self) -> list[Denial]:
        return read_denials(self.stored, self.period.since, self.period.until - 1)

    @cached_property
    def from_the_beginning(self) -> "NamespaceHistory":
        return NamespaceHistory(self.books, self.namespace, self.period._replace(since=self.cluster.pruned_before))

    @cached_property
    def quotas(self) -> dict[str, list[Charge]]:
        """Each quota's versions in the period, oldest first."""
        versions = defaultdict(list)
        for charge in self.charges:
            if charge.resource == QUOTAS:
                versions[charge.name].append(charge)
        return dict(sorted(versions.items()))

    @cached_property
    def holders(self) -> dict[str, list[tuple[Charge, int]]]:
        """For each name, the charges that hold some of it, and how much."""
        found = defaultdict(list)
        for charge in self.charges:
            for name, amount in read_cost(charge.terms.cost).items():
                found[name].append((charge, amount.nanos))
        return dict(found)

    def levels(self, name: str, required: Predicate) -> list[Level]:
        if (name, required) not in self._levels:
            self._levels[name, required] = levels_of((one for one, _ in self.holders.get(name, ())), name, required)
        return self._levels[name, required]

    def slices(
        self,
        name: str,
        required: Predicate,
        hard: int,
        ask: Question,
        since: int = BEGINNING,
        until: int = FOREVER,
        quota: Charge | None = None,
    ) -> Iterator[Slice]:
        """The measured part of the period that lies between `since` and `until`."""
        levels = self.levels(name, required)
        since, until = max(since, self.period.since), min(until, self.period.measured_until)
        for start, end, doubt in self.evidence.pieces(ask, since, until):
            index = bisect_right(levels, start, key=attrgetter("at"))
            while index < len(levels) and levels[index].at < end:
                yield Slice(start, levels[index].at, levels[index - 1], hard, doubt, quota)
                start, index = levels[index].at, index + 1
            yield Slice(start, end, levels[index - 1], hard, doubt, quota)

    def slices_under(self, quota: str, name: str) -> Iterator[Slice]:
        for version in self.quotas.get(quota, ()):
            if name in version.quota.hard:
                hard, ask = version.quota.hard[name].nanos, of_figure(version, name)
                yield from self.slices(name, version.quota.scopes, hard, ask, version.since, version.until, version)

    def of_count(self, name: str, required: Predicate = ()) -> Question:
        """Whether a total is known, with or without a quota. A namespace that is yet to be made holds nothing."""
        first = self.charges[0].since if self.charges else self.period.until
        creations = self.evidence.creations
        born = creations[0] if creations and creations[0] <= first else BEGINNING
        would_be_seen = watched(counted_resource(name))

        def ask(known: Completeness, at: int) -> Shortfall | None:
            return would_be_seen(known, at) if at < born else known.of_count(name, required, at)

        return ask

    def was_requested(self, rise: Delta) -> bool:
        """Whether a request that admission checks made this increase, rather than a status write or an inference."""
        return rise.charge.opened_at == rise.at and rise.position in self._requests

    @cached_property
    def _requests(self) -> set[int]:
        return self.stored.checked_requests(self.period.since, self.period.until - 1)

    @cached_property
    def ownership(self) -> Ownership:
        return Ownership(self.stored, self.charges, self.period.until - 1)

    def workload_of(self, owner: str, at: int) -> str:
        return owner and self.ownership.at(at).workload_of(owner)

    def enforced(self, quota: Charge, name: str, at: int) -> int | None:
        """The limit in a quota's status, which is the one that admission goes by."""
        shape, version = shape_of(quota.terms.spec), self.stored.versions([quota.key], at).get(quota.key)
        status = shape.status(version.status) if version else None
        return status.hard[shape.names.index(name)] if status else None

    def reported(self, quota: Charge, name: str) -> Iterator[tuple[int, int, int]]:
        """From when until when Kubernetes reported each count, under one version of a quota."""
        since, until = max(quota.since, self.period.since), min(quota.until, self.period.measured_until)
        if name not in quota.quota.hard or since >= until:
            return
        shape, first = shape_of(quota.terms.spec), self.stored.versions([quota.key], since).get(quota.key)
        slot, text = shape.names.index(name), first.status if first and first.at >= quota.since else ""
        for at, following in chain(self.stored.statuses(quota.key, since + 1, until - 1), [(until, "")]):
            if (status := shape.status(text)) and slot not in status.absent:
                yield since, at, status.used[slot]
            since, text = at, following


def of_figure(quota: Charge, name: str) -> Question:
    """Whether a figure is known under one version of a quota."""
    if not quota.terms.spec:
        return lambda _known, _at: Shortfall(NEVER_SEEN, QUOTAS)
    if name not in quota.quota.hard:
        return lambda known, at: known.of_quota(quota, at)
    return lambda known, at: known.of_figure(quota, name, at)


def _oldest_first(charges: Iterable[Charge]) -> list[Charge]:
    return sorted(charges, key=attrgetter("since", "serial"))


def held_until(charge: Charge, name: str) -> int:
    return charge.until if is_count(name) else min(charge.until, charge.terms.expires)


def levels_of(charges: Iterable[Charge], name: str, required: Predicate) -> list[Level]:
    """The total that those of these charges hold which are in some scopes."""

    @cache
    def amount_of(resource: str, scopes: str, cost: str) -> int:
        return read_cost(cost).get(name, ZERO).nanos if matches(required, resource, read_scopes(scopes)) else 0

    deltas = []
    for charge in charges:
        amount, until = amount_of(charge.resource, charge.terms.scopes, charge.terms.cost), held_until(charge, name)
        if amount and until > charge.since:
            deltas.append(Delta(charge.since, amount, charge.opened_by, charge))
            deltas.append(Delta(until, -amount, charge.closed_by if until == charge.until else 0, charge))
    return list(_levels(sorted(deltas, key=attrgetter("at"))))


def level_at(levels: list[Level], at: int) -> Level:
    return levels[bisect_right(levels, at, key=attrgetter("at")) - 1]


def _levels(deltas: list[Delta]) -> Iterator[Level]:
    used = 0
    yield Level(BEGINNING, used, 0, ())
    for at, together in groupby(deltas, key=attrgetter("at")):
        by_object: dict[tuple[str, str, str], Delta] = {}
        for delta in together:
            key = delta.charge.resource, delta.charge.name, delta.charge.uid
            if other := by_object.get(key):
                delta = (delta if delta.amount > 0 else other)._replace(amount=delta.amount + other.amount)
            by_object[key] = delta
        if moves := sorted((delta for delta in by_object.values() if delta.amount), key=attrgetter("position")):
            used += sum(delta.amount for delta in moves)
            rises = tuple(delta for delta in moves if delta.amount > 0)
            yield Level(at, used, (rises or moves)[-1].position, rises)
