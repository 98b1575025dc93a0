"""Reading a large input in a second process, while the first records the chunk before."""

import marshal
import os
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from typing import IO, Any

import msgspec

from ledger.journal.chain import seal
from ledger.journal.observations import REPETITIVE, Observation, without_copies
from ledger.processes import HAS_SECOND_PROCESS, PARSING, second_process
from ledger.sources.blocks import descriptor_of, is_pipe
from ledger.sources.chunks import CHUNK_SIZE, Message, ParsedChunk, ReadSummary
from ledger.sources.compression import MAGIC_SIZE, compression_of
from ledger.sources.reading import InputOptions, read_input

# Below this, starting a process costs more than it saves. Audit logs compress about fifteenfold.
LARGE = 32 * 1024 * 1024
_COMPRESSION = 15


def read(stream: IO[bytes], options: InputOptions, meanwhile: Callable[[], None]) -> Generator[Message, None, None]:
    """`meanwhile` is called if there is a wait for the first chunk."""
    if not _is_worth_a_process(stream):
        yield from read_input(stream, options)
        return
    # The recorder has little to do until the first chunk, so that one is small.
    argument = msgspec.json.encode(msgspec.structs.replace(options, first_chunk=CHUNK_SIZE // 5)).decode()
    decode = msgspec.msgpack.Decoder(Message).decode
    with second_process(PARSING, argument, stream, f"{options.name}: the process that read it") as receive:
        meanwhile()
        message = None
        while not isinstance(message, ReadSummary):
            message = None  # Let go of the last chunk before taking the next.
            yield (message := _unpacked(decode(receive())))


def _is_worth_a_process(stream: IO[bytes]) -> bool:
    """The second process reads from the stream's descriptor, so there must be one."""
    if not HAS_SECOND_PROCESS or (descriptor := descriptor_of(stream)) is None:
        return False
    if is_pipe(stream):
        return True
    head = os.read(descriptor, MAGIC_SIZE)
    os.lseek(descriptor, -len(head), os.SEEK_CUR)
    return os.fstat(descriptor).st_size * (_COMPRESSION if compression_of(head) else 1) > LARGE


def read_and_seal(options: str) -> Iterator[Message]:
    for message in read_input(sys.stdin.buffer, msgspec.json.decode(options, type=InputOptions)):
        if isinstance(message, ParsedChunk):
            message.digests = list(map(seal, message.observations))
            message.packed, message.observations = _pack(message.observations), []
        yield message


def _pack(observations: list[Observation]) -> bytes:
    """Column by column. Most text repeats, and marshal sends, and later allocates, each object only once."""
    columns: list[Sequence[Any]] = list(zip(*map(msgspec.structs.astuple, observations), strict=True))
    for index in REPETITIVE if columns else ():
        columns[index] = without_copies(columns[index])
    return marshal.dumps(columns)


def _unpacked(message: Message) -> Message:
    if isinstance(message, ParsedChunk):
        columns, message.packed = marshal.loads(message.packed), b""
        message.observations = list(map(Observation, *columns)) if columns else []
    return message
