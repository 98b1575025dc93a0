"""The views' columns as Parquet has them. `cluster` is in each file's path, where every engine looks for it."""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from functools import lru_cache
from typing import Any

import pyarrow as pa

from ledger.times import from_datetime

Row = tuple[Any, ...]

_TIME, _AMOUNT = pa.timestamp("us", "UTC"), pa.decimal128(38, 9)
_TOO_LARGE = 10**29
_TYPES = {"@": _TIME, "$": _AMOUNT, "#": pa.int64(), "?": pa.bool_()}


def _schema(columns: str) -> pa.Schema:
    """`@name` is a time, `$name` an amount, `#name` an integer, `?name` a flag, and any other is text."""
    return pa.schema([(name.lstrip("@$#?"), _TYPES.get(name[0], pa.string())) for name in columns.split()])


SCHEMAS = {
    # The hash covers whether an entry concerned every namespace, which the view doesn't show.
    "entries": _schema(
        "#position @at namespace resource api_group name subresource operation outcome #code actor old_scopes "
        "new_scopes type #batch uid #resource_version @received_at source_id client metadata spec status detail hash "
        "?retracted ?duplicate ?every_namespace"
    ),
    "postings": _schema("namespace quota resource $amount @at #position object_resource object_name"),
    "shared_postings": _schema("namespace quota resource $amount @at #position object_resource object_name"),
    "charges": _schema(
        "namespace object_resource object_name object_uid owner labels scopes resource $amount @since @until "
        "#opened_by #closed_by"
    ),
    "denials": _schema("#position @at namespace resource api_group name operation workload actor reason quota message"),
    "findings": _schema(
        "id namespace quota kind cause @since @until #count amounts evidence subjects ?confirmed ?shared"
    ),
    "gaps": _schema("namespace object_resource object_name @since @until reason"),
    "batches": _schema(
        "#batch source origin recorded_by @recorded_at #entries #repeated @retracted_at retracted_by reason"
    ),
}


@lru_cache(maxsize=65536)
def _micros(time: str | datetime | None) -> int | None:
    return None if time is None else from_datetime(datetime.fromisoformat(time) if isinstance(time, str) else time)


@lru_cache(maxsize=65536)
def _decimal(amount: object) -> str | None:
    """Kubernetes accepts amounts that are too large for any engine's decimals."""
    number = None if amount is None else Decimal(str(amount))
    return None if number is None or abs(number) >= _TOO_LARGE else f"{number:.9f}"


_CONVERTERS: dict[pa.DataType, Callable[[Any], Any]] = {_TIME: _micros, _AMOUNT: _decimal, pa.bool_(): bool}


def plain_rows(schema: pa.Schema, rows: Sequence[Sequence[Any]]) -> Iterable[Row]:
    """The same from both databases: times in microseconds, and amounts as text with nine decimals."""
    columns = zip(map(_CONVERTERS.get, schema.types), zip(*rows, strict=True), strict=True) if rows else ()
    return zip(*(map(convert, column) if convert else column for convert, column in columns), strict=True)


def as_table(schema: pa.Schema, rows: Sequence[Row]) -> pa.Table:
    columns = zip(schema.types, zip(*rows, strict=True), strict=True)
    arrays = [pa.array(column, pa.string() if kind == _AMOUNT else kind).cast(kind) for kind, column in columns]
    return pa.table(arrays, schema=schema)


def rows_of(table: pa.Table) -> list[Row]:
    columns = []
    for column in table.columns:
        values = (column.cast(pa.int64()) if column.type == _TIME else column).to_pylist()
        columns.append(list(map(_decimal, values)) if column.type == _AMOUNT else values)
    return list(zip(*columns, strict=True))
