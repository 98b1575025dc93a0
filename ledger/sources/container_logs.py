"""What container runtimes and `kubectl cluster-info dump` do to the text that passes through them."""

import re
from collections.abc import Iterator

import msgspec

from ledger.sources.blocks import CutShort
from ledger.sources.framing import LARGEST_RECORD

_START = re.compile(rb"^==== START (logs for container \S+ of pod \S+ ====)", re.M)
_LONGEST_MARK = 1024
# A character that the cut runs through is replaced, which makes the piece a little longer.
_PIECE = 16 * 1024
_CRI = re.compile(rb"\d{4}-\S+ (stdout|stderr) ([PF]) ")


class _DockerLine(msgspec.Struct):
    log: str
    stream: str
    time: str


def without_container_logs(blocks: Iterator[bytes]) -> Iterator[bytes]:
    """A dump on standard output has each pod's log after its list. Their lines are left empty."""
    data, end = b"", None
    try:
        for block in blocks:
            data += block
            while True:
                if end is None and b"==== START" in data and (start := _START.search(data)):
                    yield data[: start.start()]
                    data, end = data[start.end() :], b"==== END " + start[1]
                elif end is not None and end in data:
                    log, _, data = data.partition(end)
                    yield b"\n" * log.count(b"\n")
                    end = None
                else:
                    break
            # A mark may run on into the next block.
            kept = data.rfind(b"\n") + 1
            kept = kept if len(data) - kept < _LONGEST_MARK else len(data) - _LONGEST_MARK
            yield data[:kept] if end is None else b"\n" * data.count(b"\n", 0, kept)
            data = data[kept:]
    except CutShort:
        yield data if end is None else b""
        raise
    if end is not None:
        raise CutShort("the dump is cut short in a container's log")
    yield data


class SplitLines:
    """Runtimes cut a long line into records of 16 KiB. This puts it together again."""

    def __init__(self) -> None:
        self._pieces: dict[bytes, bytearray] = {}

    def whole(self, record: bytes) -> bytes | None:
        """The record itself, the line that it ends, or None if more of that is to come."""
        if cri := _CRI.match(record):
            stream, piece, is_last = cri[1], record[cri.end() :].removesuffix(b"\r"), cri[2] == b"F"
        elif record.startswith(b'{"log":') and (docker := _docker_line(record)):
            stream, piece = docker.stream.encode(), docker.log.encode()
            # A shipper may have taken the newline off, so a short piece is a last one too.
            is_last = piece.endswith(b"\n") or not _PIECE <= len(piece) <= _PIECE + 16
        else:
            return record
        if is_last and stream not in self._pieces:
            return record
        line = self._pieces.setdefault(stream, bytearray(b" "))
        line += piece
        return bytes(self._pieces.pop(stream)) if is_last or len(line) > LARGEST_RECORD else None

    def unfinished(self) -> list[bytes]:
        return [bytes(line) for line in self._pieces.values()]


def _docker_line(record: bytes) -> _DockerLine | None:
    try:
        line = msgspec.json.decode(record, type=_DockerLine)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    return line if line.stream in ("stdout", "stderr") else None
