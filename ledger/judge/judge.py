"""Judging a namespace: the fold's effects in time order, up to the horizon, into findings."""

from bisect import bisect_right
from collections.abc import Iterable
from functools import partial
from operator import add, attrgetter
from typing import NamedTuple

import msgspec

from ledger.coverage.completeness import Completeness
from ledger.coverage.doubts import ALL_KINDS, Concern, Doubt
from ledger.coverage.periods import period_around
from ledger.fold.charges import Charge, HoldingKey
from ledger.fold.cost_context import minor_version_of
from ledger.fold.effects import (
    ClocksDiffer,
    DoubtChanged,
    Effect,
    PodResized,
    Recharged,
    RequestFailed,
    StatusConflict,
    StatusSeen,
)
from ledger.fold.state import FoldState
from ledger.journal.observations import WRITE, Entry
from ledger.judge import bypasses, harms, races
from ledger.judge.accounts import Account, QuotaStatus, count_changes
from ledger.judge.admissions import Admissions
from ledger.judge.breaches import breach_after
from ledger.judge.causes import OVER_ADMISSION, UNKNOWN
from ledger.judge.certainty import Certainty
from ledger.judge.comparison import ADMISSION, Comparison
from ledger.judge.detectors import Bypass
from ledger.judge.disputes import Disputes
from ledger.judge.episodes import DraftFinding, Episode, Vector
from ledger.judge.held import Held
from ledger.judge.last_moments import Interval, RecentWrite, began
from ledger.judge.marks import Inspector, Mark
from ledger.judge.witnesses import is_by_hand, is_witnessed
from ledger.judge.wrong_answers import WrongAnswers
from ledger.quota.costs import costs_by_content
from ledger.quota.objects import QUOTAS
from ledger.times import BEGINNING, FOREVER

# A late entry costs at most judging this many effects again that it doesn't change.
_EFFECTS_BETWEEN_MARKS = 500
_SERVER_ERROR = 500

_TIME = attrgetter("at")


class Published(NamedTuple):
    """A finding's latest state, for the store. `key` tells it from the others that began with it."""

    quota: str
    key: str
    finding: DraftFinding
    until: int
    closed_at: int


