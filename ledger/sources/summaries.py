"""What an import says of each input."""

from dataclasses import dataclass, field

from ledger.journal.batches import Source
from ledger.proof.restoring import Restored
from ledger.times import Moment


@dataclass(frozen=True)
class ImportedBatch:
    """`number` is what `retract` takes. It is None when the ledger already held all of this."""

    cluster: str
    number: int | None
    source: Source
    added: int
    repeated: int
    since: Moment
    until: Moment


@dataclass(frozen=True)
class Settled:
    """How far a bucket vouches for a cluster, and the time of the newest event in it. None is not at all."""

    cluster: str
    vouched_until: Moment | None
    newest: Moment | None


@dataclass(frozen=True)
class BucketRun:
    """How many objects were `read` in this run, were `unchanged` since an earlier one, and are still `unread`."""

    read: int
    unchanged: int
    unread: int
    clusters: list[Settled]


@dataclass
class ImportSummary:
    """What became of one input. It was read in full if `problem_count` is 0; `problems` are the first few.

    A folder has a summary of its own only for the files in it that were `passed_over`, being no log and no snapshot.
    A `bucket` has one for all of its logs.
    """

    name: str
    batches: list[ImportedBatch] = field(default_factory=list)
    skipped: dict[str, int] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    problem_count: int = 0
    restored: list[Restored] = field(default_factory=list)
    passed_over: list[str] = field(default_factory=list)
    bucket: BucketRun | None = None
