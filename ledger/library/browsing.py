"""All that `ledger web` needs of the books. None of it is public."""

from collections.abc import Iterable, Iterator
from copy import copy
from typing import Self

from ledger.books.blind_spots import blind_spots
from ledger.books.cluster import ClusterBooks
from ledger.books.recent import cut_short
from ledger.browsing.overview import Overview, read_overview
from ledger.browsing.story import Story, read_story
from ledger.browsing.timeline import bounded_period, choose_period
from ledger.errors import NotOnRecord
from ledger.explain.questions import explanations
from ledger.library.arguments import checked
from ledger.library.asking import Asking, not_found
from ledger.library.looks import LiveLook
from ledger.library.reporting import Reporting
from ledger.quota.objects import DEPLOYMENTS
from ledger.results import Result, Rows


class Browser(Asking, Reporting):
    """For any thread."""

    @property
    def has_history(self) -> bool:
        return self._look is None

    @property
    def shows_all(self) -> bool:
        return self._only is None

    def check_kubeconfig(self) -> None:
        """Raises if a live look could not use it."""
        if isinstance(self._look, LiveLook):
            self._look.default_namespace()

    def showing(self, only: Iterable[str] | None) -> Self:
        """The same books, for a reader who may see only these namespaces, or with None all."""
        narrowed = copy(self)
        narrowed._only = None if only is None else frozenset(only)
        return narrowed

    def namespaces(self, cluster: str) -> list[str]:
        with self._reading(Result(), cluster) as (books,):
            return books.namespaces()

    def check_period(self, cluster: str | None, since: int | None, until: int | None) -> None:
        """Raises if it is longer than a server should work through."""
        self._refuse_look()
        with self._reading(Result(), cluster) as clusters:
            for books in clusters:
                bounded_period(books, since, until)

    @checked
    def overviews(self, cluster: str | None, at: int | None, name: str) -> Rows[Overview]:
        """Of what the `name` is found in, or with "" of all."""
        self._refuse_history(at=at)
        rows = Rows[Overview]()
        with self._reading(rows, cluster, at=at, confirm=True) as clusters:
            for books in clusters:
                rows.append(read_overview(books, at, name))
                rows.warn(
                    *self._unseen_workloads(books, [one.name for one in rows[-1].namespaces.rows]), *blind_spots(books)
                )
        return rows

    @checked
    def stories(
        self,
        cluster: str | None,
        namespace: str | None,
        subject: str | None,
        at: int | None,
        since: int | None,
        until: int | None,
        length: int | None,
    ) -> Rows[Story]:
        """One for each cluster that has the subject. Where there are several, none has a timeline."""
        self._refuse_history(at=at, since=since, until=until)
        rows = Rows[Story]()
        with self._reading(rows, cluster, at=at, within=namespace, confirm=True) as clusters:
            found = [
                (books, facts) for books in clusters for facts in explanations(books, namespace, subject, at, True)
            ]
            for books, facts in found:
                rows.warn(*cut_short(books, at), *self._unseen_workloads(books, [facts.namespace or ""]))
                has_timeline = self.has_history and len(found) == 1
                period = choose_period(books, facts, since, until, length) if has_timeline else None
                facts = self._look.aim_explanation(facts) if isinstance(self._look, LiveLook) else facts
                rows.append(read_story(books, facts, period))
            if not rows:
                pruned = " at this moment, or that was pruned" * any(one.cluster.pruned_position for one in clusters)
                raise NotOnRecord(not_found(subject, namespace, at, self._look).partition("; `ledger")[0] + pruned)
        return rows

    def _unseen_workloads(self, books: ClusterBooks, namespaces: list[str]) -> Iterator[str]:
        """A live look has no refusals on record to fall back on."""
        listed = (
            books.coverage.stretches(name, DEPLOYMENTS).around(books.cluster.present) for name in namespaces if name
        )
        if not self.has_history and not all(listed):
            yield "these credentials may not list Deployments, so a blocked workload would not show here"
