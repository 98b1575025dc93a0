"""An explanation as data. Objects go by kubectl's names, such as `deployment/web`."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

from ledger.books.findings import Finding
from ledger.books.usage import Figure
from ledger.quota.quantity import Amounts, Quantity
from ledger.times import Moment

# What the ledger's own count says of a refusal, at the refusal's own moment.
Judgement = Literal["full", "too-large", "wrongful", "fitted", "unknown"]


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
    `over_admitted`, the id of such a finding, where the entries show either.
    """

    name: str
    shared: bool
    tightest: str
    figures: tuple[Figure, ...]
    holders: tuple[Holder, ...]
    lowered: Event | None = None
    over_admitted: str | None = None

    @property
    def figure(self) -> Figure:
        return next(figure for figure in self.figures if figure.resource == self.tightest)


@dataclass(frozen=True)
class Explanation:
    """`events` are in time order: a namespace's recent changes, or the story of an object or a finding.

    `findings` are as they stood at `at`, and are not `confirmed` where they rest on one snapshot.
    Commands in `advice` and `caveats` stand between backticks.
    """

    cluster: str
    namespace: str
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
