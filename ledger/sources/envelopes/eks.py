"""Amazon EKS: CloudWatch Logs events, Firehose deliveries and the lines of an export task."""

import re

import msgspec

from ledger.sources.envelopes.unwrapped import Unwrapped, audit_text, envelope_time

KEYS = ("logEvents", "logStreamName", "ingestionTime", "message")

_GROUP = re.compile(r"/aws/eks/([^/]+)/cluster")
_EXPORTED = re.compile(rb"(\d{4}-\d\d-\d\dT[\d:.]+Z)[ \t]")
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


def unwrap_line(line: bytes) -> Unwrapped | None:
    """A line of an export task: a time, a space and the message."""
    if not (prefix := _EXPORTED.match(line)):
        return None
    message = line[prefix.end() :].strip()
    is_audit = message.startswith(b"{") or not message or b'"auditID":' in message
    return Unwrapped(message if is_audit else None, at=envelope_time(prefix[1].decode()))
