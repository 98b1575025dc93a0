"""Marks: the places from which a namespace's judging can be taken up again."""

from collections.abc import Iterator
from typing import Protocol

import msgspec

from ledger.judge.disputes import Dispute
from ledger.judge.episodes import DraftFinding, Episode, FailedRequest
from ledger.judge.last_moments import LastMoments
from ledger.judge.visibility import Visibility
from ledger.judge.wrong_answers import WrongAnswer
from ledger.times import BEGINNING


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
    # The next review. One at another moment could see a passing state, and conclude otherwise than a replay does.
    due: int = BEGINNING

    def cited(self) -> Iterator[int]:
        """The positions that its findings have as evidence, or may come to have."""
        findings = [*self.breaches.values()]
        findings += [answer.finding for answers in self.wrong_answers.values() for answer in answers.values()]
        for episode in (*self.episodes.values(), *self.unanswered.values()):
            findings += episode.findings.values()
            yield from (position for suspect in episode.suspects for position in suspect.evidence)
            yield from (request.position for request in episode.in_flight)
        yield from (position for finding in findings for position in finding.evidence)


class Inspector(Protocol):
    """Is shown what a judge knows at moments of its own choosing."""

    def moments(self, namespace: str, after: int, until: int) -> list[int]: ...

    def inspect(self, namespace: str, at: int, mark: Mark) -> None: ...

    def shared_moments(self, after: int, until: int) -> list[int]: ...

    def inspect_shared(self, marks: dict[int, str]) -> None: ...


decode_mark = msgspec.json.Decoder(Mark).decode
