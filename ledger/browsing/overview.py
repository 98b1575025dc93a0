"""What needs attention in a cluster. At the horizon it goes by the stored figures, so its size matters little."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from typing import Generic, NamedTuple, TypeVar

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import Finding, described, shown_findings
from ledger.books.recent import LOOK_BACK, RecentHistory
from ledger.books.shared import ClusterAt
from ledger.books.statistics import in_numbers
from ledger.books.usage import figures_of, read_usage
from ledger.browsing.search import Hit, find
from ledger.explain.answers import Blocked
from ledger.explain.blocked import Blockages
from ledger.judge.shared.marks import TOTAL
from ledger.store.namespaces import read_signs
from ledger.store.records import StoredFigure
from ledger.store.shares import read_shares
from ledger.times import HOUR

MOST_ROWS = 25
# Finding who is blocked takes reading a namespace's objects.
MOST_EXAMINED = 25
NEARLY_FULL = Decimal("0.9")

_T = TypeVar("_T")


class Some(NamedTuple, Generic[_T]):
    """The first rows, of so many in all."""

    rows: list[_T]
    total: int


class Limit(NamedTuple):
    """That of a shared quota is its total, under the name of one member."""

    namespace: str
    figure: StoredFigure
    shared: bool = False

    @property
    def fullness(self) -> Decimal:
        """A limit of zero that nothing uses is a ban, and no shortage."""
        used, hard = self.figure.used, self.figure.hard
        return used / hard if hard > 0 else Decimal(2 if used else 0)


class Glance(NamedTuple):
    """One namespace. `refused` is about the last day, and `complete` about all of its figures."""

    name: str
    blocked: bool
    finding: bool
    refused: bool
    fullest: Limit | None
    complete: bool


@dataclass(frozen=True)
class Overview:
    """`unexamined` more namespaces may have blocked workloads, and `incomplete` ones have such figures."""

    cluster: str
    at: int
    hits: Some[Hit]
    blocked: Some[tuple[str, Blocked]]
    unexamined: int
    findings: Some[Finding]
    nearly_full: Some[Limit]
    namespaces: Some[Glance]
    incomplete: int


def read_overview(books: ClusterBooks, at: int | None, search: str) -> Overview:
    """A `search` keeps the namespaces that have it in their own name, or in that of a quota."""
    whole, limits = ClusterAt(books, at), defaultdict[str, list[Limit]](list)
    for limit in _limits_now(books) if at is None else _limits_at(whole):
        limits[limit.namespace].append(limit)
    word, hits = search.lower(), find(books, search, whole.at)
    known = books.namespaces() if at is None else filter(books.shows, whole.traits)
    names = [n for n in known if word in n or any(word in one.figure.quota for one in limits[n])]
    end = min(whole.at, books.cluster.present)
    day, hour = (read_signs(books.store, end - length, whole.at) for length in (LOOK_BACK, HOUR))
    fullest = {name: max(limits[name], key=_pressure, default=None) for name in names}

    # A blocked controller tries again every 17 minutes at most. But one moment may show no refusal.
    is_one_moment = books.coverage.beginning == books.coverage.horizon
    signs = {name: (hour[name].refusal, _pressure(fullest[name]) >= NEARLY_FULL, day[name].refusal) for name in names}
    suspects = [name for name in names if fullest[name] or any(signs[name])]
    suspects.sort(key=lambda name: (signs[name], _pressure(fullest[name])), reverse=True)
    blocked = [
        (name, one)
        for name in suspects[:MOST_EXAMINED]
        for one in Blockages(RecentHistory(books, name, at, whole)).by_workload.values()
    ]
    stuck, kept = {name for name, _ in blocked}, set(names)
    glances = [
        Glance(n, n in stuck, day[n].open_finding, day[n].refusal, fullest[n], all(f.complete for _, f, _ in limits[n]))
        for n in names
    ]
    glances.sort(key=lambda one: (one.blocked, one.finding, one.refused, _pressure(one.fullest)), reverse=True)
    lasting = shown_findings(books, whole.at + 1, whole.at)
    lasting = [one for one in lasting if one.namespace in kept or (not one.namespace and word in one.quota)]
    lasting.sort(key=lambda one: (one.confirmed, one.since), reverse=True)
    return Overview(
        books.cluster.name,
        whole.at,
        _some(hits),
        _some(blocked),
        sum(is_one_moment or any(signs[name]) for name in suspects[MOST_EXAMINED:]),
        Some(list(described(books, lasting[:MOST_ROWS])), len(lasting)),
        _some(_nearly_full([limit for name in names for limit in limits[name]])),
        _some(glances),
        sum(not one.complete for one in glances),
    )


def _some(rows: list[_T]) -> Some[_T]:
    return Some(rows[:MOST_ROWS], len(rows))


def _pressure(limit: Limit | None) -> Decimal:
    return limit.fullness if limit else Decimal(-1)


def _nearly_full(limits: list[Limit]) -> list[Limit]:
    """Each quota once, by its fullest limit."""
    quotas: dict[tuple[str, str], Limit] = {}
    for one in sorted((one for one in limits if one.fullness >= NEARLY_FULL), key=_pressure, reverse=True):
        quotas.setdefault(("" if one.shared else one.namespace, one.figure.quota), one)
    return list(quotas.values())


def _limits_now(books: ClusterBooks) -> Iterator[Limit]:
    yield from (Limit(name, figure) for name, figure in books.figures_now())
    for key, figures in books.totals_now().items():
        members = filter(books.shows, sorted(read_shares(books.store, key).keys() - {TOTAL}))
        yield from (Limit(name, figure, shared=True) for name in members for figure in figures)


def _limits_at(whole: ClusterAt) -> Iterator[Limit]:
    yield from (Limit(one.namespace or "", in_numbers(one)) for one in read_usage(whole.books, None, whole.at))
    for count in whole.shared_counts():
        figures = list(map(in_numbers, figures_of(whole.books.cluster, count)))
        yield from (Limit(name, figure, shared=True) for name in count.shares for figure in figures)
