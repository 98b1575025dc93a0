"""The stored rows of a period, as the events that the judge of a shared quota takes."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from functools import cache, cached_property
from operator import add
from typing import Any

from ledger.books.cluster import ClusterBooks
from ledger.books.roster import Roster
from ledger.coverage.completeness import Completeness
from ledger.coverage.over_time import Evidence, Piece
from ledger.fold.charges import Charge, HoldingKey
from ledger.fold.memberships import memberships
from ledger.journal.observations import CLUSTER_WIDE
from ledger.judge.accounts import QuotaShape
from ledger.judge.episodes import Vector, negated
from ledger.judge.shared.inputs import Denied, Event, Flags, Known, Listed, Moved, Standing
from ledger.judge.shared.judge import SHOWING_ALL
from ledger.quota.refusals import parse_refusal
from ledger.store.periods import read_anchors, read_doubts, read_holdings, read_moves, read_refusals


class Window:
    """How some namespaces stood at `since`, and all that they did from then until `until`, which is included."""

    def __init__(
        self,
        books: ClusterBooks,
        roster: Roster,
        names: Collection[str],
        quotas: Collection[str],
        since: int,
        until: int,
    ) -> None:
        store, self._books, self._roster, self.since, self.until = books.store, books, roster, since, until
        self._still, self._moving, self._refused = (defaultdict[str, list[Any]](list) for _ in range(3))
        for rows, found in ((self._still, read_holdings), (self._moving, read_moves)):
            for row in found(store, names, since, until):
                rows[row[0]].append(row)
        for name, denial in read_refusals(store, names, quotas, since + 1, until):
            self._refused[name].append(denial)
        self._anchors = read_anchors(store, {*SHOWING_ALL, *names}, since, until)
        self._doubts = read_doubts(store, [CLUSTER_WIDE, *names], since)
        self._evidence = cache(self._read_evidence)

    def of_member(self, quota: Charge, shape: QuotaShape, name: str, start: int, end: int) -> Iterator[Event]:
        """Under one version of a quota. What came before `start` is dated then."""
        yield from self._standings(quota, shape, name, start, end)
        yield from (move for move in self._moves(shape, name, start) if move.at <= end)
        for denial in self._refused.get(name, ()):
            if start <= denial.at <= end and denial.quota == quota.name and (refusal := parse_refusal(denial.message)):
                subject = denial.workload or f"{denial.resource}/{denial.name}"
                yield Denied(denial.at, name, refusal, denial.position, subject)

    def listings(self, name: str, start: int, end: int) -> Iterator[Listed]:
        return (
            Listed(at, name) for at in sorted({one.at for one in self._anchors.get(name, ()) if start < one.at <= end})
        )

    def of_quota(self, quota: Charge, followed: int, start: int, end: int) -> Iterator[Known]:
        """Its status is believed from when its kind's were `followed`."""
        evidence = self._evidence(CLUSTER_WIDE)
        spec = evidence.pieces(lambda known, at: known.of_quota(quota, at), start, end + 1)
        status = evidence.pieces(lambda known, _at: known.of_status(quota), start, end + 1)
        believed = [Piece(start, followed, "not followed"), Piece(max(start, followed), end + 1, None)]
        roster = self._roster.pieces(quota.quota.reads_annotations)
        for at, (knows_spec, knows_status, believes, knows_all) in _flags([spec, status, believed, roster], start, end):
            yield Known(at, knows_spec, knows_status and believes, knows_all)

    def at_the_end(self, name: str) -> Completeness:
        doubts = [doubt for doubt in self._doubts.get(name, ()) if doubt.since <= self.until < doubt.ends]
        return Completeness(self._books.coverage, name, self._anchors.get(name, []), doubts)

    def _standings(self, quota: Charge, shape: QuotaShape, name: str, start: int, end: int) -> Iterator[Standing]:
        lives, evidence = self._roster.lives.get(name, []), self._evidence(name)
        periods = memberships([quota], lives)

        def sure(resource: str) -> Callable[[Completeness, int], Any]:
            return lambda known, at: known.of_entries(resource, shape.predicate, at) or known.of_labels(at)

        def but_for(stretches: list[tuple[int, int]]) -> list[Piece]:
            edges = [Piece(*one) for since, until in stretches for one in ((since, until, None), (until, until, "not"))]
            return [Piece(start, start, "not"), *edges]

        going = [(life.since, life.until) for life in lives if life.traits and life.traits.terminating]
        timelines = [but_for([one[:2] for one in periods]), but_for(going)]
        timelines += (list(evidence.pieces(sure(resource), start, end + 1)) for resource in shape.names)
        positions = {one.until: one.closed_by for one in periods} | {one.since: one.opened_by for one in periods}
        for at, (member, terminating, *flags) in _flags(timelines, start, end):
            joined = max((life.since for life in lives if life.since <= at), default=0)
            yield Standing(at, name, member, tuple(flags), terminating, positions.get(at, 0), joined)

    def _moves(self, shape: QuotaShape, name: str, start: int) -> Iterator[Moved]:
        vector = self._vectors(shape)
        for _, resource, scopes, cost, expired, count in self._still.get(name, ()):
            if held := vector(resource, scopes, cost, bool(expired)):
                yield Moved(start, name, tuple([amount * count for amount in held]), 0)
        steps: dict[int, Moved] = {}

        def note(one: Moved) -> None:
            """Those of one moment are one move."""
            if other := steps.get(one.at):
                one = Moved(one.at, name, tuple(map(add, one.delta, other.delta)), max(one.position, other.position))
            steps[one.at] = one

        for _, resource, scopes, cost, since, until, expires, position in self._moving.get(name, ()):
            lives = (
                [(since, until, False)]
                if until <= expires
                else [(since, expires, False), (max(since, expires), until, True)]
            )
            for first, last, expired in lives:
                if first < last > start and (held := vector(resource, scopes, cost, expired)):
                    note(
                        Moved(first, name, held, position * (first == since))
                        if first >= start
                        else Moved(start, name, held, 0)
                    )
                    if last <= self.until:
                        note(Moved(last, name, negated(held), 0))
        yield from (one for one in steps.values() if any(one.delta))

    @cached_property
    def _vectors(self) -> Callable[[QuotaShape], Callable[..., Vector | None]]:
        return cache(lambda shape: cache(lambda *held: shape.vector(HoldingKey(*held))))

    def _read_evidence(self, name: str) -> Evidence:
        """Whether a dispute with a ResourceQuota will last is not known yet, so those are left out."""
        doubts = [doubt for doubt in self._doubts.get(name, ()) if not doubt.concern.disputed]
        return Evidence(self._books.coverage, name, self._anchors.get(name, []), doubts, self.since, self.until + 1)


def _flags(timelines: list[Any], start: int, end: int) -> Iterator[tuple[int, Flags]]:
    """Whether each is free of doubt at `start`, and then wherever that changes. Of two pieces, the later counts."""
    turns: dict[int, dict[int, bool]] = defaultdict(dict)
    for number, pieces in enumerate(timelines):
        for piece in pieces:
            if piece.since <= end:
                turns[max(piece.since, start)][number] = not piece.doubt
    flags: Flags = (False,) * len(timelines)
    for at in sorted(turns):
        was, flags = flags, tuple([turns[at].get(number, flag) for number, flag in enumerate(flags)])
        if at == start or flags != was:
            yield at, flags
