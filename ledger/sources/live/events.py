"""A watch shows no refusal, but a controller that was refused says so in an Event."""

import re
from collections import Counter
from collections.abc import Iterable

import msgspec

from ledger.journal.allow_list import to_text
from ledger.journal.observations import REFUSAL, Observation
from ledger.quota.objects import JOBS, PODS, REPLICA_SETS
from ledger.quota.refusals import CHARGED_KINDS, CONFLICT, parse_refusal
from ledger.times import SECOND, parse_timestamp

# Each controller puts words of its own before the API server's. Some refusals name no request.
_REFUSAL = re.compile(
    r'(?<![^ ])(?:(?:admission webhook "[^"\s]+" denied the request: )?'
    r'(?P<resource>[a-z0-9.-]+)(?: "(?P<name>[^"\s]*)")? is forbidden: '
    r'|admission webhook "[^"\s]+" denied the request: |insufficient quota to '
    rf"|Operation cannot be fulfilled on (?:{CHARGED_KINDS}) )"
)
_FAILED_CREATES = ("FailedCreate", "ReplicaSetCreateError", "FailedBinding", "FailedResourceClaimCreation")
_MADE_BY = {"CronJob": JOBS, "Deployment": REPLICA_SETS}


class _Reference(msgspec.Struct):
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class _Series(msgspec.Struct):
    count: int = 0
    lastObservedTime: str | None = None


class _Event(msgspec.Struct):
    metadata: _Reference
    involvedObject: _Reference
    reason: str = _FAILED_CREATES[0]
    message: str = ""
    count: int = 1
    lastTimestamp: str | None = None
    eventTime: str | None = None
    series: _Series | None = None


def times_refused(events: Iterable[Observation]) -> int:
    """An Event counts its own repeats, and may have been seen at several of them."""
    counts: Counter[str] = Counter()
    for event in events:
        uid, _, count = event.source_id.rpartition("/")
        counts[uid] = max(counts[uid], int(count))
    return counts.total()


def observe_refusal(raw: bytes) -> Observation | None:
    """None unless a quota or a LimitRange refused. The same Event always gives the same observation."""
    event = msgspec.json.decode(raw, type=_Event)
    # A StatefulSet reports a refused claim a second time, as its pod's failure.
    is_news = event.reason in _FAILED_CREATES and "failed to create PVC" not in event.message
    found = _REFUSAL.search(event.message) if is_news else None
    if not found or not (refusal := parse_refusal(message := event.message[found.start() :])):
        return None
    series = event.series or _Series()
    if exact := series.lastObservedTime or event.eventTime:
        at = parse_timestamp(exact)
    elif event.lastTimestamp:
        # That time is floored. The end of its second is after the creates that filled the quota.
        at = parse_timestamp(event.lastTimestamp) + SECOND - 1
    else:
        return None
    owner = {"kind": event.involvedObject.kind, "name": event.involvedObject.name, "controller": True}
    is_forbidden = bool(found["resource"]) or message.startswith("admission webhook")
    return Observation(
        REFUSAL,
        at,
        source_id=f"{event.metadata.uid}/{series.count or event.count}",
        namespace=event.metadata.namespace,
        resource=found["resource"] or _MADE_BY.get(event.involvedObject.kind, PODS),
        name=found["name"] or "",
        operation="create",
        outcome="denied" if is_forbidden else "failed",
        code=403 if is_forbidden else 409 if refusal.reason == CONFLICT else 500,
        metadata=to_text({"ownerReferences": [owner]}),
        detail=to_text({"message": message}),
    )
