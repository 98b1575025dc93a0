"""Which of a quota's figures are known well enough to hold against Kubernetes."""

from operator import and_

from ledger.coverage.completeness import Completeness
from ledger.judge.accounts import Account
from ledger.judge.visibility import Visibility


class Certainty:
    """The answers are kept on each account, until the judge clears them."""

    def __init__(self, completeness: Completeness, visibility: Visibility) -> None:
        self.completeness, self.visibility = completeness, visibility

    def complete(self, account: Account, at: int) -> tuple[bool, ...]:
        """By the entries alone, so that a dispute doesn't hide its own finding."""
        if account.complete is None:
            check, shape = self.completeness, account.shape
            stands = not check.of_quota(account.quota, at)
            account.complete = tuple(
                [stands and not check.of_entries(name, shape.predicate, at) for name in shape.names]
            )
        return account.complete

    def sure(self, account: Account, at: int) -> tuple[bool, ...]:
        """Complete, and with a count by Kubernetes whose every change the log shows."""
        if account.sure is None:
            known = self.visibility.show_status and self.completeness.knows_reported(account.quota)
            status = account.status if known else None
            shown = [
                complete and status is not None and slot not in status.absent
                for slot, complete in enumerate(self.complete(account, at))
            ]
            account.sure = tuple(map(and_, shown, map(self.visibility.suffice_for, account.shape.resources)))
            account.bare = tuple([slot for slot, sure in enumerate(account.sure) if shown[slot] and not sure])
        return account.sure

    def proves(self, account: Account, at: int, slot: int) -> bool:
        """Whether a count is known well enough to call an answer wrong. A new quota has no status to compare."""
        if account.status is not None:
            return self.sure(account, at)[slot]
        return self.complete(account, at)[slot] and self.visibility.suffice_for(account.shape.resources[slot])
