"""One namespace over a period: what it held from moment to moment, and how sure that is."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import groupby
from operator import attrgetter
from typing import Any, NamedTuple

from sqlalchemy import Connection, and_, or_, select

from ledger.books.moment import present
from ledger.books.period import Period
from ledger.coverage.completeness import Completeness, Shortfall
from ledger.coverage.over_time import Evidence, Question, watched
from ledger.coverage.spans import Coverage
from ledger.fold.charges import Charge, read_cost, read_scopes
from ledger.journal.clusters import Cluster
from ledger.journal.entries import EntryReader
from ledger.journal.observations import WATCHED, WRITE
from ledger.journal.schema import journal
from ledger.judge.disputes import may_pass
from ledger.quota.costs import counted_resource, is_count
from ledger.quota.objects import QUOTAS, WORKLOADS
from ledger.quota.scopes import Predicate, matches
from ledger.store import tables
from ledger.store.namespace import Stored, charge_from
from ledger.times import BEGINNING, FOREVER

_KIND_OF = {resource: kind for kind, resource in WORKLOADS.items()}
_LONGEST_CHAIN_OF_OWNERS = 4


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
    """It reads through an open connection."""

    def __init__(
        self, connection: Connection, cluster: Cluster, coverage: Coverage, namespace: str, period: Period
    ) -> None:
        self.connection, self.cluster, self.namespace, self.period = connection, cluster, namespace, period
        self.stored = Stored(connection, EntryReader(cluster.id), namespace)
        c = tables.charges.c
        self.charges = self.read_charges(c.until > period.since, c.since < period.until, c.since < c.until)
        doubts = self.stored.doubts_closed_after(period.since - 1)
        self.doubts = [doubt for doubt in doubts if not may_pass(doubt, present(cluster))]
        self.evidence = Evidence(coverage, namespace, self.stored.anchors_since(BEGINNING), self.doubts, period.since)
        self._levels: dict[tuple[str, Predicate], list[Level]] = {}

    def here(self, table: Any) -> Any:
        return (table.c.cluster_id == self.cluster.id) & (table.c.namespace == self.namespace)

    def read_charges(self, *conditions: Any) -> list[Charge]:
        query = select(*list(tables.charges.columns)[1:]).where(self.here(tables.charges), *conditions)
        return sorted(map(charge_from, self.connection.execute(query)), key=attrgetter("since", "serial"))

    @cached_property
    def from_the_beginning(self) -> "NamespaceHistory":
        period = self.period._replace(since=BEGINNING)
        return NamespaceHistory(self.connection, self.cluster, self.evidence.coverage, self.namespace, period)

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
            self._levels[name, required] = list(_levels(self._deltas(name, required)))
        return self._levels[name, required]

    def _deltas(self, name: str, required: Predicate) -> list[Delta]:
        @cache
        def counts(resource: str, scopes: str) -> bool:
            return not required or bool(scopes and matches(required, resource, read_scopes(scopes)))

        deltas = []
        for charge, amount in self.holders.get(name, ()):
            if (until := held_until(charge, name)) > charge.since and counts(charge.resource, charge.terms.scopes):
                deltas.append(Delta(charge.since, amount, charge.opened_by, charge))
                deltas.append(Delta(until, -amount, charge.closed_by if until == charge.until else 0, charge))
        return sorted(deltas, key=attrgetter("at"))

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
        j = journal.c
        query = select(j.position).where(
            self.here(journal),
            j.at >= self.period.since,
            j.at < self.period.until,
            or_(
                and_(j.type == WRITE, j.operation != "delete", j.subresource != "status"),
                and_(j.type == WATCHED, j.operation == "create"),
            ),
        )
        return set(self.connection.execute(query).scalars())

    def workload_of(self, owner: str) -> str:
        """The topmost known controller: a Deployment, not the ReplicaSet of one of its releases."""
        for _ in range(_LONGEST_CHAIN_OF_OWNERS):
            owner = self._owners.get(owner, owner) if owner else owner
        return owner

    @cached_property
    def _owners(self) -> dict[str, str]:
        c = tables.charges.c
        query = select(c.resource, c.name, c.owner).where(
            self.here(tables.charges), c.resource.in_(_KIND_OF), c.owner != ""
        )
        rows = self.connection.execute(query.order_by(c.serial))
        return {f"{_KIND_OF[resource]}/{name}": owner for resource, name, owner in rows}


def held_until(charge: Charge, name: str) -> int:
    return charge.until if is_count(name) else min(charge.until, charge.terms.expires)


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
