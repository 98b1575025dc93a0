"""A binary stream as blocks of bytes, and back.

An empty block means that a pipe has been quiet for a while. Every stage passes it on, so that the import can commit.
"""

import codecs
import io
import json
import os
import queue
import stat
import threading
from collections.abc import Iterator
from itertools import chain
from typing import IO, Any

from ledger.errors import LedgerError

BLOCK = 256 * 1024
QUIET_SECONDS = 1.0


class CutShort(LedgerError):
    """Nothing after this point of the input can be read."""


def descriptor_of(stream: IO[bytes]) -> int | None:
    try:
        return stream.fileno()
    except (OSError, AttributeError):
        return None


def is_pipe(stream: IO[bytes]) -> bool:
    descriptor = descriptor_of(stream)
    return descriptor is not None and not stat.S_ISREG(os.fstat(descriptor).st_mode)


def read_blocks(stream: IO[bytes]) -> Iterator[bytes]:
    return _pipe_blocks(stream.fileno()) if is_pipe(stream) else iter(lambda: stream.read(BLOCK), b"")


def peek(blocks: Iterator[bytes], size: int) -> tuple[bytes, Iterator[bytes]]:
    """At least `size` bytes if there are that many, and all of the blocks again."""
    head = b""
    try:
        for block in blocks:
            head += block
            if len(head) >= size:
                break
    except CutShort as error:
        return head, _then_raise(head, error)
    return head, chain([head], blocks)


def as_utf8(blocks: Iterator[bytes]) -> Iterator[bytes]:
    head, blocks = peek(blocks, 4)
    if (encoding := json.detect_encoding(head)).startswith("utf-8"):
        return blocks
    decode = codecs.getincrementaldecoder(encoding)("replace").decode
    return (decode(block).encode() for block in blocks)


class BlockStream(io.RawIOBase):
    """For the libraries that want a file. It can't seek."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._rest = filter(None, blocks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self._rest or memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self._rest = rest[:size], rest[size:]
        return size


def _then_raise(head: bytes, error: CutShort) -> Iterator[bytes]:
    yield head
    raise error


def _pipe_blocks(descriptor: int) -> Iterator[bytes]:
    """A thread does the waiting, since Windows can't `select` on a pipe."""
    arrived = queue.Queue[bytes | OSError](maxsize=4)

    def pump() -> None:
        try:
            while block := os.read(descriptor, BLOCK):
                arrived.put(block)
            arrived.put(b"")
        except OSError as error:
            arrived.put(error)

    threading.Thread(target=pump, daemon=True).start()
    while True:
        try:
            block = arrived.get(timeout=QUIET_SECONDS)
        except queue.Empty:
            yield b""
            continue
        if isinstance(block, OSError):
            raise block
        if not block:
            return
        yield block
