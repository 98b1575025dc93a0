"""An episode of disagreement between a quota's two counts, and what accounts for it.

Amounts are vectors of nano-units, in the order of the quota's resource names. While an episode lasts, `reported`
less `used` equals the sum of its suspects and its requests in flight, on each resource that can be trusted.
"""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from operator import add, attrgetter, mul, neg, sub
from typing import NamedTuple, TypeVar

import msgspec

from ledger.judge.causes import (
    DOUBLE_CHARGE,
    DOUBLE_GRACE,
    FAILED_WRITE,
    MISSED_CHARGE,
    OVER_ADMISSION,
    PRIORITY_SCOPE,
    RECOUNT_RACE,
    STALE_CHARGE,
    UNKNOWN,
)
from ledger.judge.last_moments import CACHE_LAG, Race
from ledger.times import BEGINNING, FOREVER

Vector = tuple[int, ...]
_T = TypeVar("_T")

MOST_EVIDENCE = 100
_MOST_SUSPECTS = 64
_AMOUNTS = attrgetter("amounts")


class Suspect(msgspec.Struct, array_like=True, gc=False):
    """One reason to expect a difference: all its amounts are too high in Kubernetes' count, or all too low."""

    kind: str
    cause: str
    at: int
    amounts: Vector
    evidence: list[int]
    subjects: list[str]
    uid: str = ""
    found: bool = False
    # The resourceVersion that the change left, if it is known.
    version: int = 0


class InFlight(msgspec.Struct, array_like=True, gc=False):
    """An increase that admission reported, for a request that hasn't ended yet.

    It is `counted` until a recount overwrites it, and not `exact` if the count before it was never seen.
    """

    at: int
    amounts: Vector
    position: int
    by_admission: bool
    exact: bool = True
    counted: bool = True


class FailedRequest(NamedTuple):
    """The last request that failed, whose increase admission may be yet to report."""

    received: int
    ended: int
    position: int
    resource: str
    name: str
    # The quota that refused it, and so did not charge it.
    refused_by: str = ""


class DraftFinding(msgspec.Struct, array_like=True, gc=False):
    """A finding in the making. `amounts` holds, for each resource, nano-units under names such as `used`."""

    kind: str
    cause: str
    since: int
    count: int
    amounts: dict[str, dict[str, int]]
    evidence: list[int]
    subjects: list[str]
    reasons: list[str] = []
    confirmed: bool = True

    def has_share_in(self, name: str, amount: int) -> bool:
        """Whether a miscount is about this resource, and errs in this direction."""
        return name in self.amounts and amount * self.amounts[name]["difference"] > 0

    def cite(self, evidence: Iterable[int], subjects: Iterable[str]) -> None:
        self.evidence = _joined(self.evidence, evidence)
        self.subjects = _joined(self.subjects, subjects)


