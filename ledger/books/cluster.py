"""One cluster's books."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any, Self

from ledger.coverage.spans import Coverage
from ledger.journal.clusters import Cluster
from ledger.journal.observations import PRUNE
from ledger.journal.prunings import Pruning, decode_pruning
from ledger.journal.replays import LoggedReplay, read_replays
from ledger.quota.quotas import GivenQuotas
from ledger.quota.rules import Rules
from ledger.store.batches import BatchRecord, Vouchers, read_batches
from ledger.store.chain import bookkeeping
from ledger.store.namespaces import read_figures, read_namespaces
from ledger.store.openings import ClusterBalance, Opening
from ledger.store.records import StoredFigure, figures_from
from ledger.store.shares import quotas_over, read_totals
from ledger.store.store import Store
from ledger.times import MINUTE

_STILL_LIVE = 5 * MINUTE


class ClusterBooks:
    """`given` quotas count as if the cluster held them.

    Where there is no database to import into, `remedy` says how else to complete a figure. `rules` are the caller's
    own, for costing what was never recorded.

    For a reader who may see `only` some namespaces, answers tell of no other. A shared quota still counts them all.
    """

    only: frozenset[str] | None = None

    def __init__(
        self, store: Store, given: GivenQuotas | None = None, remedy: str | None = None, rules: Rules | None = None
    ) -> None:
        self.store, self.cluster, self.given, self.remedy, self.rules = store, store.cluster, given or {}, remedy, rules

    @classmethod
    def through(
        cls,
        connection: Any,
        cluster: Cluster,
        given: GivenQuotas | None = None,
        remedy: str | None = None,
        rules: Rules | None = None,
    ) -> Self:
        """The live books, as an open transaction of a `Database` sees them."""
        return cls(Store(connection, cluster), given, remedy, rules)

    @classmethod
    def as_of(cls, store: Store, coverage: Coverage, opening: Opening | None) -> Self:
        """For a writer, which has these at hand, and may have yet to store them."""
        books = cls(store)
        books.coverage, books._opened_by = coverage, opening
        return books

    def shows(self, namespace: str) -> bool:
        return self.only is None or namespace in self.only

    @cached_property
    def batches(self) -> list[BatchRecord]:
        return list(read_batches(self.store).values())

    @cached_property
    def coverage(self) -> Coverage:
        return Vouchers(self.store).coverage()

    @cached_property
    def delivered_until(self) -> int:
        """The horizon, or where a sink or a watch that trails it has got to."""
        reach: dict[str, int] = {}
        for batch in self.batches:
            if batch.source in ("watch", "sink") and not batch.retracted_at:
                for span in batch.vouches.spans:
                    reach[batch.source] = max(span.until, reach.get(batch.source, span.until))
        present = self.cluster.present
        return min([present, *(until for until in reach.values() if until > present - _STILL_LIVE)])

    @cached_property
    def opening(self) -> ClusterBalance:
        """Empty, unless the cluster was pruned."""
        return self._opened_by.of_cluster(self.store) if self._opened_by else ClusterBalance()

    @cached_property
    def _opened_by(self) -> Opening | None:
        return Opening.of(self.store)

    def prunings(self) -> list[tuple[int, Pruning]]:
        """Each that the ledger still has the entry of, with its position."""
        return [(entry.position, decode_pruning(entry.detail)) for entry in bookkeeping(self.store, [PRUNE])]

    def replays(self) -> list[LoggedReplay]:
        return read_replays(self.store.connection, self.cluster)

    def namespaces(self, holding: str | None = None) -> list[str]:
        """Every one that an entry names, or those in which an object with this key was seen or refused."""
        return list(filter(self.shows, read_namespaces(self.store, holding)))

    def figures_now(self, namespace: str | None = None) -> Iterator[tuple[str, StoredFigure]]:
        """Each ResourceQuota's figures at the horizon, as the judge left them, so that no charge has to be read."""
        for name, text in read_figures(self.store, namespace).items():
            yield from ((name, figure) for figure in figures_from(text)) if self.shows(name) else ()

    def totals_now(self) -> dict[str, list[StoredFigure]]:
        """The same of each recorded shared quota's total, by its key, unless a given one replaces it."""
        totals = {key: one for key, one in read_totals(self.store).items() if key.partition("/")[2] not in self.given}
        shown = totals.keys() if self.only is None else quotas_over(self.store, self.only)
        return {key: figures_from(one.figures) for key, one in totals.items() if key in shown}
