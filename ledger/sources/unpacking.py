"""The files inside a tar or zip file, as inputs.

A tar can only be read from its start, while logs are recorded oldest first. So the members are first put aside in one
nameless temporary file, compressed. No member's name ever reaches the file system.
"""

import io
import lzma
import shutil
import tarfile
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO, Any, NamedTuple, Self

from ledger.errors import LedgerError
from ledger.sources.blocks import BLOCK, BlockStream, CutShort, peek
from ledger.sources.compression import decompressed, zstd
from ledger.sources.inputs import Input, is_visible, name_of

MOST_MEMBERS = 200_000
DEEPEST = 3
_LARGEST_HEADER = 4 * 1024 * 1024
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
# zipfile answers a password with RuntimeError, and an unknown method with a kind of that.
_DAMAGE = (tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, ValueError, RuntimeError)


class Unpacked(NamedTuple):
    """`fault` says why some files may be missing."""

    files: list[Input]
    fault: str | None


def is_packed(blocks: Iterator[bytes]) -> tuple[bool, Iterator[bytes]]:
    """Whether it is a tar or zip file, and all of the blocks again."""
    head, blocks = peek(blocks, 128)
    if b"\0" in head[:128]:  # As in any tar. Text on a slow pipe is not kept waiting for more.
        head, blocks = peek(blocks, tarfile.BLOCKSIZE)
    return head.startswith(_ZIP) or head[257:262] == b"ustar", blocks


@contextmanager
def unpack(name: str, blocks: Iterator[bytes]) -> Iterator[Unpacked]:
    head, blocks = peek(blocks, 4)
    kind, members = ("zip", _zip_members) if head.startswith(_ZIP) else ("tar", _tar_members)
    files: list[Input] = []
    fault = None
    with tempfile.TemporaryFile() as spool:
        try:
            for count, (path, stream) in enumerate(members(blocks)):
                if count == MOST_MEMBERS:
                    raise CutShort(f"it holds more than {MOST_MEMBERS:,} files")
                if stream and is_visible(path):
                    start, whole = spool.tell(), False
                    try:
                        with zstd.ZstdFile(spool, "w", level=1) as aside:
                            shutil.copyfileobj(stream, aside, BLOCK // 16)
                        whole = True
                    finally:
                        opener = partial(_open_member, spool, start, spool.tell(), whole)
                        files.append(Input(f"{name}/{name_of(path).removeprefix('./').lstrip('/')}", opener))
        except (LedgerError, OSError) as error:
            fault = getattr(error, "strerror", None) or str(error)
        except _DAMAGE:
            fault = f"the {kind} file is cut short or corrupt"
        yield Unpacked(sorted(files, key=lambda file: file.name), fault)


def _open_member(spool: IO[bytes], start: int, end: int, whole: bool) -> Any:
    def stored() -> Iterator[bytes]:
        for at in range(start, end, BLOCK):
            spool.seek(at)
            yield spool.read(min(BLOCK, end - at))

    def blocks() -> Iterator[bytes]:
        yield from decompressed(stored(), layers=1)
        if not whole:
            raise CutShort("the file around it is damaged here")

    return BlockStream(blocks())


def _zip_members(blocks: Iterator[bytes]) -> Iterator[tuple[str, IO[bytes] | None]]:
    # A zip file's index is at its end.
    with tempfile.TemporaryFile() as copy:
        copy.writelines(blocks)
        with zipfile.ZipFile(copy) as packed:
            for member in packed.infolist():
                if member.flag_bits & 1:
                    raise CutShort("it has a password: unzip it, and import the folder")
                if member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    # zipfile puts no bound on the memory that the other methods take.
                    raise CutShort("it is compressed otherwise than by deflate: unzip it, and import the folder")
                with packed.open(member) as stream:
                    yield member.filename.replace("\\", "/"), None if member.is_dir() else stream


class _StrictHeader(tarfile.TarInfo):
    """Left alone, tarfile takes a missing or broken header for the end."""

    @classmethod
    def fromtarfile(cls, packed: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(packed)
        except tarfile.HeaderError as error:
            if isinstance(error, tarfile.EOFHeaderError):  # type: ignore[attr-defined]
                raise
            raise tarfile.ReadError from None


def _tar_members(blocks: Iterator[bytes]) -> Iterator[tuple[str, IO[bytes] | None]]:
    allowed = _LARGEST_HEADER

    def rationed() -> Iterator[bytes]:
        """tarfile would hold an extended header of any size in memory."""
        nonlocal allowed
        for block in blocks:
            if (allowed := allowed - len(block)) < 0:
                raise CutShort(f"a header, or what follows its end, is over the limit of {_LARGEST_HEADER >> 20} MiB")
            yield block

    stream = io.BufferedReader(BlockStream(rationed()))
    with tarfile.open(fileobj=stream, mode="r|", tarinfo=_StrictHeader, encoding="utf-8") as packed:
        for member in packed:
            allowed = member.size + _LARGEST_HEADER
            yield member.name, packed.extractfile(member) if member.isfile() else None
    # Reading to the end also checks the compression's checksum.
    if stream.read().strip(b"\0"):
        raise CutShort("something follows the end of the tar file")
