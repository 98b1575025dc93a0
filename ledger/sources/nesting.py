"""Audit events wherever a log store or shipper has put them.

There is one rule: an event is an object with an `auditID`. It may stand anywhere in a line of text, or at any depth of
a JSON value, as an object or inside a string. A cloud's envelope counts as its events.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import msgspec

from ledger.sources.envelopes import find_envelope
from ledger.sources.envelopes.unwrapped import Unwrapped, envelope_time, mentions_event
from ledger.sources.framing import Unreadable, value_end
from ledger.sources.partial_exports import sign_of_loss
from ledger.sources.salvage import MALFORMED

MOST_VALUES = 3_000_000
_MOST_FALSE_STARTS = 32
# As the API server begins an event, and as the clouds' modules do.
_NATIVE = b'{"kind":"Event","apiVersion":"audit.k8s.io/'
_BEGINNINGS = (_NATIVE, b'{"auditID":')
# An object, or a quoted string that holds one.
_OPENING = re.compile(rb'\{\s*"|"\{\s*\\"')
_FRAGMENT = re.compile(rb'(?:stageTimestamp|requestReceivedTimestamp|objectRef)\\*"')
_LEADING_TIME = re.compile(rb"(\d{4}-\d\d-\d\dT[\d:.]+(?:Z|[+-]\d\d:\d\d))[ \t]")
_ID = re.compile(rb'"auditID":\s*"([^"]*)"')
# The API server's own messages, which may name a request's auditID.
KLOG = re.compile(
    rb'^(?:[IWEF]\d{4} \d\d:|\{"ts":[\d.]+,"(?:caller|logger|msg)")(?![^\n]*(?:stage|objectRef))[^\n]*', re.M
)


def has_trace(text: bytes) -> bool:
    """Whether any part of an event seems to be in it, down to the first few characters."""
    _, brace, rest = text.partition(b"{")
    begins = bool(brace) and _NATIVE.startswith((brace + rest).rstrip()[: len(_NATIVE)])
    return begins or mentions_event(text) or _FRAGMENT.search(text) is not None


class Search:
    """Of one record. `lost` says why an event in it could not be taken out, and `sign` why it seems to lack some."""

    def __init__(self) -> None:
        self.lost: str | None = None
        self.sign: str | None = None
        self._rows = 0
        self._flattened: set[bytes] = set()

    def in_record(self, text: bytes) -> list[Unwrapped]:
        """Raises RecursionError if it is nested too deeply."""
        found = self._in_json(text) if text.startswith((b"{", b"[", b'"')) else None
        found = self._in_text(text) if found is None else found
        if self._flattened and self._flattened - {_id_of(one) for one in found}:
            self.lost = "an audit event is split into separate fields: export each message whole"
        return found

    def in_envelope(self, contents: list[Unwrapped]) -> list[Unwrapped]:
        """A cloud's message may itself be a shipper's record."""
        found = []
        for outer in contents:
            is_plain = not outer.event or outer.event.startswith(_BEGINNINGS) or not mentions_event(outer.event)
            inner = [] if is_plain or outer.event is None else self._in_text(outer.event)
            found += [one._replace(cluster=one.cluster or outer.cluster, at=outer.at) for one in inner] or [outer]
        return found

    def _in_json(self, text: bytes) -> list[Unwrapped] | None:
        """None if it is not one JSON value."""
        if len(text) > MOST_VALUES and text.count(b",") + text.count(b"{") > MOST_VALUES:
            self.lost = f"it has over {MOST_VALUES:,} values: export shorter periods"
            return []
        try:
            value = msgspec.json.decode(text)
        except (msgspec.DecodeError, UnicodeError):
            return None
        rows, self._rows = self._rows, 0
        found = self._in_value(value)
        if isinstance(value, dict) and found:
            self.sign = self.sign or sign_of_loss(value, self._rows)
        self._rows = rows
        return found

    def _in_text(self, text: bytes) -> list[Unwrapped]:
        found: list[Unwrapped] = []
        passed, at, false_starts = 0, 0, 0
        while false_starts < _MOST_FALSE_STARTS and (opening := _OPENING.search(text, at)):
            start, end = opening.start(), None
            with suppress(Unreadable):
                end = value_end(text, start)
            if text.startswith(_BEGINNINGS, start):
                # What is left of a cut event may still prove something.
                end = end or len(text)
                events = [Unwrapped(text[start:end])]
            elif end and mentions_event(text[start:end]):
                events = self._in_json(text[start:end]) or []
            else:
                at, false_starts = end or start + 1, false_starts + (not end)
                continue
            if events:
                self._check(text[passed:start])
                found, passed = found + events, end
            at = end
        self._check(text[passed:])
        if found and (leading := _LEADING_TIME.match(text)):
            found = [one._replace(at=one.at or envelope_time(leading[1].decode())) for one in found]
        return found

    def _check(self, around: bytes) -> None:
        # A crash leaves zeros where it lost part of a file.
        if b"\0" in around or (len(around) > 1 and has_trace(around)):
            self.lost = self.lost or "it holds part of an audit event, or one that is not JSON"

    def _in_value(self, value: Any) -> list[Unwrapped]:
        if isinstance(value, str):
            return self._in_text(text) if has_trace(text := value.encode()) else []
        if isinstance(value, dict):
            return self._in_object(value)
        if not isinstance(value, list):
            return []
        found = [event for item in value for event in self._in_row(item)]
        if found:
            self._rows = len(value)  # The outermost list ends last.
        return found

    def _in_row(self, row: Any) -> list[Unwrapped]:
        """It may be a whole answer, as where several searches are sent together."""
        self._rows = 0
        found = self._in_value(row)
        if isinstance(row, dict) and len(found) > 1:
            self.sign = self.sign or sign_of_loss(row, self._rows)
        return found

    def _in_object(self, value: dict[str, Any]) -> list[Unwrapped]:
        if "auditID" in value:
            if isinstance(value.get("user"), dict) or isinstance(value.get("objectRef"), dict):
                return [Unwrapped(msgspec.json.encode(value))]
            self._flattened.add(str(value["auditID"]).encode())
        if unwrap := find_envelope(value):
            with suppress(*MALFORMED):
                contents = unwrap(msgspec.json.encode(value))
                if any(one.event and mentions_event(one.event) for one in contents):
                    return self.in_envelope(contents)
        # A record often has its event twice. The longest text is the best copy, as stores shorten and rename things.
        members = sorted(_with_named_rows(value), key=lambda member: -len(member) if isinstance(member, str) else 1)
        holders = [events for member in members if (events := self._in_value(member))]
        return holders[0] if len(holders) == 1 else list(_without_copies(holders))


def _with_named_rows(value: dict[str, Any]) -> list[Any]:
    """The object's members. A table's rows become objects, by the names of its columns."""
    columns, rows = value.get("columns"), value.get("rows")
    if isinstance(columns, list) and isinstance(rows, list) and all(isinstance(row, list) for row in rows):
        names = [str(column.get("name") if isinstance(column, dict) else column) for column in columns]
        return [[dict(zip(names, row, strict=False)) for row in rows]]
    return list(value.values())


def _without_copies(holders: list[list[Unwrapped]]) -> Iterator[Unwrapped]:
    """A lone event gives way to another member's with the same ID and stage."""
    seen = set()
    for events in holders:
        stage = re.search(rb'"stage":\s*"(\w*)"', events[0].event or b"")
        key = (_id_of(events[0]), stage and stage[1])
        if len(events) > 1 or not key[0] or key not in seen:
            yield from events
        seen.add(key)


def _id_of(unwrapped: Unwrapped) -> bytes:
    found = _ID.search(unwrapped.event or b"")
    return found[1] if found else b""
