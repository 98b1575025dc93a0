"""The known reasons for a finding, and what to do about each. To add one, write a detector and list it in CAUSES."""

from collections.abc import Callable
from typing import Any, NamedTuple, get_args

from ledger.judge import detectors
from ledger.judge.detectors import Clue, RefusedRequest, UnreportedChange, WrongRecount

DOUBLE_CHARGE = "double-charge"
STALE_CHARGE = "stale-charge"
MISSED_CHARGE = "missed-charge"
WRONGFUL_DENIAL = "wrongful-denial"
OVER_ADMISSION = "over-admission"
LIMIT_RANGE_BREACH = "limit-range-breach"
KINDS = (DOUBLE_CHARGE, STALE_CHARGE, MISSED_CHARGE, WRONGFUL_DENIAL, OVER_ADMISSION, LIMIT_RANGE_BREACH)

UNKNOWN = "unknown"
CONCURRENT_ADMISSION = "concurrent-admission"
DOUBLE_GRACE = "double-grace"
ERASED_DENIAL = "erased-denial"
FAILED_WRITE = "failed-write"
FREE_REQUEST = "free-request"
NEW_QUOTA = "new-quota"
ORPHANED_SHARE = "orphaned-share"
PRIORITY_SCOPE = "priority-scope"
RECOUNT_RACE = "recount-race"
RESIZE = "resize"
STALE_LIMIT = "stale-limit"
TOTAL_DRIFT = "total-drift"
MISCOUNTED_PART = "miscounted-part"
UNRELEASED_DELETE = "unreleased-delete"


class Cause(NamedTuple):
    """`what` is for an engineer. `in_lay_terms` is for a report's reader, and follows the word "Kubernetes".

    `detects` is shown the `clues` of those types. In `advice`, $namespace and $quota stand for those of the finding.
    """

    name: str
    what: str
    in_lay_terms: str
    advice: str = ""
    issue: int | None = None
    recount_helps: bool = True
    detects: Callable[[Any], bool] = lambda _clue: False
    clues: tuple[type, ...] = (UnreportedChange,)

    @property
    def upstream(self) -> str | None:
        return f"https://github.com/kubernetes/kubernetes/issues/{self.issue}" if self.issue else None


# The controller ignores every update of a quota but one of `spec.hard`. Nothing is ever counted under this name.
RECOUNT = (
    """`kubectl -n $namespace patch quota $quota -p '{"spec":{"hard":{"ledger/recount":0}}}' && """
    """kubectl -n $namespace patch quota $quota -p '{"spec":{"hard":{"ledger/recount":null}}}'`"""
)
STALLED = (
    "Check that kube-controller-manager runs. A CRD with a broken conversion webhook stalls it too, and must be "
    "repaired: a restart alone does not help. Look among these for one whose objects can't be listed: "
    "`kubectl get crd -o jsonpath='{.items[?(@.spec.conversion.webhook)].metadata.name}'`"
)

