"""What happened in a namespace's last few seconds. The races in Kubernetes' counting can only be told from that.

Marks leave out what is too old, so every method must ignore that too.
"""

import msgspec

from ledger.fold.charges import HoldingKey
from ledger.journal.observations import WRITE, Entry
from ledger.times import HOUR, SECOND

# The controller counts from caches, and may go by another clock, so a recount can lack the last moments' changes.
CACHE_LAG = 6 * SECOND
# By one clock, a cache is taken to be behind by no more than this.
RACE = SECOND // 2
_WRITES_KEPT = 2 * RACE
_MOST_WRITES = 128


class Interval(msgspec.Struct, array_like=True, frozen=True, gc=False):
    """When a request was under way, and the resourceVersion that it left, or 0."""

    began: int
    ended: int
    version: int
    position: int

    @classmethod
    def of(cls, entry: Entry) -> "Interval":
        return cls(began(entry), entry.at, entry.version, entry.position)


class RecentWrite(msgspec.Struct, array_like=True, gc=False):
    began: int
    ended: int
    position: int
    name: str
    before: HoldingKey | None
    after: HoldingKey | None


class Race(msgspec.Struct, array_like=True, gc=False):
    """A recount, and the writes that its cache may have lacked. Those begun by `unchecked_until` met no status."""

    recount: Interval
    unchecked_until: int
    writes: list[RecentWrite]


class LastMoments(msgspec.Struct, omit_defaults=True):
    """All but the writes go by the name of a quota."""

    writes: list[RecentWrite] = []
    # The create of each quota that has no status yet, however old it is.
    uncounted: dict[str, Interval] = {}
    first_counts: dict[str, Interval] = {}
    recounts: dict[str, Interval] = {}
    # Admission's writes of a status that failed with a conflict.
    conflicts: dict[str, Interval] = {}
    # The writes of a status that began to enforce a lower limit.
    tightenings: dict[str, Interval] = {}
    # Until then, timestamps don't show which requests overlapped.
    clocks_differ_until: int = 0

    def note_other_clock(self, at: int) -> None:
        self.clocks_differ_until = at + HOUR

    def has_one_clock(self, at: int) -> bool:
        return self.clocks_differ_until <= at

    def note_write(self, write: RecentWrite) -> None:
        self.writes.append(write)
        if len(self.writes) > 2 * _MOST_WRITES:
            del self.writes[:-_MOST_WRITES]

    def forget_writes(self, at: int) -> None:
        since = at - _WRITES_KEPT
        self.writes = [write for write in self.writes[-_MOST_WRITES:] if write.ended >= since]

    def forget(self, at: int) -> None:
        self.forget_writes(at)
        for requests in (self.first_counts, self.recounts, self.conflicts, self.tightenings):
            for quota in [quota for quota in requests if not lately(requests, quota, at)]:
                del requests[quota]


def lately(requests: dict[str, Interval], quota: str, at: int) -> Interval | None:
    request = requests.get(quota)
    return request if request and request.ended >= at - CACHE_LAG else None


def began(entry: Entry) -> int:
    """Only an audit log says when a request began."""
    return entry.received if entry.type == WRITE and entry.received else entry.at
