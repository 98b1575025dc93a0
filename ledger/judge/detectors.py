"""The three kinds of clue that the judge finds, and one function for each cause that recognises its clue."""

from typing import NamedTuple

import msgspec

from ledger.fold.charges import Charge
from ledger.journal.observations import WRITE, Entry, read_part
from ledger.quota.objects import PODS
from ledger.quota.quantity import Amounts
from ledger.quota.refusals import Refusal
from ledger.times import CLOCK_SKEW

_PRIORITY_SCOPE_FIXED = 28


class Bypass(NamedTuple):
    """How a request may have got past admission with no charge.

    It is `unchecked` if it began before a new quota had a status. `conflict` is the position of admission's failed
    write to one quota, made while another had no room for the request.
    """

    unchecked: bool = False
    conflict: int = 0


NO_BYPASS = Bypass()


class UnreportedChange(msgspec.Struct, frozen=True, gc=False):
    """A change to what an object holds, which a quota's status did not follow. With no entry, time alone made it.

    `lowered` says that this is the part of the change which took something away, so that Kubernetes' count is too high.
    """

    at: int
    old: Charge | None
    new: Charge | None
    entry: Entry | None
    lowered: bool
    bypass: Bypass = NO_BYPASS

    def holds_pod(self, charge: Charge | None) -> bool:
        return charge is not None and charge.resource == PODS and PODS in charge.cost_at(self.at)


class WrongRecount(NamedTuple):
    """A count by the controller that differs from the ledger's. `minor_version` is 0 where it is not known.

    It `raced` if the writes of its last moments account for the difference exactly.
    """

    quota: Charge
    is_zero: bool = False
    minor_version: int = 0
    raced: bool = False
    bypass: Bypass = NO_BYPASS


class RefusedRequest(NamedTuple):
    """A quota's refusal. `limits` are those in its spec, and `raises_nothing` is said of an update."""

    refusal: Refusal
    limits: Amounts
    raises_nothing: bool


Clue = UnreportedChange | WrongRecount | RefusedRequest


def passed_deletion_time(change: UnreportedChange) -> bool:
    new = change.new
    return (
        new is not None and new.terms.expires <= change.at and (change.entry is None or change.at < new.terms.lingers)
    )


def moved_between_scopes(change: UnreportedChange) -> bool:
    old, new = change.old, change.new
    return bool(old and new and old.resource == PODS and ("Terminating" in old.scopes) != ("Terminating" in new.scopes))


def resized(change: UnreportedChange) -> bool:
    return change.holds_pod(change.new) and change.holds_pod(change.old)


def deleted(change: UnreportedChange) -> bool:
    return change.old is not None and (change.new is None or change.new.terms.expires <= change.at)


def lowered_by_update(change: UnreportedChange) -> bool:
    return change.old is not None and change.lowered


def came_before_the_status(clue: UnreportedChange | WrongRecount) -> bool:
    return clue.bypass.unchecked


def passed_in_a_retry(change: UnreportedChange) -> bool:
    return bool(change.bypass.conflict)


def zeroed_a_priority_quota(recount: WrongRecount) -> bool:
    scopes = read_part(recount.quota.terms.spec).get("scopes") or ()
    return recount.is_zero and "PriorityClass" in scopes and recount.minor_version < _PRIORITY_SCOPE_FIXED


def raced_with_writes(recount: WrongRecount) -> bool:
    return recount.raced


def asked_for_nothing(request: RefusedRequest) -> bool:
    return request.raises_nothing or not any(request.refusal.requested.values())


def met_an_old_limit(request: RefusedRequest) -> bool:
    """The request fitted the spec, by Kubernetes' own count."""
    _, _, requested, used, _ = request.refusal
    limits = request.limits
    return all(name not in limits or used[name] + more <= limits[name] for name, more in requested.items())


def is_presumed(change: UnreportedChange) -> bool:
    """Whether the change was worked out or shown late, and not seen to happen. No cause may rest on that."""
    return _may_have_missed_it(change) or _presumes_it_unbound(change) or _shows_a_lost_write(change)


def _may_have_missed_it(change: UnreportedChange) -> bool:
    """A collection that doesn't say what it held may, by another clock, have gone before this object came."""
    old, entry = change.old, change.entry
    if old is None or entry is None or entry.name or entry.operation != "delete" or '"items"' in entry.detail:
        return False
    return old.since > entry.received - CLOCK_SKEW


def _presumes_it_unbound(change: UnreportedChange) -> bool:
    """An eviction shows no pod, and frees one at once only if no binding was lost."""
    entry = change.entry
    if entry is None or entry.operation != "delete" or entry.metadata or entry.type != WRITE:
        return False
    shown = '"items"' in entry.detail or '"finished"' in entry.detail
    return not shown and change.holds_pod(change.old) and not change.holds_pod(change.new)


def _shows_a_lost_write(change: UnreportedChange) -> bool:
    """Only a write of its status finishes a pod."""
    new, entry = change.new, change.entry
    if new is None or entry is None or entry.type != WRITE or entry.subresource == "status":
        return False
    return change.holds_pod(change.old) and not change.holds_pod(new) and change.at < new.terms.expires
