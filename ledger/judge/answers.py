"""Whether admission's answer to a request was right, and if not, to what that is put down."""

from collections import Counter
from collections.abc import Callable

from ledger.fold.effects import RequestFailed
from ledger.journal.observations import WRITE, Entry
from ledger.judge import harms, races
from ledger.judge.accounts import Account
from ledger.judge.causes import (
    FREE_REQUEST,
    MISSED_CHARGE,
    NEW_QUOTA,
    OVER_ADMISSION,
    UNKNOWN,
    WRONGFUL_DENIAL,
    cause_of,
)
from ledger.judge.detectors import Bypass, RefusedRequest
from ledger.judge.episodes import DraftFinding, Vector
from ledger.judge.last_moments import LastMoments, began, lately
from ledger.times import CLOCK_SKEW


def excess_of(
    account: Account, increase: Vector, over: dict[int, int], entry: Entry, bypass: Bypass | None, moments: LastMoments
) -> DraftFinding | None:
    """The finding that an admitted request becomes if the count stays `over` these limits."""
    # A watch can't tell an update from a write of the status, which is never refused.
    if not over or (entry.type != WRITE and entry.operation != "create"):
        return None
    lowered = lately(moments.tightenings, account.quota.name, entry.at)
    if account.status is None:
        if not (bypass and bypass.unchecked):
            return None
        cause = NEW_QUOTA
    elif lowered and began(entry) < lowered.ended + CLOCK_SKEW:
        return None  # It may have been checked against the old limit.
    else:
        cause = _why_too_low(account, min(over), one_clock=moments.has_one_clock(entry.at))
    if cause == UNKNOWN and entry.operation != "create":
        return None  # An update may only show what a lost write did long before.
    return DraftFinding(OVER_ADMISSION, cause, entry.at, 0, harms.amounts_of(account, increase, over), [], [])


def _why_too_low(account: Account, slot: int, *, one_clock: bool) -> str:
    shares = Counter[str]()
    for suspect in account.episode.suspects if account.episode else ():
        if suspect.kind == MISSED_CHARGE and suspect.amounts[slot]:
            shares[suspect.cause] -= suspect.amounts[slot]
    cause = shares.most_common(1)[0][0] if shares else UNKNOWN
    return races.likely_cause(account, slot) if shares and cause == UNKNOWN and one_clock else cause


def denial_with_no_miscount(
    account: Account, failed: RequestFailed, is_sure: Callable[[int], bool]
) -> DraftFinding | None:
    """A refusal that was wrong by Kubernetes' own count."""
    refusal, names, limits = failed.refusal, account.shape.names, account.shape.quota.hard
    assert refusal is not None
    slots = {name: names.index(name) for name in refusal.requested if name in names}
    sure = all(map(is_sure, slots.values()))
    if (cause := cause_of(RefusedRequest(refusal, limits, failed.raises_nothing and sure))) == UNKNOWN:
        return None
    amounts = {
        name: {
            "requested": requested.nanos,
            "used": account.used[slots[name]] if name in slots else refusal.used[name].nanos,
            "reported": refusal.used[name].nanos,
            "hard": refusal.limited[name].nanos,
        }
        for name, requested in refusal.requested.items()
    }
    fitted = all(amounts[name]["used"] + amounts[name]["requested"] <= limits[name].nanos for name in slots)
    if cause != FREE_REQUEST and not (sure and fitted):
        return None
    return DraftFinding(WRONGFUL_DENIAL, cause, failed.entry.at, 0, amounts, [], [])
