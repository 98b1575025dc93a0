"""What stands under some quotas over a period: what it held from moment to moment, and how sure that is."""

from abc import ABC, abstractmethod
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property, partial
from itertools import chain
from operator import attrgetter

from ledger.books.cluster import ClusterBooks
from ledger.books.levels import Delta, Level, Slice, levels_of
from ledger.books.owners import Ownership
from ledger.books.period import Period
from ledger.coverage.completeness import Shortfall
from ledger.coverage.doubts import Doubt, may_pass
from ledger.coverage.over_time import Doubts, Evidence, Question, watched
from ledger.errors import LedgerError
from ledger.fold.charges import Charge, read_cost
from ledger.fold.state import Denial
from ledger.journal.observations import read_part
from ledger.quota.costs import counted_resource
from ledger.quota.objects import LIMIT_RANGES, NAMESPACES, QUOTAS
from ledger.quota.quantity import parse_quantity
from ledger.quota.quotas import QUOTA_KINDS
from ledger.quota.scopes import Predicate
from ledger.store.denials import read_denials
from ledger.store.namespace import NamespaceStore
from ledger.times import BEGINNING, FOREVER

NEVER_SEEN = "the quota's limits were never seen"


class History(ABC):
    """`namespace` is the one under which its quotas are filed.

    `quotas` has each one's versions in the period, and `governing` the charges of those and of whatever else sets
    limits, in or outside the period. All are oldest first.
    """

    # Whether its quota is from a user's file.
    is_given = False

    def __init__(self, books: ClusterBooks, namespace: str, period: Period) -> None:
        self.books, self.cluster, self.namespace, self.period = books, books.cluster, namespace, period
        self.stored = NamespaceStore(books.store, namespace)
        self._levels: dict[tuple[str, Predicate], list[Level]] = {}

    @property
    @abstractmethod
    def quotas(self) -> dict[str, list[Charge]]: ...

    @property
    @abstractmethod
    def governing(self) -> list[Charge]: ...

    @property
    @abstractmethod
    def charges(self) -> list[Charge]: ...

    @property
    @abstractmethod
    def from_the_beginning(self) -> "History": ...

    @abstractmethod
    def member(self, charge: Charge) -> "NamespaceHistory":
        """That of the namespace which holds one of its charges."""

    @abstractmethod
    def of_count(self, name: str, required: Predicate = ()) -> Doubts:
        """Whether a total is known, with or without a quota."""

    @abstractmethod
    def of_figure(self, quota: Charge, name: str) -> Doubts:
        """Whether a figure is known under one version of a quota."""

    @abstractmethod
    def of_other_quotas(self) -> Doubts:
        """Whether it is known that no quota stood but those on record."""

    @abstractmethod
    def of_quotas_in_force(self) -> Doubts:
        """The same, of a time in which something was held."""

    @cached_property
    def doubts(self) -> list[Doubt]:
        return [one for one in self.stored.doubts(self.period.since - 1) if not may_pass(one, self.cluster.present)]

    @cached_property
    def evidence(self) -> Evidence:
        return Evidence(
            self.books.coverage, self.namespace, self.stored.anchors(BEGINNING), self.doubts, self.period.since
        )

    def asking(self, question: Question) -> Doubts:
        return partial(self.evidence.pieces, question)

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
        doubts: Doubts,
        since: int = BEGINNING,
        until: int = FOREVER,
        quota: Charge | None = None,
    ) -> Iterator[Slice]:
        """The measured part of the period that lies between `since` and `until`."""
        levels = self.levels(name, required)
        since, until = max(since, self.period.since), min(until, self.period.measured_until)
        for start, end, doubt in doubts(since, until):
            index = bisect_right(levels, start, key=attrgetter("at"))
            while index < len(levels) and levels[index].at < end:
                yield Slice(start, levels[index].at, levels[index - 1], hard, doubt, quota)
                start, index = levels[index].at, index + 1
            yield Slice(start, end, levels[index - 1], hard, doubt, quota)

    def slices_under(self, quota: str, name: str) -> Iterator[Slice]:
        for version in self.quotas.get(quota, ()):
            if name in version.quota.hard:
                hard, doubts = version.quota.hard[name].nanos, self.of_figure(version, name)
                yield from self.slices(name, version.quota.scopes, hard, doubts, version.since, version.until, version)

    def was_requested(self, rise: Delta) -> bool:
        """Whether a request that admission checks made this increase, rather than a status write or an inference."""
        return rise.charge.opened_at == rise.at and rise.position in self.member(rise.charge).requests

    def has_joined(self, rise: Delta) -> bool:
        """Whether this increase came with its namespace."""
        return False

    def just_brought_in(self, quota: Charge, name: str, at: int) -> int:
        """By the namespaces that have just joined, and that the controller has yet to count."""
        return 0

    def enforced(self, quota: Charge, name: str, at: int) -> int | None:
        """The limit in a quota's status, which is the one that admission goes by."""
        version = self.stored.versions([quota.key], at).get(quota.key)
        return _in_status(quota, version.status, "hard", name) if version else None

    def reported(self, quota: Charge, name: str) -> Iterator[tuple[int, int, int]]:
        """From when until when Kubernetes reported each count, under one version of a quota."""
        since, until = max(quota.since, self.period.since), min(quota.until, self.period.measured_until)
        if name not in quota.quota.hard or since >= until or not quota.opened_by:
            return
        first = self.stored.versions([quota.key], since).get(quota.key)
        text = first.status if first and first.at >= quota.since else ""
        for at, following, _ in chain(self.stored.statuses(quota.key, since + 1, until - 1), [(until, "", None)]):
            if (used := _in_status(quota, text, "used", name)) is not None:
                yield since, at, used
            since, text = at, following


