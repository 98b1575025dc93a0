"""Where a miscount could have gone unseen, so that "no findings" isn't read as more than it is."""

from collections.abc import Iterator
from itertools import chain

from ledger.books.cluster import ClusterBooks
from ledger.books.usage import remedy_for
from ledger.quota.costs import counted_resource
from ledger.store.batches import count_gaps
from ledger.wording import counted


def blind_spots(books: ClusterBooks, namespace: str | None = None) -> Iterator[str]:
    """Warnings for the user; none if every figure is complete and there is no gap."""
    cluster, figures = books.cluster, [figure for _, figure in books.figures_now(namespace)]
    figures += chain(*books.totals_now().values()) if namespace is None else ()
    if incomplete := [counted_resource(figure.resource) for figure in figures if not figure.complete]:
        yield (
            f"{len(incomplete)} of the {len(figures)} figures of cluster {cluster.name} are incomplete, and so prove "
            f"no miscount. To complete them: {remedy_for(cluster, incomplete)}"
        )
    if gaps := count_gaps(books.store, books.only if namespace is None else [namespace]):
        yield (
            f"cluster {cluster.name} has {counted(gaps, 'gap')}, in which nothing was compared: "
            "see `ledger sql 'SELECT * FROM gaps'`"
        )
