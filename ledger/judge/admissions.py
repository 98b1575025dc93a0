"""Holding each request that admission let in or refused against the ledger's count."""

from collections.abc import Callable
from functools import partial

from ledger.fold.effects import RequestFailed
from ledger.journal.observations import Entry
from ledger.judge import answers, harms
from ledger.judge.accounts import Account
from ledger.judge.causes import STALE_LIMIT
from ledger.judge.certainty import Certainty
from ledger.judge.comparison import Comparison
from ledger.judge.detectors import Bypass
from ledger.judge.episodes import DraftFinding, Vector
from ledger.judge.last_moments import LastMoments
from ledger.judge.wrong_answers import WrongAnswer, WrongAnswers


class Admissions:
    """A wrong answer is the harm of a miscount where there is one, and otherwise stands alone in `wrong_answers`."""

    def __init__(
        self, comparison: Comparison, certainty: Certainty, moments: LastMoments, wrong_answers: WrongAnswers
    ) -> None:
        self.comparison, self.certainty, self.moments = comparison, certainty, moments
        self.wrong_answers, self.visibility = wrong_answers, certainty.visibility

    def take_excess(
        self, account: Account, at: int, increase: Vector, over: dict[int, int], entry: Entry, bypass: Bypass | None
    ) -> None:
        """An admitted request took the count `over` these limits."""
        proved = {slot: hard for slot, hard in over.items() if self.certainty.proves(account, at, slot)}
        if finding := answers.excess_of(account, increase, proved, entry, bypass, self.moments):
            self._note(account, finding, entry.at + self.comparison.settle, entry)
        episode, is_told = account.episode, self.wrong_answers.has_excess(account.quota.name)
        if episode and not is_told and harms.note_admission(account, increase, over, entry):
            self.comparison.publish_all(account, episode)

    def take_refusal(
        self, accounts: dict[str, Account], at: int, failed: RequestFailed, cost: Callable[[Account], Vector | None]
    ) -> None:
        refusal, entry = failed.refusal, failed.entry
        if not (refusal and refusal.requested and (account := accounts.get(refusal.quota or ""))):
            return
        finding = answers.denial_with_no_miscount(account, failed, partial(self.certainty.proves, account, at))
        if not (finding or account.episode):
            return
        # Kubernetes names only the first quota that refuses. Another one may really have been full.
        others = (one for one in accounts.values() if one.status and not (finding and one is account))
        if any(harms.exceeded(one, increase, one.used) for one in others if (increase := cost(one))):
            return
        if finding:
            # A quota's charge begins anew whenever its limits change.
            lagged = account.quota.opened_at + self.comparison.settle
            self._note(account, finding, lagged if finding.cause == STALE_LIMIT else entry.at, entry)
            self.review(account, at)
        elif account.episode and harms.note_denial(account, refusal, entry):
            self.comparison.publish_all(account, account.episode)

    def review(self, account: Account, at: int) -> None:
        complete = self.certainty.complete(account, at)
        due = self.wrong_answers.review(account, at, complete, self.visibility.minor_version)
        self.comparison.due = min(self.comparison.due, due)

    def _note(self, account: Account, finding: DraftFinding, due: int, entry: Entry) -> None:
        self.wrong_answers.note(account.quota.name, WrongAnswer(finding, due, self.visibility.minor_version), entry)
