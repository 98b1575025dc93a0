"""The harm that a miscount did: requests that got the wrong answer because of it."""

from collections import Counter

from ledger.journal.observations import Entry, read_part
from ledger.judge.accounts import Account
from ledger.judge.causes import MISSED_CHARGE, OVER_ADMISSION, UNKNOWN, WRONGFUL_DENIAL
from ledger.judge.episodes import DraftFinding, Episode, Vector, harm_key
from ledger.quota.objects import controller_of
from ledger.quota.refusals import Refusal
from ledger.times import FOREVER


def note_denial(account: Account, refusal: Refusal, entry: Entry) -> bool:
    """Record a refusal by this quota as wrongful, if the request fitted. Returns whether it was."""
    episode, names = account.episode, account.shape.names
    if episode is None or not refusal.requested or not refusal.requested.keys() <= refusal.limited.keys() & {*names}:
        return False
    amounts = {}
    for name, requested in refusal.requested.items():
        slot, hard = names.index(name), refusal.limited[name].nanos
        admitted = sum(request.amounts[slot] for request in episode.in_flight)
        if episode.trusted[slot] == FOREVER or account.used[slot] + admitted + requested.nanos > hard:
            return False
        # The refusal may be dated by another clock than the counts, but it says which count it met.
        miscount = sum(suspect.amounts[slot] for suspect in episode.suspects)
        if name in refusal.used and refusal.used[name].nanos - miscount + requested.nanos > hard:
            return False
        amounts[name] = _figures(account, slot, requested.nanos, hard)
    return _record(account, episode, WRONGFUL_DENIAL, amounts, entry)


def note_admission(account: Account, increase: Vector, over: dict[int, int], entry: Entry) -> bool:
    """Put an admitted increase that went `over` these limits down to a miscount. Returns whether there is one."""
    episode = account.episode
    if episode is None or not episode.suspects:
        return False
    trusted = {slot: hard for slot, hard in over.items() if episode.trusted[slot] < FOREVER}
    return bool(trusted) and _record(account, episode, OVER_ADMISSION, amounts_of(account, increase, trusted), entry)


def exceeded(account: Account, increase: Vector, before: Vector) -> dict[int, int]:
    """The limits that an increase passes. Admission enforces those in the quota's status, not those in its spec."""
    limits = account.status.hard if account.status else account.shape.hard
    slots = enumerate(zip(before, increase, limits, strict=True))
    return {slot: hard for slot, (used, more, hard) in slots if more > 0 and hard is not None and used + more > hard}


def amounts_of(account: Account, increase: Vector, limits: dict[int, int]) -> dict[str, dict[str, int]]:
    return {account.shape.names[slot]: _figures(account, slot, increase[slot], hard) for slot, hard in limits.items()}


def _figures(account: Account, slot: int, requested: int, hard: int) -> dict[str, int]:
    reported = account.status.used[slot] if account.status else 0
    return {"requested": requested, "used": account.used[slot], "reported": reported, "hard": hard}


def _record(account: Account, episode: Episode, kind: str, amounts: dict[str, dict[str, int]], entry: Entry) -> bool:
    """Put the harm down to the miscount with the largest share in it."""
    slots, doubtful = list(map(account.shape.names.index, amounts)), episode.unwitnessed(account.shape.names)
    suspects = [s for s in episode.suspects if (s.kind == MISSED_CHARGE) == (kind == OVER_ADMISSION)]
    shares: Counter[tuple[str, str]] = Counter()
    for slot in slots:
        for suspect in suspects:
            if suspect.amounts[slot]:
                shares[episode.finding_key(suspect), suspect.cause] += abs(suspect.amounts[slot])
        if shares:
            miscount, cause = shares.most_common(1)[0][0]
            if any(doubtful[slot] for slot in slots):
                # It was a harm only if the ledger's own count is right, so it waits for a witness that is yet to come.
                miscount = cause = UNKNOWN
                if episode.is_unknown_confirmed():
                    return False
            fresh = DraftFinding(kind, cause, entry.at, 0, amounts, [], [])
            finding = episode.findings.setdefault(harm_key(kind, miscount), fresh)
            finding.count += 1
            finding.cite([entry.position], [subject_of(entry)])
            return True
    return False


def subject_of(entry: Entry) -> str:
    """A controller retries under a new generated name each time, so its requests go by their owner."""
    metadata = read_part(entry.metadata)
    owner = controller_of(metadata) if entry.outcome == "denied" else None
    return owner or f"{entry.resource}/{entry.name or metadata.get('generateName', '')}"
