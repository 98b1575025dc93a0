"""Putting entries in their true order where clocks disagree.

Each API server dates its writes by its own clock, and a watch by yet another. An entry that is dated before one which
must have come first waits for it, and is folded at that one's time. `precedence` says which those are.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import chain, takewhile

from msgspec.structs import replace

from ledger.fold import precedence
from ledger.fold.effects import ClocksDiffer
from ledger.fold.state import TWIN_WINDOW, FoldState
from ledger.journal.observations import WATCHED, WRITE, Entry
from ledger.quota.objects import NAMESPACES, QUOTAS
from ledger.times import CLOCK_SKEW, SECOND

# Clocks that are kept synchronised differ by less.
_IN_STEP = SECOND // 100

# An entry's position as it was logged, its object's key, and the entry as it is to be folded.
Turn = tuple[int, str, Entry]


def in_true_order(state: FoldState, keys: list[str], entries: list[Entry]) -> Iterator[Turn]:
    """The caller folds each entry before it asks for the next, since the order depends on what has been folded."""
    queue = _Queue(state, precedence.dated_too_late(keys, entries))
    # Until then, an entry may belong before one that an earlier call has folded.
    folded, reach, held, overdue = state.time, state.time + TWIN_WINDOW, queue.held, queue.overdue
    state.revised += [(late.at - CLOCK_SKEW, late.at) for late in overdue if late.at - CLOCK_SKEW <= folded]
    for key, entry in zip(keys, entries, strict=True):
        if entry.at <= reach and (since := precedence.reopens(state, key, entry, folded)) <= folded:
            state.revised.append((since, entry.at))
        if (
            held
            or (overdue and overdue[0].at - CLOCK_SKEW <= entry.at)
            or not (entry.version and entry.type == WRITE and entry.resource != NAMESPACES)
            or (entry.operation == "create" and key in state.charges)
            or (entry.operation != "create" and "deletionTimestamp" in entry.metadata)
        ):
            yield from queue.offer(key, entry)
        else:
            yield entry.position, key, entry


class _Queue:
    """`overdue` are the entries, yet to be folded, whose version shows that they are dated too late."""

    def __init__(self, state: FoldState, overdue: list[Entry]) -> None:
        self.state, self.overdue = state, deque(overdue)
        # By position, each entry that waits, with its key, and what it waits for.
        self.held: dict[int, tuple[str, Entry, Entry]] = {}
        self._behind: dict[int, list[tuple[str, Entry]]] = defaultdict(list)
        self._last_held: dict[str, Entry] = {}
        # What a watch's copy adds to a write is put down to that write, which alone names who made it.
        self._originals: dict[int, int] = {}
        # The positions of those that ended before a write began which must have come first.
        self._by_another_clock: set[int] = set()
        self._now = 0

    def offer(self, key: str, entry: Entry) -> Iterator[Turn]:
        """The entry, unless it has to wait, and then all that waited for it."""
        self._now, ready = entry.at, deque([(key, entry)])
        while ready:
            key, entry = ready.popleft()
            self.held.pop(entry.position, None)
            if first := self._awaited_by(key, entry):
                self.held[entry.position], self._last_held[key] = (key, entry, first), entry
                self._behind[first.position].append((key, entry))
                if entry.type == first.type == WRITE and entry.version and first.received > entry.at + _IN_STEP:
                    self._by_another_clock.add(entry.position)
                if entry.type == WATCHED and first.version in (0, entry.version):
                    self._originals.setdefault(entry.position, first.position)
                continue
            yield entry.position, key, entry if entry.at == self._now else self._delayed(entry)
            if entry.position in self._behind:
                ready += sorted(self._behind.pop(entry.position), key=lambda pair: pair[1].at)
        while self.overdue and not self._is_pending(self.overdue[0]):
            self.overdue.popleft()

    def _delayed(self, entry: Entry) -> Entry:
        if entry.position in self._by_another_clock:
            self.state.effects.append(ClocksDiffer(self._now))
        position = self._originals.pop(entry.position, entry.position)
        self.state.delayed.setdefault(position, entry.at)
        self.state.revised.append((entry.at, self._now))
        return replace(entry, at=self._now, position=position)

    def _awaited_by(self, key: str, entry: Entry) -> Entry | None:
        """An entry that must have come before this one, and has yet to be folded."""
        earlier = precedence.required_by_the_state(self.state, key, entry)
        is_near = self.overdue and self.overdue[0].at <= entry.at + CLOCK_SKEW
        for other in chain(self._ahead(key, entry), earlier) if is_near or self.held else earlier:
            if self._may_wait(entry, other):
                return other
        return None

    def _ahead(self, key: str, entry: Entry) -> Iterator[Entry]:
        """Of the entries that are overdue or held, those that must have come before this one."""
        if entry.type == WRITE:
            near = list(takewhile(lambda other: other.at <= entry.at + CLOCK_SKEW, self.overdue))
            yield from (other for other in reversed(near) if precedence.follows_by_version(entry, other))
            if entry.outcome == "denied":
                # A client's requests reach one server, as a rule, so its refusal stays behind its own writes.
                held = reversed(self.held.values())
                yield from (other for _, other, _ in held if other.actor == entry.actor and other.at < entry.at)
            elif not entry.version:
                yield from self._same_clock(key, entry)

    def _same_clock(self, key: str, entry: Entry) -> Iterator[Entry]:
        """With no version to go by, a request stays behind its object's last write and admission's write for it."""
        last = self._last_held.get(key)
        if last and last.at < entry.at and (last.uid == entry.uid or not (last.uid and entry.uid)):
            yield last
        if entry.operation != "delete":
            for _, other, _ in self.held.values():
                if other.resource == QUOTAS and entry.received <= other.received and other.at <= entry.at:
                    yield other

    def _is_pending(self, entry: Entry) -> bool:
        return entry.at > self._now or entry.position in self.held

    def _may_wait(self, entry: Entry, first: Entry) -> bool:
        """Not for what has been folded, nor in a circle."""
        if not self._is_pending(first):
            return False
        while first.position in self.held:
            first = self.held[first.position][2]
        return first.position != entry.position
