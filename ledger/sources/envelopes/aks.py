"""Azure AKS: diagnostic records, and rows of the AzureDiagnostics and AKSAudit tables."""

import re

import msgspec

from ledger.sources.envelopes.unwrapped import Unwrapped, audit_text, envelope_time

KEYS = ("AuditId", "log_s", "properties")

_CLUSTER = re.compile(r"/managedclusters/([^/]+)")
_TEXT_COLUMNS = {
    "AuditId": "auditID",
    "Stage": "stage",
    "RequestUri": "requestURI",
    "Verb": "verb",
    "UserAgent": "userAgent",
    "RequestReceivedTime": "requestReceivedTimestamp",
    "StageReceivedTime": "stageTimestamp",
}
_DYNAMIC_COLUMNS = {
    "User": "user",
    "ImpersonatedUser": "impersonatedUser",
    "ObjectRef": "objectRef",
    "ResponseStatus": "responseStatus",
    "Annotations": "annotations",
    "RequestObject": "requestObject",
    "ResponseObject": "responseObject",
}
# The Azure CLI prints an empty cell as "None".
_EMPTY = (b"null", b'""', b'"None"')

_Row = dict[str, msgspec.Raw]
_decode_row = msgspec.json.Decoder(_Row).decode
_decode_text = msgspec.json.Decoder(str).decode


def unwrap(record: bytes) -> list[Unwrapped]:
    row = {key: cell for key, cell in _decode_row(record).items() if len(cell) > 6 or bytes(cell) not in _EMPTY}
    # Azure spells the same identifier in capitals in one place and in small letters in another.
    cluster = _CLUSTER.search(_text(row, "resourceId", "_ResourceId", "ResourceId").lower())
    event = _from_columns(row) if "AuditId" in row else _from_log(row)
    return [Unwrapped(event, cluster[1] if cluster else None, envelope_time(_text(row, "time", "TimeGenerated")))]


def _text(row: _Row, *keys: str) -> str:
    return next((_decode_text(row[key]) for key in keys if key in row), "")


def _is_text(cell: msgspec.Raw) -> bool:
    return bytes(memoryview(cell)[:1]) == b'"'


def _from_log(row: _Row) -> bytes | None:
    log = row.get("log_s")
    if log is None and "properties" in row:
        log = _decode_row(_dynamic(row["properties"])).get("log")
    category = _text(row, "category", "Category")
    if log is None:
        return b"" if "audit" in category else None
    return audit_text(_decode_text(log) if _is_text(log) else bytes(log).decode(), category)


def _from_columns(row: _Row) -> bytes:
    event = {field: row[column] for column, field in _TEXT_COLUMNS.items() if column in row}
    if "stageTimestamp" not in event and "TimeGenerated" in row:
        event["stageTimestamp"] = row["TimeGenerated"]
    event |= {field: _dynamic(row[column]) for column, field in _DYNAMIC_COLUMNS.items() if column in row}
    return msgspec.json.encode(event)


def _dynamic(cell: msgspec.Raw) -> msgspec.Raw:
    """Query results hold an object as a string of JSON. Any other string, a cut one too, stays a string."""
    if not _is_text(cell):
        return cell
    try:
        return msgspec.json.decode(_decode_text(cell).encode(), type=msgspec.Raw)
    except msgspec.DecodeError:
        return cell
