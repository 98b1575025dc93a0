"""Figures that Kubernetes counts otherwise for no known cause.

Audit logs lose writes without a trace, so the ledger suspects itself first: such a figure is incomplete until the
counts agree again, or a witness bears it out.
"""

from collections.abc import Iterable
from itertools import compress

import msgspec

from ledger.coverage.doubts import DISPUTED, LASTING, OR_CLAIMS, Doubt
from ledger.fold.state import FoldState
from ledger.judge.accounts import Account
from ledger.judge.episodes import Episode, Vector
from ledger.judge.visibility import Visibility
from ledger.judge.witnesses import is_witnessed
from ledger.quota.objects import QUOTAS
from ledger.quota.quantity import UNIT
from ledger.times import FOREVER

_REASON = "Kubernetes counts {} otherwise for no known cause, so the log may have lost a write"


class Dispute(msgspec.Struct, array_like=True, gc=False):
    """Its `weight` is the time for which the counts had differed, less that for which they had agreed, at `turned_at`.

    So it outlives the moments in which a busy quota's counts agree by chance, and passing differences never add up.
    """

    since: int
    turned_at: int
    weight: int = 0
    differs: bool = True
    lasted: bool = False
    may_be_claims: bool = False
    # The difference, if it has been the same all along.
    steady: int = 0

    @property
    def lapses(self) -> int:
        return FOREVER if self.differs else self.turned_at + self.weight

    def lasts(self, at: int) -> bool:
        return self.lasted or (self.differs and self.weight + at - self.turned_at >= LASTING)

    def turn(self, at: int) -> None:
        passed = at - self.turned_at
        self.weight = min(self.weight + passed, LASTING) if self.differs else self.weight - passed
        self.turned_at, self.differs, self.lasted = at, not self.differs, self.lasted or self.weight == LASTING


