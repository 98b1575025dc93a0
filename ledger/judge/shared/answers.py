"""Holding what a shared quota let in and refused against our total."""

from collections import Counter
from collections.abc import Callable, Iterator

from ledger.journal.observations import WATCHED, WRITE, Entry
from ledger.judge.causes import (
    CONCURRENT_ADMISSION,
    OVER_ADMISSION,
    RESIZE,
    STALE_LIMIT,
    UNKNOWN,
    WRONGFUL_DENIAL,
    cause_of,
)
from ledger.judge.detectors import RefusedRequest
from ledger.judge.episodes import DraftFinding
from ledger.judge.shared.counts import SharedCounts
from ledger.judge.shared.inputs import Denied, Lookups, Moved
from ledger.judge.shared.marks import TOTAL, Miscount, OpenQuota, Refused
from ledger.quota.objects import NAMESPACES
from ledger.quota.quantity import Quantity
from ledger.times import CLOCK_SKEW, FOREVER, SECOND

_MOST_WAITING = 100

# Takes a finding's namespace, the finding, and when it ended.
Publish = Callable[[str, DraftFinding, int], None]


class Answers:
    def __init__(self, counts: SharedCounts, state: OpenQuota, lookups: Lookups, settle: int, publish: Publish) -> None:
        self._counts, self._state, self._lookups = counts, state, lookups
        self._settle, self._publish, self._names = settle, publish, counts.shape.names

    @property
    def are_open(self) -> bool:
        return bool(self._state.refused or self._state.excess or self._state.stale_limits)

    @property
    def due(self) -> int:
        state = self._state
        excess = state.excess.since + self._settle if state.excess and not state.excess_has_lasted else FOREVER
        return min(excess, state.refused[0].at + 2 * self._settle if state.refused else FOREVER)

    def take_refusal(self, denied: Denied) -> None:
        counts, refusal = self._counts, denied.refusal
        slots = {name: self._names.index(name) for name in refusal.requested if name in self._names}
        limits = [
            {n: Quantity(one[slot] or 0) for n, slot in slots.items()} for one in (counts.enforced, counts.shape.hard)
        ]
        if not any(map(refusal.may_be_by, limits)) or denied.namespace not in counts.members:
            return
        amounts = {
            name: {
                "requested": refusal.requested[name].nanos,
                "used": counts.total[slot],
                "reported": refusal.used[name].nanos,
                "hard": refusal.limited[name].nanos,
            }
            for name, slot in slots.items()
        }
        fits = (
            counts.total[slot] + amounts[name]["requested"] <= counts.shape.hard[slot] for name, slot in slots.items()
        )
        if not (all(fits) and all(map(self._is_proved, slots.values()))):
            return
        one = Refused(denied.at, denied.namespace, denied.position, denied.subject, amounts)
        if cause_of(RefusedRequest(refusal, counts.quota.quota.hard, False)) != STALE_LIMIT:
            self._state.refused = [*self._state.refused[-_MOST_WAITING:], one]
        elif denied.at >= counts.quota.since + self._settle:
            _count(self._state.stale_limits, one, STALE_LIMIT)

    def take_rise(self, moved: Moved) -> None:
        counts, state = self._counts, self._state
        over = {
            slot: limit
            for slot, more in enumerate(moved.delta)
            if more > 0 and (limit := counts.limit(slot)) is not None and self._seen_total(slot, moved.at) > limit
            if counts.is_sure(slot)
        }
        entry = self._lookups.entries(moved.namespace, [moved.position]).get(moved.position) if over else None
        if entry is None or not _is_checked(entry):
            return
        if state.excess is None:
            state.excess, state.excess_has_lasted = self._excess(moved, entry, over), False
        state.excess.count += 1
        state.excess.cite([entry.position], [f"{NAMESPACES}/{moved.namespace}"])

    def review(self, at: int) -> None:
        """After all else that happens at a moment."""
        counts, state = self._counts, self._state
        state.refused = [one for one in state.refused if not self._blame(one) and one.at + 2 * self._settle > at]
        if state.stale_limits and counts.enforced == counts.shape.hard:
            self._end_stale_limits(at)
        if (excess := state.excess) is None:
            return
        slots = [self._names.index(name) for name in excess.amounts if name in self._names]
        over = [slot for slot in slots if counts.total[slot] > counts.shape.hard[slot]]
        if state.excess_has_lasted:
            if not over and all(map(counts.is_sure, slots)):
                self._end_excess(at)
        elif not any(map(counts.is_sure, over)):
            state.excess = None
        elif at >= excess.since + self._settle:
            state.excess_has_lasted = any(map(self._is_borne_out, over))
            state.excess = excess if state.excess_has_lasted else None

    def open_findings(self) -> Iterator[tuple[str, DraftFinding]]:
        yield from self._state.stale_limits.items()
        if self._state.excess and self._state.excess_has_lasted:
            yield TOTAL, self._state.excess

    def _end_stale_limits(self, at: int) -> None:
        for namespace, finding in self._state.stale_limits.items():
            self._publish(namespace, finding, at)
        self._state.stale_limits = {}

    def _end_excess(self, at: int) -> None:
        assert self._state.excess is not None
        self._publish(TOTAL, self._state.excess, at)
        self._state.excess, self._state.excess_has_lasted = None, False

    def _miscounts(self, name: str) -> list[Miscount]:
        return [one for share in self._state.shares.values() for one in share.miscounts if one.amounts.get(name)]

    def _is_proved(self, slot: int) -> bool:
        return self._counts.is_sure(slot) and all(one.finding.confirmed for one in self._miscounts(self._names[slot]))

    def _is_borne_out(self, slot: int) -> bool:
        """The controller counts an excess too, or is known to count too little. Or the log may lack a delete."""
        counts, miscounted = (
            self._counts,
            sum(one.amounts[self._names[slot]] for one in self._miscounts(self._names[slot])),
        )
        return self._is_proved(slot) and (counts.reported[slot] or 0) - miscounted > counts.shape.hard[slot]

    def _seen_total(self, slot: int, at: int) -> int:
        """Less what the controller has yet to count of new members, which admission can't know of."""
        lags = ((namespace, share.lags.get(self._names[slot])) for namespace, share in self._state.shares.items())
        joined = (namespace for namespace, lag in lags if lag and lag.sign < 0 and at < lag.new_until)
        counts = self._counts
        return counts.total[slot] - sum(counts.ours(one)[slot] - (counts.theirs(one)[slot] or 0) for one in joined)

    def _blame(self, refused: Refused) -> bool:
        """Whether known miscounts account for all that was lacking. The largest then has the harm."""
        largest = None
        for name, figures in refused.amounts.items():
            known = [m for m in self._miscounts(name) if m.finding.confirmed and m.finding.since <= refused.at]
            if figures["reported"] + figures["requested"] - sum(m.amounts[name] for m in known) > figures["hard"]:
                return False
            largest = max(known, key=lambda one: one.amounts[name], default=largest)
        if largest:
            _count(largest.harms, refused, largest.finding.cause)
        return True

    def _excess(self, moved: Moved, entry: Entry, over: dict[int, int]) -> DraftFinding:
        counts = self._counts
        amounts = {
            self._names[slot]: {
                "requested": moved.delta[slot],
                "used": counts.total[slot] - moved.delta[slot],
                "reported": counts.reported[slot] or 0,
                "hard": limit,
            }
            for slot, limit in over.items()
        }
        finding, missed = DraftFinding(OVER_ADMISSION, UNKNOWN, moved.at, 0, amounts, [], []), Counter[str]()
        slot = min(over)
        for one in self._miscounts(self._names[slot]):
            missed[one.finding.cause] -= one.amounts[self._names[slot]]
        if missed.total() >= counts.total[slot] - over[slot]:
            finding.cause = missed.most_common(1)[0][0]
        elif entry.subresource == "resize" and counts.kind.charges_requests:
            finding.cause = RESIZE
        elif rivals := self._rivals(moved, entry, over):
            finding.cause, finding.count = CONCURRENT_ADMISSION, len(rivals)
            finding.cite([one.position for one in rivals], [f"{NAMESPACES}/{one.namespace}" for one in rivals])
        return finding

    def _rivals(self, moved: Moved, entry: Entry, over: dict[int, int]) -> list[Entry]:
        """The fewest of other namespaces' latest creates without which it fitted, if it couldn't know of them."""
        counts, since = self._counts, moved.at - CLOCK_SKEW
        others = self._lookups.charges(counts.members.keys() - {moved.namespace}, since, moved.at)
        lacking, rivals = {slot: counts.total[slot] - limit for slot, limit in over.items()}, []
        for charge in sorted(others, key=lambda charge: (-charge.since, charge.namespace, charge.key)):
            held = counts.shape.vector(charge.holding_at(charge.since))
            if charge.since >= since and held and any(held[slot] for slot, more in lacking.items() if more > 0):
                rival = self._lookups.entries(charge.namespace, [charge.opened_by]).get(charge.opened_by)
                if rival and rival.operation == "create":
                    rivals.append(rival)
                    lacking = {slot: more - held[slot] for slot, more in lacking.items()}
        if max(lacking.values()) > 0:
            return []
        began = entry.received or entry.at
        then = counts.kind.total_in(self._lookups.status(TOTAL, counts.quota.key, began)).get("used") or {}
        had_room = all(
            (counts.shape.counts(then)[slot] or 0) + moved.delta[slot] <= most for slot, most in over.items()
        )
        return rivals if had_room or rivals[-1].at >= began - SECOND else []


def _is_checked(entry: Entry) -> bool:
    """A watch can't tell an update from a write of the status, which is never refused."""
    return (
        entry.subresource != "status" if entry.type == WRITE else (entry.type, entry.operation) == (WATCHED, "create")
    )


def _count(by_namespace: dict[str, DraftFinding], refused: Refused, cause: str) -> None:
    fresh = DraftFinding(WRONGFUL_DENIAL, cause, refused.at, 0, refused.amounts, [], [])
    finding = by_namespace.setdefault(refused.namespace, fresh)
    finding.count += 1
    finding.cite([refused.position], [refused.subject])
