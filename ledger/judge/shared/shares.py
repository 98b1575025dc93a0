"""One share's two counts side by side, from a difference to a miscount and back."""

from collections.abc import Callable, Iterable, Mapping

from ledger.journal.observations import Entry
from ledger.judge.causes import DOUBLE_CHARGE, MISSED_CHARGE, UNKNOWN
from ledger.judge.comparison import ADMISSION
from ledger.judge.episodes import DraftFinding, kind_of
from ledger.judge.shared.marks import Lag, Miscount, Part, Share
from ledger.judge.witnesses import is_by_hand

_MOST_RISES = 100

# Takes a miscount, and when it ended.
Ending = Callable[[Miscount, int], None]


def explained(share: Share, name: str) -> int:
    return sum(one.amounts.get(name, 0) for one in share.miscounts)


def note_counts(share: Share, name: str, at: int, ours: int, theirs: int | None) -> Lag | None:
    """`theirs` is None where the two can't be compared.

    Both counts move all the time, and theirs trails. So they are apart only while no value of one reaches the other's.
    """
    theirs = ours if theirs is None else theirs - explained(share, name) if share.miscounts else theirs
    if theirs == ours:
        share.lags.pop(name, None)
        return None
    sign, lag = 1 if theirs > ours else -1, share.lags.get(name)
    if lag is None or lag.sign != sign:
        lag = share.lags[name] = Lag(sign, at, at, theirs * sign, ours * sign, at)
        return lag
    lag.least, lag.most = min(lag.least, theirs * sign), max(lag.most, ours * sign)
    if lag.least <= lag.most:
        lag.since, lag.least, lag.most = at, theirs * sign, ours * sign
    return lag


def note_report(lag: Lag, at: int, step: int, entry: Entry) -> None:
    """A status moved the reported count by `step`."""
    lag.position, lag.by_hand = entry.position, is_by_hand(entry)
    if (step < 0 or lag.sign < 0) and entry.actor != ADMISSION:
        lag.answered, lag.rises = at, []
    elif step > 0:
        lag.rises = [*lag.rises[-_MOST_RISES:], (at, step, entry.position)]


def release(share: Share, name: str, amount: int, until: int, end: Ending) -> int:
    """Shrink the miscounts that err the other way, those of no known cause first. Returns what is left of `amount`."""
    for one in sorted(share.miscounts, key=lambda one: one.finding.cause != UNKNOWN):
        if (held := one.amounts.get(name, 0)) * amount < 0:
            step = amount if abs(amount) < abs(held) else -held
            one.amounts[name], amount = held + step, amount - step
    drop_settled(share, until, end)
    return amount


def drop_settled(share: Share, until: int, end: Ending) -> None:
    for one in [one for one in share.miscounts if not any(one.amounts.values())]:
        share.miscounts.remove(one)
        end(one, max(until, one.finding.since))


def blame(
    share: Share, name: str, lag: Lag, whole: int, parts: Iterable[Part], figures: Mapping[str, int], *, sure: bool
) -> None:
    """Put a difference, which is now `whole`, down to its parts. What has lasted beyond those has no known cause.

    Unless it is `sure`, that may be a write that the log lost, which casts doubt on the known causes too.
    """
    left, taken = whole, []
    for part in parts:
        if amount := min(part.amount, left):
            left -= amount
            taken.append(part._replace(amount=amount))
    if (rest := min(lag.least - lag.most, whole) - (whole - left)) > 0:
        taken.append(Part(UNKNOWN, lag.since if sure else lag.began, rest, [], []))
    is_disputed = rest > 0 or any(one.amounts.get(name) and not one.finding.confirmed for one in share.miscounts)
    for part in taken:
        _add(share, name, lag, part, figures, sure=sure or not is_disputed)


def suspect(share: Share, name: str, lag: Lag, part: Part, figures: Mapping[str, int]) -> None:
    """A likely cause, which waits for a witness."""
    _add(share, name, lag, part, figures, sure=False)


def _add(share: Share, name: str, lag: Lag, part: Part, figures: Mapping[str, int], *, sure: bool) -> None:
    kind = DOUBLE_CHARGE if part.cause == UNKNOWN and lag.sign > 0 and lag.rises else kind_of(part.cause, lag.sign > 0)
    alike = (part.cause, kind == MISSED_CHARGE, sure)
    found = (
        m for m in share.miscounts if (m.finding.cause, m.finding.kind == MISSED_CHARGE, m.finding.confirmed) == alike
    )
    if (one := next(found, None)) is None:
        share.miscounts.append(
            one := Miscount(DraftFinding(kind, part.cause, part.at, 1, {}, [], [], confirmed=sure), {})
        )
    one.finding.cite([*part.evidence, *filter(None, [lag.position])], part.subjects)
    by = one.amounts[name] = one.amounts.get(name, 0) + part.amount * lag.sign
    if abs(by) > abs(one.finding.amounts.get(name, {}).get("difference", 0)):
        one.finding.amounts[name] = {"difference": by, **figures}
