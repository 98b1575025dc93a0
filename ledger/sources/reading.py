"""One input, from bytes to chunks. Whether it is a log, a snapshot or an export is told from its content."""

import re
import time
from collections.abc import Iterator
from typing import IO

import msgspec

from ledger.errors import LedgerError
from ledger.sources import csv_stream
from ledger.sources.blocks import CutShort, as_utf8, is_pipe, peek, read_blocks
from ledger.sources.chunks import CHUNK_SIZE, MOST_PROBLEMS, Message, ParsedChunk, RawBlock, ReadSummary
from ledger.sources.compression import decompressed
from ledger.sources.container_logs import without_container_logs
from ledger.sources.framing import Broken, Framer
from ledger.sources.logs import LogReader
from ledger.sources.records import RecordReader
from ledger.sources.salvage import Loss
from ledger.sources.snapshots import SnapshotReader
from ledger.sources.unpacking import is_packed
from ledger.sources.unread_forms import guess_form, name_form

COMMIT_SECONDS = 3.0
# Bounds a chunk's memory when its records are huge.
MOST_BYTES_A_CHUNK = 128 * 1024 * 1024
YAML = re.compile(rb"^(?:\xef\xbb\xbf)?(?:- )?(?:apiVersion|kind|items|metadata|insertId|protoPayload):\s", re.M)
# An export's first line. The second form is for a file whose keys a tool has sorted.
EXPORT = re.compile(
    rb'(?:\xef\xbb\xbf)?\s*\{\s*(?:"format":\s*\d+,\s*"cluster":|"actor":\s*".*",\s*"at":\s*-?\d+,\s*"batch":)'
)
_LIST = re.compile(rb'List"|"items"')
_BEGINNING = 2 * 1024 * 1024


class InputOptions(msgspec.Struct, frozen=True):
    """What to call an input, and what the user said of it."""

    name: str
    at: int | None = None
    kinds: tuple[str, ...] = ()
    all_namespaces: bool = False
    keep_heartbeats: bool = False
    first_chunk: int = CHUNK_SIZE


def read_input(stream: IO[bytes], options: InputOptions) -> Iterator[Message]:
    """The input's chunks, then one report."""
    reader = Reader(options)
    for chunk in reader.chunks(stream):
        if isinstance(chunk, ParsedChunk):
            chunk.clusters = sorted(filter(None, reader.log.timelines))
        yield chunk
    yield reader.report


def _as_json(blocks: Iterator[bytes]) -> Iterator[bytes]:
    # No audit event is shorter than this, so a slow pipe's first is not kept waiting.
    head, blocks = peek(as_utf8(blocks), 128)
    if YAML.search(head, 0, 4096):
        from ledger.sources.yaml_stream import as_json

        return as_json(without_container_logs(blocks))
    if delimiter := csv_stream.delimiter_of(head):
        return csv_stream.as_json(blocks, delimiter)
    may_be_dump = _LIST.search(head, 0, 4096) and b"audit.k8s.io" not in head[:256]
    return without_container_logs(blocks) if may_be_dump else blocks


