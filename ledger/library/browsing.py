"""All that `ledger web` needs of the books. None of it is public."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass
from typing import Self

from ledger.books.blind_spots import blind_spots
from ledger.books.recent import RecentHistory, cut_short
from ledger.browsing.overview import Overview, read_overview
from ledger.browsing.timeline import Timeline, bounded_period, choose_period, read_timeline
from ledger.errors import NotOnRecord
from ledger.explain.answers import Explanation, Holder
from ledger.explain.questions import explanations
from ledger.explain.quotas import read_quotas
from ledger.library.arguments import checked
from ledger.library.asking import Asking, not_found
from ledger.library.looks import LiveLook
from ledger.library.reporting import Reporting
from ledger.results import Result, Rows


@dataclass
class Story:
    """A `timeline` takes a history. `own_holders` has, for each shared quota, who holds this namespace's share."""

    facts: Explanation
    timeline: Timeline | None
    own_holders: dict[str, tuple[Holder, ...]]


class Browser(Asking, Reporting):
    """For any thread."""

    @property
    def has_history(self) -> bool:
        return self._look is None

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
                rows.warn(*blind_spots(books))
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
                rows.warn(*cut_short(books, at))
                timeline, shares = None, []
                if self.has_history and len(found) == 1:
                    timeline = read_timeline(books, facts, choose_period(books, facts, since, until, length))
                if facts.namespace and any(state.shared for state in facts.quotas):
                    shares = read_quotas(RecentHistory(books, facts.namespace, at), (), [], holds=lambda _: True)
                facts = self._look.aim_explanation(facts) if isinstance(self._look, LiveLook) else facts
                rows.append(Story(facts, timeline, {state.name: state.holders for state in shares if state.shared}))
        if not rows:
            raise NotOnRecord(not_found(subject, namespace, at, self._look))
        return rows