# The first detector that accepts a clue names its cause.
CAUSES = {
    cause.name: cause
    for cause in (
        Cause(
            DOUBLE_GRACE,
            "a pod passed its deletion time, and Kubernetes counted its grace period a second time",
            "kept counting work that was past its deadline to stop",
            "No version fixes this, and a recount does not help until the second grace period is over. Find what "
            "keeps the pod (an unreachable node, a finalizer); deleting it with --grace-period=0 --force frees it.",
            issue=84459,
            recount_helps=False,
            detects=detectors.passed_deletion_time,
        ),
        Cause(
            "scope-transition",
            "setting activeDeadlineSeconds moved a pod to another scope, and Kubernetes left its charge behind",
            "kept counting work under one quota after it had moved to another",
            "Kubernetes 1.33 has the fix.",
            issue=124436,
            detects=detectors.moved_between_scopes,
        ),
        Cause(
            RESIZE,
            "a pod was resized in place, and Kubernetes kept charging its old size",
            "kept counting work at its old size",
            detects=detectors.resized,
        ),
        Cause(
            UNRELEASED_DELETE,
            "objects were deleted, and the quota controller did not release them",
            "kept counting work that had been deleted",
            STALLED,
            issue=96066,
            recount_helps=False,
            detects=detectors.deleted,
        ),
        Cause(
            "unnoticed-update",
            "an update lowered an object's cost, and triggered no recount",
            "did not notice that something now needed less",
            detects=detectors.lowered_by_update,
        ),
        Cause(
            NEW_QUOTA,
            "objects were admitted unchecked, after the quota was made and before it had a status",
            "does not enforce a new quota until it has first counted it",
            "Wait for a new quota's status before creating what it counts: "
            "`kubectl -n $namespace wait quota/$quota --for=jsonpath='{.status.hard}'`",
            issue=73698,
            detects=detectors.came_before_the_status,
            clues=(UnreportedChange, WrongRecount),
        ),
        Cause(
            ERASED_DENIAL,
            "the quota was full and rightly counted, but a write to another quota met a conflict in the same batch, "
            "and the retry dropped the refusal",
            "lost its own refusal while it was busy with another quota",
            "A recount does not prevent this. One quota in place of several does: put the limits of the namespace's "
            "quotas into one.",
            issue=141904,
            detects=detectors.passed_in_a_retry,
        ),
        Cause(
            PRIORITY_SCOPE,
            "the controller's recount set the usage to 0, because the quota lists PriorityClass under scopes",
            "counted nothing under a quota for a priority class",
            "Remove PriorityClass from the quota's scopes, and keep its scopeSelector (or add one, with the operator "
            "Exists). Scopes can't be edited, so delete the quota and create it again. "
            "Or upgrade: Kubernetes 1.28 has the fix.",
            issue=117676,
            recount_helps=False,
            detects=detectors.zeroed_a_priority_quota,
            clues=(WrongRecount,),
        ),
        Cause(
            RECOUNT_RACE,
            "the controller's last recount raced with creates or deletes in flight and left them out, and stands "
            "until the next",
            "counted from a list that was a moment out of date",
            "No version fixes this. The controller recounts by itself within five minutes.",
            detects=detectors.raced_with_writes,
            clues=(WrongRecount,),
        ),
        Cause(
            FREE_REQUEST,
            "the update costs nothing, but Kubernetes charged it like a new object",
            "charged in full for a change that needed nothing more",
            "Upgrade to Kubernetes 1.30, or turn off the API server's feature gate InPlacePodVerticalScaling. Until "
            "then, the update gets through while the limit has room for the whole object a second time.",
            issue=122701,
            recount_helps=False,
            detects=detectors.asked_for_nothing,
            clues=(RefusedRequest,),
        ),
        Cause(
            STALE_LIMIT,
            "the limit was raised, but the controller has not copied it to the status, which is what is enforced",
            "went on enforcing a limit that had been raised",
            STALLED,
            issue=78217,
            recount_helps=False,
            detects=detectors.met_an_old_limit,
            clues=(RefusedRequest,),
        ),
        # These four are of shared quotas alone, whose judge names them itself.
        Cause(
            ORPHANED_SHARE,
            "a namespace was deleted or is no longer selected, and the controller kept its share",
            "kept counting a namespace that was no longer under the quota",
        ),
        Cause(
            MISCOUNTED_PART,
            "the total adds up a generated ResourceQuota in each member, and one of those is miscounted",
            "had miscounted one of the tenant's namespaces",
            "Follow the advice for that one's finding, which is listed by `ledger findings --quota $quota`",
            recount_helps=False,
        ),
        Cause(
            TOTAL_DRIFT,
            "the reported total is not the sum of the reported shares",
            "kept a total that was not the sum of its parts",
        ),
        Cause(
            CONCURRENT_ADMISSION,
            "namespaces admitted at once, each by a total that lacked the other's request",
            "gave the same room to two namespaces at once",
            "Delete or scale down what came in last, or raise the limit.",
            recount_helps=False,
        ),
        # Nothing changes in these two: the judge sees the first in the failed request itself.
        Cause(
            FAILED_WRITE,
            "a request passed admission and then failed, and Kubernetes kept its charge",
            "counted requests that had failed",
            "No version fixes this: stop the client from retrying a write that keeps failing.",
            issue=70563,
        ),
        Cause(
            UNKNOWN,
            "no entry accounts for the amount",
            "had counted wrongly",
            "See who wrote the quota's status with `ledger log -n $namespace --resource resourcequotas --name $quota`.",
        ),
    )
}

# Other bugs that go by the names of those above.
BREACH = CAUSES[RESIZE]._replace(
    what="an in-place resize was not checked against the LimitRange",
    advice="Kubernetes 1.32 has the fix. Resize the pod back into the range, or replace it.",
    issue=124855,
    recount_helps=False,
)
ZERO_REQUEST = CAUSES[FREE_REQUEST]._replace(
    what="it asked for none of the resource, and was refused only because the quota was already over its limit",
    advice="Kubernetes 1.21 has the fix. Until then, bring the usage and the limit together.",
    issue=73628,
)


# The same causes in a quota that spans namespaces, which has a controller of its own. $resource is its kind.
SHARED_STALLED = "Check that the controller of this kind of quota runs: it is not kube-controller-manager."
OF_SHARED_QUOTAS = {
    name: CAUSES[name]._replace(issue=None, advice=advice)
    for name, advice in {
        UNRELEASED_DELETE: SHARED_STALLED,
        STALE_LIMIT: SHARED_STALLED,
        "scope-transition": "",
        UNKNOWN: "See who wrote the quota's status with `ledger log --resource $resource --name $quota`.",
    }.items()
}


_DETECTORS = {
    kind: [(cause.name, cause.detects) for cause in CAUSES.values() if kind in cause.clues] for kind in get_args(Clue)
}


def cause_of(clue: Clue) -> str:
    if isinstance(clue, UnreportedChange) and detectors.is_presumed(clue):
        return UNKNOWN
    for name, detects in _DETECTORS[type(clue)]:
        if detects(clue):
            return name
    return UNKNOWN
