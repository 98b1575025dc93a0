"""Telling a recount that raced with writes from a write that the log lost.

Both first look like a difference of no known cause, and are disputed as one. Only when that has lasted is it put down
to the race, and only if the writes of the recount's last moments add up to it exactly. If it then outlasts the next
recount as well, it was no race after all.
"""

from operator import sub

from ledger.journal.observations import Entry
from ledger.judge.accounts import Account, count_changes
from ledger.judge.causes import MISSED_CHARGE, RECOUNT_RACE, STALE_CHARGE, UNKNOWN, UNRELEASED_DELETE, cause_of
from ledger.judge.detectors import Bypass, WrongRecount
from ledger.judge.episodes import (
    DraftFinding,
    Episode,
    Suspect,
    Vector,
    miscount_in,
    negated,
    negative,
    positive,
)
from ledger.judge.last_moments import CACHE_LAG, RACE, LastMoments, Race, RecentWrite, began, lately
from ledger.times import BEGINNING, FOREVER, RESYNC

# Past so many sums almost any amount would be among them.
_MOST_SUMS = 4096
MAY_BE_RACES = (UNKNOWN, UNRELEASED_DELETE)
# The controller recounts as soon as its cache shows a change that lowers a count.
NEXT_RECOUNT = CACHE_LAG


def note_race(account: Account, moments: LastMoments, at: int, write: Entry | None = None) -> None:
    """After a recount, or a `write` that ended soon after one, keep what the recount may have left out."""
    episode, quota = account.episode, account.quota.name
    if episode is None or (recount := lately(moments.recounts, quota, at)) is None:
        return
    # The next request can hide the difference until its object is stored.
    if write and began(write) > recount.ended + RACE and not 0 < write.version < recount.version:
        return
    if episode.suspects_any(MAY_BE_RACES):
        kept = episode.race.writes if episode.race and episode.race.recount == recount else []
        known, first = {one.position for one in kept}, lately(moments.first_counts, quota, at)
        since, until, vector = recount.began - RACE, recount.ended, account.shape.vector
        moments.forget_writes(at)
        near = [
            one
            for one in moments.writes
            if one.began <= until
            and since <= one.ended
            and one.position not in known
            and (one.before and vector(one.before)) != (one.after and vector(one.after))
        ]
        episode.race = Race(recount, first.ended if first else BEGINNING, kept + near)


def likely_cause(account: Account, slot: int) -> str:
    """Why a count is too low by an amount that nothing explains yet."""
    race = account.episode.race if account.episode else None
    raising = [write for write in race.writes if _change(account, write)[slot] > 0] if race else []
    return _cause(account, race, raising) if race and raising else UNKNOWN


def settle_race(account: Account, episode: Episode, *, one_clock: bool) -> Vector:
    """Put what has lasted down to the race, if that accounts for it. Returns the amounts that it does account for."""
    race, episode.race = episode.race, None
    assert race is not None
    racing = {write.position for write in race.writes}
    since, until = race.recount.began - RACE, max([race.recount.ended + RACE, *(write.ended for write in race.writes)])
    unknown = [one for one in episode.suspects if one.cause == UNKNOWN and one.at <= until]
    deletes = [one for one in episode.suspects if one.cause == UNRELEASED_DELETE and not one.found]
    pool = unknown + [one for one in deletes if racing.issuperset(one.evidence)]
    total = episode.total(pool)
    # What an earlier recount showed too was no passing state of a cache.
    is_fresh = any(total) and all(one.at >= since and not one.found for one in unknown)
    is_fresh = is_fresh and not any(map(episode.outlasted_race, account.shape.names, total))
    left_out = _adding_up(account, race.writes, negated(total)) if is_fresh and one_clock else None
    # The controller was at work, so it was not stalled. By another clock these may have been part of the race.
    for one in deletes:
        if 0 < one.version < race.recount.version and abs(one.at - race.recount.ended) <= CACHE_LAG:
            one.cause = UNKNOWN
    if left_out is None:
        return account.shape.zero
    at = max(race.recount.ended, min(one.at for one in pool))
    episode.suspects = [one for one in episode.suspects if not any(one is other for other in pool)]
    for kind, amounts in ((STALE_CHARGE, positive(total)), (MISSED_CHARGE, negative(total))):
        if writes := [w for w in left_out if any(a * b < 0 for a, b in zip(_change(account, w), amounts, strict=True))]:
            cause = _cause(account, race, writes) if kind == MISSED_CHARGE else RECOUNT_RACE
            evidence = [race.recount.position, *(write.position for write in writes)]
            suspect = Suspect(kind, cause, at, amounts, evidence, list(dict.fromkeys(map(_subject, writes))))
            episode.suspects.append(suspect)
            episode.pass_harms_to(suspect, MAY_BE_RACES)
    return total


def over_by(episode: Episode) -> int:
    """When the controller must have counted again since a race. If it then found the same, it wrote nothing."""
    return min((one.at + 2 * RESYNC for one in episode.suspects if one.cause == RECOUNT_RACE), default=FOREVER)


def take_back(account: Account, episode: Episode, lasting: Suspect) -> dict[str, DraftFinding]:
    """Remove, and return by key, the findings of the races that an amount of no known cause has outlasted.

    It takes over their harms, which then wait for a witness. One that has already spoken of others can't prove them.
    """
    taken: dict[str, DraftFinding] = {}
    for name, amount in zip(account.shape.names, lasting.amounts, strict=True):
        if race := episode.outlasted_race(name, amount):
            taken |= (removed := episode.remove_with_harms(race))
            if not episode.is_unknown_confirmed():
                episode.findings |= {key: harm for key, harm in removed.items() if harm is not race}
                episode.pass_harms_to(lasting, (RECOUNT_RACE,))
    return taken


def put_right(account: Account, episode: Episode) -> dict[str, DraftFinding]:
    """Remove, and return by key, the findings of the races of which nothing is left, with their harms."""
    if episode.suspects_any((RECOUNT_RACE,)):
        return {}
    outlasted = list(map(episode.outlasted_race, account.shape.names, episode.unexplained()))
    miscounts = [one for key, one in episode.findings.items() if miscount_in(key) == key]
    over = [one for one in miscounts if one.cause == RECOUNT_RACE and one not in outlasted]
    return {key: finding for race in over for key, finding in episode.remove_with_harms(race).items()}


def _cause(account: Account, race: Race, writes: list[RecentWrite]) -> str:
    unchecked = all(write.began <= race.unchecked_until for write in writes)
    return cause_of(WrongRecount(account.quota, raced=True, bypass=Bypass(unchecked)))


def _adding_up(account: Account, writes: list[RecentWrite], wanted: Vector) -> list[RecentWrite] | None:
    """Some of the writes whose changes make this sum, the latest for choice. Each kind has a cache of its own."""
    assert account.episode is not None
    lacking: dict[Vector, list[RecentWrite]] = {wanted: []}
    for write in reversed(writes):
        change = account.episode.masked(_change(account, write))
        for rest, chosen in list(lacking.items()):
            lacking.setdefault(tuple(map(sub, rest, change)), [write, *chosen])
        if account.shape.zero in lacking or len(lacking) > _MOST_SUMS:
            break
    return lacking.get(account.shape.zero)


def _change(account: Account, write: RecentWrite) -> Vector:
    changes = count_changes((account.shape,), write.before, write.after)
    return changes[0][1] if changes else account.shape.zero


def _subject(write: RecentWrite) -> str:
    held = write.after or write.before
    assert held is not None
    return f"{held.resource}/{write.name}"
