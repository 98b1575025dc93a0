"""What work that takes minutes needs so as to keep no recorder waiting."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, nullcontext
from contextvars import ContextVar
from typing import Any

from sqlalchemy import ColumnElement, Connection, Integer, Table, func, literal, select, tuple_
from sqlalchemy.exc import SQLAlchemyError

from ledger.errors import DatabaseError
from ledger.journal.clusters import Cluster
from ledger.journal.cursors import has_live_source
from ledger.journal.database import USE_INDEXES, Database
from ledger.journal.schema import metadata

_LOCK_CLASS = literal(int.from_bytes(b"long"), Integer)
_ROWS_AT_ONCE, _PAGES_AT_ONCE = 20_000, 4000
_WORTH_ANALYSING = 20_000
# Seconds of pause for each second under the lock, where no live source waits. Other writers try it 200 times a second.
_LEFT_TO_CHANCE = 0.1
# On PostgreSQL, the connection whose open transaction holds the lock of this thread's long work.
_lock_holder = ContextVar[Connection | None]("lock_holder", default=None)


class Busy(Exception):
    """Other long work is under way."""


@contextmanager
def following(database: Database) -> Iterator[Connection]:
    """For reading entries, which never change. It holds no snapshot, since that would keep old pages alive."""
    with database.connected() as connection:
        if not database.is_sqlite:
            connection.exec_driver_sql(USE_INDEXES)
        yield connection


@contextmanager
def alone(database: Database, cluster: Cluster, *, wait: bool = True) -> Iterator[Connection]:
    """One piece of long work at a time: for each cluster, or for a whole SQLite file. It blocks no recorder.

    Gives a connection like that of `following`.
    """
    with following(database) as connection, ExitStack() as held:
        if not _take_lock(database, connection, cluster, held, wait=False):
            if not wait:
                raise Busy
            database.tell(f"Waiting for another replay, recount, archive or prune of cluster {cluster.name} to end.")
            _take_lock(database, connection, cluster, held, wait=True)
        held.callback(_lock_holder.reset, _lock_holder.set(None if database.is_sqlite else connection))
        yield connection


def _take_lock(database: Database, connection: Connection, cluster: Cluster, held: ExitStack, *, wait: bool) -> bool:
    if not database.is_sqlite:
        lock = func.pg_advisory_xact_lock if wait else func.pg_try_advisory_xact_lock
        return connection.execute(select(lock(_LOCK_CLASS, literal(cluster.id, Integer)))).scalar() is not False
    if database.path and os.access(database.path.resolve().parent, os.W_OK):
        from filelock import FileLock, Timeout

        try:
            held.enter_context(FileLock(f"{database.path.resolve()}-work-lock", timeout=-1 if wait else 0))
        except Timeout:
            return False
    return True


@contextmanager
def briefly(database: Database) -> Iterator[Connection]:
    """One of many short transactions. SQLite's lock has no queue, so it is left free for a while between them."""
    time.sleep(max(database.left_free_until - time.monotonic(), 0))
    with database.writing() as connection:
        started, is_contested = time.monotonic(), has_live_source(connection)
        yield connection
        _check_lock(database)
    if database.path:
        ended = time.monotonic()
        database.left_free_until = ended + (ended - started) * (1 if is_contested else _LEFT_TO_CHANCE)


def _check_lock(database: Database) -> None:
    """A pooler or the server may end a transaction that looks idle. Other long work could then begin beside this."""
    if not (holder := _lock_holder.get()):
        return
    try:
        holder.exec_driver_sql("SELECT 1")
    except SQLAlchemyError:
        if not holder.invalidated:
            raise
        raise DatabaseError(
            f"database {database.name}: this work lost its lock when a connection was closed: "
            "lift any timeout on idle transactions, and run it again"
        ) from None


def delete_in_slices(
    database: Database,
    table: Table,
    cluster_id: int,
    *wanted: ColumnElement[bool],
    around: Callable[[Connection], AbstractContextManager[Any]] = nullcontext,
) -> None:
    """One cluster's rows. On PostgreSQL a delete blocks nobody, so one statement will do."""
    key, wanted = list(table.primary_key.columns)[1:], (table.c.cluster_id == cluster_id, *wanted)
    nth = select(*key).where(*wanted).order_by(*key).offset(_ROWS_AT_ONCE).limit(1)
    while True:
        with briefly(database) as connection, around(connection):
            end = connection.execute(nth).first() if database.is_sqlite else None
            connection.execute(table.delete().where(*wanted, *([tuple_(*key) <= tuple(end)] if end else [])))
        if end is None:
            return


def update_statistics(database: Database, new_rows: int) -> None:
    """Until autovacuum comes by, PostgreSQL plans as if the rows weren't there. Only the tables' owner has a say."""
    if new_rows > _WORTH_ANALYSING and not database.is_sqlite:
        with database.writing() as connection:
            connection.exec_driver_sql(f"ANALYZE (SKIP_LOCKED) {', '.join(metadata.tables)}")


@contextmanager
def shrinking(connection: Connection) -> Iterator[None]:
    """Fill the pages that the block frees from the end of a SQLite file, so that they are written only once."""
    yield
    if connection.dialect.name == "sqlite":
        _fill_free_pages(connection)


def _fill_free_pages(connection: Connection) -> None:
    with closing(connection.connection.cursor()) as cursor:
        cursor.execute("PRAGMA freelist_count")
        (free,) = cursor.fetchall()[0]
        # Each step of this statement frees one page, and the driver takes only the first.
        for _ in range(min(free, _PAGES_AT_ONCE)):
            cursor.execute("PRAGMA incremental_vacuum(1)")


def give_back_space(database: Database) -> None:
    """Shrink a SQLite file by the pages that hold nothing. PostgreSQL's autovacuum lets such pages be used again."""
    freed = bool(database.path)
    while freed:
        with briefly(database) as connection:
            free = connection.exec_driver_sql("PRAGMA freelist_count").scalar() or 0
            _fill_free_pages(connection)
            freed = 0 < (connection.exec_driver_sql("PRAGMA freelist_count").scalar() or 0) < free
    if database.path:
        with database.sole_writer(), database.connected() as connection:
            connection.exec_driver_sql("PRAGMA wal_checkpoint(PASSIVE)")
