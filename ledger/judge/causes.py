"""The known reasons for a miscount. To add one, write a detector and list it in CAUSES."""

from collections.abc import Callable
from typing import NamedTuple

from ledger.fold.charges import Charge
from ledger.journal.observations import WRITE, Entry
from ledger.quota.objects import PODS
from ledger.times import CLOCK_SKEW

DOUBLE_CHARGE = "double-charge"
STALE_CHARGE = "stale-charge"
MISSED_CHARGE = "missed-charge"
WRONGFUL_DENIAL = "wrongful-denial"
OVER_ADMISSION = "over-admission"
LIMIT_RANGE_BREACH = "limit-range-breach"
KINDS = (DOUBLE_CHARGE, STALE_CHARGE, MISSED_CHARGE, WRONGFUL_DENIAL, OVER_ADMISSION, LIMIT_RANGE_BREACH)

UNKNOWN = "unknown"
DOUBLE_GRACE = "double-grace"
FAILED_WRITE = "failed-write"
RESIZE = "resize"


class UnreportedChange(NamedTuple):
    """A change to what an object holds, which a quota's status did not follow. With no entry, time alone made it.

    `lowered` says that this is the part of the change which took something away, so that Kubernetes' count is too high.
    """

    at: int
    old: Charge | None
    new: Charge | None
    entry: Entry | None
    lowered: bool

    def holds_pod(self, charge: Charge | None) -> bool:
        return charge is not None and charge.resource == PODS and PODS in charge.cost_at(self.at)


class Cause(NamedTuple):
    """`what` is for an engineer. `in_lay_terms` is for a report's reader, and follows the word "Kubernetes"."""

    name: str
    detects: Callable[[UnreportedChange], bool]
    what: str
    upstream: str | None
    advice: str
    in_lay_terms: str = "had counted wrongly"


def _passed_deletion_time(change: UnreportedChange) -> bool:
    new = change.new
    return (
        new is not None and new.terms.expires <= change.at and (change.entry is None or change.at < new.terms.lingers)
    )


def _moved_between_scopes(change: UnreportedChange) -> bool:
    old, new = change.old, change.new
    return bool(old and new and old.resource == PODS and ("Terminating" in old.scopes) != ("Terminating" in new.scopes))


def _resized(change: UnreportedChange) -> bool:
    return change.holds_pod(change.new) and change.holds_pod(change.old)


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


def _deleted(change: UnreportedChange) -> bool:
    return change.old is not None and (change.new is None or change.new.terms.expires <= change.at)


def _lowered_by_update(change: UnreportedChange) -> bool:
    return change.old is not None and change.lowered


_RECOUNT = (
    "While it lasts, force a recount with "
    "`kubectl -n {namespace} annotate quota {quota} --overwrite recount=$(date +%s)`"
)
_ISSUES = "https://github.com/kubernetes/kubernetes/issues/"

# The first detector that accepts a change names its cause.
CAUSES = {
    cause.name: cause
    for cause in (
        Cause(
            DOUBLE_GRACE,
            _passed_deletion_time,
            "a pod passed its deletion time, and Kubernetes counted its grace period a second time",
            _ISSUES + "84459",
            "No version fixes this, and a recount does not help until the second grace period is over. Find what "
            "keeps the pod (an unreachable node, a finalizer); deleting it with --grace-period=0 --force frees it.",
            "kept counting work that was past its deadline to stop",
        ),
        Cause(
            "scope-transition",
            _moved_between_scopes,
            "setting activeDeadlineSeconds moved a pod to another scope, and Kubernetes left its charge behind",
            _ISSUES + "124436",
            f"Kubernetes 1.33 has the fix. {_RECOUNT}",
            "kept counting work under one quota after it had moved to another",
        ),
        Cause(
            RESIZE,
            _resized,
            "a pod was resized in place, and Kubernetes kept charging its old size",
            None,
            _RECOUNT,
            "kept counting work at its old size",
        ),
        Cause(
            "unreleased-delete",
            _deleted,
            "objects were deleted, and the quota controller did not release them",
            _ISSUES + "96066",
            "Look in kube-controller-manager's log for what stalls its quota controller (failed discovery, informers "
            "that never sync), and restart it.",
            "kept counting work that had been deleted",
        ),
        Cause(
            "unnoticed-update",
            _lowered_by_update,
            "an update lowered an object's cost, and triggered no recount",
            None,
            _RECOUNT,
            "did not notice that something now needed less",
        ),
        Cause(
            FAILED_WRITE,
            lambda change: False,  # Nothing changed: the judge sees this one in the failed request itself.
            "a request passed admission and then failed, and Kubernetes kept its charge",
            _ISSUES + "70563",
            f"No version fixes this: stop the client from retrying a write that keeps failing. {_RECOUNT}",
            "counted requests that had failed",
        ),
        Cause(
            UNKNOWN,
            lambda change: False,
            "no entry accounts for the amount",
            None,
            "See who wrote the quota's status with "
            "`ledger log -n {namespace} --resource resourcequotas --name {quota}`. " + _RECOUNT,
        ),
    )
}

BREACH = Cause(
    RESIZE,
    _resized,
    "an in-place resize was not checked against the LimitRange",
    _ISSUES + "124855",
    "Kubernetes 1.32 has the fix. Resize the pod back into the range, or replace it.",
)


def cause_of(change: UnreportedChange) -> str:
    if _may_have_missed_it(change) or _presumes_it_unbound(change) or _shows_a_lost_write(change):
        return UNKNOWN
    for cause in CAUSES.values():
        if cause.detects(change):
            return cause.name
    return UNKNOWN
