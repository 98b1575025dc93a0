"""Which time a bucket's objects may vouch for. It is pure: the clock is given to it."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import msgspec
from msgspec.structs import replace

from ledger.coverage.periods import Period, united
from ledger.journal.batches import Damage, Span
from ledger.times import FOREVER, HOUR, MINUTE

# With room to spare over what each cloud documents, which docs/sources/buckets.md sums up.
DEFAULT_DELAYS = {"s3": 15 * MINUTE, "az": 20 * MINUTE, "gs": 4 * HOUR}
# No cloud puts more than this into one object.
LONGEST_OBJECT = HOUR
_MOST_DAMAGED = 100


class Delivered(msgspec.Struct):
    """What the objects that were read show of one cluster. All of their entries are in one `batch`.

    `spans` is the time that they cover together, and `vouched` as much of it as the batch has been given. `damage`
    waits under its object's name, since an object that grows may yet end its last line. Each of the `holds` is the
    time of an overdue entry, and when the wait for others like it ends. The damage of the `damaged` objects is
    in the batch already.
    """

    batch: int | None = None
    spans: list[Span] = []
    vouched: list[Span] = []
    damage: dict[str, list[Damage]] = {}
    holds: list[tuple[int, int]] = []
    damaged: list[str] = []

    @property
    def vouched_until(self) -> int | None:
        return max((span.until for span in self.vouched), default=None)

    def cover(self, spans: Iterable[Span], join: int) -> None:
        alike: dict[Span, list[Period]] = defaultdict(list)
        for span in (*self.spans, *spans):
            alike[replace(span, since=0, until=0)].append((span.since, span.until))
        joined = [
            replace(kind, since=since, until=until)
            for kind, periods in alike.items()
            for since, until in united(periods, closer_than=max(join, 1))
        ]
        # Each of GKE's objects begins blind. Where others see, that says nothing, and it would pile up by the hour.
        whole = [span for span in joined if span == Span(span.since, span.until)]
        self.spans = [
            span
            for span in joined
            if not (span.blind and any(one.since <= span.since and span.until <= one.until for one in whole))
        ]

    def settled(self, until: int, join: int) -> list[Span]:
        """If all has arrived `until` a moment. It stops short of that, since a snapshot within `join` is joined on."""
        end = min([until, *(since - 1 for since, _ in self.holds)]) - join
        return [replace(span, until=min(span.until, end)) for span in self.spans if span.since <= end]

    def take_damage(self, until: int) -> list[Damage]:
        due = [name for name, damage in self.damage.items() if any(one.since <= until for one in damage)]
        self.damaged = list(dict.fromkeys([*self.damaged, *due]))[-_MOST_DAMAGED:]
        return [one for name in due for one in self.damage.pop(name)]


def arrived_until(listed_at: int, delay: int) -> int:
    """No delay says that nothing more will come."""
    return listed_at - delay if delay else FOREVER


def widened(name: str, damage: Sequence[Damage], spans: Sequence[Span], is_cut: bool) -> list[Damage]:
    """A file that is cut just ends. But other shards go on, so all that an object may have held must be a gap."""
    if not spans:
        return list(damage)
    first, last = min(span.since for span in spans), max(span.until for span in spans)
    earliest, latest = min(first, last - LONGEST_OBJECT), last + LONGEST_OBJECT
    if any(span.resources is not None for span in spans):  # An export that shows that it lacks events.
        return [Damage(earliest, latest, name)]
    if is_cut:  # Its events need not be in order.
        return [Damage(earliest, latest, one.where) for one in damage[-1:]]
    return [
        replace(
            one,
            since=min(earliest, one.since) if one.since < first else one.since,
            until=latest if one.since > last else one.until,
        )
        for one in damage
    ]
