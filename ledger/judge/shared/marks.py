"""What is open at one moment, so that judging can go on from there.

An opening balance holds one, so these records must stay readable in every later release.
"""

from typing import NamedTuple

import msgspec

from ledger.judge.episodes import DraftFinding

# The key under which a quota's total stands among its shares.
TOTAL = ""


class Part(NamedTuple):
    """So much of a difference, without its sign, has this cause."""

    cause: str
    at: int
    amount: int
    evidence: list[int]
    subjects: list[str]


class Lag(msgspec.Struct, omit_defaults=True):
    """A difference in one figure that no miscount accounts for. It is too high if `sign` is 1, and too low if -1.

    It `began` when the two counts parted. From `since` on they have kept apart: times the sign, the reported count was
    `least` at the lowest, and ours `most` at the highest.
    """

    sign: int
    began: int
    since: int
    least: int
    most: int
    # When the controller last lowered its count or raised it toward ours, which answered all that came before.
    answered: int
    # Each time that the reported count went up since then: when, by how much, and the position.
    rises: list[tuple[int, int, int]] = []
    # The status that last changed it, and whether a person wrote that.
    position: int = 0
    by_hand: bool = False
    # The entry by which the namespace joined or left meanwhile.
    moved_by: int = 0
    # Until when the namespace counts as a new member, if it was one when the counts parted.
    new_until: int = 0
    # In an opening balance, what the pruned past up to a moment accounts for.
    carried: tuple[int, list[Part]] | None = None


class Miscount(msgspec.Struct, omit_defaults=True):
    """`amounts` are by how much it is off now. `harms` are the wrongful denials, by namespace."""

    finding: DraftFinding
    amounts: dict[str, int]
    harms: dict[str, DraftFinding] = {}


class Share(msgspec.Struct, omit_defaults=True):
    lags: dict[str, Lag] = {}
    miscounts: list[Miscount] = []


class Refused(msgspec.Struct):
    """A request that fitted by our count. `amounts` are those of its finding, if it comes to be one."""

    at: int
    namespace: str
    position: int
    subject: str
    amounts: dict[str, dict[str, int]]


class OpenQuota(msgspec.Struct, omit_defaults=True):
    uid: str = ""
    shares: dict[str, Share] = {}
    refused: list[Refused] = []
    stale_limits: dict[str, DraftFinding] = {}
    excess: DraftFinding | None = None
    excess_has_lasted: bool = False

    def is_empty(self) -> bool:
        return not (self.shares or self.refused or self.stale_limits or self.excess)


class SharedMark(msgspec.Struct, omit_defaults=True):
    """`quotas` go by their keys. `followed` has, for each kind, since when the record shows its statuses change."""

    quotas: dict[str, OpenQuota] = {}
    followed: dict[str, int] = {}


decode_shared_mark = msgspec.json.Decoder(SharedMark).decode
