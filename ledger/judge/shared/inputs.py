"""What the judge of a shared quota is given, and what it can look up."""

from collections.abc import Iterable
from typing import NamedTuple, Protocol

from ledger.fold.charges import Charge
from ledger.journal.observations import Entry
from ledger.judge.episodes import Vector
from ledger.quota.objects import Object
from ledger.quota.refusals import Refusal

Flags = tuple[bool, ...]


class Moved(NamedTuple):
    """What a namespace holds changed. `position` is that of a write which opened a charge just then, or 0."""

    at: int
    namespace: str
    delta: Vector
    position: int


class Standing(NamedTuple):
    """From now on: whether a namespace is a member, which of its counts are sure, and whether it is being deleted."""

    at: int
    namespace: str
    member: bool
    sure: Flags
    terminating: bool = False
    position: int = 0
    # When it was created or last relabelled, by which it may have joined.
    joined: int = 0


class Known(NamedTuple):
    """From now on: whether the quota's spec is known, and its status, and the labels of every namespace."""

    at: int
    spec: bool
    status: bool
    roster: bool


class Reported(NamedTuple):
    at: int
    status: str
    entry: Entry


class Denied(NamedTuple):
    at: int
    namespace: str
    refusal: Refusal
    position: int
    subject: str


class Listed(NamedTuple):
    at: int
    namespace: str


Event = Known | Standing | Moved | Reported | Denied | Listed


class Lookups(Protocol):
    """These are slow, and asked only once a difference has lasted or a limit is passed. Periods include both ends."""

    def charges(self, namespaces: Iterable[str], since: int, until: int) -> list[Charge]:
        """Those that stood at some moment of the period, or ended at its start."""

    def entries(self, namespace: str, positions: Iterable[int]) -> dict[int, Entry]: ...

    def failed_requests(self, namespace: str, since: int, until: int) -> list[Entry]: ...

    def status(self, namespace: str, key: str, at: int) -> Object: ...

    def is_witnessed(self, namespace: str, name: str, since: int, until: int) -> bool:
        """Whether all that counts under a name was listed in the period, or watched at its end."""
