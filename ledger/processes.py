"""Work in a second process, whose results come back as a stream of messages.

It blocks on writing a message until that is taken, so it is never more than one ahead, and it dies with its parent.
Unlike `multiprocessing`, it never imports the caller's `__main__`.
"""

import atexit
import gc
import os
import pkgutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, Any

import msgspec

from ledger.errors import LedgerError

# Windows would not tell it that its parent has gone.
HAS_SECOND_PROCESS = os.name == "posix"

Work = Callable[[str], Iterable[Any]]

_HEADER = 8
_PIPE = 1 << 20


@contextmanager
def second_process(work: Work, argument: str, stdin: IO[bytes], job: str) -> Iterator[Callable[[], bytes]]:
    """Start a generator function on an argument. Gives a function that waits for its next message, as msgpack."""
    command = [sys.executable, "-P", "-m", __name__, f"{work.__module__}:{work.__name__}", str(os.getpid()), argument]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, env=environment, pipesize=_PIPE) as process:

        def receive() -> bytes:
            assert process.stdout
            size = int.from_bytes(process.stdout.read(_HEADER))
            if not size or len(data := process.stdout.read(size)) < size:
                raise LedgerError(f"{job} stopped with status {process.wait()}")
            return data

        try:
            yield receive
        finally:
            process.kill()


def _answer(work: str, parent: str, argument: str) -> None:
    """The second process's main function."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # The parent answers it, and ends this process.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    threading.Thread(target=_die_with, args=(int(parent),), daemon=True).start()
    collect_rarely()
    for message in pkgutil.resolve_name(work)(argument):
        data = msgspec.msgpack.encode(message)
        del message
        sys.stdout.buffer.write(len(data).to_bytes(_HEADER))
        sys.stdout.buffer.write(data)
        sys.stdout.buffer.flush()


def collect_rarely() -> None:
    """Parsing and folding make millions of short-lived objects and few cycles, so Python's usual pace wastes time."""
    gc.set_threshold(150_000, 5, 5)
    # Nor need the last collection, at exit, go over what the system is about to take back.
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    _answer(*sys.argv[1:])
