"""A quick look at a file, to tell what it is and when it begins."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal, NamedTuple

from ledger.errors import LedgerError
from ledger.sources.blocks import as_utf8, peek, read_blocks
from ledger.sources.compression import decompressed
from ledger.sources.dump_layouts import is_another_log
from ledger.sources.envelopes.unwrapped import mentions_event
from ledger.sources.inputs import Input
from ledger.sources.nesting import KLOG
from ledger.sources.reading import EXPORT, MOST_BYTES_A_CHUNK, YAML, InputOptions, Reader
from ledger.sources.unpacking import is_packed
from ledger.sources.unread_forms import may_hide_a_log
from ledger.times import FOREVER

Form = Literal["log", "objects", "packed", "unread", "empty", "other"]

_JSON = re.compile(rb"(?:\xef\xbb\xbf)?\s*[{\[]")
_OVERLAP = 64


class Survey(NamedTuple):
    """`start` is the time of a log's first event, and FOREVER for anything else.

    A file that can't be read counts as a log, and so does an export, since either is then imported by itself.
    One that is `unread` may be a log too, but in a form that is not read, or destroyed.
    """

    form: Form
    start: int = FOREVER


def survey(file: Input) -> Survey:
    try:
        with file.open() as stream:
            packed, blocks = is_packed(decompressed(read_blocks(stream)))
            head, blocks = peek(as_utf8(blocks), 4096)
            if is_another_log(file.name, head):
                return Survey("other")
            if packed:
                return Survey("packed")
            if EXPORT.match(head, 0, 4096):
                return Survey("log")
            if _mentions_event(blocks):
                return probe(file)
    except (LedgerError, OSError):
        return Survey("log")  # The import itself will say what is wrong.
    if (_JSON.match(head) and b'"metadata"' in head) or b'List"' in head[:256] or YAML.search(head, 0, 4096):
        return Survey("objects")
    if may_hide_a_log(head):
        return Survey("unread")
    return Survey("other" if head.strip() else "empty")


def probe(file: Input) -> Survey:
    """Of a file that is taken for a log unless it begins with an object."""
    reader = Reader(InputOptions(""))
    with suppress(LedgerError, OSError), file.open() as stream:
        reader.read_beginning(stream)
    extents = (timeline.extent for timeline in reader.log.timelines.values())
    start = min((extent.measure()[0] for extent in extents if extent), default=FOREVER)
    return Survey("objects") if reader.records.is_snapshot else Survey("log", start)


def _mentions_event(blocks: Iterator[bytes]) -> bool:
    """An export can begin with a long run of other logs' lines, and to pass it over would lose writes."""
    size, end = 0, b""
    for block in blocks:
        if mentions_event(end + block) and mentions_event(KLOG.sub(b"", end + block)):
            return True
        size, end = size + len(block), (end + block[-_OVERLAP:])[-_OVERLAP:]
        if size > MOST_BYTES_A_CHUNK:
            break
    return False
