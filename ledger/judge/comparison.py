"""Keeping one quota's episode up to date, and deciding when it has lasted long enough to be a finding."""

from collections.abc import Callable, Mapping
from functools import partial
from operator import mul, sub

from ledger.fold.charges import Charge
from ledger.fold.cost_context import minor_version_of
from ledger.journal.observations import WRITE, Entry, as_object
from ledger.judge import races
from ledger.judge.accounts import Account, QuotaStatus
from ledger.judge.causes import (
    DOUBLE_CHARGE,
    FAILED_WRITE,
    RECOUNT_RACE,
    STALE_CHARGE,
    UNKNOWN,
    cause_of,
)
from ledger.judge.detectors import Bypass, WrongRecount
from ledger.judge.episodes import (
    DraftFinding,
    Episode,
    FailedRequest,
    InFlight,
    Suspect,
    Vector,
    positive,
)
from ledger.judge.last_moments import CACHE_LAG
from ledger.judge.suspects import draft_findings, lingering_suspects, suspects_of
from ledger.judge.witnesses import is_by_hand
from ledger.quota.objects import created_at
from ledger.times import BEGINNING, FOREVER, SECOND

ADMISSION = "system:apiserver"
# Published as its end, for a finding that has turned out to be none.
WITHDRAWN = BEGINNING

_LONGEST_REQUEST = 2 * SECOND
_TIMED_OUT = 504


