"""The rows that the shared views would have for the quotas that a user gave in files."""

from collections import Counter
from collections.abc import Iterator

from ledger.books.cluster import ClusterBooks
from ledger.books.levels import deltas_of
from ledger.books.period import Period
from ledger.books.shared_history import SharedHistory, SharedQuotas, standing_always
from ledger.books.usage import read_shared_usage
from ledger.fold.bodiless import NAMELESS
from ledger.journal.queries import Added
from ledger.quota.quantity import Quantity
from ledger.times import BEGINNING, format_time

Row = tuple[object, ...]


def rows_for_given(clusters: list[ClusterBooks], query: str) -> Added | None:
    """Only for the views that a query names, since postings take a whole history to work out."""
    views = {"shared_usage": _usage_rows, "shared_postings": _posting_rows}
    named = {view: read for view, read in views.items() if view in query.lower()}
    rows = {view: [row for books in clusters for row in read(books)] for view, read in named.items()}
    return Added([name for books in clusters[:1] for name in books.given], rows) if rows else None


def _usage_rows(books: ClusterBooks) -> Iterator[Row]:
    horizon = None if books.cluster.horizon is None else format_time(books.cluster.horizon)
    for f in (figure for figure in read_shared_usage(books) if figure.quota in books.given):
        yield (
            f.cluster,
            f.namespace,
            f.quota,
            f.resource,
            f.used.to_decimal(),
            f.hard.to_decimal(),
            None,
            f.complete,
            horizon,
        )


def _posting_rows(books: ClusterBooks) -> Iterator[Row]:
    cluster = books.cluster
    quotas = SharedQuotas(books, Period(BEGINNING, cluster.present + 1, cluster.present + 1))
    for quota in books.given.values():
        history = SharedHistory(quotas, [standing_always(quota)])
        for name in quota.hard:
            posted = Counter[tuple[int, int, str, str, str]]()
            for at, amount, position, charge in deltas_of(history.charges, name, quota.scopes):
                when = (at, position) if at >= cluster.pruned_before else (cluster.pruned_before - 1, cluster.pruned_by)
                posted[*when, charge.namespace, charge.resource, charge.name] += amount
            for (at, position, namespace, resource, object_name), nanos in posted.items():
                if nanos and at <= cluster.present:
                    amount_, named = (
                        Quantity(nanos).to_decimal(),
                        None if object_name.startswith(NAMELESS) else object_name,
                    )
                    yield (
                        cluster.name,
                        namespace,
                        quota.name,
                        name,
                        amount_,
                        format_time(at),
                        position or None,
                        resource,
                        named,
                    )
