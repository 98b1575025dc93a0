"""What an envelope holds."""

import re
from contextlib import suppress
from typing import NamedTuple

from ledger.errors import LedgerError
from ledger.times import parse_timestamp

# Looking for a plain word first is many times faster.
_MENTIONS = (
    (b"auditID", re.compile(rb"""auditID(?:\\*["']|:\s)""")),
    (b"AuditId", re.compile(rb"AuditId\b")),
    (b"methodName", re.compile(rb"methodName\W{1,20}io\.k8s\.")),
)


class BlindSpot(NamedTuple):
    """Resources whose writes the log may be leaving out, and what to do about it."""

    resources: tuple[str, ...]
    advice: str


class Unwrapped(NamedTuple):
    """`event` is an audit Event's JSON, perhaps cut by the cloud, or None for a line of some other log.

    `at` is the envelope's own time. A blind spot lasts until the cluster's first record that doesn't have it.
    `in_blind_stream` says that the export includes the log stream to which the missing writes would go.
    """

    event: bytes | None
    cluster: str | None = None
    at: int | None = None
    blind_spot: BlindSpot | None = None
    in_blind_stream: bool = False


def audit_text(message: str, stream: str) -> bytes | None:
    """The message, unless it comes from one of the control plane's other logs, which share an export with it."""
    text = message.encode()
    return text if "audit" in stream or (message.startswith("{") and not stream) or mentions_event(text) else None


def mentions_event(text: bytes) -> bool:
    """Whether a key that only audit events have is in it, however that is quoted."""
    return any(word in text and pattern.search(text) for word, pattern in _MENTIONS)


def envelope_time(text: str | None) -> int | None:
    """It only stands in for a time that was cut off, so a bad one must not cost a good event."""
    with suppress(LedgerError):
        return parse_timestamp(text) if text else None
    return None
