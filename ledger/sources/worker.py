"""Reading a large input in a second process, while the first records the chunk before."""

import os
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from typing import BinaryIO

import msgspec

from ledger.journal.chain import seal
from ledger.processes import answer, second_process
from ledger.sources.chunks import CHUNK_SIZE, Message, Parcel, Report
from ledger.sources.inputs import GZIP, is_pipe
from ledger.sources.reading import Request, read_input

# Below this, starting a process costs more than it saves. Audit logs compress about fifteenfold.
LARGE = 32 * 1024 * 1024
_COMPRESSION = 15


def read(stream: BinaryIO, request: Request, meanwhile: Callable[[], None]) -> Generator[Message, None, None]:
    """`meanwhile` is called if there is a wait for the first chunk."""
    if not _is_large(stream):
        yield from read_input(stream, request)
        return
    # The recorder has little to do until the first chunk, so that one is small.
    argument = msgspec.json.encode(msgspec.structs.replace(request, first_chunk=CHUNK_SIZE // 2)).decode()
    decode = msgspec.msgpack.Decoder(Message).decode
    with second_process(__name__, argument, stream, f"{request.name}: the process that read it") as receive:
        meanwhile()
        message = None
        while not isinstance(message, Report):
            message = None  # Let go of the last chunk before taking the next.
            yield (message := decode(receive()))


def _is_large(stream: BinaryIO) -> bool:
    if is_pipe(stream):
        return True
    with suppress(OSError):  # A stream in memory has no descriptor.
        descriptor = stream.fileno()
        return os.fstat(descriptor).st_size * (_COMPRESSION if os.pread(descriptor, 2, 0) == GZIP else 1) > LARGE
    return False


def _read_and_seal(request: str) -> Iterator[Message]:
    for message in read_input(sys.stdin.buffer, msgspec.json.decode(request, type=Request)):
        if isinstance(message, Parcel):
            message.digests = list(map(seal, message.observations))
        yield message


if __name__ == "__main__":
    answer(_read_and_seal)