class Reader:
    def __init__(self, options: InputOptions) -> None:
        self._request, self.report = options, ReadSummary()
        self.log = LogReader(options.name, self.report, options.first_chunk, options.keep_heartbeats)
        self.snapshot = SnapshotReader(options.name, self.report)
        self.records = RecordReader(self.log, self.snapshot, self.report)
        self._framer = Framer(self.records.take_line)
        self._is_raw, self._head = False, b""

    def chunks(self, stream: IO[bytes]) -> Iterator[ParsedChunk | RawBlock]:
        yield from self.read_through(stream)
        if self._is_raw:
            return
        options, records = self._request, self.records
        try:
            if records.is_snapshot:
                yield from self.snapshot.finish(options.at, options.kinds, options.all_namespaces)
            else:
                yield from self.log.finish()
        except LedgerError as error:
            self.report.complain(f"{options.name}: {error}")
        if not (records.is_log or records.is_snapshot or self.log.timelines) and records.first_fault:
            what = (
                name_form(self._head) or guess_form(self._head) or f"no audit log or snapshot ({records.first_fault})"
            )
            self.report = ReadSummary()
            self.report.complain(f"{options.name} is {what}")
        elif records.is_log and options.at is not None:
            self.report.notes.append("--at dates snapshots only: a log's events keep their own times.")

    def read_through(self, stream: IO[bytes]) -> Iterator[ParsedChunk | RawBlock]:
        """Gives the chunks that fill up on the way. A snapshot has none before it is finished."""
        cut = None
        try:
            yield from self._stream(stream)
        except LedgerError as error:
            cut = error
        except OSError as error:
            cut = CutShort(error.strerror or str(error))
        if self._is_raw:
            if cut:
                self.report.complain(str(cut))
            return
        try:
            self._finish_frames(cut)
        except LedgerError as error:
            self.report.complain(f"{self._request.name}: {error}")

    def read_beginning(self, stream: IO[bytes]) -> None:
        """Up to the first event or object, if that is near the start."""
        size = 0
        for block in _as_json(decompressed(read_blocks(stream))):
            for start in range(0, len(block), 16384):
                self._feed(block[start : start + 16384])
                if self.records.is_snapshot or self.log.timelines:
                    return
            if (size := size + len(block)) > _BEGINNING:
                return

    def _stream(self, stream: IO[bytes]) -> Iterator[ParsedChunk | RawBlock]:
        self._is_raw, blocks = is_packed(decompressed(read_blocks(stream)))
        if self._is_raw:
            yield from (RawBlock("packed", block) for block in blocks)
            return
        self._head, blocks = peek(blocks, 1)
        if form := name_form(self._head):
            raise LedgerError(f"it is {form}")
        head, blocks = peek(_as_json(blocks), 1)
        self._is_raw = EXPORT.match(head, 0, 4096) is not None
        if self._is_raw:
            yield from (RawBlock("export", block) for block in blocks)
        else:
            yield from self._parse(blocks, can_stall=is_pipe(stream))

    def _parse(self, blocks: Iterator[bytes], can_stall: bool) -> Iterator[ParsedChunk]:
        due, unread, size = time.monotonic() + COMMIT_SECONDS, False, 0
        for block in blocks:
            self._feed(block)
            unread, size = unread or bool(block), size + len(block)
            for timeline in self.log.timelines.values():
                if timeline.is_full or size > MOST_BYTES_A_CHUNK:
                    yield from timeline.take()
                    due = time.monotonic() + COMMIT_SECONDS
                    size = 0 if len(self.log.timelines) == 1 else size
            if size > MOST_BYTES_A_CHUNK and not (self.records.is_log or self.records.is_snapshot):
                raise LedgerError(f"its first {MOST_BYTES_A_CHUNK >> 20} MiB hold no audit event")
            size = 0 if size > MOST_BYTES_A_CHUNK else size
            if can_stall and unread and time.monotonic() > due:
                for timeline in self.log.timelines.values():
                    yield from timeline.drain()
                due, unread = time.monotonic() + COMMIT_SECONDS, False

    def _finish_frames(self, cut: LedgerError | None) -> None:
        records, framer = self.records, self._framer
        if cut is None:
            self._feed(b"")
            records.read(framer.close(), unended=True)
        elif isinstance(cut, CutShort):
            # The record that the cut ran through is not a second fault.
            self._feed(b"")
            records.read(frame for frame in framer.close() if not isinstance(frame, Broken))
            records.first_fault = str(cut)
        records.finish(framer.line)
        if cut:
            records.first_fault = records.first_fault or str(cut)
            self.log.lose(framer.line, Loss())
            self.report.is_cut = True
            del self.report.problems[MOST_PROBLEMS - 1 :]  # This one must be shown.
            self.report.complain(f"{self._request.name}:{framer.line}: {cut}, so the rest was not read")

    def _feed(self, block: bytes) -> None:
        self.records.read(self._framer.feed(block))
