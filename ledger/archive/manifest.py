"""What an archive holds of one cluster. Every later release must be able to read it."""

from typing import Annotated

import msgspec

from ledger.journal.chain import GENESIS
from ledger.journal.replays import StoredCount, StoredNumber, StoredText
from ledger.proof.checkpoints import Hash
from ledger.proof.exports import End
from ledger.times import BEGINNING

FORMAT = 1

# A manifest can name no file outside its archive.
FilePath = Annotated[str, msgspec.Meta(pattern=r"^\w+/cluster=[\w%.~-]+/(month=[\d-]+/[\w-]+\.parquet|tail-[\d-]+)\Z")]


class File(msgspec.Struct, frozen=True, omit_defaults=True):
    """`digest` is of its rows in any order, so that a file whose rows are the same is not written again."""

    sha256: Hash
    size: int
    digest: str = ""


class Segment(msgspec.Struct, frozen=True):
    """Entries up to the position `last`, in one file for each month. `latest` is the time of the latest."""

    last: StoredCount
    hash: Hash
    latest: StoredNumber
    paths: list[FilePath]


class Source(msgspec.Struct, frozen=True):
    """The ledger's head when the views were written, and all else that they depended on."""

    position: StoredCount
    hash: Hash
    settings: str
    pruned_position: StoredCount


class Posted(msgspec.Struct):
    """The sums of the archived postings before a moment, by namespace, quota and resource."""

    before: int = BEGINNING
    totals: list[tuple[tuple[str, str, str], int]] = []


class Manifest(msgspec.Struct, omit_defaults=True):
    """The views are whole up to `before`, which is less than was asked for where the data ended earlier.

    Each of the `bounds` was once a run's `before`, and no file spans one.
    The `tail` holds the rest of the last entry's chunk. It lies outside the view, and a restore ends with it.
    `pending` files were about to be written, and may or may not be there.
    """

    format: int
    cluster: StoredText
    identity: Hash
    end: End
    before: int = BEGINNING
    asked_before: int = BEGINNING
    bounds: list[int] = []
    source: Source | None = None
    segments: list[Segment] = []
    tail: Segment | None = None
    posted: dict[str, Posted] = {}
    files: dict[FilePath, File] = {}
    pending: dict[FilePath, File] = {}

    @property
    def position(self) -> int:
        return self.segments[-1].last if self.segments else 0

    @property
    def hash(self) -> bytes:
        return bytes.fromhex(self.segments[-1].hash) if self.segments else GENESIS
