"""Completeness over time: the usual questions, asked again wherever the answer can change."""

from bisect import bisect_left, bisect_right
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from heapq import heappop, heappush
from typing import NamedTuple

from ledger.coverage.completeness import Completeness, Shortfall
from ledger.coverage.doubts import ALL_KINDS, Anchor, Concern, Doubt
from ledger.coverage.spans import Coverage
from ledger.times import FOREVER

Question = Callable[[Completeness, int], Shortfall | None]


class Piece(NamedTuple):
    """`doubt` says why the evidence falls short all through it, and is None where it doesn't."""

    since: int
    until: int
    doubt: str | None


Doubts = Callable[[int, int], Iterable[Piece]]
"""Cuts a period, whose end is excluded, by what is in doubt."""


class Evidence:
    """One namespace's, from `since` on, and at least `until` then."""

    def __init__(
        self,
        coverage: Coverage,
        namespace: str,
        anchors: list[Anchor],
        doubts: Iterable[Doubt],
        since: int,
        until: int = FOREVER,
    ) -> None:
        self.coverage, self.namespace = coverage, namespace
        self.creations = [anchor.at for anchor in anchors if ALL_KINDS in anchor.resources]
        edges = {since, *(at for at in (*self.creations, *_edges(coverage, namespace, since, until)) if at > since)}
        turns: dict[int, Counter[Concern]] = defaultdict(Counter)
        for doubt in doubts:
            if max(doubt.since, since) < doubt.ends:
                turns[max(doubt.since, since)][doubt.concern] += 1
                turns[doubt.ends][doubt.concern] -= 1

        self._times: list[int] = []
        self._states: list[Completeness] = []
        concerns: Counter[Concern] = Counter()
        near, anchor_times = anchors, [anchor.at for anchor in anchors]
        for at in sorted(edges | turns.keys()):
            concerns = concerns + turns[at] if at in turns else concerns  # Adding drops those that reach zero.
            if at in edges:
                near = anchors[bisect_left(anchor_times, coverage.earliest_unbroken(namespace, at)) :]
            elif concerns.keys() == self._states[-1].concerns.keys():
                continue
            self._times.append(at)
            self._states.append(Completeness(coverage, namespace, near))
            self._states[-1].concerns = concerns

    def pieces(self, ask: Question, since: int, until: int) -> Iterator[Piece]:
        """The period cut wherever the answer changes."""
        if since >= until:
            return
        first, last = bisect_right(self._times, since) - 1, bisect_left(self._times, until)
        start, doubt = since, self._answer(ask, first, since)
        for index in range(first + 1, last):
            at = self._times[index]
            if (answer := self._answer(ask, index, at)) != doubt:
                yield Piece(start, at, doubt)
                start, doubt = at, answer
        yield Piece(start, until, doubt)

    def _answer(self, ask: Question, index: int, at: int) -> str | None:
        shortfall = ask(self._states[index], at)
        if shortfall and self.coverage.beginning is not None and at < self.coverage.beginning:
            return "this time is before the record begins"
        return shortfall.reason if shortfall else None


def overlaid(pieces: Iterable[Piece], since: int, until: int) -> list[Piece]:
    """A period, cut by the doubts of pieces that may overlap. Where several hold, the first that was given stands."""
    doubts = [
        (max(one.since, since), number, one) for number, one in enumerate(pieces) if one.doubt and one.until > since
    ]
    waiting, standing, cut = sorted(doubts, reverse=True), list[tuple[int, Piece]](), list[Piece]()
    while since < until:
        while waiting and waiting[-1][0] <= since:
            heappush(standing, waiting.pop()[1:])
        while standing and standing[0][1].until <= since:
            heappop(standing)
        doubt = standing[0][1].doubt if standing else None
        end = min(until, waiting[-1][0] if waiting else until, standing[0][1].until if standing else until)
        cut.append(Piece(cut.pop().since if cut and cut[-1].doubt == doubt else since, end, doubt))
        since = end
    return cut


def either(*doubts: Doubts) -> Doubts:
    return lambda since, until: overlaid((piece for one in doubts for piece in one(since, until)), since, until)


def everywhere(doubt: str | None) -> Doubts:
    return lambda since, until: [Piece(since, until, doubt)] * (since < until)


def watched(resource: str) -> Question:
    """Whether a write to this kind would have been seen, whatever is known of the objects that were already there."""

    def ask(known: Completeness, at: int) -> Shortfall | None:
        return None if known.coverage.stretches(known.namespace, resource).around(at) else known.of_kind(resource, at)

    return ask


def _edges(coverage: Coverage, namespace: str, at: int, until: int) -> Iterator[int]:
    while (at := coverage.next_edge(namespace, at)) < until:
        yield at
    if coverage.horizon is not None:
        yield coverage.horizon + 1
