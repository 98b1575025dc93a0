"""An explanation as data. Objects go by kubectl's names, such as `deployment/web`."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from ledger.books.findings import Finding
from ledger.books.usage import Figure
from ledger.quota.quantity import Amounts, Quantity
from ledger.times import Moment

# What the ledger's own count says of a refusal, at the refusal's own moment.
Judgement = Literal["full", "too-large", "wrongful", "fitted", "unknown"]
# How a workload that was refused stands now. One that is `waiting` has room, and its controller has yet to use it.
# One that is `rolling` asks for no pod until others get ready or end. A `stopped` one is suspended, or scaled to zero.
Standing = Literal["blocked", "waiting", "rolling", "satisfied", "stopped", "failed", "gone"]


class Actor(NamedTuple):
    username: str
    impersonated_user: str | None = None
    arn: str | None = None
    session_name: str | None = None
    user_agent: str | None = None


class Origin(NamedTuple):
    """The change that a controller's write leads back to. `through` are the owners on the way, ending at its object."""

    actor: Actor
    at: Moment
    position: int
    through: tuple[str, ...]


class Posting(NamedTuple):
    quota: str
    resource: str
    amount: Quantity


@dataclass(frozen=True)
class Event:
    """`position` is None where time alone did it, or no entry shows it. `actor` is None where the source names none."""

    at: Moment
    kind: Literal["limit", "workload", "object", "request", "count"]
    subject: str
    action: str
    position: int | None = None
    actor: Actor | None = None
    origin: Origin | None = None
    postings: tuple[Posting, ...] = ()
    count: int = 1


@dataclass(frozen=True)
class Refused:
    """One workload's or object's refusals for one reason. All but `count` and `since` tell of the latest.

    `figures` are the quota's at that moment. Only a quota that was exceeded has a `judgement`. `fits_now` says whether
    both counts now leave room in that quota, and is None where that can't be told. `admitted_at` is when a later
    try at creating the same object got through, and is a number of microseconds in JSON too.

    `controller` is the workload that asked, such as a ReplicaSet. `alike` counts all that the quota refused for this
    reason. `injected` are containers that the message names and the request didn't have, and `webhooks` changed it.
    The message names one quota, and `elsewhere` has what the request would take of each other.
    """

    subject: str
    resource: str
    operation: str
    reason: str
    quota: str | None
    message: str
    count: int
    since: Moment
    at: Moment
    position: int
    actor: Actor | None
    origin: Origin | None
    requested: Amounts
    figures: tuple[Figure, ...]
    judgement: Judgement | None
    finding: str | None
    fits_now: bool | None
    admitted_at: int | None
    controller: str | None = None
    standing: Standing | None = None
    during_rollout: bool = False
    already_existed: bool = False
    being_deleted: bool = False
    alike: int = 0
    priority_class: str | None = None
    injected: tuple[str, ...] = ()
    webhooks: tuple[str, ...] = ()
    elsewhere: dict[str, Amounts] = field(default_factory=dict)


class Rollout(NamedTuple):
    """It is `deadlocked` if only its peak is too high. Then `unavailable_needed` would get it through."""

    max_surge: int
    max_unavailable: int
    deadlocked: bool
    unavailable_needed: int | None
    paused: bool


@dataclass(frozen=True)
class Blocked:
    """A workload that lacks something now because of a quota. In a rollout, `existing` counts only the new pods.

    `needs` has each limit that is too low for it to finish, as it would have to be. `growth` has, by quota, the most
    that it would add to each count on the way. Neither is `exact` where pods may be larger than their template, or a
    count is incomplete. `next` is what `quota` refuses, for the given `reason`, and `requested` is the part of it that
    has no room. `since` is the first refusal since it last got a pod or was changed, if one is on record.
    """

    subject: str
    desired: int
    existing: int
    quota: str | None
    since: Moment | None
    needs: Amounts
    reason: str
    controller: str
    next: str
    requested: Amounts
    growth: dict[str, Amounts]
    exact: bool
    rollout: Rollout | None
    injected: tuple[str, ...]


@dataclass(frozen=True)
class Leftover:
    """Objects that hold quota and do no more work, oldest first. `amounts` is what they hold together.

    `keeper` is the CronJob or the Helm release that keeps them. `kept_by` says what else does: a field of that CronJob,
    the phase of the pods, the release's latest revision, or the finished pods or the finalizers that claims wait for.
    """

    kind: Literal["finished-pods", "finished-jobs", "old-replica-sets", "helm-history", "held-claims", "stuck-claims"]
    objects: tuple[str, ...]
    amounts: Amounts
    keeper: str | None = None
    kept_by: tuple[str, ...] = ()


@dataclass(frozen=True)
class Holder:
    """A workload with its pods, or one object; of a quota across namespaces, a namespace."""

    subject: str
    objects: int | None
    amounts: Amounts
    origin: Origin | None = None


@dataclass(frozen=True)
class QuotaState:
    """`holders` are in the order of `tightest`, the resource that matters most.

    A quota that is over its limit has `lowered`, the write that put the limit below what was in use, or
    `over_admitted`, the id of such a finding, where the entries show either. `enforced` are the limits in its status,
    where they are known to be other than those of its spec.

    A shared one may be over because a namespace `joined`. `set_in` is the object to edit for another limit: for a
    quota that a controller generates it is that one's source, and for one that was given in a file it is None.
    """

    name: str
    shared: bool
    tightest: str
    figures: tuple[Figure, ...]
    holders: tuple[Holder, ...]
    lowered: Event | None = None
    over_admitted: str | None = None
    enforced: Amounts | None = None
    leftovers: tuple[Leftover, ...] = ()
    kind: str = "ResourceQuota"
    set_in: str | None = None
    joined: Event | None = None

    @property
    def figure(self) -> Figure:
        return next(figure for figure in self.figures if figure.resource == self.tightest)


@dataclass(frozen=True)
class Explanation:
    """`events` are in time order: a namespace's recent changes, or the story of an object or a finding.

    `findings` are as they stood at `at`, and are not `confirmed` where they rest on one snapshot.
    A finding on a shared quota's total has no `namespace`. Commands in `advice` and `caveats` stand between backticks.
    """

    cluster: str
    namespace: str | None
    subject: str
    at: Moment
    horizon: Moment | None
    answer: str
    advice: tuple[str, ...]
    refusals: tuple[Refused, ...]
    quotas: tuple[QuotaState, ...]
    findings: tuple[Finding, ...]
    events: tuple[Event, ...]
    complete: bool
    confirmed: bool
    caveats: tuple[str, ...]
    blocked: tuple[Blocked, ...] = ()
