"""One post of the API server's audit webhook backend, as observations."""

from typing import Literal, NamedTuple

import msgspec

from ledger.coverage.periods import Period
from ledger.errors import LedgerError
from ledger.journal.batches import Damage
from ledger.journal.observations import Observation
from ledger.sources.chunks import CHUNK_SIZE, ReadSummary
from ledger.sources.logs import LogReader
from ledger.sources.salvage import MALFORMED, describe

MOST_EVENTS = 50_000


class Post(NamedTuple):
    """`events` runs from the first event to the last, ignored ones included."""

    observations: list[Observation]
    events: Period
    damage: list[Damage]
    problems: list[str]


class _EventList(msgspec.Struct):
    items: list[msgspec.Raw] | None
    kind: Literal["EventList"] = "EventList"


def read_post(body: bytes, keep_heartbeats: bool = False) -> Post | None:
    """None for an empty list. Raises LedgerError, which quotes nothing of the body, where no event can be read."""
    try:
        items = msgspec.json.decode(body, type=_EventList).items or []
    except msgspec.ValidationError:
        raise LedgerError("the body is no EventList: it needs that kind, and a list of items") from None
    except MALFORMED as error:
        raise LedgerError(f"the body is no EventList: {describe(error)}") from None
    if len(items) > MOST_EVENTS:
        raise LedgerError(f"the list has more than {MOST_EVENTS:,} events: post it in parts")
    if not items:
        return None
    report = ReadSummary()
    reader = LogReader("a post's item", report, CHUNK_SIZE, keep_heartbeats)
    for number, item in enumerate(items, 1):
        reader.read_event(number, bytes(item))
    chunks = list(reader.finish())
    if not chunks:
        raise LedgerError(f"the list holds no audit event that can be read: {report.problems[0]}")
    (chunk,), (timeline,) = chunks, reader.timelines.values()
    return Post(chunk.observations, timeline.extent.measure()[:2], chunk.damage, report.problems)
