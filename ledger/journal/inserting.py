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
# A statement, and the values for each time that it is to be run.
_Runs = tuple[str, list[tuple[Any, ...]]]

# Much of a statement's cost in SQLite doesn't depend on how many rows it has. Each size has to be prepared once.
_SIZES = (100, 1)
# A thread also waits for the interpreter's lock several times a statement, each time for up to the switch interval.
_SIZES_IN_A_THREAD = (512, 64, 8, 1)
_SWITCH_SECONDS = 0.001
_WORTH_A_THREAD = 2000


def insert_rows(connection: Connection, table: Table, names: Sequence[str], rows: Rows) -> None:
    """Each row has a value for each of the named columns."""
    if connection.dialect.name == "sqlite":
        for statement, values in _statements(table, names, rows, _SIZES):
            connection.exec_driver_sql(statement, values)
    elif rows:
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

    def execute(runs: list[_Runs]) -> None:
        try:
            for statement, values in runs:
                for some in values:
                    if not stopped.is_set():
                        connection.exec_driver_sql(statement, some)
        except BaseException:
            stopped.set()
            raise

    def insert(_: Connection, table: Table, names: Sequence[str], rows: Rows) -> None:
        ordered.append(thread.submit(execute, list(_statements(table, names, rows, _SIZES_IN_A_THREAD))))

    usual = sys.getswitchinterval()
    with ThreadPoolExecutor(1) as thread:
        try:
            sys.setswitchinterval(_SWITCH_SECONDS)
            yield insert
            for future in ordered:
                future.result()
        finally:
            stopped.set()
            sys.setswitchinterval(usual)


def _statements(table: Table, names: Sequence[str], rows: Rows, sizes: Sequence[int]) -> Iterator[_Runs]:
    for size in sizes:
        if bulk := len(rows) - len(rows) % size:
            slots = ", ".join([f"({', '.join('?' * len(names))})"] * size)
            values: list[tuple[Any, ...]] = [tuple(reduce(iadd, some, [])) for some in in_slices(rows[:bulk], size)]
            yield f"INSERT INTO {_target(table, names)} VALUES {slots}", values
            rows = rows[bulk:]


def _target(table: Table, names: Sequence[str]) -> str:
    columns = ", ".join(f'"{name}"' for name in names)
    return f"{table.name} ({columns})"
