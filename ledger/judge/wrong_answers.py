"""Wrong answers by admission that need no lasting miscount behind them.

Each is a finding for as long as its reason stands: the quota is over its limit, its status has an old limit, or it
would refuse a free request again.
"""

from collections.abc import Callable, Iterator

import msgspec

from ledger.journal.observations import Entry
from ledger.judge.accounts import Account
from ledger.judge.causes import FREE_REQUEST, NEW_QUOTA, OVER_ADMISSION, STALE_LIMIT, WRONGFUL_DENIAL
from ledger.judge.episodes import DraftFinding
from ledger.judge.harms import subject_of
from ledger.times import FOREVER


class WrongAnswer(msgspec.Struct, array_like=True, gc=False):
    """It is `published` from `due` on, once it is proved. `minor_version` is that of the control plane that gave it."""

    finding: DraftFinding
    due: int
    minor_version: int
    published: bool = False


class WrongAnswers:
    """`open` goes by quota, and then by key."""

    def __init__(
        self,
        open_answers: dict[str, dict[str, WrongAnswer]],
        publish: Callable[[str, str, DraftFinding, int, int], None],
    ) -> None:
        self.open, self.publish = open_answers, publish

    def note(self, quota: str, fresh: WrongAnswer, entry: Entry) -> None:
        """Requests that got the same wrong answer are one finding."""
        key = OVER_ADMISSION if fresh.finding.kind == OVER_ADMISSION else f"{WRONGFUL_DENIAL} {fresh.finding.cause}"
        answer = self.open.setdefault(quota, {}).setdefault(key, fresh)
        answer.finding.count += 1
        answer.finding.amounts = fresh.finding.amounts | answer.finding.amounts
        answer.finding.cite([entry.position, *fresh.finding.evidence], [subject_of(entry)])
        if answer.published:
            self.publish(quota, key, answer.finding, FOREVER, FOREVER)

    def has_excess(self, quota: str) -> bool:
        excess = self.open.get(quota, {}).get(OVER_ADMISSION)
        return excess is not None and excess.published

    def yield_to(self, quota: str, harm: DraftFinding) -> None:
        """An over-admission that is reported with its miscount is not reported again."""
        excess = self.open.get(quota, {}).get(OVER_ADMISSION)
        if excess and not excess.published and not set(excess.finding.evidence).isdisjoint(harm.evidence):
            self._end(quota, OVER_ADMISSION, FOREVER)

    def review(self, account: Account, at: int, complete: tuple[bool, ...], minor_version: int) -> int:
        """Returns when to look again."""
        quota, due = account.quota.name, FOREVER
        for key, answer in list(self.open.get(quota, {}).items()):
            finding = answer.finding
            upgraded = finding.cause == FREE_REQUEST and 0 < answer.minor_version < minor_version
            known = all(complete[slot] for slot, _ in _named(account, finding)) or finding.cause == FREE_REQUEST
            if upgraded or not (known or answer.published) or (known and not _stands(account, finding)):
                self._end(quota, key, at)
            elif answer.due > at:
                due = min(due, answer.due)
            elif not answer.published and _is_proved(account, finding):
                answer.published = True
                self.publish(quota, key, finding, FOREVER, FOREVER)
                if finding.kind == OVER_ADMISSION and account.episode:
                    account.episode.drop_unproved_harms(lambda harm, _miscount: harm.kind == OVER_ADMISSION)
        return due

    def end(self, quota: str, at: int) -> None:
        for key in list(self.open.get(quota, ())):
            self._end(quota, key, at)

    def republish(self) -> None:
        for quota, answers in self.open.items():
            for key in (key for key, answer in answers.items() if answer.published):
                self.publish(quota, key, answers[key].finding, FOREVER, FOREVER)

    def _end(self, quota: str, key: str, at: int) -> None:
        answer = self.open[quota].pop(key)
        if answer.published:
            self.publish(quota, key, answer.finding, at, at)
        if not self.open[quota]:
            del self.open[quota]


def _named(account: Account, finding: DraftFinding) -> Iterator[tuple[int, dict[str, int]]]:
    return ((slot, finding.amounts[name]) for slot, name in enumerate(account.shape.names) if name in finding.amounts)


def _stands(account: Account, finding: DraftFinding) -> bool:
    status, named = account.status, _named(account, finding)
    if finding.cause == STALE_LIMIT:
        return status is not None and not status.is_current
    limits = [limit or 0 for limit in status.hard] if status else account.shape.hard
    if finding.kind == OVER_ADMISSION:
        return any(account.used[slot] > max(limits[slot], then["hard"]) for slot, then in named)
    return status is not None and any(status.used[slot] + then["requested"] > limits[slot] for slot, then in named)


def _is_proved(account: Account, finding: DraftFinding) -> bool:
    """An excess in the ledger's count alone may come of a delete that the log lost, or dated late."""
    if finding.kind != OVER_ADMISSION:
        return True
    if account.status is None:
        return finding.cause == NEW_QUOTA
    return any(account.status.used[slot] > then["hard"] for slot, then in _named(account, finding))
