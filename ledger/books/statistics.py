"""A cluster's present state in plain numbers, for the metrics."""

from collections import Counter
from itertools import chain
from typing import NamedTuple

from ledger.books.cluster import ClusterBooks
from ledger.books.loosenings import RECREATED, loosenings_since
from ledger.books.shared import ClusterAt
from ledger.books.usage import Figure, figures_of
from ledger.store.denials import count_denials
from ledger.store.findings import find_findings
from ledger.store.records import StoredFigure
from ledger.times import FOREVER, HOUR


class Statistics(NamedTuple):
    """A shared quota's namespace is "". Findings go by namespace, quota, kind and cause, and refusals by the reason.

    The limits that were `loosened` in the last hour go by namespace, quota, resource and how.
    """

    cluster: str
    horizon: int | None
    figures: list[tuple[str, StoredFigure]]
    findings: Counter[tuple[str, ...]]
    unconfirmed: Counter[tuple[str, ...]]
    refusals: dict[tuple[str, ...], int]
    loosened: Counter[tuple[str, ...]]


def read_statistics(books: ClusterBooks) -> Statistics:
    given = figures_of(books.cluster, *ClusterAt(books).shared_counts(named=books.given)) if books.given else []
    shared = [("", one) for one in chain(*books.totals_now().values(), map(in_numbers, given))]
    lasting = find_findings(books.store, FOREVER, None)
    confirmed, unconfirmed = (
        Counter[tuple[str, ...]]((f.namespace, f.quota, f.kind, f.cause) for f in lasting if f.confirmed == sure)
        for sure in (True, False)
    )
    figures, refusals = [*books.figures_now(), *shared], Counter(count_denials(books.store))
    # A counter that fell would be taken to have started again.
    refusals.update(dict(books.opening.refusals))
    loosened = Counter[tuple[str, ...]](
        (one.namespace, one.quota, one.resource, one.how)
        for one in loosenings_since(books, books.cluster.present - HOUR)
        # Every namespace is made a moment before its quota.
        if one.how != RECREATED or min(one.until, books.cluster.present) - one.since > books.cluster.settle
    )
    return Statistics(books.cluster.name, books.cluster.horizon, figures, confirmed, unconfirmed, refusals, loosened)


def in_numbers(figure: Figure) -> StoredFigure:
    used, hard = figure.used.to_decimal(), figure.hard.to_decimal()
    reported = None if figure.reported is None else figure.reported.to_decimal()
    return StoredFigure(figure.quota, figure.resource, used, hard, reported, figure.complete)
