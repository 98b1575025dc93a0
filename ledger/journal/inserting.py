"""Each driver's fastest way to take many rows."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import reduce
from operator import iadd
from typing import Any

from sqlalchemy import Connection, Table

from ledger.journal.database import in_slices

Rows = Sequence[Sequence[Any]]
Insert = Callable[[Connection, Table, Sequence[str], Rows], None]

# Much of a statement's cost in SQLite doesn't depend on how many rows it has.
_ROWS_A_STATEMENT = 100
# A thread also waits for the interpreter's lock several times a statement, each time for up to the switch interval.
_VALUES_A_STATEMENT = 24_000
_SWITCH_SECONDS = 0.001
_WORTH_A_THREAD = 2000
# After a failure the whole transaction is rolled back, so SQLite needn't keep an undo log for each statement. It would
# all the same for a guard that ABORTs, so the one on the journal, whose inserts touch the most pages, says ROLLBACK.
_INSERT = "INSERT OR FAIL INTO"


def insert_rows(connection: Connection, table: Table, names: Sequence[str], rows: Rows) -> None:
    """Each row has a value for each of the named columns."""
    if not rows:
        return
    if connection.dialect.name == "sqlite":
        if bulk := len(rows) - len(rows) % _ROWS_A_STATEMENT:
            values = list(map(_flat, in_slices(rows[:bulk], _ROWS_A_STATEMENT)))
            connection.exec_driver_sql(_statement(table, names, _ROWS_A_STATEMENT), values)
        if rest := list(rows[bulk:]):
            connection.exec_driver_sql(_statement(table, names, 1), rest)
        return
    driver: Any = connection.connection.driver_connection
    with driver.cursor() as cursor, cursor.copy(f"COPY {_target(table, names)} FROM STDIN") as copy:
        for row in rows:
            copy.write_row(row)


@contextmanager
def inserting_meanwhile(connection: Connection, expected_rows: int) -> Iterator[Insert]:
    """Gives an `insert_rows` that may return before it is done. Use the connection for nothing else until the end.

    SQLite then works in a thread, while Python goes on. PostgreSQL has a process of its own anyway.
    """
    if connection.dialect.name != "sqlite" or expected_rows < _WORTH_A_THREAD:
        yield insert_rows
        return
    # A failure may end the transaction, and a statement that ran after that would be committed by itself.
    stopped, ordered = threading.Event(), list[Future[None]]()

    def execute(statement: str, values: tuple[Any, ...]) -> None:
        try:
            if not stopped.is_set():
                connection.exec_driver_sql(statement, values)
        except BaseException:
            stopped.set()
            raise

    def insert(_: Connection, table: Table, names: Sequence[str], rows: Rows) -> None:
        # The last rows are padded, since a statement of another size would have to be compiled, and then kept.
        size = _VALUES_A_STATEMENT // len(names)
        statement = f"{_INSERT} {_target(table, names)} SELECT * FROM ({_values(names, size)}) LIMIT ?"
        for some in in_slices(rows, size):
            padding, limit = (0,) * ((size - len(some)) * len(names)), (len(some),)
            ordered.append(thread.submit(execute, statement, _flat([*some, padding, limit])))

    with ThreadPoolExecutor(1) as thread, _switching_often():
        try:
            yield insert
            for future in ordered:
                future.result()
        finally:
            stopped.set()


@contextmanager
def _switching_often() -> Iterator[None]:
    """The interval is the whole process's, so only the thread that lowered it puts it back."""
    if (usual := sys.getswitchinterval()) <= _SWITCH_SECONDS:
        yield
        return
    sys.setswitchinterval(_SWITCH_SECONDS)
    try:
        yield
    finally:
        sys.setswitchinterval(usual)


def _statement(table: Table, names: Sequence[str], rows: int) -> str:
    return f"{_INSERT} {_target(table, names)} {_values(names, rows)}"


def _values(names: Sequence[str], rows: int) -> str:
    slots = f"({', '.join('?' * len(names))})"
    return f"VALUES {', '.join([slots] * rows)}"


def _flat(rows: Rows) -> tuple[Any, ...]:
    return tuple(reduce(iadd, rows, []))


def _target(table: Table, names: Sequence[str]) -> str:
    columns = ", ".join(f'"{name}"' for name in names)
    return f"{table.name} ({columns})"
