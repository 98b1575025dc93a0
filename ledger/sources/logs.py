"""An audit log's records, native or in a cloud's envelopes, as observations on each cluster's timeline."""

from collections import Counter
from collections.abc import Iterator

from ledger.errors import LedgerError
from ledger.journal.observations import LONGEST_NAME, Observation
from ledger.quota import objects
from ledger.sources.audit import EARLY_STAGES, Ignored, decode_event, observe_event
from ledger.sources.chunks import MOST_PROBLEMS, ParsedChunk, ReadSummary, Timeline
from ledger.sources.envelopes.unwrapped import Unwrapped
from ledger.sources.salvage import MALFORMED, Loss, describe, salvage
from ledger.times import FOREVER, format_time

MOST_CLUSTERS = 100
_COSTED_BY_CONTENT = frozenset(
    {objects.PODS, objects.SERVICES, objects.CLAIMS, objects.RESOURCE_CLAIMS, objects.QUOTAS}
)


class LogReader:
    def __init__(self, name: str, report: ReadSummary, first_size: int, keep_heartbeats: bool) -> None:
        self._name, self._report, self._first_size = name, report, first_size
        self._keep_heartbeats, self.events = keep_heartbeats, 0
        self.timelines: dict[str | None, Timeline] = {}
        self._losses_of_any_cluster: dict[Loss, str] = {}
        self._partial_at: str | None = None
        self._truncated = 0
        self._bodiless: Counter[str] = Counter()

    def take_event(self, text: bytes) -> bool:
        """The fast path, for a native event that is whole."""
        try:
            seen = observe_event(decode_event(text), self._keep_heartbeats)
        except MALFORMED:
            return False
        self._add(self.timelines.get(None) or self._timeline(Unwrapped(text)), seen)
        return True

    def read_event(self, line: int, text: bytes) -> None:
        try:
            seen = observe_event(decode_event(text), self._keep_heartbeats)
        except MALFORMED as error:
            self.read_broken(line, text, describe(error))
        else:
            self._add(self._timeline(Unwrapped(text)), seen)

    def read_unwrapped(self, line: int, unwrapped: Unwrapped) -> None:
        if unwrapped.event is None:
            self._report.skip("lines of other logs")
            return
        timeline = self._timeline(unwrapped)
        timeline.weigh(unwrapped)
        try:
            seen = observe_event(decode_event(unwrapped.event), self._keep_heartbeats)
        except MALFORMED as error:
            rest = salvage(unwrapped.event, unwrapped.at)
            if isinstance(rest, Loss):
                timeline.lose(rest, f"{self._name}:{line}", unwrapped.at)
                self._complain(line, describe(error), rest)
            elif rest:
                self._add(timeline, rest)
            else:
                self._report.skip("cut records that were no writes")
                if unwrapped.at is not None:
                    timeline.saw(unwrapped.at)
        else:
            self._add(timeline, seen)

    def read_broken(self, line: int, text: bytes, reason: str) -> None:
        rest = salvage(text)
        if isinstance(rest, Loss):
            self.lose(line, rest)
        elif rest:
            self._add(self._timeline(Unwrapped(text)), rest)
        self._complain(line, reason, rest)

    def lose(self, line: int, loss: Loss) -> None:
        where = f"{self._name}:{line}"
        self._losses_of_any_cluster.setdefault(loss, where)
        for timeline in self.timelines.values():
            timeline.lose(loss, where)

    def withdraw(self, line: int, sign: str) -> None:
        if self._partial_at is None:
            self._partial_at = f"{self._name}:{line}"
            self._report.notes.append(
                f"This export lacks some events ({sign}). Its writes are recorded, but it vouches for no time:"
                " export all of the period, with no limit and no sampling."
            )
            for timeline in self.timelines.values():
                timeline.withdraw(self._partial_at)

    def _complain(self, line: int, reason: str, rest: Observation | Loss | None) -> None:
        if not self.timelines:  # It may yet turn out to be a snapshot.
            cost = "so it is left out"
        elif isinstance(rest, Loss):
            cost = f"which leaves a gap for {rest.resource or 'every kind'}"
            cost += f" in namespace {rest.namespace}" if rest.namespace else ""
        else:
            cost = "so it is recorded without its bodies" if rest else "though it was no write"
        self._report.complain(f"{self._name}:{line}: cannot read this record ({reason}), {cost}")

    def _timeline(self, unwrapped: Unwrapped) -> Timeline:
        cluster = unwrapped.cluster or None
        if timeline := self.timelines.get(cluster):
            timeline.blind_spot = timeline.blind_spot or unwrapped.blind_spot
            return timeline
        if len(self.timelines) == MOST_CLUSTERS or len(cluster or "") > LONGEST_NAME:
            raise LedgerError(f"it names more than {MOST_CLUSTERS} clusters, or one of over {LONGEST_NAME} characters")
        timeline = self.timelines[cluster] = Timeline(cluster, unwrapped.blind_spot, self._first_size)
        for loss, where in self._losses_of_any_cluster.items():
            timeline.lose(loss, where)
        if self._partial_at:
            timeline.withdraw(self._partial_at)
        return timeline

    def _add(self, timeline: Timeline, seen: Observation | Ignored) -> None:
        self.events += 1
        if isinstance(seen, Ignored):
            timeline.saw(seen.at, seen.reason != EARLY_STAGES)
            self._report.skip(seen.reason)
            return
        timeline.saw(seen.at)
        timeline.pending.append(seen)
        if not seen.metadata and seen.outcome == "admitted":
            if '"truncated":true' in seen.detail:
                self._truncated += 1
            elif seen.resource in _COSTED_BY_CONTENT and (
                seen.operation == "create" or (seen.operation == "update" and not seen.detail)
            ):
                self._bodiless[seen.resource] += 1

    def finish(self) -> Iterator[ParsedChunk]:
        notes = self._report.notes
        if self._truncated:
            notes.append(
                f"{self._truncated:,} of its writes lost their bodies to truncation. Figures that count those objects"
                " are incomplete until each is next seen whole, in a later write or a snapshot."
            )
        if self._bodiless:
            notes.append(
                f"This log shows writes of {', '.join(sorted(self._bodiless))} without the object, so their cost is"
                " unknown. Log them at level RequestResponse, as deploy/audit-policy.yaml does."
            )
        timelines = self.timelines.values()
        notes += {one.blind_spot.advice for one in timelines if one.blind_spot and one.sighted_at == FOREVER}
        for timeline in timelines:
            if timeline.extent and timeline.extent.is_all_stray:
                notes.append("Its only event is dated in the future, so it vouches for no time.")
            notes += [
                f"An event dated {format_time(at)} lies far from all others, so the log does not vouch for that time."
                for at in (timeline.extent.measure()[2][:MOST_PROBLEMS] if timeline.extent else ())
            ]
            timeline.end()
            yield from timeline.drain()
