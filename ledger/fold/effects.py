"""What the fold tells the judge. An `entry` is None where the fold inferred the effect."""

import msgspec

from ledger.coverage.doubts import Concern
from ledger.fold.charges import Charge
from ledger.journal.observations import Entry
from ledger.quota.refusals import Refusal


class Recharged(msgspec.Struct, gc=False):
    """An object's charge closed, or opened, or gave way to another."""

    at: int
    old: Charge | None
    new: Charge | None
    entry: Entry | None


class StatusSeen(msgspec.Struct, gc=False):
    at: int
    quota: str
    status: str
    entry: Entry


class RequestFailed(msgspec.Struct, gc=False):
    """`refusal` is None unless a quota or a LimitRange turned it down. An update may be seen to raise nothing."""

    at: int
    refusal: Refusal | None
    entry: Entry
    raises_nothing: bool = False


class StatusConflict(msgspec.Struct, gc=False):
    """A write of a quota's status failed, because another had come first."""

    at: int
    entry: Entry


class PodResized(msgspec.Struct, gc=False):
    at: int
    uid: str
    spec: str
    entry: Entry


class DoubtChanged(msgspec.Struct, gc=False):
    """`by` is +1 where a doubt with this concern begins, and -1 where one ends."""

    at: int
    concern: Concern
    by: int


class AllKnown(msgspec.Struct, gc=False):
    """Every object of these kinds is known, from a listing or the namespace's creation."""

    at: int
    resources: tuple[str, ...]


class ClocksDiffer(msgspec.Struct, gc=False):
    """The order of two writes has shown that their API servers' clocks differ, and maybe by more than it shows."""

    at: int


EntryEffect = Recharged | StatusSeen | RequestFailed | StatusConflict | PodResized
Effect = EntryEffect | DoubtChanged | AllKnown | ClocksDiffer
