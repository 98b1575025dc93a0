"""One input, from bytes to chunks. Whether it is a log, a snapshot or an export is told from its content."""

import re
import time
from collections.abc import Iterable, Iterator
from typing import BinaryIO

import msgspec

from ledger.errors import LedgerError
from ledger.sources.chunks import CHUNK_SIZE, MOST_PROBLEMS, ExportBlock, Message, ParsedChunk, ReadSummary
from ledger.sources.envelopes import Unwrap, eks, find_envelope
from ledger.sources.envelopes.unwrapped import Unwrapped, audit_text
from ledger.sources.framing import Broken, Frame, Framer, ListEnd, ListStart, Record
from ledger.sources.inputs import CutShort, is_pipe, peek, read_blocks
from ledger.sources.logs import LogReader
from ledger.sources.salvage import MALFORMED, Loss, describe
from ledger.sources.snapshots import SnapshotReader

COMMIT_SECONDS = 3.0
MOST_STRANGE_RECORDS = 1000
MOST_BROKEN_RECORDS = 10_000
# Bounds a chunk's memory when its records are huge.
_MOST_BYTES_A_CHUNK = 128 * 1024 * 1024
_YAML = re.compile(rb"^(?:\xef\xbb\xbf)?(?:- )?(?:apiVersion|kind|items|metadata|insertId|protoPayload):\s", re.M)
# An export's first line. The second form is for a file whose keys a tool has sorted.
_EXPORT = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*\{\s*(?:"format":\s*\d+,\s*"cluster":|"actor":\s*".*",\s*"at":\s*-?\d+,\s*"batch":)'
)
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class InputOptions(msgspec.Struct, frozen=True):
    """What to call an input, and what the user said of it."""

    name: str
    at: int | None = None
    kinds: tuple[str, ...] = ()
    all_namespaces: bool = False
    keep_heartbeats: bool = False
    first_chunk: int = CHUNK_SIZE


def read_input(stream: BinaryIO, options: InputOptions) -> Iterator[Message]:
    """The input's chunks, then one report."""
    reader = _Reader(options)
    for chunk in reader.chunks(stream):
        if isinstance(chunk, ParsedChunk):
            chunk.clusters = sorted(filter(None, reader.log.timelines))
        yield chunk
    yield reader.report


def first_time(stream: BinaryIO) -> int | None:
    """The time of a log's first event, if that is near its start."""
    reader = _Reader(InputOptions(""))
    try:
        for _, block in zip(range(8), _json_blocks(stream), strict=False):
            for start in range(0, len(block), 16384):
                reader.feed(block[start : start + 16384])
                if reader.is_snapshot or reader.log.timelines:
                    extents = (timeline.extent for timeline in reader.log.timelines.values())
                    return min((extent.measure()[0] for extent in extents if extent), default=None)
    except LedgerError:
        pass  # The import itself will say what is wrong.
    return None


def _json_blocks(stream: BinaryIO) -> Iterator[bytes]:
    # No audit event is shorter than this, so a slow pipe's first is not kept waiting.
    head, blocks = peek(read_blocks(stream), 128)
    if not _YAML.search(head, 0, 4096):
        return blocks
    from ledger.sources.yaml_stream import as_json

    return as_json(blocks)


