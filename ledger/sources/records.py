"""Each record of an input handed to the reader of logs or to that of snapshots, whichever it belongs to."""

import re
from collections.abc import Iterable
from contextlib import suppress

import msgspec

from ledger.errors import LedgerError
from ledger.sources.chunks import ReadSummary
from ledger.sources.container_logs import SplitLines
from ledger.sources.envelopes import Unwrap, find_envelope
from ledger.sources.envelopes.unwrapped import Unwrapped, mentions_event
from ledger.sources.framing import Broken, Frame, ListEnd, ListStart, Record
from ledger.sources.logs import LogReader
from ledger.sources.nesting import KLOG, Search, has_trace
from ledger.sources.partial_exports import sign_of_loss
from ledger.sources.salvage import MALFORMED, Loss, describe
from ledger.sources.snapshots import SnapshotReader

MOST_STRANGE_RECORDS = 1000
MOST_BROKEN_RECORDS = 10_000
# The API server's own messages, as text or as JSON, and any line that a runtime or an export task has dated.
_OTHER_LOG = re.compile(rb'[IWEF]\d{4} \d\d:\d\d:\d\d|\{"ts":[\d"]|\d{4}-\d\d-\d\dT[\d:.]+Z[ \t]')
_LABELS = re.compile(rb"\{\w+=")
_WITHHELD = re.compile(rb"null|\[\s*\d")
_decode_members = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


