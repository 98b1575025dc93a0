"""What the library returns: typed rows that carry their own warnings, and the one way to write them as JSON or CSV."""

import csv
import io
import re
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from dataclasses import fields, is_dataclass
from decimal import Decimal
from functools import cache
from itertools import chain, islice
from typing import Any, Generic, Literal, Self, TextIO, TypeVar, get_args, get_type_hints

import msgspec

from ledger.errors import LedgerError, excerpt
from ledger.quota.quantity import Quantity
from ledger.times import Moment, format_time
from ledger.wording import printable

Form = Literal["json", "csv"]
Record = Mapping[str, Any]

_T = TypeVar("_T")
_SCALARS = frozenset({str, int, bool, float, Decimal, type(None)})
_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_encode = msgspec.json.Encoder(decimal_format="number").encode


class Result:
    """`warnings` say why it may be wrong or incomplete, and `notes` why it is empty or what it leaves out.

    `horizons` has, for each cluster that was read, the latest time that its sources vouch for.
    """

    def __init__(self, columns: Sequence[str] = ()) -> None:
        self.columns = columns
        self.warnings: list[str] = []
        self.notes: list[str] = []
        self.horizons: dict[str, int | None] = {}

    def warn(self, *warnings: str) -> None:
        self.warnings += [warning for warning in warnings if warning not in self.warnings]

    def records(self, form: Form) -> Iterable[Record]:
        """JSON has every key of each, and CSV only `columns`."""
        raise NotImplementedError

    def to_json(self) -> str:
        return "".join(self._json())

    def to_csv(self) -> str:
        self.write(text := io.StringIO(), "csv")
        return text.getvalue()

    def write(self, file: TextIO, form: Form) -> None:
        """Row by row, so that a long result is never in memory."""
        if form not in get_args(Form):
            raise LedgerError(f"{excerpt(form)} is not a format: give json or csv")
        if form == "json":
            file.writelines(self._json())
            return
        records = iter(self.records("csv"))
        first = list(islice(records, 1))  # A query names its columns only once it runs.
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(map(_inert, self.columns))
        writer.writerows([_inert(as_cell(row[name], "")) for name in self.columns] for row in chain(first, records))

    def _json(self) -> Iterator[str]:
        opening = "[\n"
        for record in self.records("json"):
            yield opening + _encode(record).decode()
            opening = ",\n"
        yield "[]\n" if opening == "[\n" else "\n]\n"


class Rows(Result, list[_T]):
    """A list that is a result too."""

    def records(self, form: Form) -> Iterable[Record]:
        return map(plain, self)


class Stream(Result, Generic[_T]):
    """Rows that are read as they are asked for. Its warnings are known from the first row on, its notes at the end."""

    def __init__(self, read: "Callable[[Stream[_T]], Generator[_T, None, None]]", columns: Sequence[str] = ()) -> None:
        super().__init__(columns)
        self._rows, self.count = read(self), 0

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> _T:
        row = next(self._rows)
        self.count += 1
        return row

    def close(self) -> None:
        """End its transaction before the last row has been read."""
        self._rows.close()

    def records(self, form: Form) -> Iterable[Record]:
        return map(plain, self)


def plain(value: Any) -> Any:
    """As JSON has it: a record as an object, and quantities and times as text."""
    if type(value) in _SCALARS:
        return value
    if isinstance(value, list):
        return [item if type(item) in _SCALARS else plain(item) for item in value]
    if isinstance(value, Quantity):
        return str(value)
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    kind: type = type(value)
    keys, times = _layout(kind)
    if not keys:
        return [plain(item) for item in value]
    record = {key: inner if type(inner := getattr(value, key)) in _SCALARS else plain(inner) for key in keys}
    for key in times:
        record[key] = None if record[key] is None else format_time(record[key])
    return record


def keys_of(kind: Any) -> tuple[str, ...]:
    """A record's JSON keys are its fields, unless its class lists others as `KEYS`."""
    own = (field.name for field in fields(kind)) if is_dataclass(kind) else getattr(kind, "_fields", ())
    return tuple(getattr(kind, "KEYS", own))


@cache
def _layout(kind: Any) -> tuple[tuple[str, ...], list[str]]:
    """A record's keys, and those of them that are times."""
    hints, keys = get_type_hints(kind, include_extras=True), keys_of(kind)
    return keys, [key for key in keys if hints.get(key) in (Moment, Moment | None)]


def as_cell(value: Any, absent: str) -> str:
    if value is None:
        return absent
    return _encode(value).decode() if isinstance(value, bool | list | tuple | dict) else str(value)


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = printable(text)
    return "'" + text if text.lstrip()[:1] in ("=", "+", "-", "@") and not _NUMBER.fullmatch(text) else text
