"""What a batch says of itself: where it came from, and which time it vouches for."""

import getpass
import os
from collections.abc import Iterable
from typing import Literal

import msgspec

from ledger.journal.observations import CHUNK, Entry

Source = Literal["log", "snapshot", "watch", "sink", "sandbox"]


class Span(msgspec.Struct, frozen=True, omit_defaults=True):
    """A period, both ends included, in which the source saw every write.

    That holds for `resources` (None is all) less the `hidden` ones, in `namespace` (None is all). Of the `blind`
    ones it may lack what the nodes wrote.
    """

    since: int
    until: int
    resources: tuple[str, ...] | None = None
    namespace: str | None = None
    hidden: tuple[str, ...] = ()
    blind: tuple[str, ...] = ()


class Damage(msgspec.Struct, frozen=True, omit_defaults=True):
    """A record that could not be read. It lay in this period, and touched at most this resource and namespace."""

    since: int
    until: int
    where: str
    resource: str | None = None
    namespace: str | None = None


class Chunk(msgspec.Struct, frozen=True, omit_defaults=True):
    """The detail of the entry that ends each commit. A batch vouches for the spans of all of its chunks.

    `entries` counts the chunk's new entries, and `repeats` holds the ranges of positions that it found already there.
    The entries of a `deferred` chunk count only once the batch has a later chunk that is not.
    """

    source: Source
    origin: str
    by: str
    recorded: int
    entries: int = 0
    join: int | None = None
    spans: tuple[Span, ...] = ()
    damage: tuple[Damage, ...] = ()
    repeats: tuple[tuple[int, int], ...] = ()
    deferred: bool = False

    def as_entry(self, batch: int, position: int) -> Entry:
        at = max((span.until for span in self.spans), default=self.recorded)
        return Entry(CHUNK, at, detail=msgspec.json.encode(self).decode(), position=position, batch=batch)


class Retraction(msgspec.Struct, frozen=True):
    batch: int
    reason: str
    by: str
    recorded: int


def as_ranges(positions: Iterable[int]) -> list[tuple[int, int]]:
    """Ascending positions, as the first and last of each unbroken run."""
    ranges: list[tuple[int, int]] = []
    for position in positions:
        if ranges and ranges[-1][1] == position - 1:
            ranges[-1] = (ranges[-1][0], position)
        else:
            ranges.append((position, position))
    return ranges


def in_ranges(ranges: Iterable[tuple[int, int]]) -> list[int]:
    return [position for first, last in ranges for position in range(first, last + 1)]


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"