class Episode(msgspec.Struct, array_like=True, gc=False):
    """`trusted` holds, for each resource, since when both counts have been sure enough to compare, or FOREVER."""

    trusted: Vector
    suspects: list[Suspect]
    in_flight: list[InFlight]
    findings: dict[str, DraftFinding]
    agreed_at: int = FOREVER
    # A request is missing from the log, or its result is unknown, so an unexplained difference proves nothing.
    blind: bool = False
    # By resource name, the unexplained amount that a witness has shown to be Kubernetes' own.
    borne_out: dict[str, int] = {}
    # The time and the version of the last recount that left something unexplained.
    puzzled: tuple[int, int] | None = None
    race: Race | None = None
    # Until then it stays open though the counts agree, for the recount that may show that they do so by chance.
    open_until: int = 0

    def unexplained(self) -> Vector:
        return self.total([suspect for suspect in self.suspects if suspect.cause == UNKNOWN])

    def suspects_any(self, causes: tuple[str, ...]) -> bool:
        for suspect in self.suspects:  # noqa: SIM110 (a loop is faster)
            if suspect.cause in causes:
                return True
        return False

    def give_up_races(self, at: int) -> None:
        """A race explains nothing once the controller has counted again."""
        for suspect in self.suspects:
            if suspect.cause == RECOUNT_RACE:
                suspect.cause, suspect.at, suspect.found = UNKNOWN, at, False

    def outlasted_race(self, name: str, unexplained: int) -> DraftFinding | None:
        """The finding of a race that should be over, if what nothing explains errs in the same way."""
        finding = self.findings.get(miscount_key(kind_of(RECOUNT_RACE, unexplained > 0), RECOUNT_RACE))
        is_over = not self.suspects_any((RECOUNT_RACE,))
        return finding if finding and finding.has_share_in(name, unexplained) and is_over else None

    def unwitnessed(self, names: Iterable[str]) -> Vector:
        """What is unexplained, where the fault may be the ledger's."""
        if not self.borne_out:
            return self.unexplained()
        pairs = zip(names, self.unexplained(), strict=True)
        return tuple([0 if self.borne_out.get(name) == amount else amount for name, amount in pairs])

    def confirm(self, names: tuple[str, ...]) -> bool:
        """Confirm the finding of unknown cause, if a witness has borne all of it out. Returns whether that is news."""
        finding = self.findings.get(UNKNOWN)
        if finding is None or finding.confirmed:
            return False
        amounts = zip(names, self.unexplained(), self.unwitnessed(names), strict=True)
        doubtful = {name: unwitnessed for name, amount, unwitnessed in amounts if finding.has_share_in(name, amount)}
        if doubtful and not any(doubtful.values()):
            finding.confirmed, finding.amounts = True, {name: finding.amounts[name] for name in doubtful}
        return finding.confirmed

    def excuse_catching_up(self, suspect: Suspect, names: Iterable[str], created: Callable[[], int]) -> None:
        """A change that Kubernetes' count had already shown, by another clock or after a lost write, is no fault.

        No count can have shown it long before its object was `created`.
        """
        if not (unknown := [other for other in self.suspects if other.cause == UNKNOWN]):
            return
        at, version = self.puzzled or (BEGINNING, 0)
        if (
            suspect.at - at <= CACHE_LAG
            and suspect.version <= version
            and any(map(mul, self.total(unknown), suspect.amounts))
        ):
            suspect.cause = UNKNOWN
        recent = [other for other in unknown if not other.found and suspect.at - other.at <= CACHE_LAG]
        may_be_older = len(recent) == len(unknown) or created() <= max(other.at for other in unknown) + CACHE_LAG
        older = unknown if may_be_older and suspect.cause != DOUBLE_GRACE else []
        for shown, others in ((self.total(recent), recent), (self.unwitnessed(names), older)):
            if others and not any(_cancelled(shown, suspect.amounts)[1]):
                for other in others:
                    other.amounts, suspect.amounts = _cancelled(other.amounts, suspect.amounts)
        self.drop_empty()

    def masked(self, amounts: Iterable[int]) -> Vector:
        if FOREVER not in self.trusted:
            return tuple(amounts)
        return tuple([amount if since < FOREVER else 0 for amount, since in zip(amounts, self.trusted, strict=True)])

    def accuse(self, suspect: Suspect) -> None:
        if self.suspects:
            self._cancel_out(suspect)
        if not any(suspect.amounts):
            return
        if len(self.suspects) >= _MOST_SUSPECTS and suspect.cause != DOUBLE_GRACE:
            for other in reversed(self.suspects):
                if (other.kind, other.cause) == (suspect.kind, suspect.cause):
                    other.amounts, other.uid = tuple(map(add, other.amounts, suspect.amounts)), ""
                    other.evidence = _joined(other.evidence, suspect.evidence)
                    other.subjects = _joined(other.subjects, suspect.subjects)
                    other.found = False
                    return
        self.suspects.append(suspect)

    def _cancel_out(self, suspect: Suspect) -> None:
        if suspect.uid:
            # The delete of an object that Kubernetes never charged for puts that right, and the other way round.
            for other in self.suspects:
                if other.uid == suspect.uid and (other.kind == MISSED_CHARGE) != (suspect.kind == MISSED_CHARGE):
                    other.amounts, suspect.amounts = _cancelled(other.amounts, suspect.amounts)
                    self.drop_empty()
        # A count that is already zero stays so, and the controller then writes nothing.
        for other in [other for other in self.suspects if other.cause == PRIORITY_SCOPE]:
            other.amounts, suspect.amounts = _cancelled(other.amounts, suspect.amounts)
            self.drop_empty()

    def adopt(self, earlier: list[Suspect]) -> bool:
        """Put changes from before the episode in place of what is unexplained, if they account for it exactly."""
        unknown = [suspect for suspect in self.suspects if suspect.cause == UNKNOWN]
        if not unknown or UNKNOWN in self.findings or self.total(unknown) != self.total(earlier):
            return False
        # Kubernetes' count was not seen before, so the miscount is only proved from here on.
        at = min(suspect.at for suspect in unknown)
        self.suspects = [suspect for suspect in self.suspects if suspect.cause != UNKNOWN]
        for suspect in earlier:
            self.accuse(msgspec.structs.replace(suspect, at=at, amounts=self.masked(suspect.amounts)))
        return True

    def drop_empty(self) -> None:
        self.suspects = [suspect for suspect in self.suspects if any(suspect.amounts)]

    def match_stored(self, increase: Vector, received: int) -> Vector:
        """Match a stored increase with what admission reported for it, and return the part that it did not report."""
        missed = [0] * len(increase)
        if len(self.in_flight) == 1 and self.in_flight[0].amounts == increase and self.in_flight[0].counted:
            self.in_flight = []
            return tuple(missed)
        # What was admitted for this very request goes first, so that a request which never ends grows old.
        for request in sorted(self.in_flight, key=lambda request: request.at < received):
            taken = tuple(map(min, request.amounts, increase))
            request.amounts, increase = tuple(map(sub, request.amounts, taken)), tuple(map(sub, increase, taken))
            if not request.counted:
                missed = list(map(add, missed, taken))
        self.in_flight = [request for request in self.in_flight if any(request.amounts)]
        if any(increase):
            # Admission reports requests in batches, so one that failed may have been blamed for this one's share.
            for suspect in self.suspects:
                if suspect.cause == FAILED_WRITE and suspect.at >= received:
                    suspect.amounts, owed = _cancelled(suspect.amounts, negated(increase))
                    increase = negated(owed)
            self.drop_empty()
        return tuple(map(add, missed, increase))

    def excuse_early_objects(self, request: InFlight, since: int, version: int) -> Vector:
        """Two streams, clocks or goroutines can show an object before the status write that admitted it."""
        increase = request.amounts
        for suspect in self.suspects:
            by_version = request.by_admission and version and suspect.version
            stored_since = suspect.version > version if by_version else suspect.at >= since
            if suspect.kind == MISSED_CHARGE and stored_since and not suspect.found:
                suspect.amounts, increase = _cancelled(suspect.amounts, increase)
                self.drop_empty()
        return increase

    def reconcile(
        self,
        at: int,
        difference: Vector,
        lingering: list[Suspect],
        overdue: list[Suspect],
        blame: Suspect,
        *,
        recount: bool,
    ) -> None:
        """Keep the suspects that account exactly for a new difference. What none accounts for goes to `blame`.

        `lingering` are the pods within their second grace period, and `overdue` those past it, which a recount frees.
        """
        difference = self.masked(difference)
        known = {suspect.uid: suspect for suspect in self.suspects if suspect.cause == DOUBLE_GRACE}
        held = [known.get(suspect.uid, suspect) for suspect in lingering]
        rest = [suspect for suspect in self.suspects if suspect.cause != DOUBLE_GRACE]
        admitted = self.total([request for request in self.in_flight if request.counted])
        for kept in self._explanations(at, held, overdue, rest):
            residue = tuple(map(sub, difference, self.total(kept))) if kept else difference
            if residue == admitted or not any(residue):
                self.suspects = list(kept)
                if residue != admitted:
                    self._uncount_requests()
                return

        earlier = [suspect for suspect in rest if suspect.cause == blame.cause]
        if recount:
            self._uncount_requests()
            fits = all(whole >= part for whole, part in zip(difference, self.total(held), strict=True) if part)
            self.suspects = held if fits else []
        else:
            self.suspects = [suspect for suspect in self.suspects if suspect.cause != UNKNOWN]
            difference = tuple(map(sub, difference, admitted))
        self._blame(tuple(map(sub, difference, self.total(self.suspects))), blame, earlier)

    def _explanations(
        self, at: int, held: list[Suspect], overdue: list[Suspect], rest: list[Suspect]
    ) -> Iterator[list[Suspect]]:
        yield held
        # What was unexplained before is likelier to be so still than to have given way to a cause of the same size.
        if unknown := [suspect for suspect in rest if suspect.cause == UNKNOWN]:
            yield held + unknown
        for count, suspect in enumerate(reversed(rest), 1):
            if suspect.at < at - CACHE_LAG:
                break
            yield held + rest[-count:]
        if rest:
            yield held + rest
        yield self.suspects
        if overdue:
            yield held + overdue
        yield []

    def _uncount_requests(self) -> None:
        for request in self.in_flight:
            request.counted = False

    def _blame(self, residue: Vector, blame: Suspect, earlier: list[Suspect]) -> None:
        for kind, amounts in ((blame.kind, positive(residue)), (MISSED_CHARGE, negative(residue))):
            if any(amounts):
                # Of no known cause, only an amount that has stood unchanged is the same miscount, and keeps its age.
                same = (
                    s
                    for s in earlier
                    if s.cause != UNKNOWN or any(a == b != 0 for a, b in zip(s.amounts, amounts, strict=True))
                )
                source = next(same, None) or msgspec.structs.replace(blame, kind=kind)
                self.suspects.append(msgspec.structs.replace(source, amounts=amounts, found=False))

    def total(self, items: Sequence[Suspect | InFlight]) -> Vector:
        if len(items) > 1:
            return self.masked(map(sum, zip(*map(_AMOUNTS, items), strict=True)))
        return self.masked(items[0].amounts) if items else (0,) * len(self.trusted)

    def matures_at(self, suspect: Suspect, settle: int) -> int:
        trusted = min(
            (since for amount, since in zip(suspect.amounts, self.trusted, strict=True) if amount), default=FOREVER
        )
        if trusted == FOREVER or (self.blind and suspect.cause == UNKNOWN):
            return FOREVER
        return max(suspect.at, trusted) + settle

    def drop_unproved_harms(self, unwanted: Callable[[DraftFinding, str], bool]) -> None:
        """Of the harms that wait for a confirmed miscount. `unwanted` is given each, and the key of its miscount."""
        for key, harm in list(self.findings.items()):
            if (miscount := miscount_in(key)) != key and not self.is_proved(key) and unwanted(harm, miscount):
                del self.findings[key]

    def pass_harms_to(self, suspect: Suspect, causes: Collection[str]) -> None:
        """Those that were put down to other causes, before this one was known."""
        for key, harm in list(self.findings.items()):
            fits = (harm.kind == OVER_ADMISSION) == (suspect.kind == MISSED_CHARGE) and harm.cause in causes
            if fits and miscount_in(key) not in self.findings:
                del self.findings[key]
                harm.cause = suspect.cause
                joined = self.findings.setdefault(harm_key(harm.kind, self.finding_key(suspect)), harm)
                if joined is not harm:
                    joined.count += harm.count
                    joined.cite(harm.evidence, harm.subjects)

    def remove_with_harms(self, miscount: DraftFinding) -> dict[str, DraftFinding]:
        keys = [key for key in self.findings if miscount_in(key) == miscount_key(miscount.kind, miscount.cause)]
        return {key: self.findings.pop(key) for key in keys}

    def is_unknown_confirmed(self) -> bool:
        return UNKNOWN in self.findings and self.findings[UNKNOWN].confirmed

    def is_proved(self, key: str) -> bool:
        """A harm is a finding only once the miscount behind it is a confirmed one."""
        miscount = self.findings.get(miscount_in(key))
        return miscount is not None and (miscount_in(key) == key or miscount.confirmed)

    def finding_key(self, suspect: Suspect) -> str:
        return miscount_key(suspect.kind, suspect.cause)


