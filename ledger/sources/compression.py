"""Compressed blocks as plain ones, a bounded piece at a time."""

import bz2
import lzma
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from ledger.sources.blocks import BLOCK, CutShort, peek

if sys.version_info >= (3, 14):
    from compression import zstd as zstd
else:
    from backports import zstd as zstd

MAGIC_SIZE = 6
# A stream says how much memory it needs. This is zstd's own limit, and twice what xz's highest preset takes.
_XZ_MEMORY = 128 * 1024 * 1024
_TOO_WIDE = f", or needs more than {_XZ_MEMORY >> 20} MiB of memory"


class _Format(NamedTuple):
    name: str
    magic: bytes
    decompressor: Callable[[], Any]
    other_fault: str = ""


_FORMATS = (
    _Format("gzip", rb"\x1f\x8b", lambda: zlib.decompressobj(zlib.MAX_WBITS | 16)),
    # The second form is a skippable frame, with which pzstd begins.
    _Format("zstd", rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18", zstd.ZstdDecompressor, _TOO_WIDE),
    _Format("xz", rb"\xfd7zXZ\x00", lambda: lzma.LZMADecompressor(memlimit=_XZ_MEMORY), _TOO_WIDE),
    _Format("bzip2", rb"BZh[1-9](?:1A|\x17r)", bz2.BZ2Decompressor),
)


def compression_of(head: bytes) -> _Format | None:
    return next((known for known in _FORMATS if re.match(known.magic, head)), None)


def decompressed(blocks: Iterator[bytes], layers: int = 2) -> Iterator[bytes]:
    """Firehose can compress what CloudWatch has compressed already, which makes two layers."""
    for _ in range(layers):
        head, blocks = peek(blocks, MAGIC_SIZE)
        if found := compression_of(head):
            blocks = _inflated(blocks, found)
    return blocks


def _inflated(blocks: Iterator[bytes], form: _Format) -> Iterator[bytes]:
    member = None
    for block in blocks:
        if not block:
            yield b""
        more = False
        while more or (block := block if member else block.lstrip(b"\0")):
            member = member or form.decompressor()
            try:
                data = member.decompress(block, BLOCK)
            except (zlib.error, zstd.ZstdError, lzma.LZMAError, OSError):
                raise CutShort(f"the {form.name} stream is corrupt{form.other_fault}") from None
            # zlib hands back the input that it has not come to. The others keep it.
            block, more = getattr(member, "unconsumed_tail", b""), len(data) == BLOCK
            if member.eof:
                block, member, more = member.unused_data, None, False
            if data:
                yield data
    if member:
        raise CutShort(f"the {form.name} stream is cut short")
