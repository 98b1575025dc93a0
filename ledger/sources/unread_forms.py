"""Forms that are not read, each with the way to one that is."""

import re

_AS_JSON = "export it again as JSON or CSV"
_LOGS = (
    (rb"7z\xbc\xaf\x27\x1c", "a 7-Zip file: unpack it, and import the folder"),
    (rb"Rar!\x1a\x07", "a RAR file: unpack it, and import the folder"),
    (rb"\x04\x22\x4d\x18", "compressed with LZ4: decompress it with lz4 first"),
    (rb"\xff\x06\x00\x00sNaPpY|\x82SNAPPY", "compressed with Snappy: decompress it first"),
    (rb"PAR1", "Parquet: write its rows as JSON lines first"),
    (rb"Obj\x01", "Avro: write its records as JSON lines first"),
    (rb'\S+ AUDIT: id="', "an audit log in the legacy format, which has no objects: set --audit-log-format=json"),
    (rb"LPKSHHRH", "a systemd journal: print it with journalctl --file and -o cat first"),
)
_NO_LOGS = (
    (rb"SQLite format 3\x00", "a SQLite database: if it is a ledger, give it with --db"),
    (rb"k8s\x00", "Kubernetes' protobuf: ask for JSON or YAML instead"),
    (rb"\xd0\xcf\x11\xe0", f"an Excel workbook: {_AS_JSON}"),
    (rb"\s*<(?:\?xml|!DOCTYPE|!doctype|html)", f"XML or HTML: {_AS_JSON}"),
    (rb"NAME(?:SPACE)? {2,}[A-Z]|Name: {2,}\S", "kubectl's output for people: run kubectl get with -o json"),
)
# The beginning of an event, and of gzip.
_BASE64 = re.compile(rb'(?:"|^)(?:eyJraW5kIjoiRXZlbnQi|H4sI[A-Za-z0-9+/]{20})')


def name_form(head: bytes) -> str | None:
    """Some of these have events in plain sight, so they must be refused before any is looked for."""
    return next((what for pattern, what in (*_LOGS, *_NO_LOGS) if re.match(pattern, head[:4096])), None)


def may_hide_a_log(head: bytes) -> bool:
    """A crash can leave a file that is all zeros."""
    return any(re.match(pattern, head) for pattern, _ in _LOGS) or head.startswith(bytes(8)) or bool(guess_form(head))


def guess_form(head: bytes) -> str | None:
    """Of an input in which nothing was found."""
    return "encoded in base64: decode each record's data first" if _BASE64.search(head, 0, 4096) else None
