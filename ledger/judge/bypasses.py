"""How a request may have been stored without admission's charge."""

from collections.abc import Iterable

from ledger.journal.observations import Entry
from ledger.judge.accounts import Account
from ledger.judge.episodes import Vector
from ledger.judge.harms import exceeded
from ledger.judge.last_moments import RACE, LastMoments, began, lately


def is_unchecked(moments: LastMoments, quota: str, write: Entry, at: int, *, admission_seen: bool) -> bool:
    """Whether a request came after its quota was made, and before admission could know that quota's status."""
    if made := moments.uncounted.get(quota):
        return began(write) >= made.began and not 0 < write.version < made.version
    if (first := lately(moments.first_counts, quota, at)) is None:
        return False
    # Admission reads a cache too. But where its writes are not logged, every request looks unchecked.
    is_early = moments.has_one_clock(at) and began(write) <= first.ended + RACE * admission_seen
    return is_early or 0 < write.version < first.version


def erasing_conflict(moments: LastMoments, write: Entry, at: int, increases: Iterable[tuple[Account, Vector]]) -> int:
    """For `Bypass.conflict`, or 0. The increases have yet to be counted."""
    during = {
        quota: conflict.position
        for quota in moments.conflicts
        if (conflict := lately(moments.conflicts, quota, at)) and conflict.ended >= began(write)
    }
    for account, increase in increases if during else ():
        reported = account.status.used if account.status else account.shape.zero
        if exceeded(account, increase, tuple(map(min, account.used, reported))):
            return max((position for quota, position in during.items() if quota != account.quota.name), default=0)
    return 0
