"""The time that a log's events vouch for: from its first to its last, leaving out strays at either end."""

from typing import NamedTuple

from ledger.times import DAY, MINUTE, now

_BUCKET = 5 * MINUTE
# So few requests, far from all others, are strays.
_LONE = 2
# Several lone events are strays only beside this many times more events. Otherwise the log is merely sparse.
_DENSE = 20


class _Group(NamedTuple):
    """Events with no long silence between them."""

    first: int
    last: int
    events: int


class Extent:
    """It doesn't depend on the order of the events."""

    def __init__(self) -> None:
        self._buckets: dict[int, list[int]] = {}

    def __bool__(self) -> bool:
        return bool(self._buckets)

    def add(self, at: int, ended: bool) -> None:
        """A request counts once, in the stage at which it has `ended`."""
        if (bucket := self._buckets.get(at // _BUCKET)) is None:
            bucket = self._buckets[at // _BUCKET] = [at, at, 0]
        if at > bucket[1]:
            bucket[1] = at
        elif at < bucket[0]:
            bucket[0] = at
        bucket[2] += ended

    @property
    def is_all_stray(self) -> bool:
        """A lone event that is dated in the future."""
        buckets = self._buckets.values()
        return sum(events for *_, events in buckets) <= _LONE and all(first > now() + MINUTE for first, *_ in buckets)

    def measure(self, *, more: bool = False) -> tuple[int, int, list[int]]:
        """The first and last time, and those of the strays. While there is `more`, any lone end may yet be one."""
        groups, strays = self._groups(), []
        for end in (-1, 0):
            dropped, total = 0, sum(group.events for group in groups)
            while len(groups) > 1 and groups[end].events <= _LONE:
                in_future = groups[0].first <= now() < groups[end].first
                if dropped and not (more or in_future) and (dropped + groups[end].events) * _DENSE > total:
                    break
                dropped += groups[end].events
                strays.append(groups.pop(end).first)
        return groups[0].first, groups[-1].last, sorted(strays)

    def _groups(self) -> list[_Group]:
        groups, present = list[_Group](), now() + MINUTE
        for first, last, events in sorted(self._buckets.values()):
            if groups and first - groups[-1].last <= (_BUCKET if groups[-1].last <= present < first else DAY):
                groups[-1] = _Group(groups[-1].first, last, groups[-1].events + events)
            else:
                groups.append(_Group(first, last, events))
        return groups
