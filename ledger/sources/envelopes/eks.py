"""Amazon EKS: CloudWatch Logs events and Firehose deliveries."""

import re

import msgspec

from ledger.sources.envelopes.unwrapped import Unwrapped, audit_text

KEYS = ("logEvents", "logStreamName", "ingestionTime", "message")

_GROUP = re.compile(r"/aws/eks/([^/]+)/cluster")
_LAST_MILLISECOND = 253_402_300_799_999


class _LogEvent(msgspec.Struct):
    message: str
    timestamp: int = 0
    logStreamName: str = ""


class _Delivery(msgspec.Struct):
    logEvents: list[_LogEvent] | None = None
    messageType: str = ""
    logGroup: str = ""
    logStream: str = ""


_decode_event = msgspec.json.Decoder(_LogEvent, strict=False).decode
_decode_delivery = msgspec.json.Decoder(_Delivery, strict=False).decode


def unwrap(record: bytes) -> list[Unwrapped]:
    delivery = _decode_delivery(record)
    if delivery.messageType == "CONTROL_MESSAGE":
        return [Unwrapped(None)]
    events = [_decode_event(record)] if delivery.logEvents is None else delivery.logEvents
    if not all(event.timestamp or '"auditID"' in event.message for event in events):
        raise msgspec.ValidationError("it is not an audit event")
    group = _GROUP.search(delivery.logGroup)
    return [
        Unwrapped(
            audit_text(event.message, event.logStreamName or delivery.logStream),
            group[1] if group else None,
            event.timestamp * 1000 if 0 < event.timestamp <= _LAST_MILLISECOND else None,
        )
        for event in events
    ]
