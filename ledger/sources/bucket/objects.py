"""The objects under a prefix in S3, Google Cloud Storage or Azure Blob Storage."""

import logging
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any, NamedTuple

import fsspec
from fsspec.asyn import sync

from ledger.archive import MANIFESTS
from ledger.errors import LedgerError
from ledger.sources.inputs import is_visible, name_of

_PIECE = 16 * 1024 * 1024
_FIRST_ANSWER_SECONDS = 15
# The first of each that a cloud's listing has. Google's etag also changes with an object's storage class.
_VERSION_KEYS = ("generation", "ETag", "etag")
_WRITTEN_KEYS = ("LastModified", "last_modified", "timeCreated")
_REFUSED = re.compile(r"Permission|Credential|Authentication|Authorization|Refresh|Token|^40[13]$")
_MISSING = re.compile(r"NotFound|NoSuch|^404$")
_UNREACHABLE = re.compile(r"Connect|Timeout|ServiceRequest|ServiceResponse")

# It logs a traceback with each failure, which Python would print for want of a handler.
logging.getLogger("gcsfs").addHandler(logging.NullHandler())


class Object(NamedTuple):
    """`name` is its URL, and `stamp` changes whenever its content does. `written` only serves to sort."""

    written: str
    name: str
    path: str
    size: int
    stamp: str


class Bucket:
    def __init__(self, url: str) -> None:
        self.url, self._scheme = url, url.partition("://")[0]
        with _blamed(url):
            self._files, root = fsspec.url_to_fs(url, use_listings_cache=False, skip_instance_cache=True)
        self._root = root.rstrip("/")

    def listing(self) -> list[Object] | None:
        """Oldest first, or None if the prefix is an archive."""
        top = f"{self._root}/"
        with _blamed(self.url, missing="there is no such bucket"):
            itself, found = self._look(self._root), {}
            if itself and itself["type"] == "file" and itself["size"]:
                return [self._object(self._root, itself)]
            with suppress(FileNotFoundError):
                found = self._files.find(top, detail=True)
            if not found:  # That doesn't tell a missing bucket from an empty prefix.
                self._files.ls(self._root.partition("/")[0])
                return []
        if any(path.startswith(f"{top}{MANIFESTS}/") for path in found):
            return None
        return sorted(
            self._object(path, about)
            for path, about in found.items()
            if about["type"] == "file"
            and path.startswith(top)
            and not path.endswith("/")
            and is_visible(path[len(top) :])
        )

    def download(self, one: Object) -> IO[bytes]:
        """To a nameless file, so that a broken connection is never taken for a damaged log."""
        file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        try:
            with _blamed(one.name, missing="it was deleted"), open(file.fileno(), "wb", closefd=False) as writer:
                for start in range(0, one.size, _PIECE):
                    # The last piece runs to the end, which may have moved since the listing.
                    end = start + _PIECE if start + _PIECE < one.size else None
                    writer.write(self._files.cat_file(one.path, start=start if start or end else None, end=end))
        except BaseException:
            file.close()
            raise
        file.seek(0)
        return file

    def _look(self, path: str) -> dict[str, Any] | None:
        """With a deadline, since the libraries would go on trying an endpoint for minutes."""
        try:
            return dict(sync(self._files.loop, self._files._info, path, timeout=_FIRST_ANSWER_SECONDS))
        except FileNotFoundError:
            return None

    def _object(self, path: str, about: dict[str, Any]) -> Object:
        written, version = (
            next((str(about[key]) for key in keys if about.get(key)), "") for keys in (_WRITTEN_KEYS, _VERSION_KEYS)
        )
        size = about.get("size") or 0
        return Object(written, name_of(f"{self._scheme}://{path}"), path, size, f"{size} {version or written}")


@contextmanager
def _blamed(name: str, missing: str = "it was not found") -> Iterator[None]:
    try:
        yield
    except ImportError:
        raise
    except Exception as error:  # Each cloud's library has errors of its own.
        raise LedgerError(f"cannot read {name}: {_why(error, missing)}") from None


def _why(error: BaseException, missing: str) -> str:
    """In our own words, since a library's may quote a signed URL or a connection string."""
    signs: list[str] = []
    cause: BaseException | None = error
    while cause and len(signs) < 100:
        signs += [kind.__name__ for kind in type(cause).__mro__]
        signs += [str(getattr(cause, key, "")) for key in ("code", "status_code")]
        cause = cause.__cause__ or cause.__context__
    for pattern, why in (
        (_UNREACHABLE, "its endpoint does not answer"),
        (_REFUSED, "the credentials are missing or wrong, or may not list and read it"),
        (_MISSING, missing),
    ):
        if any(map(pattern.search, signs)):
            return why
    return f"the cloud's library failed with {type(error).__name__}: check the credentials and the endpoint"