class Judge:
    """Takes one namespace's effects, and keeps an `Account` for each quota in it."""

    def __init__(self, state: FoldState, settle: int, mark: Mark, doubts: Iterable[Doubt] = ()) -> None:
        """Start where the fold stands, which is the mark's moment."""
        self.state, self.time = state, state.time
        self.completeness = Completeness(state.coverage, state.namespace, state.anchors, doubts)
        self.held, self.certainty = Held(), Certainty(self.completeness, mark.visibility)
        self.comparison = Comparison(
            settle, self.held.lingering, self._sure, self._publish_of_episode, self._weigh, self._settle_race
        )
        self.moments, self.wrong_answers = mark.moments, WrongAnswers(mark.wrong_answers, self._publish)
        self.admissions = Admissions(self.comparison, self.certainty, self.moments, self.wrong_answers)
        self.disputes = Disputes(state, mark.visibility, mark.disputes, mark.failed_creates)
        self.breaches, self.visibility, self.comparison.failed = mark.breaches, mark.visibility, mark.failed
        self.comparison.unanswered, self.comparison.due, self.outrun = mark.unanswered, mark.due, mark.outrun
        self.accounts: dict[str, Account] = {}
        self._effects: list[Effect] = []
        self._unmarked = 0
        self.marks: dict[int, str] = {}
        self.marked_at = self.reviewed_at = self.time
        # Whether the store may hold disputes that were undecided, and have to be written afresh.
        self.left_undecided = self.time > BEGINNING
        self.findings: dict[tuple[str, str, int], Published] = {}
        for charge in state.charges.values():
            self.held.hold(charge, self.time)
        for key, charge in state.charges.items():
            if charge.resource == QUOTAS and charge.terms.spec and (version := state.version(key)):
                account = self.accounts[charge.name] = Account(charge, self.held.alike.items())
                account.status = account.shape.status(version.status)
                account.episode = mark.episodes.get(charge.name)
                if charge.name in mark.repriced:
                    self.comparison.postpone(account, self.time, charge.opened_by)
        self._note_shapes()

    def _note_shapes(self) -> None:
        self._shapes = tuple([account.shape for account in self.accounts.values()])

    @property
    def due(self) -> int:
        """The next moment at which something is to be judged, even if no entry comes."""
        review = self.comparison.due if self._has_anything_to_review() else FOREVER
        return min(review, self.held.next_expiry, self._effects[0].at if self._effects else FOREVER)

    @property
    def pending_at(self) -> int:
        """A source that comes to vouch for this moment, or an earlier one, may change what was concluded."""
        unsettled = (
            self.disputes.open
            or self.wrong_answers.open
            or any(a.episode or any(a.difference()) for a in self.accounts.values())
        )
        return FOREVER if unsettled else max(self.state.time, self.reviewed_at)

    def republish(self) -> None:
        """The findings that are open now, after winding back has removed their rows."""
        for account in self.accounts.values():
            if account.episode:
                self.comparison.publish_all(account, account.episode)
        self.wrong_answers.republish()
        for uid, breach in self.breaches.items():
            self._publish("", uid, breach, FOREVER, FOREVER)

    def run(self, horizon: int, inspector: Inspector | None = None) -> None:
        """Judge up to the horizon, and leave a mark there."""
        state, started = self.state, self.time
        if self.completeness.coverage is not state.coverage:
            self.completeness.coverage = state.coverage
            for account in self.accounts.values():
                # A live source may have caught up.
                if account.complete and False in account.complete:
                    account.complete = account.sure = None
        effects, taken = sorted(self._effects + state.effects, key=_TIME), 0
        self._edge = state.coverage.next_edge(state.namespace, self.time)
        inspections = inspector.moments(state.namespace, self.time, horizon) if inspector else []
        for stop in inspections:
            taken = self._take_until(stop, effects, taken)
            assert inspector is not None
            inspector.inspect(state.namespace, stop, self._as_mark(stop))
        taken = self._take_until(horizon, effects, taken)
        state.effects, self._effects = [], effects[taken:]
        self.time = max(self.time, min(state.time, horizon))
        if self.time > started:
            self.mark(self.time)
        state.forget_until(self.time)

    def _take_until(self, stop: int, effects: list[Effect], taken: int) -> int:
        """Returns how many of the effects have then been taken."""
        comparison, ready = self.comparison, bisect_right(effects, stop, key=_TIME)
        for effect in effects[taken:ready]:
            if (at := effect.at) > self.time:
                if comparison.due < at or self._edge <= at or self.held.next_expiry <= at:
                    self._pass_time(at - 1, at)
                if self._unmarked > _EFFECTS_BETWEEN_MARKS and self.time < at:
                    self.mark(at - 1)
                self.time = at
            self._unmarked += 1
            if isinstance(effect, StatusSeen):
                self._take_status(effect.quota, effect.status, effect.entry)
            elif isinstance(effect, Recharged):
                self._take_charges(effect.old, effect.new, effect.entry)
            elif isinstance(effect, RequestFailed):
                self._take_failure(effect)
            elif isinstance(effect, StatusConflict):
                if effect.entry.actor == ADMISSION:
                    self.moments.conflicts[effect.entry.name] = Interval.of(effect.entry)
            elif isinstance(effect, ClocksDiffer):
                self.moments.note_other_clock(at)
            elif isinstance(effect, PodResized):
                self._check_resize(effect.uid, effect.spec, effect.entry)
            elif isinstance(effect, DoubtChanged):
                self._take_doubt(effect.concern, effect.by)
            else:
                self._take_listing(effect.resources)
        self._pass_time(stop, stop)
        return ready

    def _pass_time(self, reviews_until: int, changes_until: int) -> None:
        """What time alone changes comes before a moment's entries, and its reviews come after them."""
        comparison = self.comparison
        while True:
            change = min(self._edge, self.held.next_expiry)
            if change <= changes_until and change <= comparison.due:
                self.time = max(self.time, change)
                if change == self._edge:
                    self._edge = self.state.coverage.next_edge(self.state.namespace, change)
                    self._recheck()
                elif (charge := self.held.pop_expiry()) is not None:
                    self._expire(charge)
            elif comparison.due > reviews_until:
                return
            elif reviews_until == changes_until < change and not self._has_anything_to_review():
                # It stays due, as it would in a replay, in case entries from before it are yet to come.
                return
            else:
                at, comparison.due = max(comparison.due, self.time), FOREVER
                for account in self.accounts.values():
                    if self._is_under_review(account):
                        self.time = self.reviewed_at = at
                        comparison.review(account, at)
                    if account.quota.name in self.wrong_answers.open:
                        self.time = self.reviewed_at = at
                        self.admissions.review(account, self.time)
                comparison.due = max(comparison.due, at + 1)

    def mark(self, at: int) -> None:
        """For a moment up to which all has been judged, unless later entries have a say in that."""
        if at > self.marked_at and self.state.undecided_since(at) == FOREVER:
            self.marks[at] = msgspec.json.encode(self._as_mark(at)).decode()
            self.marked_at = at
        self._unmarked = 0

    def _as_mark(self, at: int) -> Mark:
        comparison, disputes = self.comparison, self.disputes
        disputes.drop_lapsed(at)
        self.moments.forget(at)
        episodes = {name: account.episode for name, account in self.accounts.items() if account.episode}
        return Mark(
            episodes, self.breaches, self.visibility, comparison.failed, comparison.unanswered, disputes.open,
            disputes.failed, self.outrun, self.moments, self.wrong_answers.open, due=comparison.due,
        )  # fmt: skip

    def _take_status(self, name: str, status_text: str, entry: Entry) -> None:
        if (account := self.accounts.get(name)) is None:
            return
        before, status = account.status, account.shape.status(status_text)
        account.status = status
        self.outrun.discard(name)
        visibility = self.visibility
        visibility.minor_version = minor_version_of(entry.client) or visibility.minor_version
        in_question = before is None or visibility.recounts_hidden or not visibility.admission_seen
        if in_question and visibility.weigh_status(account.quota, entry, is_first=before is None):
            self._recheck()
        # Admission only adds to the count that it finds. Any later status may come of a recount.
        if self.comparison.unanswered and (before or entry.actor != ADMISSION):
            self.comparison.unanswered.pop(name, None)
        if before is None or status is None or before.absent != status.absent:
            account.sure = None
            if account.episode:
                self.comparison.retrust(account, self.time)
        if before is None and status and self.moments.uncounted.pop(name, None) and entry.actor != ADMISSION:
            self.moments.first_counts[name] = Interval.of(entry)
        if entry.actor != ADMISSION:
            self._note_recount(account, before, entry)
        if account.unreconciled is None and entry.operation:
            self.comparison.reported_changed(account, self.time, before, entry)
            if account.episode and account.episode.suspects and entry.actor != ADMISSION:
                self._note_race(account)
            self._weigh(account)
        else:
            self.comparison.postpone(account, self.time, entry.position)
        if name in self.wrong_answers.open:
            self.admissions.review(account, self.time)

    def _note_recount(self, account: Account, before: QuotaStatus | None, entry: Entry) -> None:
        name, status, moments = account.quota.name, account.status, self.moments
        if status and before and status.hard != before.hard and _is_tighter(status, before):
            moments.tightenings[name] = Interval.of(entry)
        if status and is_by_hand(entry):
            counts = enumerate(status.used)
            account.by_hand = tuple([slot for slot, used in counts if before is None or before.used[slot] != used])
            moments.recounts.pop(name, None)
        elif entry.actor:
            self.disputes.failed.pop(name, None)
            moments.recounts[name] = Interval(entry.received or entry.at, entry.at, entry.version, entry.position)

    def _note_race(self, account: Account, write: Entry | None = None) -> None:
        # A difference that has lasted through earlier recounts is no race.
        if not self.disputes.lasts(account.quota.name, self.time):
            races.note_race(account, self.moments, self.time, write)

    def _settle_race(self, account: Account, episode: Episode) -> None:
        self.disputes.withdraw(
            account, races.settle_race(account, episode, one_clock=self.moments.has_one_clock(self.time))
        )

    def _weigh(self, account: Account) -> None:
        """Unless the difference has yet to be accounted for, after which its review does this."""
        episode, status = account.episode, account.status
        if account.unreconciled is not None or status is None:
            return
        if account.sure is None:
            self._sure(account)
        if (
            account.quota.name in self.disputes.open
            or (episode and episode.suspects and episode.suspects_any((UNKNOWN,)))
            or (account.bare and status.used != account.used and account.differs_in(account.bare))
        ):
            self.comparison.due = min(self.comparison.due, self.disputes.weigh(account, self.time))
            stale = account.quota.name in self.outrun and not is_witnessed(self.state, QUOTAS, self.time)
            if episode and episode.findings and not stale and episode.confirm(account.shape.names):
                self.comparison.publish_all(account, episode)
        account.by_hand = ()

    def _has_anything_to_review(self) -> bool:
        return bool(self.wrong_answers.open) or any(map(self._is_under_review, self.accounts.values()))

    def _is_under_review(self, account: Account) -> bool:
        if account.episode or account.unreconciled is not None:
            return True
        disputes = self.disputes.open.get(account.quota.name)
        return disputes is not None and any(dispute.lasted for dispute in disputes.values())

    def _take_charges(self, old: Charge | None, new: Charge | None, entry: Entry | None) -> None:
        at, charge = self.time, new or old
        assert charge is not None
        if not costs_by_content(charge.resource):
            filled_in = new is not None and new.since < new.opened_at
            if (
                self.visibility.weigh_write(charge.resource, entry)
                if entry
                else filled_in and self.visibility.weigh_backfill(charge.resource)
            ):
                self._recheck()
        before, after = self.held.release(old, at) if old else None, self.held.hold(new, at) if new else None
        if before != after:
            if entry and entry.type == WRITE:
                self.moments.note_write(RecentWrite(began(entry), entry.at, entry.position, charge.name, before, after))
            self._recount(before, after, old, new, entry, inferred=entry is None)
        if charge.resource == QUOTAS:
            self._change_quota(old, new, entry)
            self._note_shapes()
        elif new is None and charge.uid in self.breaches:
            self._publish("", charge.uid, self.breaches.pop(charge.uid), at, at)

    def _expire(self, charge: Charge) -> None:
        before, after = self.held.release(charge, charge.terms.expires - 1), self.held.hold(charge, self.time)
        self._recount(before, after, charge, charge, None, inferred=False)

    def _recount(
        self,
        before: HoldingKey | None,
        after: HoldingKey | None,
        old: Charge | None,
        new: Charge | None,
        entry: Entry | None,
        *,
        inferred: bool,
    ) -> None:
        comparison, accounts, moments = self.comparison, list(self.accounts.values()), self.moments
        changes = count_changes(self._shapes, before, after)
        request = entry if after and entry and entry.subresource != "status" else None
        conflict = 0
        if request and moments.conflicts:
            increases = ((accounts[number], delta) for number, delta in changes)
            conflict = bypasses.erasing_conflict(moments, request, self.time, increases)
        for number, delta in changes:
            account, bypass = accounts[number], None
            counted, account.used = account.used, tuple(map(add, account.used, delta))
            if request and (conflict or moments.uncounted or moments.first_counts):
                bypass = self._bypass(account, request, conflict)
            if (
                not self.visibility.admission_seen
                and not (bypass and bypass.unchecked)
                and _was_charged(account, delta, entry)
                and self.visibility.weigh_charged_create()
            ):
                self._recheck()
            if inferred:
                self.outrun.add(account.quota.name)
            if inferred or account.unreconciled is not None:
                comparison.postpone(account, self.time, new.opened_by if new else old.closed_by if old else 0)
                continue
            comparison.used_changed(account, self.time, delta, old, new, entry, bypass)
            if entry and account.episode and account.episode.suspects:
                self._note_race(account, entry)
            self._weigh(account)
            if request and account.may_be_over() and (over := harms.exceeded(account, delta, counted)):
                self.admissions.take_excess(account, self.time, delta, over, request, bypass)
            if account.quota.name in self.wrong_answers.open:
                self.admissions.review(account, self.time)

    def _bypass(self, account: Account, request: Entry, conflict: int) -> Bypass | None:
        name, seen = account.quota.name, self.visibility.admission_seen
        unchecked = bypasses.is_unchecked(self.moments, name, request, self.time, admission_seen=seen)
        return Bypass(unchecked, conflict) if unchecked or conflict else None

    def _change_quota(self, old: Charge | None, new: Charge | None, entry: Entry | None) -> None:
        previous = self.accounts.pop(old.name, None) if old else None
        self.comparison.unanswered.pop(old.name if old else "", None)
        account = Account(new, self.held.alike.items()) if new and new.terms.spec else None
        if previous and account and previous.quota.uid == account.quota.uid:
            account.episode = _carried_over(previous, account)
            self.disputes.end(account.quota.name, self.time, but_for=account.shape.names)
        elif previous:
            self.disputes.end(previous.quota.name, self.time)
            self.comparison.end(previous, self.time, self.time)
            self.wrong_answers.end(previous.quota.name, self.time)
        if previous and not (account and account.status is None and previous.quota.uid == account.quota.uid):
            self.moments.uncounted.pop(previous.quota.name, None)
        if account:
            self.accounts[account.quota.name] = account
            if entry and entry.operation == "create" and account.status is None:
                self.moments.uncounted[account.quota.name] = Interval.of(entry)
            self.admissions.review(account, self.time)
            self.comparison.retrust(account, self.time)
            if account.status or account.episode:
                self.comparison.postpone(account, self.time, account.quota.opened_by)

    def _take_doubt(self, concern: Concern, by: int) -> None:
        concerns = self.completeness.concerns
        concerns[concern] += by
        if concerns[concern] == 0:
            del concerns[concern]
        if concern not in concerns or concerns[concern] == by:
            self._recheck()

    def _take_listing(self, resources: tuple[str, ...]) -> None:
        if QUOTAS in resources:
            self.outrun.clear()
        for resource in resources:
            if resource != ALL_KINDS and not costs_by_content(resource):
                self.visibility.weigh_listing(resource)
        self._recheck()
        for account in self.accounts.values():
            self._weigh(account)

    def _take_failure(self, failed: RequestFailed) -> None:
        refusal, entry = failed.refusal, failed.entry
        refused_by = (refusal and refusal.quota) or ""
        if refusal and (named := self.accounts.get(refused_by)) and not named.may_have_given(refusal):
            refused_by, failed = "", RequestFailed(failed.at, None, entry)
        cost = partial(self._cost_of_request, entry)
        accounts = list(self.accounts.values())
        # A server that fails, as when etcd times out, may have stored the object. Only a watch shows that it didn't.
        watched = period_around(self.state.stretches(entry.resource).watched, entry.at)
        if entry.type == WRITE and entry.operation != "delete" and (entry.code < _SERVER_ERROR or watched or refusal):
            self.comparison.request_failed(accounts, entry, refused_by, cost)
            for one in accounts:
                if entry.operation == "create":
                    self.disputes.note_failed_create(one, entry.resource)
                self._weigh(one)
        self.admissions.take_refusal(self.accounts, self.time, failed, cost)

    def _cost_of_request(self, entry: Entry, account: Account) -> Vector | None:
        if entry.operation != "create" or not entry.spec:
            return None
        terms = self.state.terms_for(entry.resource, True, entry.metadata, entry.spec, "")
        return account.shape.vector(HoldingKey(entry.resource, terms.scopes, terms.cost)) if terms else None

    def _check_resize(self, uid: str, spec: str, entry: Entry) -> None:
        known = [
            one for _, one in sorted(self.held.limit_ranges.items()) if not self.completeness.of_quota(one, self.time)
        ]
        if breach := breach_after(self.breaches.get(uid), known, spec, entry):
            self.breaches[uid] = breach
            self._publish("", uid, breach, FOREVER, FOREVER)
        elif uid in self.breaches:
            self._publish("", uid, self.breaches.pop(uid), self.time, self.time)

    def _recheck(self) -> None:
        for account in self.accounts.values():
            account.complete = account.sure = None
            self.comparison.retrust(account, self.time)
        if self.wrong_answers.open:
            self.comparison.due = min(self.comparison.due, self.time)

    def complete(self, account: Account) -> tuple[bool, ...]:
        return self.certainty.complete(account, self.time)

    def _sure(self, account: Account) -> tuple[bool, ...]:
        return account.sure if account.sure is not None else self.certainty.sure(account, self.time)

    def _publish_of_episode(self, quota: str, key: str, finding: DraftFinding, until: int, at: int) -> None:
        if finding.kind == OVER_ADMISSION:
            self.wrong_answers.yield_to(quota, finding)
        self._publish(quota, key, finding, until, at)

    def _publish(self, quota: str, key: str, finding: DraftFinding, until: int, at: int) -> None:
        self.findings[quota, key, finding.since] = Published(quota, key, finding, until, at)


def _was_charged(account: Account, increase: Vector, entry: Entry | None) -> bool:
    """Whether admission must have reported this change."""
    if entry is None or entry.type != WRITE or entry.operation != "create" or account.status is None:
        return False
    return any(amount > 0 and slot not in account.status.absent for slot, amount in enumerate(increase))


def _is_tighter(status: QuotaStatus, before: QuotaStatus) -> bool:
    return any(
        now is not None and (was is None or now < was) for now, was in zip(status.hard, before.hard, strict=True)
    )


def _carried_over(previous: Account, account: Account) -> Episode | None:
    """A quota's episode, once its spec names other resources."""
    if (episode := previous.episode) is None:
        return None

    def moved(vector: Vector, missing: int) -> Vector:
        by_name = dict(zip(previous.shape.names, vector, strict=True))
        return tuple(by_name.get(name, missing) for name in account.shape.names)

    episode.trusted = moved(episode.trusted, FOREVER)
    for suspect in episode.suspects:
        suspect.amounts = moved(suspect.amounts, 0)
    for request in episode.in_flight:
        request.amounts = moved(request.amounts, 0)
    return episode
