"""Files, folders and standard input as blocks of UTF-8.

An empty block means that a pipe has been quiet for a while. Every stage passes it on, so that the import can commit.
"""

import codecs
import io
import json
import os
import select
import stat
import sys
import zlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from itertools import chain
from pathlib import Path
from typing import BinaryIO

from ledger.errors import LedgerError

STDIN = "-"
GZIP = b"\x1f\x8b"
BLOCK = 256 * 1024
QUIET_SECONDS = 1.0
# CloudWatch leaves this file in every bucket that it exports to.
_NOT_DATA = "aws-logs-write-test"


class CutShort(LedgerError):
    """Nothing after this point of the input can be read."""


def files_in(folder: str) -> list[str]:
    def visible(path: Path) -> bool:
        return path.name != _NOT_DATA and not any(part.startswith(".") for part in path.relative_to(folder).parts)

    def refuse(error: OSError) -> None:
        raise LedgerError(f"cannot read {error.filename}: {error.strerror}")

    paths = (Path(parent, name) for parent, _, names in os.walk(folder, onerror=refuse) for name in names)
    return sorted(str(path) for path in paths if visible(path) and path.is_file())


def open_input(path: str) -> AbstractContextManager[BinaryIO]:
    if path == STDIN:
        return nullcontext(sys.stdin.buffer)
    try:
        return open(path, "rb")
    except OSError as error:
        raise LedgerError(f"cannot read {path}: {error.strerror}") from None


def is_pipe(stream: BinaryIO) -> bool:
    try:
        return not stat.S_ISREG(os.fstat(stream.fileno()).st_mode)
    except io.UnsupportedOperation:
        return False


def read_blocks(stream: BinaryIO) -> Iterator[bytes]:
    blocks = _pipe_blocks(stream.fileno()) if is_pipe(stream) else iter(lambda: stream.read(BLOCK), b"")
    head, blocks = peek(blocks, 4)
    # Firehose can compress what CloudWatch has compressed already.
    for _ in range(2):
        if head.startswith(GZIP):
            head, blocks = peek(_inflated(blocks), 4)
    encoding = json.detect_encoding(head)
    return blocks if encoding.startswith("utf-8") else _recoded(blocks, encoding)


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


def _then_raise(head: bytes, error: CutShort) -> Iterator[bytes]:
    yield head
    raise error


def _pipe_blocks(descriptor: int) -> Iterator[bytes]:
    while True:
        if not select.select([descriptor], [], [], QUIET_SECONDS)[0]:
            yield b""
        elif block := os.read(descriptor, BLOCK):
            yield block
        else:
            return


def _inflated(blocks: Iterator[bytes]) -> Iterator[bytes]:
    member = None
    for block in blocks:
        if not block:
            yield b""
        more = False
        while more or (block := block if member else block.lstrip(b"\0")):
            member = member or zlib.decompressobj(zlib.MAX_WBITS | 16)
            try:
                data = member.decompress(block, BLOCK)
            except zlib.error:
                raise CutShort("the gzip stream is corrupt") from None
            block, more = member.unconsumed_tail, len(data) == BLOCK
            if member.eof:
                block, member, more = member.unused_data, None, False
            if data:
                yield data
    if member:
        raise CutShort("the gzip stream is cut short")


def _recoded(blocks: Iterator[bytes], encoding: str) -> Iterator[bytes]:
    decode = codecs.getincrementaldecoder(encoding)("replace").decode
    return (decode(block).encode() for block in blocks)
