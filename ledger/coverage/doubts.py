"""What the entries show to be unknown about single objects, and the moments at which all were known."""

from typing import NamedTuple

import msgspec

from ledger.quota.quotas import QUOTA_KINDS
from ledger.times import CLOCK_SKEW, FOREVER, SECOND

# What is in doubt about an object.
EVERYTHING = "everything"
COST = "cost"  # all but its `count/` name
SIZE = "size"  # the cpu and memory that a resize can change
SCOPES = "scopes"  # the scopes that an update can change
LIMITS = "limits"  # a quota's spec, or the labels and annotations by which a namespace is selected
EXTENDED = "extended"  # what a device claim holds under an extended resource
DISPUTED = "disputed:"  # with a name after it: one figure of a quota, which Kubernetes counts otherwise
REPORTED = "reported"  # a quota's status, on which no figure of ours depends

ALL_KINDS = "*"

OR_CLAIMS = ", or device claims may count under that name"
# Lagging caches and clocks that disagree make the counts differ all the time, but for less long than this.
LASTING = CLOCK_SKEW + SECOND // 2


class Concern(NamedTuple):
    """Which figures a doubt touches. Many doubts share one."""

    resource: str
    aspect: str
    scopes: str
    quota: str
    reason: str

    @property
    def disputed(self) -> str:
        """The name of the figure, if this is a dispute."""
        return self.aspect.removeprefix(DISPUTED) if self.aspect.startswith(DISPUTED) else ""


class Doubt(msgspec.Struct, gc=False):
    """A period in which the entries show that something about an object is not known."""

    namespace: str
    serial: int
    resource: str
    name: str
    aspect: str
    scopes: str
    reason: str
    since: int
    until: int
    opened_at: int
    closed_at: int
    withdrawn: int
    position: int

    @property
    def ends(self) -> int:
        return self.since if self.withdrawn else min(self.until, self.closed_at)

    @property
    def concern(self) -> Concern:
        return Concern(
            self.resource, self.aspect, self.scopes, self.name if self.resource in QUOTA_KINDS else "", self.reason
        )


class Anchor(NamedTuple):
    """A moment at which all objects of some kinds were known: a listing, or the namespace's creation (ALL_KINDS)."""

    at: int
    resources: tuple[str, ...]


def may_pass(doubt: Doubt, now: int) -> bool:
    """Whether this is a dispute that is still too young to be kept, as one for a request in flight is."""
    return doubt.opened_at == doubt.until == FOREVER and now - doubt.since < LASTING
