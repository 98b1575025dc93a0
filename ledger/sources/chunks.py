"""What reading an input hands to the recorder, and one cluster's events gathered into such chunks."""

import tempfile
from bisect import bisect_right
from collections.abc import Iterator
from itertools import pairwise
from operator import attrgetter
from typing import IO, Literal

import msgspec

from ledger.journal.batches import Damage, Source, Span
from ledger.journal.observations import Observation
from ledger.sources.envelopes.unwrapped import BlindSpot, Unwrapped
from ledger.sources.extent import Extent
from ledger.sources.salvage import Loss
from ledger.times import BEGINNING, FOREVER, SECOND

CHUNK_SIZE = 20_000
MOST_PROBLEMS = 10
# An event is logged a moment after its time, so the newest wait for the next chunk rather than make it late.
_JITTER = SECOND

_at = attrgetter("at")


class ParsedChunk(msgspec.Struct, tag=True):
    """One chunk of the cluster that the input names, if it names one. `clusters` are all it has named so far."""

    source: Source
    cluster: str | None
    observations: list[Observation]
    spans: list[Span]
    damage: list[Damage] = []
    more: bool = False
    clusters: list[str] = []
    digests: list[bytes] = []
    packed: bytes = b""


class RawBlock(msgspec.Struct, tag=True):
    """Part of an input that is not parsed here: the output of `ledger export`, or a tar or zip file."""

    form: Literal["export", "packed"]
    data: bytes


class ReadSummary(msgspec.Struct, tag=True):
    """The end of an input. `problems` are the first of `problem_count` reasons why it was not all read."""

    skipped: dict[str, int] = {}
    notes: list[str] = []
    problems: list[str] = []
    problem_count: int = 0
    is_cut: bool = False

    def skip(self, reason: str) -> None:
        self.skipped[reason] = self.skipped.get(reason, 0) + 1

    def complain(self, problem: str) -> None:
        self.problem_count += 1
        if len(self.problems) < MOST_PROBLEMS:
            self.problems.append(problem)

    def absorb(self, other: "ReadSummary") -> None:
        for reason, count in other.skipped.items():
            self.skipped[reason] = self.skipped.get(reason, 0) + count
        self.notes = list(dict.fromkeys(self.notes + other.notes))
        self.problems = (self.problems + other.problems)[:MOST_PROBLEMS]
        self.problem_count += other.problem_count


Message = ParsedChunk | RawBlock | ReadSummary


