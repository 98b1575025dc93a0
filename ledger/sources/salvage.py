"""What the surviving part of an unreadable audit event still proves."""

from typing import NamedTuple

import msgspec

from ledger.errors import LedgerError
from ledger.journal.allow_list import to_text
from ledger.journal.observations import Observation, read_part
from ledger.journal.sizes import TooLarge
from ledger.quota.objects import DEFINITIONS, NAMESPACES
from ledger.sources.audit import TRUNCATED, Ignored, decode_event, observe_event
from ledger.sources.framing import TOO_DEEP, whole_members
from ledger.times import format_time

_BAD_TIME = "a time in it is not RFC 3339 with a zone"
MALFORMED = (msgspec.DecodeError, LedgerError, RecursionError, UnicodeError)


class Loss(NamedTuple):
    """A write of which little is known. It touched at most this resource and namespace; None is any."""

    resource: str | None = None
    namespace: str | None = None


def describe(error: Exception) -> str:
    """Why a record could not be read, in words that quote none of it."""
    if isinstance(error, RecursionError):
        return TOO_DEEP
    if isinstance(error, UnicodeError):
        return "it is not UTF-8"
    message = str(error)
    if isinstance(error, LedgerError):
        return message if isinstance(error, TooLarge) or message.startswith("the event") else _BAD_TIME
    if isinstance(error, msgspec.ValidationError):
        return message[:1].lower() + message[1:].replace("`", "").replace(" - at ", " at ")
    return "it is cut short" if "truncated" in message else "it is not valid JSON"


def salvage(text: bytes, envelope_time: int | None = None) -> Observation | Loss | None:
    """A write without its bodies if the rest survived, or None if the event provably was no write."""
    if text.count(b'"auditID"') > 1:  # A second record has run into the first.
        return Loss()
    members: dict[str, object] = dict(whole_members(text))
    survived = set(members)
    for body in ("requestObject", "responseObject", "annotations"):
        members.pop(body, None)
    members["annotations"] = {TRUNCATED: "true"}
    # Each stand-in is the value that makes the event matter, so that only what survived can rule it out.
    stand_ins = {
        "auditID": "",
        "stage": "ResponseComplete",
        "verb": "update",
        "objectRef": {},
        "responseStatus": {"code": 200},
        "stageTimestamp": format_time(envelope_time or 0),
    }
    seen = _observe(stand_ins | members)
    if seen is None:
        survived -= {"stageTimestamp", "responseStatus"}
        members = {key: members[key] for key in ("stage", "requestURI", "verb", "objectRef") if key in members}
        seen = _observe(stand_ins | members)
    if isinstance(seen, Ignored):
        return None
    if seen is None or not seen.resource:
        return Loss()
    if survived >= {"auditID", "stage", "verb", "responseStatus"}:
        if "stageTimestamp" in survived:
            return seen
        if envelope_time is not None:
            seen.detail = to_text(read_part(seen.detail) | {"approximate": True})
            return seen
    if seen.resource == DEFINITIONS:
        return Loss()
    return Loss(None, seen.namespace or None) if seen.resource == NAMESPACES else Loss(seen.resource, seen.namespace)


def _observe(members: dict[str, object]) -> Observation | Ignored | None:
    try:
        return observe_event(decode_event(msgspec.json.encode(members)))
    except MALFORMED:
        return None
