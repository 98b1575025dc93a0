"""What one batch vouches for, and what many do together."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Self

import msgspec
from msgspec.structs import replace

from ledger.coverage.periods import Period, add_period, united
from ledger.journal.batches import Chunk, Damage, Source, Span
from ledger.times import MINUTE

DEFAULT_JOIN = 5 * MINUTE


class Vouching(msgspec.Struct, frozen=True, omit_defaults=True):
    """What all the chunks of one batch vouch for.

    It can also stand for many plain logs. Then its spans include the seams between them, and `files` holds the edges
    of what they cover themselves.
    """

    source: Source
    join: int | None = None
    spans: tuple[Span, ...] = ()
    damage: tuple[Damage, ...] = ()
    files: list[int] = []

    def extended(self, chunk: Chunk) -> "Vouching":
        alike: dict[Span, list[Period]] = defaultdict(list)
        for span in (*self.spans, *chunk.spans):
            if span.since <= span.until:
                alike[replace(span, since=0, until=0)].append((span.since, span.until))
        spans = tuple(
            replace(kind, since=since, until=until)
            for kind, periods in alike.items()
            for since, until in united(periods)
        )
        return Vouching(self.source, self.join, spans, self.damage + chunk.damage)

    @property
    def is_plain(self) -> bool:
        """Whether it is an undamaged log that shows the same kinds all through, in every namespace."""
        return (
            self.source == "log"
            and bool(self.spans)
            and not self.damage
            and all(span == Span(span.since, span.until, hidden=self.spans[0].hidden) for span in self.spans)
        )


class Summary(msgspec.Struct, frozen=True):
    """Plain logs come by the hour for years, so those that are alike are merged. The `others` go by batch number."""

    logs: tuple[Vouching, ...] = ()
    others: dict[int, Vouching] = {}
    last_batch: int = 0

    @property
    def vouchings(self) -> list[Vouching]:
        return [*self.logs, *(self.others[number] for number in sorted(self.others))]

    def has_merged(self, number: int) -> bool:
        return number <= self.last_batch and number not in self.others

    def including(self, batches: Mapping[int, Vouching]) -> Self:
        """A batch that it `has_merged` can only be given again if that is still plain."""
        others = dict(self.others)
        alike: dict[tuple[int | None, tuple[str, ...]], list[Span]] = defaultdict(list)
        for number, batch in batches.items():
            if batch.is_plain:
                others.pop(number, None)
                alike[batch.join, batch.spans[0].hidden] += batch.spans
            else:
                others[number] = batch
        logs = {(one.join, one.spans[0].hidden): one for one in self.logs}
        for (join, hidden), spans in alike.items():
            logs[join, hidden] = _merged(logs.get((join, hidden), Vouching("log", join)), spans)
        ordered = tuple(logs[key] for key in sorted(logs, key=repr))
        return type(self)(ordered, others, max([self.last_batch, *batches]))


def _merged(logs: Vouching, spans: list[Span]) -> Vouching:
    files, periods = list(logs.files), sorted((span.since, span.until) for span in spans)
    for period in periods:
        add_period(files, *period)
    periods += [(span.since, span.until) for span in logs.spans]
    runs = united(periods, closer_than=DEFAULT_JOIN if logs.join is None else max(logs.join, 1))
    return replace(logs, spans=tuple(Span(*run, hidden=spans[0].hidden) for run in runs), files=files)
