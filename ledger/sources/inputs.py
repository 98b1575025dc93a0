"""What an input is, and those that come from this machine: files, the files of a folder, and standard input."""

import os
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import IO, NamedTuple

from ledger.errors import LedgerError

STDIN = "-"
# CloudWatch leaves the first in every bucket that it exports to, and macOS puts the second in its zip files.
_NOT_DATA = frozenset({"aws-logs-write-test", "__MACOSX"})


class Input(NamedTuple):
    """`open` gives a stream that need only have `read`: it needn't seek, nor have a file descriptor.

    It may raise OSError or LedgerError, and so may reading. Unless it `is_pipe`, it may be opened more than once. In a
    folder, the name is the folder's and then the path, with a slash between the parts.
    """

    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    is_pipe: bool = False


def local_input(path: str) -> Input:
    if path == STDIN:
        return Input("standard input", lambda: nullcontext(sys.stdin.buffer), is_pipe=True)
    return Input(name_of(path), lambda: open(path, "rb"), is_pipe=not os.path.isfile(path))


def files_in(folder: str) -> list[Input]:
    def refuse(error: OSError) -> None:
        raise LedgerError(f"cannot read {error.filename}: {error.strerror}")

    paths = (Path(parent, name) for parent, _, names in os.walk(folder, onerror=refuse) for name in names)
    files = (path for path in paths if is_visible(path.relative_to(folder).as_posix()) and path.is_file())
    return [local_input(path) for path in sorted(map(str, files))]


def is_visible(path: str) -> bool:
    """Of a path inside a folder."""
    return not any(part in _NOT_DATA or (part.startswith(".") and part.strip(".")) for part in path.split("/"))


def name_of(path: str) -> str:
    """A file's name need not be UTF-8, but a batch's origin must be."""
    return path.encode(errors="surrogateescape").decode(errors="replace").replace(os.sep, "/")


def why_unreadable(name: str, error: OSError | LedgerError) -> str:
    return f"cannot read {name}: {getattr(error, 'strerror', None) or error}"
