"""The ways in which a log store's answer shows that it doesn't hold every event."""

import re
from collections.abc import Iterator
from typing import Any

# Names are compared in small letters, with no punctuation.
_ON_ANY_RECORD = frozenset({"preview", "sampled", "issampled"})
_RATES = frozenset({"samplerate", "samplingrate", "sampleratio", "samplinginterval"})
_FLAGS = frozenset(
    {"timedout", "terminatedearly", "partial", "ispartial", "isrunning", "truncated", "istruncated", "hasmore", "more"}
    | {"failed", "error", "errors", "warnings"}
)
_NEXT_PAGE = frozenset(
    {"next", "nexttoken", "nextpagetoken", "nextlink", "odatanextlink", "nextlogid", "nextslicekey", "nextcursor"}
    | {"after", "cursor", "pagetoken", "continuationtoken"}
)
_TOTALS = frozenset({"total", "totalcount", "totalresults", "totalhits", "totalrows", "recordsmatched", "numfound"})
_UNFINISHED = frozenset({"running", "scheduled", "failed", "cancelled", "timeout", "partial", "error"})
# Loki doesn't say that it stopped at its limit. These are the default limits of its API, of Grafana and of its server.
_LOKI_LIMITS = (100, 1000, 5000)
_PUNCTUATION = re.compile(r"[\W_]")


def sign_of_loss(record: dict[str, Any], rows: int) -> str | None:
    """`rows` is the length of the list in it that holds the events, or 0 if it is the record of a single event."""
    members = list(_members(record))
    for key, name, value, _ in members:
        if name in _ON_ANY_RECORD and value in (True, "true"):
            return f"{key} is true"
        if name in _RATES and str(value) not in ("1", "1.0", "0", "", "None"):
            return f"it has a {key}"
    if not rows:
        return None
    for key, name, value, parent in members:
        if name in _FLAGS and value and value != "false":
            return f"it reports {key}"
        if name in _NEXT_PAGE and value:
            return "it is one page of more"
        if name == "status" and str(value).lower() in _UNFINISHED:
            return "its search had not finished"
        # Elasticsearch has a total of shards too.
        if name in _TOTALS and "successful" not in parent and _exceeds(value, rows):
            return f"it holds {rows:,} results, and more matched"
        is_lokis_count = name == "totalentriesreturned" and type(value) is int
        if is_lokis_count and (value in _LOKI_LIMITS or _exceeds(parent.get("totalPostFilterLines"), value)):
            return f"its search stopped at {value:,} lines"
    return None


def _exceeds(total: Any, count: int) -> bool:
    if isinstance(total, dict):
        return total.get("relation") == "gte" or _exceeds(total.get("value"), count)
    total = int(total) if isinstance(total, str) and re.fullmatch("[0-9]{1,18}", total) else total
    return type(total) in (int, float) and total > count


def _members(record: dict[str, Any]) -> Iterator[tuple[str, str, Any, dict[str, Any]]]:
    """Each key, its plain name, its value and the object around it. Rows and events' bodies are left out."""
    for key, value in record.items():
        if len(key) < 32:
            yield key, _PUNCTUATION.sub("", key).lower(), value, record
        if isinstance(value, dict) and "auditID" not in record and "methodName" not in record:
            yield from _members(value)
