"""A log store's CSV rewritten as JSON while it streams, with an object for each row, so that one reader serves both."""

import csv
import io
import re
from collections.abc import Iterator

import msgspec

from ledger.sources.blocks import BLOCK, BlockStream, CutShort
from ledger.sources.envelopes.unwrapped import mentions_event
from ledger.sources.framing import LARGEST_RECORD

# A cell of JSON has its quotes doubled. Azure's table has a column for each of an event's members instead.
_JSON_CELL = re.compile(rb'(?:^|([,;\t|]))"[^"\n]*\{\s*""[\w@]', re.M)
_AZURE_HEADING = re.compile(rb'^[^{}\n]*?\bAuditId"?([,;\t|])', re.M)
_JSON = re.compile(rb'(?:\xef\xbb\xbf)?\s*[{\[]\s*["{\[]')


def delimiter_of(head: bytes) -> str | None:
    """None unless it is CSV that holds events."""
    if _JSON.match(head) or not (found := _AZURE_HEADING.search(head, 0, 4096) or _JSON_CELL.search(head, 0, 65536)):
        return None
    heading = head.partition(b"\n")[0]
    return (found[1] or max((b",", b";", b"\t"), key=heading.count)).decode()


def as_json(blocks: Iterator[bytes], delimiter: str) -> Iterator[bytes]:
    csv.field_size_limit(max(csv.field_size_limit(), LARGEST_RECORD))
    text = io.TextIOWrapper(io.BufferedReader(BlockStream(blocks), BLOCK), "utf-8-sig", "replace", newline="")
    names: list[str] = []
    line, is_ended = 0, True

    def lines() -> Iterator[str]:
        nonlocal is_ended
        while next_line := text.readline(LARGEST_RECORD):
            is_ended = next_line.endswith(("\n", "\r"))
            yield next_line

    rows = csv.reader(lines(), delimiter=delimiter, strict=True)
    try:
        for row in rows:
            cells = [cell.strip() for cell in row]
            if len(cells) < len(names) and not is_ended:
                raise csv.Error
            if "AuditId" in cells or not (names or mentions_event(" ".join(cells).encode())):
                names = cells if sum(map(bool, cells)) > 1 else []
            elif any(cells):
                yield msgspec.json.encode(_named(names, cells))
            yield b"\n" * (rows.line_num - line)
            line = rows.line_num
    except csv.Error:
        raise CutShort("it is not valid CSV, or is cut short") from None


def _named(names: list[str], cells: list[str]) -> dict[str, str]:
    """A cell whose column has no name of its own goes by its number."""
    row: dict[str, str] = {}
    for index, cell in enumerate(cells):
        name = names[index] if index < len(names) else ""
        if cell:
            row[name if name and name not in row else str(index)] = cell
    return row
