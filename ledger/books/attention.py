"""Which namespaces to look at first."""

from collections.abc import Iterator

from ledger.books.cluster import ClusterBooks
from ledger.books.recent import LOOK_BACK
from ledger.books.shared import ClusterAt
from ledger.books.usage import read_usage
from ledger.judge.shared.marks import TOTAL
from ledger.store.namespaces import read_signs
from ledger.store.shares import read_shares


def needing_attention(books: ClusterBooks, at: int | None) -> list[str]:
    """Those with a finding that lasts, then with recent refusals, a recent finding, or a quota with no room left.

    CLUSTER_WIDE stands for the findings on shared quotas' totals.
    """
    until = books.cluster.present if at is None else at
    since, full = min(until, books.cluster.present) - LOOK_BACK, set(_full(books, at))
    found = read_signs(books.store, since, until).items()
    signs = {name: (*own, name in full) for name, own in found if books.shows(name)}
    return sorted((name for name in sorted(signs) if any(signs[name])), key=signs.__getitem__, reverse=True)


def _full(books: ClusterBooks, at: int | None) -> Iterator[str | None]:
    if at is None:
        yield from (name for name, figure in books.figures_now() if figure.used and figure.hard <= figure.used)
    else:
        yield from (f.namespace for f in read_usage(books, None, at) if f.used and f.hard <= f.used)
    for key, figures in books.totals_now().items() if at is None else ():
        yield from (
            read_shares(books.store, key).keys() - {TOTAL} if any(f.used and f.hard <= f.used for f in figures) else ()
        )
    for count in ClusterAt(books, at).shared_counts(named=books.given if at is None else None):
        if any(used and count.quota.hard[name] <= used for name, used in count.total.used.items()):
            yield from count.shares
