"""One cluster's files in an archive, kept in step with their manifest however a run ends."""

import io
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from hashlib import file_digest, sha256
from typing import NamedTuple
from urllib.parse import quote, unquote

import msgspec
import pyarrow as pa
import pyarrow.parquet as pq

from ledger.archive import MANIFESTS
from ledger.archive.columns import SCHEMAS
from ledger.archive.folder import Folder
from ledger.archive.manifest import FORMAT, File, Manifest
from ledger.errors import LedgerError
from ledger.times import to_datetime

_MANIFEST = "manifest.json"


class DamagedArchive(LedgerError):
    """It is not as it was written."""


class Content(NamedTuple):
    schema: pa.Schema
    tables: Iterable[pa.Table]
    digest: str = ""


def shelves_in(folder: Folder) -> dict[str, "Shelf"]:
    paths = (path.split("/") for path in folder.sizes(MANIFESTS))
    names = sorted(unquote(parts[1].removeprefix("cluster=")) for parts in paths if parts[2:] == [_MANIFEST])
    return {name: Shelf(folder, name) for name in names}


def month_of(at: int) -> str:
    return to_datetime(at).isoformat()[:7]


class Shelf:
    def __init__(self, folder: Folder, cluster: str) -> None:
        self.folder, self.cluster, self.partition = folder, cluster, f"cluster={quote(cluster, safe='')}"
        self.manifest_path = self.private(_MANIFEST)
        self._stored = folder.read(self.manifest_path)

    def private(self, name: str) -> str:
        """A path that no query's pattern matches."""
        return f"{MANIFESTS}/{self.partition}/{name}"

    def path(self, view: str, month: str, name: str) -> str:
        return f"{view}/{self.partition}/month={month}/{name}.parquet"

    def in_the_views(self) -> dict[str, int]:
        """The sizes of all files that a query of this cluster would find."""
        return {path: size for view in SCHEMAS for path, size in self.folder.sizes(f"{view}/{self.partition}").items()}

    def read_manifest(self) -> Manifest | None:
        if self._stored is None:
            return None
        try:
            raw = msgspec.json.decode(self._stored, type=dict)
            if (number := raw.get("format")) != FORMAT and type(number) is int:
                raise LedgerError(f"the archive {self.folder.name} has format {number}: install a newer quota-ledger")
            manifest = msgspec.convert(raw, Manifest)
        except (ValueError, msgspec.DecodeError, RecursionError) as error:
            raise self.damaged(self.manifest_path, f"is no manifest ({error})") from None
        if manifest.cluster != self.cluster or any(f"/{self.partition}/" not in path for path in manifest.pending):
            raise self.damaged(self.manifest_path, "is that of another cluster")
        return manifest

    def read(self, manifest: Manifest, path: str) -> bytes:
        """A file, checked against the manifest."""
        content = self.folder.read(path)
        if content is None:
            raise self.damaged(path, "is missing")
        digests = [files[path].sha256 for files in (manifest.files, manifest.pending) if path in files]
        if sha256(content).hexdigest() not in digests:
            raise self.damaged(path, "was changed")
        return content

    def tables(self, manifest: Manifest, path: str) -> Iterator[pa.Table]:
        """A file's rows, some at a time."""
        try:
            for batch in pq.ParquetFile(pa.BufferReader(self.read(manifest, path))).iter_batches(10_000):
                yield pa.Table.from_batches([batch])
        except (pa.ArrowException, OSError) as error:
            raise self.damaged(path, f"is no Parquet file ({error})") from None

    def damaged(self, path: str, how: str) -> DamagedArchive:
        return DamagedArchive(f"{self.folder.name}/{path} {how}")

    def write(self, manifest: Manifest, contents: Mapping[str, Content]) -> None:
        """They count once the manifest is saved. Until then it lists them as pending, so that none is a stray."""
        with ExitStack() as stack:
            ready = {path: stack.enter_context(tempfile.TemporaryFile()) for path in contents}
            for path, file in ready.items():
                with pq.ParquetWriter(file, contents[path].schema, compression="zstd") as writer:
                    for table in contents[path].tables:
                        writer.write_table(table)
                size, _ = file.tell(), file.seek(0)
                manifest.pending[path] = File(file_digest(file, "sha256").hexdigest(), size, contents[path].digest)
            self.save(manifest)
            for path, file in ready.items():
                self.folder.write(path, file, self.private("staging"))
        manifest.files, manifest.pending = manifest.files | manifest.pending, {}

    def recover(self, manifest: Manifest) -> None:
        """After a run that was killed. A file that it replaced is kept, and one that it added is removed."""
        for path, intended in manifest.pending.items():
            if path not in manifest.files:
                self.folder.remove(path)
            elif sha256(self.folder.read(path) or b"").hexdigest() == intended.sha256:
                manifest.files[path] = intended
        manifest.pending = {}

    def clear_up(self, manifest: Manifest) -> None:
        """Remove the tails that the saved manifest no longer ends with, and a file that was never moved into place."""
        for path in self.folder.sizes(self.private("")):
            if path not in manifest.files and path.startswith((self.private("tail-"), self.private("staging"))):
                self.folder.remove(path)

    def has_changed(self) -> bool:
        return self.folder.read(self.manifest_path) != self._stored

    def save(self, manifest: Manifest) -> None:
        path, text = self.manifest_path, msgspec.json.encode(manifest)
        if text == self._stored:
            return
        if self.has_changed():
            raise LedgerError(f"another ledger is archiving cluster {self.cluster} to {self.folder.name}")
        self.folder.write(path, io.BytesIO(text), self.private("staging"))
        self._stored = text