class NamespaceHistory(History):
    """A ResourceQuota that a shared quota generates is not among its quotas: its limits only mirror that one's."""

    @cached_property
    def charges(self) -> list[Charge]:
        charges = self.stored.charges(self.period.since, begun_by=self.period.until - 1)
        return oldest_first(charge for charge in charges if max(charge.since, self.period.since) < charge.until)

    @cached_property
    def governing(self) -> list[Charge]:
        charges = self.stored.charges(resources=(NAMESPACES, LIMIT_RANGES, *QUOTA_KINDS))
        return oldest_first(charge for charge in charges if not charge.part_of)

    @cached_property
    def quotas(self) -> dict[str, list[Charge]]:
        versions = defaultdict(list)
        for charge in self.charges:
            if charge.resource == QUOTAS and not charge.part_of:
                versions[charge.name].append(charge)
        return dict(sorted(versions.items()))

    @cached_property
    def parts(self) -> list[Charge]:
        """The versions of those that shared quotas generated."""
        return [charge for charge in self.charges if charge.resource == QUOTAS and charge.part_of]

    @cached_property
    def denials(self) -> list[Denial]:
        return read_denials(self.stored, self.period.since, self.period.until - 1)

    @cached_property
    def from_the_beginning(self) -> "NamespaceHistory":
        return NamespaceHistory(self.books, self.namespace, self.period._replace(since=self.cluster.pruned_before))

    def member(self, charge: Charge) -> "NamespaceHistory":
        return self

    def of_count(self, name: str, required: Predicate = ()) -> Doubts:
        """A namespace that is yet to be made holds nothing."""
        first = self.charges[0].since if self.charges else self.period.until
        creations = self.evidence.creations
        born = creations[0] if creations and creations[0] <= first else BEGINNING
        would_be_seen = watched(counted_resource(name))
        return self.asking(
            lambda known, at: would_be_seen(known, at) if at < born else known.of_count(name, required, at)
        )

    def of_figure(self, quota: Charge, name: str) -> Doubts:
        if not quota.terms.spec:
            return self.asking(lambda _known, _at: Shortfall(NEVER_SEEN, QUOTAS))
        if name not in quota.quota.hard:
            return self.asking(lambda known, at: known.of_quota(quota, at))
        return self.asking(lambda known, at: known.of_figure(quota, name, at))

    def of_other_quotas(self) -> Doubts:
        return self.of_count(QUOTAS)

    def of_quotas_in_force(self) -> Doubts:
        return self.asking(lambda known, at: known.of_kind(QUOTAS, at))

    @cached_property
    def requests(self) -> set[int]:
        """The positions of those that admission checks."""
        return self.stored.checked_requests(self.period.since, self.period.until - 1)

    @cached_property
    def ownership(self) -> Ownership:
        return Ownership(self.stored, self.charges, self.period.until - 1)

    def workload_of(self, owner: str, at: int) -> str:
        return owner and self.ownership.at(at).workload_of(owner)


def _in_status(quota: Charge, status: str, part: str, name: str) -> int | None:
    amounts = quota.quota.kind.total_in(read_part(status)).get(part) or {}
    with suppress(LedgerError):
        return parse_quantity(amounts[name] or 0).nanos if name in amounts else None
    return None


def oldest_first(charges: Iterable[Charge]) -> list[Charge]:
    return sorted(charges, key=attrgetter("since", "serial"))
