"""Reading a large input in a second process, while the first records the chunk before.

The worker blocks on writing a chunk until the importer takes it, so it is never more than one chunk ahead.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Generator
from contextlib import suppress
from typing import BinaryIO

import msgspec

from ledger.errors import LedgerError
from ledger.journal.chain import seal
from ledger.sources.chunks import CHUNK_SIZE, Message, Parcel, Report
from ledger.sources.inputs import GZIP, is_pipe
from ledger.sources.reading import Request, read_input

# Below this, starting a process costs more than it saves. Audit logs compress about fifteenfold.
LARGE = 32 * 1024 * 1024
_COMPRESSION = 15
_HEADER = 8


def read(stream: BinaryIO, request: Request) -> Generator[Message, None, None]:
    if not _is_large(stream):
        yield from read_input(stream, request)
        return
    # The recorder has nothing to do until the first chunk, so that one is small.
    request = msgspec.structs.replace(request, first_chunk=CHUNK_SIZE // 4)
    command = [sys.executable, "-P", "-m", __name__, str(os.getpid()), msgspec.json.encode(request).decode()]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    decode = msgspec.msgpack.Decoder(Message).decode
    with subprocess.Popen(command, stdin=stream, stdout=subprocess.PIPE, env=environment) as worker:
        assert worker.stdout
        try:
            message = None
            while not isinstance(message, Report):
                size = int.from_bytes(worker.stdout.read(_HEADER))
                if not size or len(data := worker.stdout.read(size)) < size:
                    raise LedgerError(f"{request.name}: the process that read it stopped with status {worker.wait()}")
                message = decode(data)
                del data
                yield message
        finally:
            worker.kill()


def _is_large(stream: BinaryIO) -> bool:
    if is_pipe(stream):
        return True
    with suppress(OSError):  # A stream in memory has no descriptor.
        descriptor = stream.fileno()
        return os.fstat(descriptor).st_size * (_COMPRESSION if os.pread(descriptor, 2, 0) == GZIP else 1) > LARGE
    return False


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


def _main(parent: str, request: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The importer answers it, and ends this process.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    threading.Thread(target=_die_with, args=(int(parent),), daemon=True).start()
    gc.freeze()
    for message in read_input(sys.stdin.buffer, msgspec.json.decode(request, type=Request)):
        if isinstance(message, Parcel):
            message.digests = list(map(seal, message.observations))
        data = msgspec.msgpack.encode(message)
        sys.stdout.buffer.write(len(data).to_bytes(_HEADER))
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _main(*sys.argv[1:])
