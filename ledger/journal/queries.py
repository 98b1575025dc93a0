"""A user's own SQL, which must not be able to write."""

import sqlite3
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from datetime import datetime
from decimal import Decimal
from typing import Any, NamedTuple

import msgspec

from ledger.errors import LedgerError
from ledger.journal.database import READ_TO_THE_END, Database
from ledger.times import format_time, from_datetime

_DESCRIBING = frozenset({"table_info", "table_xinfo", "table_list", "index_list", "index_info"})
# query_only covers the ledger's own file. These could reach another, or switch it off.
_FORBIDDEN = frozenset(
    {sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_PRAGMA, sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT}
)


# PostgreSQL's types for the columns of the views that can be added to.
_COLUMN_TYPES = {
    "shared_usage": "text text text text numeric numeric numeric boolean timestamptz",
    "shared_postings": "text text text text numeric timestamptz bigint text text",
}


class Added(NamedTuple):
    """Rows for one query alone, by view, which take the place of those of some quotas."""

    quotas: Sequence[str]
    rows: Mapping[str, Sequence[Sequence[object]]]


@contextmanager
def run_query(
    database: Database, query: str, added: Added | None = None
) -> Iterator[tuple[list[str], Iterator[dict[str, Any]]]]:
    """The names of the columns, and the rows as they are read."""
    with database.reading() as connection:
        driver: Any = connection.connection.driver_connection
        try:
            with _sqlite_cursor(driver) if database.is_sqlite else _postgresql_cursor(driver) as cursor:
                cursor.execute(*_with_rows(query, added, is_sqlite=database.is_sqlite) if added else [query])
                if not cursor.description:
                    raise LedgerError("that is no query: `ledger sql` runs one SELECT, and never writes")
                columns = _distinct([column[0] for column in cursor.description])
                yield columns, (dict(zip(columns, map(_plain, row), strict=True)) for row in cursor)
        except (database.engine.dialect.loaded_dbapi.Error, sqlite3.Warning, ValueError) as error:
            cause = str(error).strip().partition("\n")[0]
            reads = query.lstrip("( \n\t")[:4].upper() in ("SELE", "WITH", "VALU")
            raise LedgerError(
                f"the query failed: {cause}" + ("" if reads else " (`ledger sql` runs one SELECT, and never writes)")
            ) from None


def _with_rows(query: str, added: Added, *, is_sqlite: bool) -> tuple[str, list[str]]:
    """A reader may create nothing, so each view is hidden behind a common table expression of its name."""
    elements = "json_each(?)" if is_sqlite else "json_array_elements(CAST(%s AS json))"
    field = "json_extract(value, '$[{0}]')" if is_sqlite else "CAST(value ->> {0} AS {1})"
    views, values = [], list[object]()
    for view, rows in added.rows.items():
        fields = ", ".join(field.format(*column) for column in enumerate(_COLUMN_TYPES[view].split()))
        replaced = f"SELECT {field.format(0, 'text')} FROM {elements}"
        kept = f"SELECT * FROM {'main.' * is_sqlite}{view} WHERE quota NOT IN ({replaced})"
        views.append(f"{view} AS ({kept} UNION ALL SELECT {fields} FROM {elements})")
        values += [[[name] for name in added.quotas], rows]
    own = (query if is_sqlite else query.replace("%", "%%")).strip().removesuffix(";")
    encode = msgspec.json.Encoder(decimal_format="number").encode
    return f"WITH {', '.join(views)} SELECT * FROM (\n{own}\n) AS answer", [encode(one).decode() for one in values]


@contextmanager
def _sqlite_cursor(driver: sqlite3.Connection) -> Iterator[Any]:
    driver.execute("PRAGMA query_only = ON")
    driver.set_authorizer(
        lambda action, name, *_: (
            sqlite3.SQLITE_DENY if action in _FORBIDDEN and name not in _DESCRIBING else sqlite3.SQLITE_OK
        )
    )
    try:
        with closing(driver.cursor()) as cursor:
            yield cursor
    finally:
        driver.set_authorizer(None)
        driver.execute("PRAGMA query_only = OFF")


def _postgresql_cursor(driver: Any) -> Any:
    """A server-side cursor streams, and holds exactly one query. The transaction is read-only and never commits."""
    driver.execute("SET LOCAL TIME ZONE 'UTC'")
    driver.execute(READ_TO_THE_END)
    return driver.cursor(name="ledger_sql")


def _distinct(names: list[str]) -> list[str]:
    """A JSON object can't hold one key twice."""
    return [
        f"{name}:{names[:index].count(name)}" if name in names[:index] else name for index, name in enumerate(names)
    ]


def _plain(value: Any) -> Any:
    if isinstance(value, datetime) and value.tzinfo:
        return format_time(from_datetime(value))
    if isinstance(value, bytes):
        return value.hex()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, Decimal):
        return value if value.is_finite() else str(value)
    return value if value is None or isinstance(value, str | int | float | dict) else str(value)