class Comparison:
    """`sure` says which of a quota's resources can be compared now, and `publish` takes a finding's latest state.

    `weigh` has the judge look for a dispute, or a witness, and `settle_race` for a race.
    `lingering` are the pods past their deletion time.
    """

    def __init__(
        self,
        settle: int,
        lingering: Mapping[str, Charge],
        sure: Callable[[Account], tuple[bool, ...]],
        publish: Callable[[str, str, DraftFinding, int, int], None],
        weigh: Callable[[Account], None],
        settle_race: Callable[[Account, Episode], None],
    ) -> None:
        self.settle, self.sure, self.publish, self.weigh, self.settle_race = settle, sure, publish, weigh, settle_race
        self.due = FOREVER
        self.lingering = lingering
        self.failed: FailedRequest | None = None
        # By quota, what changed before its status was first seen. That status may turn out to have missed it all.
        self.unanswered: dict[str, Episode] = {}

    def used_changed(
        self,
        account: Account,
        at: int,
        delta: Vector,
        old: Charge | None,
        new: Charge | None,
        entry: Entry | None,
        bypass: Bypass | None,
    ) -> None:
        if account.status is None:
            early = self.unanswered.setdefault(account.quota.name, Episode(account.shape.zero, [], [], {}))
            for suspect in suspects_of(at, positive(delta), delta, old, new, entry):
                if suspect.cause != UNKNOWN:
                    early.accuse(suspect)
            return
        if self._agrees_plainly(account, delta) or (episode := self._episode(account, at)) is None:
            return
        delta = episode.masked(delta)
        unreported = positive(delta) if max(delta) > 0 else account.shape.zero
        if entry and any(unreported):
            # A request whose charge a recount wiped was checked all the same.
            if bypass and any(any(map(mul, unreported, one.amounts)) for one in episode.in_flight if not one.counted):
                bypass = None
            unreported = episode.match_stored(unreported, _window_start(entry))
        for suspect in suspects_of(at, unreported, delta, old, new, entry, bypass):
            if episode.suspects:
                episode.excuse_catching_up(suspect, account.shape.names, partial(_created, entry))
            episode.accuse(suspect)
        self.conclude(account, at)

    def _agrees_plainly(self, account: Account, delta: Vector) -> bool:
        """The everyday case, taken without bookkeeping: the one request in flight has stored its object."""
        episode, status = account.episode, account.status
        if episode and status and status.used == account.used and not episode.findings:
            in_flight = episode.in_flight
            if not in_flight or (len(in_flight) == 1 and in_flight[0].amounts == delta):
                account.episode = None
                return True
        return False

    def reported_changed(self, account: Account, at: int, before: QuotaStatus | None, entry: Entry) -> None:
        """Kubernetes wrote a status: admission added a request to it, or the controller or a person recounted."""
        by_admission = entry.actor == ADMISSION
        if _is_settled(account, by_admission):
            account.episode = None
            return
        if by_admission and self._admits_plainly(account, before, entry):
            return
        if (episode := self._episode(account, at)) is None:
            return
        status = account.status
        delta = episode.masked(map(sub, status.used, before.used)) if status and before else None
        if by_admission or _may_be_admissions(delta, entry):
            increase = positive(delta or episode.masked(account.difference()))
            request = InFlight(at, increase, entry.position, by_admission, delta is not None)
            self._note_admitted(account, episode, request, entry)
            if increase == delta and status and before and status.absent == before.absent:
                self.conclude(account, at)
                return
        self._take_as_recount(account, at, delta, entry)

    def _take_as_recount(self, account: Account, at: int, delta: Vector | None, entry: Entry) -> None:
        by_controller = entry.actor != ADMISSION and not is_by_hand(entry)
        kind = DOUBLE_CHARGE if delta and max(delta) > 0 else STALE_CHARGE
        cause = UNKNOWN
        if by_controller and account.status and not any(account.status.used):
            cause = cause_of(WrongRecount(account.quota, is_zero=True, minor_version=minor_version_of(entry.client)))
        if by_controller and account.episode and account.episode.findings:
            account.episode.give_up_races(at)
        self.reconcile(account, at, entry.position, kind, cause, recount=by_controller)
        if (episode := account.episode) is None or entry.actor == ADMISSION:
            return
        episode.race = None
        if by_controller and any(episode.unexplained()):
            episode.puzzled = (at, entry.version)
        if by_controller and episode.findings:
            # A miscount that this recount put right did not last, so what it did was no harm.
            standing = {episode.finding_key(suspect) for suspect in episode.suspects if suspect.at < at}
            episode.drop_unproved_harms(lambda _harm, miscount: miscount not in (*standing, *episode.findings))
            self._end_races(account, episode, at)

    def _admits_plainly(self, account: Account, before: QuotaStatus | None, entry: Entry) -> bool:
        """The everyday case, taken without bookkeeping: admission raises a count that was right."""
        if account.episode or not (status := account.status) or not before:
            return False
        if not (sure := account.sure) or False in sure or before.used != account.used or self.unanswered:
            return False
        increase = tuple(map(sub, status.used, before.used))
        if min(increase) < 0 or (self.failed and entry.received <= self.failed.ended):
            return False
        account.episode = Episode((entry.at,) * len(sure), [], [InFlight(entry.at, increase, entry.position, True)], {})
        if entry.at + self.settle < self.due:
            self.due = entry.at + self.settle
        return True

    def _note_admitted(self, account: Account, episode: Episode, request: InFlight, entry: Entry) -> None:
        if episode.suspects:
            since = _window_start(entry) if entry.type == WRITE else request.at - CACHE_LAG
            request.amounts = episode.excuse_early_objects(request, since, entry.version)
        if any(request.amounts):
            episode.in_flight.append(request)
            if self.failed and self.failed.received <= entry.received <= self.failed.ended and entry.type == WRITE:
                self._blame_failure(account, episode, request, self.failed, None)
                episode.in_flight = [request for request in episode.in_flight if any(request.amounts)]

    def request_failed(
        self, accounts: list[Account], entry: Entry, refused_by: str, cost: Callable[[Account], Vector | None]
    ) -> None:
        undated = entry.received == entry.at
        ended = entry.at + (SECOND // 10 if undated else 0)
        self.failed = failure = FailedRequest(
            entry.received, ended, entry.position, entry.resource, entry.name, refused_by
        )
        for account in accounts:
            if (episode := account.episode) is None or not episode.in_flight:
                continue
            for request in episode.in_flight:
                if request.at >= _window_start(entry):
                    if entry.code == _TIMED_OUT:
                        # The write may have gone through after all.
                        episode.blind = True
                    else:
                        self._blame_failure(
                            account, episode, request, failure, None if request.exact else cost(account)
                        )
            episode.in_flight = [request for request in episode.in_flight if any(request.amounts)]
            self.conclude(account, entry.at)

    def _blame_failure(
        self, account: Account, episode: Episode, request: InFlight, failure: FailedRequest, cost: Vector | None
    ) -> None:
        if failure.refused_by == account.quota.name:
            return
        position, resource, name = failure.position, failure.resource, failure.name
        slots = zip(
            request.amounts,
            account.shape.resources,
            request.amounts if request.exact else cost or account.shape.zero,
            strict=True,
        )
        amounts = tuple([min(amount, most) if kind == resource else 0 for amount, kind, most in slots])
        request.amounts = tuple(map(sub, request.amounts, amounts))
        if request.counted:
            evidence = [request.position, position]
            episode.accuse(Suspect(DOUBLE_CHARGE, FAILED_WRITE, request.at, amounts, evidence, [f"{resource}/{name}"]))

    def reconcile(
        self,
        account: Account,
        at: int,
        position: int,
        kind: str = STALE_CHARGE,
        cause: str = UNKNOWN,
        *,
        recount: bool = True,
    ) -> None:
        if (episode := self._episode(account, at)) is None:
            return
        lingering, overdue_pods = lingering_suspects(account, episode, self.lingering.values(), at)
        blame = Suspect(kind, cause, at, (), [position] if position else [], [])
        episode.reconcile(at, account.difference(), lingering, overdue_pods, blame, recount=recount)
        self.conclude(account, at)

    def retrust(self, account: Account, at: int) -> None:
        """What can be compared may have changed."""
        if episode := account.episode:
            trusted = tuple(
                [
                    min(since, at) if sure else FOREVER
                    for since, sure in zip(episode.trusted, self.sure(account), strict=True)
                ]
            )
            if trusted == episode.trusted:
                return
            episode.trusted = trusted
            for request in episode.in_flight:
                request.amounts = episode.masked(request.amounts)
            for suspect in episode.suspects:
                suspect.amounts = suspect.amounts if suspect.found else episode.masked(suspect.amounts)
            episode.in_flight = [request for request in episode.in_flight if any(request.amounts)]
            episode.drop_empty()
        elif account.status is None or account.status.used == account.used:
            return
        self.postpone(account, at, 0)

    def postpone(self, account: Account, at: int, position: int) -> None:
        """Account for the difference once all of this moment's effects have been taken."""
        account.unreconciled = position or account.unreconciled or 0
        self.due = min(self.due, at)

    def _episode(self, account: Account, at: int) -> Episode | None:
        if (
            account.episode is None
            and account.status is not None
            and True in (sure := account.sure or self.sure(account))
        ):
            trusted = tuple([at if one else FOREVER for one in sure]) if False in sure else (at,) * len(sure)
            account.episode = Episode(trusted, [], [], {})
        return account.episode

    def conclude(self, account: Account, at: int) -> None:
        """End the episode if the counts agree with nothing in flight. Otherwise see that it is looked at again."""
        episode = account.episode
        assert episode is not None
        if self.unanswered and (early := self.unanswered.get(account.quota.name)) and episode.adopt(early.suspects):
            del self.unanswered[account.quota.name]
        in_flight, due = episode.in_flight, at + self.settle
        if (in_flight and in_flight[-1].by_admission) or not _agrees(account, episode):
            episode.agreed_at = FOREVER
        elif in_flight or at < episode.open_until:
            episode.agreed_at = min(episode.agreed_at, at)
        elif episode.findings and episode.suspects_any((RECOUNT_RACE,)):
            # A delete has made up for the race. Unless the log lost a write, the recount will write nothing.
            episode.suspects, episode.open_until = [], at + races.NEXT_RECOUNT
            episode.agreed_at, due = min(episode.agreed_at, at), episode.open_until
        else:
            self.end(account, min(episode.agreed_at, at), at)
            return
        if in_flight and not in_flight[-1].by_admission:
            due = min(due, self._ends_by(in_flight[-1]))
        if due < self.due:
            self.due = due

    def _ends_by(self, request: InFlight) -> int:
        """An increase that is only supposed to be admission's gets no more time than two streams can lag."""
        return request.at + (max(self.settle, _LONGEST_REQUEST) if request.by_admission else _LONGEST_REQUEST)

    def end(self, account: Account, until: int, at: int) -> None:
        episode, account.episode = account.episode, None
        if episode and episode.findings:
            self.publish_all(account, episode, until, at)

    def publish_all(self, account: Account, episode: Episode, until: int = FOREVER, at: int = FOREVER) -> None:
        for key, finding in episode.findings.items():
            if episode.is_proved(key):
                self.publish(account.quota.name, key, finding, until, at)

    def review(self, account: Account, at: int) -> None:
        """Do what has fallen due for a quota, and note when the next thing will."""
        if account.unreconciled is not None:
            position, account.unreconciled = account.unreconciled, None
            self.reconcile(account, at, position)
        if (episode := account.episode) and (overdue := [f for f in episode.in_flight if self._ends_by(f) <= at]):
            for request in overdue:
                episode.blind |= request.by_admission and request.exact
                if request.counted:
                    kind = DOUBLE_CHARGE if request.exact else STALE_CHARGE
                    episode.accuse(Suspect(kind, UNKNOWN, request.at, request.amounts, [request.position], []))
            self.weigh(account)  # While those requests still say since when.
            episode.in_flight = [request for request in episode.in_flight if self._ends_by(request) > at]
            self.reconcile(account, at, 0, recount=False)
        if (episode := account.episode) and episode.findings:
            self._review_races(account, episode, at)
        self.weigh(account)
        if (episode := account.episode) is None:
            return
        self.due = min([self.due, *map(self._ends_by, episode.in_flight)])
        may_be_races = (one for one in episode.suspects if one.cause in races.MAY_BE_RACES and not one.found)
        if episode.race and any(episode.matures_at(suspect, self.settle) <= at for suspect in may_be_races):
            self.settle_race(account, episode)
            self.due = min(self.due, races.over_by(episode))
        matured = []
        for suspect in episode.suspects:
            if not suspect.found:
                if (matures := episode.matures_at(suspect, self.settle)) <= at:
                    matured.append((matures - self.settle, suspect))
                else:
                    self.due = min(self.due, matures)
        difference = episode.masked(account.difference())
        # Amounts of no known cause may make up for each other.
        matured = [pair for pair in matured if pair[1].cause != UNKNOWN or any(map(mul, pair[1].amounts, difference))]
        if matured and any(difference):
            self._end_if_unfounded(account, episode, min(since for since, _ in matured), at)
            draft_findings(account, episode, [self._instead_of_races(account, *pair, at) for pair in matured])
            self.weigh(account)
            self.publish_all(account, episode)

    def _review_races(self, account: Account, episode: Episode, at: int) -> None:
        if races.over_by(episode) <= at:
            episode.give_up_races(at)
        # These will never be findings, but they cast doubt on a race all the same.
        for suspect in [one for one in episode.suspects if one.cause == UNKNOWN and episode.blind]:
            if suspect.at + self.settle <= at:
                self._instead_of_races(account, suspect.at, suspect, at)
            else:
                self.due = min(self.due, suspect.at + self.settle)
        if 0 < episode.open_until <= at:
            self._end_races(account, episode, at)
        self.due = min(self.due, races.over_by(episode), episode.open_until or FOREVER)

    def _end_races(self, account: Account, episode: Episode, at: int) -> None:
        """The controller has counted again. The episode may go on for other causes, and meet another race."""
        made_up_at = episode.open_until and episode.open_until - races.NEXT_RECOUNT
        for key, finding in races.put_right(account, episode).items():
            self.publish(account.quota.name, key, finding, made_up_at or at, at)
        if made_up_at:
            episode.open_until = 0
            self.conclude(account, at)

    def _instead_of_races(self, account: Account, since: int, suspect: Suspect, at: int) -> tuple[int, Suspect]:
        """A suspect that has lasted, and since when, once it has taken the place of any race that it disproves."""
        assert account.episode is not None
        taken = races.take_back(account, account.episode, suspect) if suspect.cause == UNKNOWN else {}
        for key, finding in taken.items():
            self.publish(account.quota.name, key, finding, WITHDRAWN, at)
        return min([since, *(finding.since for finding in taken.values())]), suspect

    def _end_if_unfounded(self, account: Account, episode: Episode, until: int, at: int) -> None:
        """An unconfirmed finding whose own figures agree again must not be confirmed by another difference."""
        if (finding := episode.findings.get(UNKNOWN)) and not finding.confirmed:
            amounts = zip(account.shape.names, episode.unexplained(), episode.trusted, strict=True)
            lasting = (
                finding.has_share_in(n, by) or since == FOREVER for n, by, since in amounts if n in finding.amounts
            )
            if not any(lasting):
                self.publish(account.quota.name, UNKNOWN, finding, max(until, finding.since + self.settle), at)
                episode.findings = {key: one for key, one in episode.findings.items() if one.cause != UNKNOWN}


def _is_settled(account: Account, by_admission: bool) -> bool:
    """Whether the counts agree, and no finding or request needs the episode to be ended with care."""
    status, episode = account.status, account.episode
    if status is None or status.used != account.used:
        return False
    return not (episode and (episode.findings or episode.in_flight or by_admission))


def _may_be_admissions(delta: Vector | None, entry: Entry) -> bool:
    """A watch doesn't say who wrote, so there any plain increase may be admission's."""
    return bool(delta and not entry.actor and entry.operation and min(delta) >= 0)


def _agrees(account: Account, episode: Episode) -> bool:
    if account.status is None or account.status.used == account.used:
        return True
    if FOREVER not in episode.trusted:
        return False
    # A finding isn't over just because a gap hides it.
    found = {name for finding in episode.findings.values() for name in finding.amounts}
    slots = zip(account.shape.names, account.difference(), episode.trusted, strict=True)
    return not any(amount and (since < FOREVER or name in found) for name, amount, since in slots)


def _created(entry: Entry | None) -> int:
    return created_at(as_object(entry.metadata, "", "")) if entry else BEGINNING


def _window_start(entry: Entry) -> int:
    """When a request began. Some sources give only one time for it."""
    return entry.received if 0 < entry.received < entry.at else entry.at - SECOND