class RecordReader:
    """In a bare audit log, any other line is damage. In one that has come through other hands, it is another log's."""

    def __init__(self, log: LogReader, snapshot: SnapshotReader, report: ReadSummary) -> None:
        self._log, self._snapshot, self._report = log, snapshot, report
        self.is_snapshot = self.is_log = False
        self.first_fault: str | None = None
        self._is_mixed = False
        # Records with no trace of an event that came before anything showed which of the two this is.
        self._strange: list[tuple[int, str]] = []
        self._split_lines = SplitLines()
        self._has_next_page, self._rows = False, 0
        # The members in which a shipper's records hold their events.
        self._carriers: list[str] = []

    def take_line(self, text: bytes) -> bool:
        return self.is_log and self._log.take_event(text)

    def read(self, frames: Iterable[Frame], *, unended: bool = False) -> None:
        """`unended` says that they come from a last line with no newline, which may have been cut anywhere."""
        for frame in frames:
            self._rows = 0 if isinstance(frame, ListStart) else self._rows + isinstance(frame, Record)
            if isinstance(frame, Record):
                if unended and not frame.text.startswith(b"{") and self.is_log and not has_trace(frame.text):
                    self._read_broken(frame.line, b"", "it is cut short")
                else:
                    self._read_record(*frame)
            elif isinstance(frame, Broken):
                if _LABELS.match(frame.text):
                    self._read_wrapped(frame.line, frame.text)
                else:
                    self._read_broken(*frame)
            elif self.is_log:
                if isinstance(frame, ListEnd):
                    self._end_answer(*frame)
            elif isinstance(frame, ListStart):
                self._snapshot.start_list()
            elif self._snapshot.end_list(*frame):
                self._found_snapshot()

    def finish(self, line: int) -> None:
        for text in self._split_lines.unfinished():
            self._read_wrapped(line, text)
        self._blame_the_strange()
        if self._has_next_page:
            self._log.lose(line, Loss())
            self._report.notes.append("It is one page of more, so no other input is joined to its end.")

    def _end_answer(self, line: int, text: bytes) -> None:
        with suppress(*MALFORMED):
            header = msgspec.json.decode(text)
            # Only CloudWatch's pages are known to be in time order.
            self._has_next_page = bool(header.pop("nextToken", None) or header.pop("NextToken", None))
            if sign := sign_of_loss(header, self._rows):
                self._log.withdraw(line, sign)

    def _read_record(self, line: int, text: bytes) -> None:
        if self.is_snapshot and self._snapshot.in_list:
            self._snapshot.read_object(line, text)
            return
        if self.is_log and None in self._log.timelines and b'"auditID"' in text[:512] and self._log.take_event(text):
            return
        if (whole := self._split_lines.whole(text)) is None:
            return
        if KLOG.fullmatch(whole):
            self._read_strange(line, whole, "it is not an audit event")
            return
        try:
            members = _decode_members(whole) if whole.startswith(b"{") else {}
        except MALFORMED as error:
            self._read_broken(line, whole, describe(error))
            return
        if _is_event(members, whole):
            self._found_log(line)
            self._note_sampling(line, whole, members)
            self._log.read_event(line, whole)
        elif not self.is_log and _is_empty_list(members):
            self.read([ListStart(line), ListEnd(line, whole)])
        elif not self.is_log and _is_object(members, whole):
            self._found_snapshot()
            self._snapshot.read_object(line, whole)
        elif not ((unwrap := find_envelope(members)) and self._read_envelope(line, whole, unwrap, members)):
            self._read_shipped(line, whole, members)

    def _read_shipped(self, line: int, text: bytes, members: dict[str, msgspec.Raw]) -> None:
        """A shipper may leave out a message that is long, or give it as numbers, as journalctl does."""
        self._carriers = self._carriers or [name for name, value in members.items() if mentions_event(bytes(value))]
        withheld = [name for name in self._carriers if name in members and _WITHHELD.match(members[name])]
        if withheld and not has_trace(text):
            self._read_broken(line, b"", "its message was left out or is no text; journalctl needs --all or -o cat")
        else:
            self._read_wrapped(line, text)

    def _read_envelope(self, line: int, text: bytes, unwrap: Unwrap, members: dict[str, msgspec.Raw]) -> bool:
        """Returns False if it is no cloud's after all: other tools use keys such as `message` too."""
        search = Search()
        try:
            contents = search.in_envelope(unwrap(text))
            if not any(one.event is not None for one in contents) and mentions_event(text) and not _is_gke(members):
                return False
        except MALFORMED as error:
            if not _is_gke(members):
                return False
            self._read_broken(line, b"", describe(error))
        else:
            self._note_sampling(line, text, members)
            self._hand_over(line, contents, search)
        return True

    def _note_sampling(self, line: int, text: bytes, members: dict[str, msgspec.Raw]) -> None:
        if "sampl" in "".join(members).lower():  # Which spares most records a second parse.
            with suppress(*MALFORMED):
                if sign := sign_of_loss(msgspec.json.decode(text), 0):
                    self._log.withdraw(line, sign)

    def _read_wrapped(self, line: int, text: bytes) -> None:
        reason = "it is not an audit event" if text.startswith(b"{") else "it is not a JSON object"
        if not has_trace(text):
            self._read_strange(line, text, reason)
            return
        search = Search()
        try:
            found = search.in_record(text)
        except MALFORMED as error:
            self._read_broken(line, b"", describe(error))
            return
        if found:
            self._found_mixed()
            self._found_log(line)
            problems = self._report.problem_count
            self._hand_over(line, found, search)
            # An answer's rows may be in any order, so one that is lost can't be placed between its neighbours.
            if len(found) > 1 and self._report.problem_count > problems:
                self._log.withdraw(line, "one of its records is unreadable")
        else:
            self._read_broken(line, b"", search.lost or reason)

    def _hand_over(self, line: int, contents: list[Unwrapped], search: Search) -> None:
        self._found_log(line)
        if search.sign:
            self._log.withdraw(line, search.sign)
        if search.lost:
            self._read_broken(line, b"", search.lost)
        for unwrapped in contents:
            self._log.read_unwrapped(line, unwrapped)

    def _read_strange(self, line: int, text: bytes, reason: str) -> None:
        if not self.is_snapshot and _OTHER_LOG.match(text):
            self._found_mixed()
        if self.is_snapshot or b"\0" in text or (self.is_log and not self._is_mixed):
            self._read_broken(line, b"", reason)
            return
        self._snapshot.spoil_list()
        self.first_fault = self.first_fault or f"line {line}: {reason}"
        if self._is_mixed:
            self._report.skip("lines of other logs")
        elif len(self._strange) < MOST_STRANGE_RECORDS:
            self._strange.append((line, reason))
        else:
            raise LedgerError(f"its first {MOST_STRANGE_RECORDS:,} records are not audit events")

    def _found_mixed(self) -> None:
        for _ in self._strange:
            self._report.skip("lines of other logs")
        self._is_mixed, self._strange = True, []

    def _blame_the_strange(self) -> None:
        for line, reason in self._strange:
            self._log.read_broken(line, b"", reason)
        self._strange = []

    def _found_snapshot(self) -> None:
        self._blame_the_strange()
        self.is_snapshot = True

    def _found_log(self, line: int) -> None:
        self._blame_the_strange()
        # A log whose first line is cut may seem to begin with an object.
        if self.is_snapshot:
            self._report.notes.clear()
            self._log.read_broken(line, b"", "what comes before it is no audit event")
        self.is_log, self.is_snapshot = True, False

    def _read_broken(self, line: int, text: bytes, reason: str) -> None:
        problems, events = self._report.problem_count, self._log.events
        if problems >= max(MOST_BROKEN_RECORDS, events):
            raise LedgerError(f"at least half of its first {events + problems:,} records are unreadable")
        if self.is_snapshot:
            self._snapshot.read_broken(line, reason)
            return
        self._snapshot.spoil_list()
        self._log.read_broken(line, text, reason)
        self.first_fault = self.first_fault or f"line {line}: {reason}"
        if not self.is_log and self._report.problem_count >= MOST_STRANGE_RECORDS:
            raise LedgerError(f"its first {MOST_STRANGE_RECORDS:,} records are not audit events")


def _is_event(members: dict[str, msgspec.Raw], text: bytes) -> bool:
    """Not a row that has some of an event's members as columns, beside the whole event in another."""
    is_row = "objectRef" not in members and text.count(b"auditID") > 1
    return ("auditID" in members or "stageTimestamp" in members) and not is_row


def _is_gke(members: dict[str, msgspec.Raw]) -> bool:
    return "protoPayload" in members


def _is_empty_list(members: dict[str, msgspec.Raw]) -> bool:
    """As Go writes one."""
    return bytes(members.get("items", b"")) == b"null" and bytes(members.get("kind", b"")).endswith(b'List"')


def _is_object(members: dict[str, msgspec.Raw], text: bytes) -> bool:
    """A shipper's record may have `metadata` too, and a ConfigMap may quote an event."""
    if "metadata" not in members:
        return False
    return "apiVersion" in members or b'"resourceVersion"' in bytes(members["metadata"]) or not mentions_event(text)
