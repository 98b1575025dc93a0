"""The period that a report speaks of. It includes its start but not its end, so adjacent periods add up."""

from typing import NamedTuple

from ledger.books.cluster import ClusterBooks
from ledger.errors import LedgerError
from ledger.journal.prunings import refuse_pruned
from ledger.times import format_time


class Period(NamedTuple):
    """Nothing is measured from `measured_until` on, because the last known state is no forecast."""

    since: int
    until: int
    measured_until: int


def period_of(books: ClusterBooks, since: int | None, until: int | None) -> Period:
    """An end that is not given is that of the cluster's record, whose horizon is included."""
    if since is not None and until is not None and since >= until:
        raise LedgerError(f"--since {format_time(since)} is not before --until {format_time(until)}")
    refuse_pruned(books.store.connection, books.cluster, since, None if until is None else until - 1)
    coverage, last = books.coverage, max(books.cluster.present, 0)
    if since is None:
        first = last if coverage.beginning is None else max(coverage.beginning, books.cluster.pruned_before)
        since = first if until is None else min(first, until - 1)
    until = max(last, since) + 1 if until is None else until
    return Period(since, until, until if coverage.endless else max(since, min(until, last + 1)))
