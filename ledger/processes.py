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
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from typing import IO

import msgspec

from ledger.errors import LedgerError

# Windows would not tell it that its parent has gone.
HAS_SECOND_PROCESS = os.name == "posix"

# What it can do: generator functions of one argument. They go by name, so that starting one loads nothing here.
PARSING = "ledger.sources.worker:read_and_seal"
REPLAYING = "ledger.recording.parallel_replay:project_assigned"

_HEADER = 8
_PIPE = 1 << 20
_waiting: dict[str, subprocess.Popen[bytes]] = {}


@contextmanager
def second_process(work: str, argument: str, stdin: IO[bytes], job: str) -> Iterator[Callable[[], bytes]]:
    """Gives a function that waits for its next message, as msgpack."""
    with _started(work, argument, stdin) as process:
        yield partial(_receive, process, job)


@contextmanager
def second_process_for(work: str, request: bytes, job: str) -> Iterator[Callable[[], bytes]]:
    """The same for work that reads a request from its standard input, and so can be `started_early`."""
    with _ended(_waiting.pop(work)) if work in _waiting else _started(work, "", subprocess.PIPE) as process:
        assert process.stdin
        with suppress(BrokenPipeError), process.stdin:
            process.stdin.write(request)
        yield partial(_receive, process, job)


@contextmanager
def started_early(work: str) -> Iterator[None]:
    """In case the work is needed: both processes then load their code at the same time."""
    with _started(work, "", subprocess.PIPE) as process:
        _waiting[work] = process
        try:
            yield
        finally:
            _waiting.pop(work, None)


@contextmanager
def _started(work: str, argument: str, stdin: IO[bytes] | int) -> Iterator[subprocess.Popen[bytes]]:
    command = [sys.executable, "-P", "-m", __name__, work, str(os.getpid()), argument]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))}
    with ExitStack() as running:
        # It inherits the mask, and so never sees a Ctrl-C. This process answers that, and ends it.
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
        try:
            process = subprocess.Popen(command, stdin=stdin, stdout=subprocess.PIPE, env=environment, pipesize=_PIPE)
            running.enter_context(_ended(process))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, mask)
        yield process


@contextmanager
def _ended(process: subprocess.Popen[bytes]) -> Iterator[subprocess.Popen[bytes]]:
    with process:
        try:
            yield process
        finally:
            process.kill()


def _receive(process: subprocess.Popen[bytes], job: str) -> bytes:
    assert process.stdout
    size = int.from_bytes(process.stdout.read(_HEADER))
    if not size or len(data := process.stdout.read(size)) < size:
        raise LedgerError(f"{job} stopped with status {process.wait()}")
    return data


def _answer(work: str, parent: str, argument: str) -> None:
    """The second process's main function."""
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
    gc.set_threshold(300_000, 5, 5)
    # Nor need the last collection, at exit, go over what the system is about to take back.
    atexit.unregister(gc.freeze)
    atexit.register(gc.freeze)


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os._exit(1)


if __name__ == "__main__":
    _answer(*sys.argv[1:])
