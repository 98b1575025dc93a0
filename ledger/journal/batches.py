"""What a batch says of itself: where it came from, and which time it vouches for."""

import getpass
import os
from typing import Literal

import msgspec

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


class Retraction(msgspec.Struct, frozen=True):
    batch: int
    reason: str
    by: str
    recorded: int


def current_user() -> str:
    try:
        return getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        return f"uid {os.getuid()}"
