"""An archive's files, on a disk or in a bucket."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import fsspec

from ledger.archive.location import full_name, is_url
from ledger.errors import LedgerError


class Folder:
    """Paths are relative to it. A file is replaced whole or not at all."""

    def __init__(self, location: str) -> None:
        self.name = full_name(location)
        with self._blamed("open"):
            if is_url(self.name):
                self._files, self._root = fsspec.url_to_fs(
                    self.name, use_listings_cache=False, skip_instance_cache=True
                )
            else:
                self._files, self._root = fsspec.filesystem("file"), self.name

    def sizes(self, under: str) -> dict[str, int]:
        """Of every file below a folder. A Mac, and some servers, list names that hold no data."""
        top = f"{self._root}/{under.rstrip('/')}/"
        with self._blamed("list"):
            found = self._files.find(top, detail=True)
        return {
            path.removeprefix(f"{self._root}/"): about["size"]
            for path, about in found.items()
            if path.startswith(top) and about["type"] == "file" and not path.endswith(("/", "/.DS_Store"))
        }

    def read(self, path: str) -> bytes | None:
        with self._blamed("read"), suppress(FileNotFoundError):
            return bytes(self._files.cat_file(f"{self._root}/{path}"))
        return None

    def write(self, path: str, content: IO[bytes], staging: str) -> None:
        """A bucket shows an object only once it is whole. On a disk it is written to `staging`, and then moved."""
        content.seek(0)
        with self._blamed("write to"):
            if is_url(self.name):
                self._files.pipe_file(f"{self._root}/{path}", content.read())
            else:
                _write_durably(content, Path(self._root, staging), Path(self._root, path), Path(self._root))

    def remove(self, path: str) -> None:
        with self._blamed("write to"), suppress(FileNotFoundError):
            self._files.rm_file(f"{self._root}/{path}")

    @contextmanager
    def _blamed(self, action: str) -> Iterator[None]:
        try:
            yield
        except ImportError:
            raise
        except Exception as error:  # Each cloud's library has errors of its own.
            cause = str(error).strip().partition("\n")[0] or type(error).__name__
            raise LedgerError(f"cannot {action} the archive {self.name}: {cause}") from error


def _write_durably(content: IO[bytes], staging: Path, target: Path, root: Path) -> None:
    """A prune relies on it, so it must survive a power cut."""
    for path in (staging, target):
        path.parent.mkdir(parents=True, exist_ok=True)
    with staging.open("wb") as file:
        shutil.copyfileobj(content, file)
        file.flush()
        os.fsync(file.fileno())
    staging.replace(target)
    for folder in (parent for parent in target.parents if parent.is_relative_to(root)):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
