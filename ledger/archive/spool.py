"""Rows sorted by the file that they go to, in bounded memory."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from hashlib import blake2b
from typing import IO

import msgspec

from ledger.archive.columns import Row

_ROWS_IN_MEMORY = 100_000


class Spool:
    """A digest is of a file's rows in any order."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file, self._held = file, 0
        self._waiting: dict[str, list[Row]] = defaultdict(list)
        self._places: dict[str, list[tuple[int, int]]] = defaultdict(list)
        self._sums = Counter[str]()

    def add(self, path: str, row: Row) -> None:
        self._waiting[path].append(row)
        self._held += 1
        if self._held >= _ROWS_IN_MEMORY:
            self._flush()

    def digests(self) -> dict[str, str]:
        self._flush()
        return {path: f"{total % 2**128:x}" for path, total in self._sums.items()}

    def pages(self, path: str) -> Iterator[list[Row]]:
        rows: list[Row] = []
        for offset, size in self._places[path]:
            self._file.seek(offset)
            rows += msgspec.msgpack.decode(self._file.read(size))
            if len(rows) >= _ROWS_IN_MEMORY:
                yield rows
                rows = []
        yield from [rows] if rows else ()

    def _flush(self) -> None:
        encode = msgspec.msgpack.encode
        for path, rows in self._waiting.items():
            self._sums[path] += sum(int.from_bytes(blake2b(encode(row), digest_size=16).digest()) for row in rows)
            self._places[path].append((self._file.tell(), self._file.write(encode(rows))))
        self._waiting, self._held = defaultdict(list), 0
