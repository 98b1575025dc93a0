"""Marks: the places from which a namespace's judging can be taken up again."""

from typing import Protocol

import msgspec

from ledger.judge.disputes import Dispute
from ledger.judge.episodes import DraftFinding, Episode, FailedRequest
from ledger.judge.last_moments import LastMoments
from ledger.judge.visibility import Visibility
from ledger.judge.wrong_answers import WrongAnswer


class Mark(msgspec.Struct, omit_defaults=True):
    """All that the judge knows at one moment and can't work out from the charges."""

    episodes: dict[str, Episode] = {}
    breaches: dict[str, DraftFinding] = {}
    visibility: Visibility = msgspec.field(default_factory=Visibility, name="grounds")
    failed: FailedRequest | None = None
    unanswered: dict[str, Episode] = {}
    disputes: dict[str, dict[str, Dispute]] = {}
    failed_creates: dict[str, dict[str, int]] = {}
    # The quotas whose count a listing has corrected since their status was last seen.
    outrun: set[str] = set()
    moments: LastMoments = msgspec.field(default_factory=LastMoments)
    wrong_answers: dict[str, dict[str, WrongAnswer]] = {}
    # In an opening balance, the quotas that are now counted by other rules, so that a difference has no cause yet.
    repriced: set[str] = set()


class Inspector(Protocol):
    """Is shown what a judge knows at moments of its own choosing."""

    def moments(self, namespace: str, after: int, until: int) -> list[int]: ...

    def inspect(self, namespace: str, at: int, mark: Mark) -> None: ...


decode_mark = msgspec.json.Decoder(Mark).decode