class Timeline:
    """One cluster's part of a log."""

    def __init__(self, cluster: str | None, blind_spot: BlindSpot | None, first_size: int) -> None:
        self.cluster, self.blind_spot = cluster, blind_spot
        # From when on the log shows what lies in its blind spot, and whether it holds the stream that would.
        self.sighted_at, self.has_stream = FOREVER, False
        self.pending: list[Observation] = []
        self.extent = Extent()
        self._full_at = self._size = first_size
        self._previous: int | None = None
        self._handed_until = BEGINNING
        self._losses: dict[Loss, str] = {}
        self._damage: list[Damage] = []
        self._spool: IO[bytes] | None = None
        self._spooled: list[tuple[int, int]] = []
        self._is_partial = False

    @property
    def is_full(self) -> bool:
        return len(self.pending) >= self._full_at

    def saw(self, at: int, ended: bool = True) -> None:
        if self._losses:
            self._place_losses(at - 1 if self._previous is None else self._previous, at)
        self._previous = at
        self.extent.add(at, ended)

    def weigh(self, unwrapped: Unwrapped) -> None:
        self.has_stream |= unwrapped.in_blind_stream
        if unwrapped.blind_spot is None and unwrapped.at is not None:
            self.sighted_at = min(self.sighted_at, unwrapped.at)

    def lose(self, loss: Loss, where: str, at: int | None = None) -> None:
        """The lost record lay between its neighbours, or near its envelope's time."""
        self._losses.setdefault(loss, where)
        if at is not None:
            self._damage.append(Damage(at, at, where, *loss))

    def withdraw(self, where: str) -> None:
        """The log has shown itself to lack events, anywhere. So it takes back what it has vouched for, too."""
        if not self._is_partial and self._handed_until > BEGINNING:
            self._damage.append(Damage(self.extent.measure()[0] - 1, self._handed_until + 1, where))
        self._is_partial = True

    def end(self) -> None:
        """A loss at the very end leaves the span as it is, but no later input may be joined across it."""
        if self._previous is not None:
            first, newest, _ = self.extent.measure()
            edge = self._previous + (-1 if self._previous == first < newest else 1)
            self._place_losses(edge, edge)

    def _place_losses(self, one: int, other: int) -> None:
        self._damage += [Damage(min(one, other), max(one, other), where, *loss) for loss, where in self._losses.items()]
        self._losses.clear()

    def take(self) -> Iterator[ParsedChunk]:
        """All but the newest events. A log that runs backwards is put aside, to be handed over oldest first."""
        if self._spool or (self._handed_until == BEGINNING and self._runs_backwards()):
            self._spool = self._spool or tempfile.TemporaryFile()  # noqa: SIM115
            self._spooled.append((self._spool.tell(), self._spool.write(msgspec.msgpack.encode(self.pending))))
            self.pending, self._full_at = [], CHUNK_SIZE
        elif self.extent:
            yield self._hand_over(self.extent.measure(more=True)[1] - _JITTER, more=True)

    def drain(self) -> Iterator[ParsedChunk]:
        if self._spool:
            with self._spool as spool:
                while self._spooled:
                    if self.pending:
                        yield self._hand_over(max(map(_at, self.pending)) - _JITTER, more=True)
                    offset, size = self._spooled.pop()
                    spool.seek(offset)
                    self.pending += msgspec.msgpack.decode(spool.read(size), type=list[Observation])
            self._spool = None
        if self.extent:
            yield self._hand_over(FOREVER, more=False)

    def _runs_backwards(self) -> bool:
        steps = [later.at - earlier.at for earlier, later in pairwise(self.pending) if later.at != earlier.at]
        return sum(step < 0 for step in steps) > len(steps) * 3 // 4

    def _hand_over(self, until: int, more: bool) -> ParsedChunk:
        pending = sorted(self.pending, key=_at)
        cut = max(bisect_right(pending, until, key=_at), len(pending) - CHUNK_SIZE // 2)
        handed, self.pending = pending[:cut], pending[cut:]
        # Each namespace in a chunk has a fixed cost, so a chunk of many holds more.
        namespaces = len({observation.namespace for observation in handed})
        wanted = min(max(CHUNK_SIZE, namespaces * CHUNK_SIZE // 200), 2 * CHUNK_SIZE)
        # A small first chunk grows no faster than the next one can be parsed while it is recorded.
        self._size = min(wanted, self._size * 2)
        self._full_at = len(self.pending) + self._size
        first, newest, _ = self.extent.measure(more=more)
        self._handed_until = max(self._handed_until, min(newest, max(until, handed[-1].at if handed else until)))
        spans = (
            self._spans(first, self._handed_until)
            if first <= self._handed_until and not self.extent.is_all_stray
            else []
        )
        damage, self._damage = self._damage, []
        return ParsedChunk("log", self.cluster, handed, spans, damage, more)

    def _spans(self, since: int, until: int) -> list[Span]:
        if self._is_partial:
            return [Span(since, until, resources=())]
        if self.blind_spot is None or self.sighted_at <= since:
            return [Span(since, until)]
        if self.sighted_at == FOREVER and not self.has_stream:
            return [Span(since, until, hidden=self.blind_spot.resources)]
        lead = Span(since, min(until, self.sighted_at), blind=self.blind_spot.resources)
        return [lead, Span(self.sighted_at, until)] if self.sighted_at <= until else [lead]
