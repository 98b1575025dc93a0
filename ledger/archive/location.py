"""Telling an archive or a bucket from other inputs, with none of the libraries that it takes to read one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

from ledger.archive import MANIFESTS
from ledger.errors import LedgerError

# Each kind of URL, and the extra that it needs. fsspec knows many more, some of which run programs.
_EXTRAS = {"s3": "s3", "gs": "gcs", "az": "azure"}


def is_url(location: str) -> bool:
    return location.partition("://")[0].isalnum() and "://" in location


def is_bucket(location: str) -> bool:
    """It may hold logs or an archive: only a listing can tell."""
    return is_url(location) and location.partition("://")[0] in _EXTRAS


def is_archive(location: str) -> bool:
    return is_url(location) or os.path.isdir(os.path.join(location, MANIFESTS))


def full_name(location: str) -> str:
    """As a `prune` entry records it: good from any working directory, and free of secrets."""
    if not location or not location.isprintable():
        raise LedgerError("an archive needs a printable name: give a folder, or a URL such as s3://BUCKET/PREFIX")
    if not is_url(location) or location.startswith("file://"):
        return os.path.abspath(os.path.expanduser(location.removeprefix("file://")))
    scheme, _, rest = location.partition("://")
    if scheme not in _EXTRAS:
        raise LedgerError(
            f"{scheme}:// is not supported: give a folder, or a URL that begins with s3://, gs:// or az://"
        )
    if "?" in rest or ":" in rest.partition("/")[0] or not rest.partition("/")[0]:
        raise LedgerError(f"write it as {scheme}://BUCKET/PREFIX: credentials and endpoints come from the environment")
    return location.rstrip("/")


@contextmanager
def naming_the_extra(location: str, what: str = "an archive") -> Iterator[None]:
    try:
        yield
    except ImportError:
        extra = _EXTRAS.get(urlsplit(full_name(location)).scheme, "archive")
        raise LedgerError(f"{what} needs more libraries: install quota-ledger with the extra [{extra}]") from None