class _Reader:
    def __init__(self, options: InputOptions) -> None:
        self._request, self.report = options, ReadSummary()
        self.log = LogReader(options.name, self.report, options.first_chunk, options.keep_heartbeats)
        self._snapshot = SnapshotReader(options.name, self.report)
        self._framer = Framer(self._take_line)
        self.is_snapshot = self._is_log = self._is_export = False
        self._first_fault: str | None = None

    def chunks(self, stream: BinaryIO) -> Iterator[ParsedChunk | ExportBlock]:
        name, cut = self._request.name, None
        try:
            yield from self._stream(stream)
        except LedgerError as error:
            cut = error
        except OSError as error:
            cut = CutShort(error.strerror or str(error))
        if self._is_export:
            if cut:
                self.report.complain(str(cut))
            return
        try:
            self._finish_frames(cut)
            if self.is_snapshot:
                options = self._request
                yield from self._snapshot.finish(options.at, options.kinds, options.all_namespaces)
            else:
                yield from self.log.finish()
        except LedgerError as error:
            self.report.complain(f"{name}: {error}")
        if not (self._is_log or self.is_snapshot or self.log.timelines) and self._first_fault:
            self.report = ReadSummary()
            self.report.complain(f"{name} is no audit log or snapshot ({self._first_fault})")
        elif self._is_log and self._request.at is not None:
            self.report.notes.append("--at dates snapshots only: a log's events keep their own times.")

    def _stream(self, stream: BinaryIO) -> Iterator[ParsedChunk | ExportBlock]:
        can_stall, due, unread, size = is_pipe(stream), time.monotonic() + COMMIT_SECONDS, False, 0
        head, blocks = peek(_json_blocks(stream), 1)
        self._is_export = _EXPORT.match(head, 0, 4096) is not None
        if self._is_export:
            yield from map(ExportBlock, blocks)
            return
        for block in blocks:
            self.feed(block)
            unread, size = unread or bool(block), size + len(block)
            for timeline in self.log.timelines.values():
                if timeline.is_full or size > _MOST_BYTES_A_CHUNK:
                    yield from timeline.take()
                    due = time.monotonic() + COMMIT_SECONDS
                    size = 0 if len(self.log.timelines) == 1 else size
            if size > _MOST_BYTES_A_CHUNK and not (self._is_log or self.is_snapshot):
                raise LedgerError(f"its first {_MOST_BYTES_A_CHUNK >> 20} MiB hold no audit event")
            size = 0 if size > _MOST_BYTES_A_CHUNK else size
            if can_stall and unread and time.monotonic() > due:
                for timeline in self.log.timelines.values():
                    yield from timeline.drain()
                due, unread = time.monotonic() + COMMIT_SECONDS, False

    def _finish_frames(self, cut: LedgerError | None) -> None:
        if cut is None:
            self._dispatch(self._framer.close())
            return
        if isinstance(cut, CutShort):
            # The record that the cut ran through is not a second fault.
            self._dispatch(self._framer.feed(b""))
            self._dispatch(frame for frame in self._framer.close() if not isinstance(frame, Broken))
            self._first_fault = str(cut)
        self._first_fault = self._first_fault or str(cut)
        self.log.lose(self._framer.line, Loss())
        del self.report.problems[MOST_PROBLEMS - 1 :]  # This one must be shown.
        self.report.complain(f"{self._request.name}:{self._framer.line}: {cut}, so the rest was not read")

    def feed(self, block: bytes) -> None:
        self._dispatch(self._framer.feed(block))

    def _take_line(self, text: bytes) -> bool:
        return self._is_log and self.log.take_event(text)

    def _dispatch(self, frames: Iterable[Frame]) -> None:
        for frame in frames:
            if isinstance(frame, Record):
                self._read_record(*frame)
            elif isinstance(frame, Broken):
                self._read_broken(*frame)
            elif self._is_log:
                continue
            elif isinstance(frame, ListStart):
                self._snapshot.start_list()
            elif isinstance(frame, ListEnd) and self._snapshot.end_list(*frame):
                self.is_snapshot = True

    def _read_record(self, line: int, text: bytes) -> None:
        if self.is_snapshot and self._snapshot.in_list:
            self._snapshot.read_object(line, text)
            return
        if self._is_log and None in self.log.timelines and b'"auditID"' in text[:512] and self.log.take_event(text):
            return
        try:
            keys = _decode_members(text).keys() if text.startswith(b"{") else None
            unwrapped = None if keys is not None else _bare_message(text)
        except MALFORMED as error:
            self._read_broken(line, text, describe(error))
            return
        if unwrapped:
            self._found_log(line)
            self.log.read_unwrapped(line, unwrapped)
        elif keys is None:
            self._read_broken(line, b"", "it is not a JSON object")
        elif "auditID" in keys or "stageTimestamp" in keys:
            self._found_log(line)
            self.log.read_event(line, text)
        elif "metadata" in keys and not self._is_log:
            self.is_snapshot = True
            self._snapshot.read_object(line, text)
        elif unwrap := find_envelope(keys):
            self._read_envelope(line, text, unwrap)
        else:
            self._read_broken(line, b"", "it is not an audit event")

    def _read_envelope(self, line: int, text: bytes, unwrap: Unwrap) -> None:
        try:
            contents = unwrap(text)
        except MALFORMED as error:
            self._read_broken(line, b"", describe(error) if self._is_log else "it is not an audit event")
            return
        self._found_log(line)
        for unwrapped in contents:
            self.log.read_unwrapped(line, unwrapped)

    def _found_log(self, line: int) -> None:
        # A log whose first line is cut may seem to begin with an object.
        if self.is_snapshot:
            self.report.notes.clear()
            self.log.read_broken(line, b"", "what comes before it is no audit event")
        self._is_log, self.is_snapshot = True, False

    def _read_broken(self, line: int, text: bytes, reason: str) -> None:
        if self.report.problem_count >= max(MOST_BROKEN_RECORDS, self.log.events):
            raise LedgerError(
                f"at least half of its first {self.log.events + self.report.problem_count:,} records are unreadable"
            )
        if self.is_snapshot:
            self._snapshot.read_broken(line, reason)
            return
        self._snapshot.spoil_list()
        self.log.read_broken(line, text, reason)
        self._first_fault = self._first_fault or f"line {line}: {reason}"
        if not self._is_log and self.report.problem_count >= MOST_STRANGE_RECORDS:
            raise LedgerError(f"its first {MOST_STRANGE_RECORDS:,} records are not audit events")


def _bare_message(text: bytes) -> Unwrapped | None:
    """A CloudWatch message outside its object: a string picked by `--query`, or a line of an export task."""
    if not text.startswith(b'"'):
        return eks.unwrap_line(text)
    event = audit_text(msgspec.json.decode(text, type=str), "")
    return Unwrapped(event) if event else None