def miscount_key(kind: str, cause: str) -> str:
    """Whatever can't be explained is one finding, however many ways it is wrong."""
    return UNKNOWN if cause == UNKNOWN else f"{kind} {cause}"


def harm_key(kind: str, miscount: str) -> str:
    return f"{kind} by {miscount}"


def miscount_in(key: str) -> str:
    return key.rpartition(" by ")[2]


def kind_of(cause: str, too_high: bool) -> str:
    return MISSED_CHARGE if not too_high else DOUBLE_CHARGE if cause == FAILED_WRITE else STALE_CHARGE


def positive(vector: Vector) -> Vector:
    return vector if min(vector) >= 0 else tuple([amount if amount > 0 else 0 for amount in vector])


def negative(vector: Vector) -> Vector:
    return vector if max(vector) <= 0 else tuple([amount if amount < 0 else 0 for amount in vector])


def negated(vector: Iterable[int]) -> Vector:
    return tuple(map(neg, vector))


def _cancelled(first: Vector, second: Vector) -> tuple[Vector, Vector]:
    """Both, less what they have in common with opposite signs."""
    common = [(min(a, -b) if a > 0 > b else max(a, -b) if a < 0 < b else 0) for a, b in zip(first, second, strict=True)]
    return tuple(map(sub, first, common)), tuple(map(add, second, common))


def _joined(first: list[_T], second: Iterable[_T]) -> list[_T]:
    return list(dict.fromkeys([*first, *second]))[:MOST_EVIDENCE]