class Disputes:
    """Both are by quota and resource name. `failed` counts the failed creates that a bare count may still hold."""

    def __init__(
        self,
        state: FoldState,
        visibility: Visibility,
        open_disputes: dict[str, dict[str, Dispute]],
        failed: dict[str, dict[str, int]],
    ) -> None:
        self.state, self.visibility, self.open, self.failed = state, visibility, open_disputes, failed
        # The doubts of disputes that have ended, until the store takes them.
        self.decided: list[Doubt] = []

    def weigh(self, account: Account, at: int) -> int:
        """Look at a quota's counts as they now stand. Returns when to look again."""
        quota, names = account.quota.name, account.shape.names
        disputes = self.open.pop(quota, {})
        if disputes:
            self._drop_lapsed(quota, disputes, at)
        differences = account.difference()
        slots = self._differing(account, differences, at, disputes)
        for slot, differs in slots.items():
            if (dispute := disputes.get(names[slot])) is None:
                if differs:
                    since = min([at, *[request.at for request in account.awaited(slot)]])
                    may_be_claims, steady = self._may_be_claims(names[slot], differences[slot]), differences[slot]
                    disputes[names[slot]] = Dispute(since, since, may_be_claims=may_be_claims, steady=steady)
            elif dispute.differs != differs:
                dispute.turn(at)
        if disputes:
            self.open[quota] = disputes
            if account.episode and account.episode.findings:
                _reach_back_to_races(disputes, account.episode, names)
        again = FOREVER
        for dispute in disputes.values():
            if dispute.lasted:
                again = min(again, dispute.lapses)
        return again

    def _differing(
        self, account: Account, differences: Vector, at: int, disputes: dict[str, Dispute]
    ) -> dict[int, bool]:
        """The figures of which that can be said. A witness ends a dispute, and withdraws a steady one."""
        episode, by_hand, account.by_hand = account.episode, account.by_hand, ()
        unexplained = episode.unexplained() if episode else account.shape.zero
        slots, lasting = {}, []
        for slot, name in enumerate(account.shape.names):
            amount, difference = unexplained[slot], differences[slot]
            if not (amount or difference or name in disputes):
                continue
            dispute = disputes.get(name)
            if slot in account.bare:
                failed = self.failed.get(account.quota.name, {}).get(name, 0)
                amount = 0 if 0 <= difference <= failed * UNIT else difference
            elif not (account.sure and account.sure[slot]) and (difference or account.status is None):
                continue
            if dispute and dispute.steady != amount:
                dispute.steady = 0
            if amount:
                written = slot in by_hand and not (dispute and dispute.differs and dispute.lasts(at))
                if written or is_witnessed(self.state, name, at, with_claims=self._may_be_claims(name, difference)):
                    disputes.pop(name, None)
                    if dispute and (written or dispute.steady != difference or not difference):
                        self._end(account.quota.name, name, dispute, at)
                    if episode and slot not in account.bare and amount * difference > 0:
                        episode.borne_out[name] = amount
                    continue
            # A known miscount may happen to make up for what is in dispute.
            differs = bool(amount and (difference or dispute))
            slots[slot] = differs and not (episode and episode.borne_out.get(name) == amount)
            if dispute and dispute.lasts(at):
                lasting.append(slot)
        if lasting:
            # While a write of some kind is known to be missing, its counts only agree, or fit a cause, by chance.
            kinds = account.shape.resources
            missing = {kinds[slot] for slot in lasting if slots[slot]}
            doubtful = [slot for slot in slots if slot in lasting or differences[slot]]
            slots |= {slot: True for slot in doubtful if kinds[slot] in missing}
        return slots

    def _may_be_claims(self, name: str, difference: int) -> bool:
        return difference > 0 and self.visibility.may_count_claims(name)

    def note_failed_create(self, account: Account, resource: str) -> None:
        """A bare count has no episode to hold the cause of its difference."""
        for slot in account.bare:
            if account.shape.resources[slot] == resource and (excess := account.difference()[slot] // UNIT) > 0:
                failed, name = self.failed.setdefault(account.quota.name, {}), account.shape.names[slot]
                failed[name] = min(failed.get(name, 0) + 1, excess)

    def lasts(self, quota: str, at: int) -> bool:
        return quota in self.open and any(one.lasts(at) and one.lapses > at for one in self.open[quota].values())

    def withdraw(self, account: Account, explained: Vector) -> None:
        """A cause has been found after all, so the ledger's count was right all along."""
        disputes = self.open.get(account.quota.name, {})
        for name in compress(account.shape.names, explained):
            disputes.pop(name, None)
        if not disputes:
            self.open.pop(account.quota.name, None)

    def end(self, quota: str, at: int, *, but_for: Iterable[str] = ()) -> None:
        """A quota, or some of its limits, went."""
        disputes = self.open.get(quota, {})
        for name in disputes.keys() - set(but_for):
            self._end(quota, name, disputes.pop(name), at)
        if not disputes:
            self.open.pop(quota, None)
        self.failed.pop(quota, None)

    def drop_lapsed(self, at: int) -> None:
        for quota, disputes in list(self.open.items()):
            self._drop_lapsed(quota, disputes, at)
            if not disputes:
                del self.open[quota]

    def _drop_lapsed(self, quota: str, disputes: dict[str, Dispute], at: int) -> None:
        for name, dispute in list(disputes.items()):
            if not dispute.differs and dispute.lapses <= at:
                self._end(quota, name, disputes.pop(name), dispute.lapses)

    def _end(self, quota: str, name: str, dispute: Dispute | None, at: int) -> None:
        if dispute and dispute.differs:
            dispute.turn(at)
        if dispute and dispute.lasted:
            self.decided.append(self._doubt(quota, name, dispute, at))

    def undecided(self, accounts: Iterable[Account]) -> list[Doubt]:
        """The doubts as of now, which later entries may end or drop. A request in flight may never be logged."""
        doubts = []
        for account in accounts:
            disputes = self.open.get(quota := account.quota.name, {})
            for slot, name in enumerate(account.shape.names if disputes or account.episode else ()):
                dispute = disputes.get(name)
                if dispute and (dispute.differs or dispute.lasted):
                    doubts.append(self._doubt(quota, name, dispute, FOREVER))
                starts = [
                    request.at for request in account.awaited(slot) if not is_witnessed(self.state, name, request.at)
                ]
                if starts and account.difference()[slot] and not (dispute and dispute.differs):
                    doubts.append(self._doubt(quota, name, Dispute(min(starts), min(starts)), FOREVER))
        return doubts

    def _doubt(self, quota: str, name: str, dispute: Dispute, decided_at: int) -> Doubt:
        self.state.serial += 1
        reason = _REASON.format(name) + OR_CLAIMS * dispute.may_be_claims
        return Doubt(
            self.state.namespace, self.state.serial, QUOTAS, quota, DISPUTED + name, "", reason, dispute.since,
            FOREVER if dispute.differs else dispute.turned_at, decided_at, decided_at, 0, 0,
        )  # fmt: skip


def _reach_back_to_races(disputes: dict[str, Dispute], episode: Episode, names: tuple[str, ...]) -> None:
    """If the log lost a write, it did so when what seemed to be a race began."""
    for name, amount in zip(names, episode.unexplained(), strict=True):
        if name in disputes and (race := episode.outlasted_race(name, amount)):
            disputes[name].since = min(disputes[name].since, race.since)
