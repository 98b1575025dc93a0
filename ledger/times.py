"""Moments and durations, both as whole microseconds, so that no float decides anything."""

import re
import time
from datetime import UTC, datetime, timedelta
from functools import lru_cache
from typing import Annotated

from ledger.errors import LedgerError, excerpt

# Marks a result's field as a time, which JSON and CSV spell out.
Moment = Annotated[int, "microseconds since 1970"]

SECOND = 1_000_000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
BEGINNING = -(2**62)
FOREVER = 2**62
# How far apart two API servers may date one moment: five seconds between their clocks, and the time to answer.
CLOCK_SKEW = 5 * SECOND + SECOND // 2
# By default the quota controller recounts this often, whether or not anything has changed.
RESYNC = 5 * MINUTE

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"w": 7 * DAY, "d": DAY, "h": HOUR, "ms": 1000, "m": MINUTE, "s": SECOND}
_TERM = re.compile(r"([0-9]{1,9})(?:\.([0-9]{1,6}))?(ms|[wdhms])")
_DURATION = re.compile(f"(?:{_TERM.pattern}){{1,6}}")
_DATE = re.compile(r"[0-9]{4}-[0-9]{2}-[0-9]{2}")
_LONGEST = 100 * 365 * DAY
_LAST = (datetime.max.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND
_FIRST = (datetime.min.replace(tzinfo=UTC) - _EPOCH) // _MICROSECOND


def now() -> int:
    return time.time_ns() // 1000


def from_datetime(moment: datetime) -> int:
    if moment.tzinfo is None:
        raise LedgerError(f"the time {moment.isoformat()} has no zone: end it with Z or an offset such as +02:00")
    at = (moment - _EPOCH) // _MICROSECOND
    if not _FIRST <= at <= _LAST:
        raise LedgerError(f"the time {moment.isoformat()} is outside the years 1 to 9999")
    return at


def to_datetime(at: int) -> datetime:
    return _EPOCH + timedelta(microseconds=min(max(at, _FIRST), _LAST))


@lru_cache(maxsize=4096)
def parse_timestamp(text: str) -> int:
    """An RFC 3339 time, as Kubernetes writes them."""
    try:
        return from_datetime(datetime.fromisoformat(text.upper()))
    except ValueError:
        raise LedgerError(f"{excerpt(text)} is not an RFC 3339 time such as 2026-01-31T03:12:00Z") from None


def parse_time(text: str) -> int:
    """What a person types: RFC 3339, a date (its start, in UTC), or an age counted back from now."""
    if _DURATION.fullmatch(text):
        return now() - parse_duration(text)
    if not _DATE.match(text):
        raise LedgerError(f"{excerpt(text)} is not a time: give 2026-01-31T03:12:00Z, 2026-01-31 or an age such as 36h")
    try:
        return parse_timestamp(text + "T00:00:00Z") if _DATE.fullmatch(text) else parse_timestamp(text)
    except LedgerError:
        if _DATE.fullmatch(text):
            raise LedgerError(f"{excerpt(text)} is not a date") from None
        raise


def parse_duration(text: str) -> int:
    if text == "0":
        return 0
    if not _DURATION.fullmatch(text):
        raise LedgerError(f"{excerpt(text)} is not a duration such as 10s, 5m, 1h30m or 7d")
    terms = _TERM.findall(text)
    total = sum(int(whole + part) * _UNITS[unit] // int(10 ** len(part)) for whole, part, unit in terms)
    if total > _LONGEST:
        raise LedgerError(f"{excerpt(text)} is longer than 100 years")
    return total


def format_time(at: int) -> str:
    return to_datetime(at).isoformat(timespec="microseconds").replace("+00:00", "Z")


def format_duration(length: int) -> str:
    """The two largest units, rounded down: for people, not for parsing."""
    if length < SECOND:
        return f"{length // 1000}ms" if length else "0s"
    for large, small in ("dh", "hm", "ms"):
        if length >= _UNITS[large]:
            whole, rest = divmod(length, _UNITS[large])
            return f"{whole}{large}" + (f"{rest // _UNITS[small]}{small}" if rest >= _UNITS[small] else "")
    return f"{length // SECOND}s"
