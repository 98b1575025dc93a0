"""What a lasting difference in one share is put down to. The causes are those of a ResourceQuota."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from ledger.fold.charges import Charge
from ledger.journal.observations import WRITE
from ledger.judge.accounts import QuotaShape
from ledger.judge.causes import DOUBLE_GRACE, FAILED_WRITE, UNKNOWN, cause_of
from ledger.judge.detectors import UnreportedChange
from ledger.judge.shared.inputs import Lookups
from ledger.judge.shared.marks import Lag, Part
from ledger.quota.costs import counted_resources
from ledger.times import BEGINNING, MINUTE, SECOND

# The controllers recount more often than this, so whatever is older has been answered or never will be.
_LOOK_BACK = 10 * MINUTE
# How long a controller may take to add up what admission charged to a generated quota.
_ADDING_UP = 10 * SECOND
_SERVER_ERROR = 500


class Attribution:
    """For the differences of one namespace that have lasted until a moment."""

    def __init__(self, lookups: Lookups, quota: Charge, shape: QuotaShape, namespace: str, since: int, at: int) -> None:
        self._lookups, self._quota, self._shape, self._namespace = lookups, quota, shape, namespace
        self._since, self._at = max(since, at - _LOOK_BACK), at

    def parts(self, name: str, lag: Lag, *, through_a_part: bool = False) -> list[Part]:
        """Oldest first. They may add up to more than the difference, or to less."""
        is_charged = through_a_part or self._quota.quota.kind.charges_requests
        delay = _ADDING_UP if through_a_part else SECOND
        failed = self._failed_writes(name, lag, delay) if lag.sign > 0 and is_charged else ()
        return sorted([*self.unreported(name, lag), *failed], key=lambda part: part[1:])

    def is_its_parts(self, name: str, reported: int) -> bool:
        """Whether the share only repeats the count of a generated ResourceQuota, which has a judge of its own."""
        quota, at, slot = self._quota, self._at, self._shape.names.index(name)
        parts = (c for c in self._charges if c.since <= at < c.until and c.part_of == (quota.resource, quota.name))
        counts = (self._shape.counts(self._lookups.status(self._namespace, c.key, at).get("used") or {}) for c in parts)
        return any(one[slot] == reported for one in counts)

    def unreported(self, name: str, lag: Lag) -> Iterator[Part]:
        """The changes in the namespace that the share has not followed."""
        slot, (pruned, carried) = self._shape.names.index(name), lag.carried or (BEGINNING, [])
        yield from (part for part in carried if part.at >= lag.answered or part.cause == DOUBLE_GRACE)
        for at, old, new, position in self._changes:
            before, after = (
                ((charge and self._shape.vector(charge.holding_at(moment))) or self._shape.zero)[slot]
                for charge, moment in ((old, at - 1), (new, at))
            )
            if (amount := (before - after) * lag.sign) <= 0 or at < lag.began or at <= pruned:
                continue
            entry, charge = self._lookups.entries(self._namespace, [position]).get(position), new or old
            assert charge is not None
            if entry is None and old is not new:
                continue  # It was inferred, and not seen to happen.
            cause = cause_of(UnreportedChange(at, old, new, entry, lag.sign > 0))
            # No recount releases a pod in its second grace period.
            lingers = cause == DOUBLE_GRACE and self._at < min(charge.until, charge.terms.lingers)
            if cause != UNKNOWN and (lingers or at >= lag.answered):
                yield Part(cause, at, amount, [position or charge.opened_by], [charge.key])

    def _failed_writes(self, name: str, lag: Lag, delay: int) -> Iterator[Part]:
        """Each takes one rise that came while it was under way, or within a `delay` of its end."""
        rises = list(lag.rises)
        for entry in self._lookups.failed_requests(self._namespace, self._since - delay, self._at) if rises else ():
            is_certain = entry.type == WRITE and entry.operation != "delete" and entry.code < _SERVER_ERROR
            if is_certain and not entry.subresource and entry.resource in counted_resources(name):
                during = [rise for rise in rises if entry.received - SECOND <= rise[0] <= entry.at + delay]
                if during and "message" not in entry.detail:
                    rises.remove(rise := min(during, key=lambda rise: abs(entry.at - rise[0])))
                    yield Part(FAILED_WRITE, rise[0], rise[1], [rise[2], entry.position], [entry.key])

    @cached_property
    def _charges(self) -> list[Charge]:
        return self._lookups.charges([self._namespace], self._since, self._at)

    @cached_property
    def _changes(self) -> list[tuple[int, Charge | None, Charge | None, int]]:
        """When an object's charge gave way to another, and the position of the entry that was seen to do it."""
        sides: dict[tuple[int, str], list[Charge | None]] = defaultdict(lambda: [None, None])
        for charge in (charge for charge in self._charges if charge.since < charge.until):
            sides[charge.since, charge.key][1] = sides[charge.until, charge.key][0] = charge
            if charge.since < charge.terms.expires < charge.until:
                sides[charge.terms.expires, charge.key] = [charge, charge]
        return [
            (at, old, new, _seen_at(at, old, new))
            for (at, _), (old, new) in sides.items()
            if self._since <= at <= self._at
        ]


def _seen_at(at: int, old: Charge | None, new: Charge | None) -> int:
    if new:
        return new.opened_by if new is not old and new.opened_at == at else 0
    return old.closed_by if old and old.closed_at == at else 0
