"""Which namespaces there were in a period, with which labels, and how sure that is. It reads few of their charges."""

from collections.abc import Collection, Iterator
from functools import cache, cached_property

from ledger.books.cluster import ClusterBooks
from ledger.coverage.completeness import FIRST_NAMESPACE, Completeness
from ledger.coverage.doubts import Anchor
from ledger.coverage.over_time import Evidence, Piece, overlaid
from ledger.coverage.periods import left_by
from ledger.fold.charges import Charge
from ledger.fold.memberships import Membership, memberships, unseen_life
from ledger.quota.objects import NAMESPACES
from ledger.store.namespaces import read_namespaces
from ledger.store.periods import read_anchors, read_doubts, read_extents, read_lives

NOT_ALL_NAMESPACES = "no listing of all namespaces is on record without a gap"
IN_ANOTHER = "the record of another namespace is incomplete"


class Roster:
    """From `since` until just before `until`. Given `only` some namespaces, it takes the rest to be known."""

    def __init__(self, books: ClusterBooks, since: int, until: int, only: Collection[str] | None = None) -> None:
        self._books, self._since, self._until, self._only = books, since, until, only
        self.pieces = cache(self._pieces)

    @cached_property
    def lives(self) -> dict[str, list[Charge]]:
        """Each namespace's own charges. One that held something while it was never seen whole has a stand-in."""
        store, since, until = self._books.store, self._since, self._until
        lives = read_lives(store, self._only, since, until - 1)
        names = read_namespaces(store) if self._only is None else self._only
        holes = {name: left_by(((one.since, one.until) for one in lives.get(name, ())), since, until) for name in names}
        for name, extent in read_extents(store, [name for name in holes if holes[name]], since, until - 1).items():
            for start, end in (hole for hole in holes[name] if hole[0] < extent[1] and extent[0] < hole[1]):
                for first, last in read_extents(store, [name], start, end - 1).values():
                    lives.setdefault(name, []).append(unseen_life(name, max(first, start), min(last, end)))
        return {name: sorted(own, key=lambda one: one.since) for name, own in sorted(lives.items())}

    def members(self, versions: list[Charge]) -> dict[str, list[Membership]]:
        """Under these versions of one quota, within the period."""
        found = ((name, memberships(versions, own)) for name, own in self.lives.items())
        within = ((name, [m for m in own if m.since < self._until and m.until > self._since]) for name, own in found)
        return {name: own for name, own in within if own}

    def _pieces(self, with_annotations: bool) -> list[Piece]:
        """The period, cut by why there may be other members than the known ones."""
        doubts = [*self._unlabelled, *(self._unannotated() if with_annotations else ()), *self._unlisted()]
        return overlaid(doubts, self._since, self._until)

    @cached_property
    def _anchors(self) -> dict[str, list[Anchor]]:
        return read_anchors(self._books.store, self._only, self._since, self._until - 1, NAMESPACES)

    @cached_property
    def _unlabelled(self) -> list[Piece]:
        books, found = self._books, []
        doubts = read_doubts(books.store, self._only, self._since, NAMESPACES)
        for name, lives in self.lives.items():
            reason = f"the present labels of namespace {name} are not on record" if books.shows(name) else IN_ANOTHER
            evidence = Evidence(
                books.coverage, name, self._anchors.get(name, []), doubts.get(name, ()), self._since, self._until
            )
            for life in lives:
                pieces = evidence.pieces(
                    Completeness.of_labels, max(life.since, self._since), min(life.until, self._until)
                )
                found += [one._replace(doubt=reason) for one in pieces if one.doubt or not life.traits]
        return found

    def _unannotated(self) -> Iterator[Piece]:
        for name, lives in self.lives.items():
            reason = f"the annotations of namespace {name} were not kept when it was recorded"
            for life in (life for life in lives if life.traits and life.traits.annotations is None):
                yield Piece(life.since, life.until, reason if self._books.shows(name) else IN_ANOTHER)

    def _unlisted(self) -> Iterator[Piece]:
        """A listing of namespaces shows them all, and so does a log that goes back to the cluster's first one."""
        coverage = self._books.coverage
        if self._only is None and not coverage.endless:
            anchors = ((name, anchor) for name, own in self._anchors.items() for anchor in own)
            times = {anchor.at for name, anchor in anchors if NAMESPACES in anchor.resources or name == FIRST_NAMESPACE}
            shown = filter(None, map(coverage.stretches(None, NAMESPACES).around, times))
            for hole in left_by({(since, until + 1) for since, until in shown}, self._since, self._until):
                yield Piece(*hole, NOT_ALL_NAMESPACES)
