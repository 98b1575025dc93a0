"""A stream of JSON cut into records, in bounded memory, however it was laid out.

Records may stand on lines, be pretty-printed or run together, and may be inside one array or a list such as
`{"items": [...]}`. Finding where a value ends is left to the parser, so no loop here runs once for each byte.
"""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

import msgspec

LARGEST_RECORD = 64 * 1024 * 1024
TOO_DEEP = "it is nested too deeply"
_TOO_LARGE = f"it is larger than the limit of {LARGEST_RECORD >> 20} MiB"
_CUT = "it is cut short"
_CONTEXT = 256

_STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
_FLAT = rb'[{\[](?:[^{}\[\]"]++|%s)*+[}\]]' % _STRING
_LIST_KEY = rb'"(?:items|events|records)"\s*+:\s*+\['
_LIST = re.compile(
    rb"\{\s*+(?:(?!%s)%s\s*+:\s*+(?:%s|%s|[\w.+-]++)\s*+,\s*+){0,8}+%s"
    % (_LIST_KEY, _STRING, _STRING, _FLAT, _LIST_KEY)
)
_BETWEEN = re.compile(rb"(?:[\s,]++|\xef\xbb\xbf)*+")
_ARRAY = re.compile(rb'\[\s*+([{\[\]"]|\Z)')
_INDENT = re.compile(rb"\n(?:\xef\xbb\xbf)?([ \t]*)\Z")
_PRETTY = re.compile(rb"\{[ \t\r]*\n")
_FIRST_KEY = re.compile(rb'\{\s*("[\w@]{1,40}")')
_MEMBER = re.compile(rb'\s*[{,]\s*"(\w+)"\s*:\s*')
_TRAILING = re.compile(r"trailing characters \(byte (\d+)\)")
_NEWLINE = re.compile(rb"\n")
_skip = msgspec.json.Decoder(msgspec.Raw).decode


class Record(NamedTuple):
    """A JSON value, or a line of other text."""

    line: int
    text: bytes


class Broken(NamedTuple):
    line: int
    text: bytes
    reason: str


class ListStart(NamedTuple):
    line: int


class ListEnd(NamedTuple):
    """`header` is the list's own object, without its records."""

    line: int
    header: bytes


Frame = Record | Broken | ListStart | ListEnd


class Unreadable(Exception):
    """The text is the reason."""


def value_end(data: bytes, start: int) -> int | None:
    """Where the JSON value at `start` ends, or None if the data ends first.

    msgspec says so only in the words of its errors. So pyproject.toml allows only the releases on which
    tests/sources/test_framing.py has passed.
    """
    try:
        return start + len(_skip(memoryview(data)[start:]))
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None
    except msgspec.DecodeError as error:
        message = str(error)
    if trailing := _TRAILING.search(message):
        return start + len(data[start : start + int(trailing[1]) - 1].rstrip())
    # A number that is cut after its sign, point or exponent is called invalid.
    if "truncated" in message or ("invalid" in message and message.endswith(f"(byte {len(data) - start})")):
        return None
    raise Unreadable("it is not valid JSON")


def whole_members(text: bytes) -> dict[str, msgspec.Raw]:
    """The members of a broken object, up to the first that did not survive."""
    members: dict[str, msgspec.Raw] = {}
    end: int | None = 0
    with suppress(Unreadable):
        for _ in range(32):
            if end is None or not (member := _MEMBER.match(text, end)):
                break
            if end := value_end(text, member.end()):
                members[member[1].decode()] = msgspec.Raw(text[member.end() : end])
    return members


class Framer:
    """`take_line` is offered each line outside any list, and returns whether it took it as one good record."""

    def __init__(self, take_line: Callable[[bytes], bool] = lambda _: False) -> None:
        self._take_line = take_line
        self._data, self._at, self.line = b"\n", 1, 1
        self._waiting: list[bytes] = []
        self._waiting_size = 0
        self._in_array = False
        self._list_head: bytes | None = None
        self._skipping_to: re.Pattern[bytes] | None = None

    def feed(self, block: bytes) -> Iterator[Frame]:
        self._waiting.append(block)
        self._waiting_size += len(block)
        # An unfinished record is parsed again from its start, so a long one waits until it has doubled.
        unfinished = len(self._data) - self._at
        if not block or unfinished < 65536 or self._waiting_size > min(unfinished, LARGEST_RECORD - unfinished):
            yield from self._frames(last=False)

    def close(self) -> Iterator[Frame]:
        frame = None
        for frame in self._frames(last=True):
            yield frame
        if (self._in_array or self._list_head) and not isinstance(frame, Broken):
            yield Broken(self.line, b"", "the list is cut short")

    def _frames(self, last: bool) -> Iterator[Frame]:
        kept = max(self._at - _CONTEXT, 0)
        self._data, self._at = b"".join([self._data[kept:], *self._waiting]), self._at - kept
        self._waiting, self._waiting_size = [], 0
        data = self._data
        if self._skipping_to:
            found = self._skipping_to.search(data, self._at)
            self._advance(found.start() if found else max(len(data) - _CONTEXT, self._at))
            if not found:
                return
            self._skipping_to = None
        while True:
            self._advance(_BETWEEN.match(data, self._at).end())  # type: ignore[union-attr]
            if not self._in_array and not self._list_head and data[self._at - 1] == 10 and self._take_lines():
                continue
            start = self._at
            if start == len(data) or (not last and data[start] == 0xEF and len(data) - start < 3):
                return
            try:
                yield from self._step(last)
                if self._at > start:
                    continue
                if len(data) - start > LARGEST_RECORD:
                    raise Unreadable(_TOO_LARGE)
                if last:
                    raise Unreadable(_CUT)
                return
            except Unreadable as error:
                if not (broken := self._pass_over(str(error), last)):
                    return
            yield broken
            if self._skipping_to:
                return

    def _take_lines(self) -> bool:
        data, take, start = self._data, self._take_line, self._at
        at, line = start, self.line
        while 0 <= (end := data.find(b"\n", at)) <= at + LARGEST_RECORD and take(data[at:end]):
            at, line = end + 1, line + 1
        self._at, self.line = at, line
        return at > start

    def _step(self, last: bool) -> Iterator[Frame]:
        """Move past one record or bracket, or stay put if more input is needed."""
        data, start, line = self._data, self._at, self.line
        first, nested = data[start : start + 1], self._in_array or self._list_head
        if first == b"]" and self._list_head:
            yield from self._end_list(self._list_head)
        elif first == b"]" and self._in_array:
            self._in_array = False
            self._advance(start + 1)
        elif not nested and (array := _ARRAY.match(data, start)):
            if array[1]:
                self._in_array = True
                self._advance(start + 1)
        elif (not self._list_head or data[start - 1] == 10) and (head := _LIST.match(data, start)):
            if self._list_head:
                yield Broken(line, b"", "the list before it is cut short")
            self._list_head = head[0]
            self._advance(head.end())
            yield ListStart(line)
        else:
            end: int | None
            if first in b'{"' or nested:
                end = value_end(data, start)
            elif (end := data.find(b"\n", start)) < 0:
                end = len(data) if last else None
            if end:
                self._advance(end)
                yield Record(line, data[start:end]) if end - start <= LARGEST_RECORD else Broken(line, b"", _TOO_LARGE)

    def _end_list(self, head: bytes) -> Iterator[ListEnd]:
        for size in (4096, LARGEST_RECORD):
            header = head + self._data[self._at : self._at + size]
            if end := value_end(header, 0):
                self._list_head = None
                self._advance(self._at + end - len(head))
                yield ListEnd(self.line, header[:end])
                return

    def _pass_over(self, reason: str, last: bool) -> Broken | None:
        """Move to where the next record seems to begin, or stay put if that has not arrived."""
        data, start, line = self._data, self._at, self.line
        boundary = self._boundary()
        if found := boundary.search(data, start + 1):
            end = found.start()
        elif last:
            end = len(data)
        elif len(data) - start > LARGEST_RECORD:
            end, self._skipping_to = len(data) - _CONTEXT, boundary
        else:
            return None
        self._advance(end)
        return Broken(line, data[start:end], reason)

    def _boundary(self) -> re.Pattern[bytes]:
        data, start = self._data, self._at
        if indent := _INDENT.search(data, max(start - _CONTEXT, 0), start):
            return re.compile(rb"\n[ \t]{0,%d}[{\]]" % len(indent[1])) if _PRETTY.match(data, start) else _NEWLINE
        # Records that share a line show no layout, but they do begin alike.
        key = _FIRST_KEY.match(data, start)
        return re.compile(rb"\n\{|(?:(?<=[,}])|(?<=, ))\{\s*%s" % key[1]) if key else _NEWLINE

    def _advance(self, to: int) -> None:
        self.line += self._data.count(b"\n", self._at, to)
        self._at = to
