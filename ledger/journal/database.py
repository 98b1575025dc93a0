"""Connections and transactions, the same over SQLite and PostgreSQL."""

import os
import re
import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeVar

from sqlalchemy import (
    URL,
    Connection,
    Engine,
    ExceptionContext,
    NullPool,
    StaticPool,
    Table,
    create_engine,
    event,
    make_url,
)
from sqlalchemy.exc import ArgumentError, DBAPIError
from sqlalchemy.exc import TimeoutError as PoolTimeout

from ledger.errors import DatabaseError, LedgerError, NoLedger
from ledger.journal import upgrades

_T = TypeVar("_T")

_BUSY_SECONDS = 600
_CONNECT_SECONDS = 10
_POLL_SECONDS = 0.005
_LONGEST_IN_LIST = 5000
_CACHE_KB = 16384
# A table that a long import is filling has no statistics yet, and would be scanned as if it were small. The scans that
# remain then look so dear that PostgreSQL would compile them.
USE_INDEXES = "SELECT set_config('enable_seqscan', 'off', true), set_config('jit', 'off', true)"
# A cursor's plan is otherwise chosen for its first rows, and may then compare each entry with each part.
READ_TO_THE_END = "SET LOCAL cursor_tuple_fraction = 1"


class Database:
    """A ledger's database, checked to be one that this version can use. Only `create=True` ever makes one.

    Projections that another version made may be wrong, so only a caller that is about `to_replay` gets to open them.
    `tell` is given a line when long work has to wait.
    """

    def __init__(
        self,
        location: str | Path,
        *,
        create: bool = False,
        upgrade: bool = False,
        to_replay: bool = False,
        tell: Callable[[str], None] = lambda _line: None,
    ) -> None:
        url, self.tell = _parse(str(location)), tell
        # On the monotonic clock: until when long work leaves the write lock to others.
        self.left_free_until = 0.0
        self.is_sqlite = url.get_backend_name() == "sqlite"
        self.path = Path(url.database) if self.is_sqlite and url.database else None
        self.name = str(self.path or "memory") if self.is_sqlite else url.set(query={}).render_as_string()
        self.name = self.name.replace("+psycopg", "")
        if self.path and not (create or self.path.exists()):
            raise NoLedger(f"there is no ledger at {self.name}: start one with `ledger import FILE`, or give --db")
        if self.path and (self.path.is_dir() or not self.path.parent.is_dir()):
            problem = "it is a folder" if self.path.is_dir() else "its folder does not exist"
            raise LedgerError(f"cannot keep a ledger at {self.name}: {problem}")
        # A reader of a closed SQLite file must make a file beside it, unless it promises that nothing will change.
        self._frozen_at = None
        if self.path and not (create or _can_share(self.path.resolve())):
            self._frozen_at = self.path.stat().st_mtime_ns
            url = url.set(database=self.path.resolve().as_uri(), query={"uri": "true", "immutable": "1"})
        self.engine = _sqlite_engine(url) if self.is_sqlite else _postgresql_engine(url)
        try:
            upgrades.prepare(self, create=create, upgrade=upgrade)
            if not to_replay:
                upgrades.refuse_outdated(self)
        except BaseException:
            self.close()
            raise

    @classmethod
    def in_memory(cls) -> Self:
        return cls("sqlite://", create=True)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def full_url(self) -> str | None:
        """With its password, for a second process. None for a ledger in memory."""
        url = self.engine.url
        return str(self.path) if self.path else url.render_as_string(hide_password=False) if url.database else None

    def close(self) -> None:
        self.engine.dispose()

    @contextmanager
    def reading(self) -> Iterator[Connection]:
        """One snapshot, whatever commits meanwhile."""
        with self.connected() as connection:
            start = "BEGIN" if self.is_sqlite else "SET TRANSACTION ISOLATION LEVEL REPEATABLE READ READ ONLY"
            connection.exec_driver_sql(start)
            yield connection
        if self.path and self._frozen_at and self._frozen_at != self.path.stat().st_mtime_ns:
            raise DatabaseError(f"{self.name} changed while it was read from a folder that is read-only: try again")

    @contextmanager
    def writing(self) -> Iterator[Connection]:
        """One transaction, committed unless the block raises. On PostgreSQL, go on to lock the cluster's head."""
        with self.sole_writer(), self.connected() as connection:
            if self.is_sqlite:
                # The guards make each insert pass through a temporary table, which would otherwise spill into a file.
                connection.exec_driver_sql("PRAGMA temp_store = MEMORY")
            connection.exec_driver_sql("BEGIN IMMEDIATE" if self.is_sqlite else USE_INDEXES)
            yield connection
            try:
                connection.commit()
            except BaseException:
                # SQLAlchemy would put the connection back in its pool with the transaction, and its lock, still open.
                if not connection.invalidated:
                    connection.connection.rollback()
                raise

    @contextmanager
    def connected(self) -> Iterator[Connection]:
        try:
            with self.engine.connect() as connection:
                yield connection
        except (DBAPIError, PoolTimeout, self.engine.dialect.loaded_dbapi.Error) as error:
            cause = str(getattr(error, "orig", error)).strip().partition("\n")[0]
            if cause == "file is not a database":
                raise LedgerError(f"{self.name} is not a ledger: it is no SQLite database") from None
            if "query_wait_timeout" in cause:
                cause += " (PgBouncer had no connection to spare: raise its pool_size)"
            raise DatabaseError(f"database {self.name}: {' '.join(cause.split())}") from error

    def sole_writer(self) -> AbstractContextManager[Any]:
        """SQLite before 3.51.3 can lose a commit that races another connection's checkpoint."""
        if self.path is None:
            return nullcontext()
        from filelock import FileLock

        return FileLock(f"{self.path.resolve()}-lock").acquire(poll_interval=_POLL_SECONDS)


@contextmanager
def scratch_file(tables: Iterable[Table]) -> Iterator[Connection]:
    """A SQLite file with these tables. It has no name, so it is gone however this process ends."""
    engine = create_engine("sqlite://", creator=partial(sqlite3.connect, "", isolation_level=None), poolclass=NullPool)

    @event.listens_for(engine, "handle_error")
    def blame_the_file(context: ExceptionContext) -> None:
        if isinstance(context.original_exception, sqlite3.Error):
            raise DatabaseError(f"cannot use a temporary file, which goes into TMPDIR: {context.original_exception}")

    with engine.connect() as connection:
        for statement in ("PRAGMA journal_mode = OFF", f"PRAGMA cache_size = -{_CACHE_KB}", "BEGIN"):
            connection.exec_driver_sql(statement)
        for table in tables:
            table.create(connection)
        yield connection


def make_room(connection: Connection, namespaces: int) -> None:
    """Let SQLite keep the pages to which each of this many namespaces is appended, within 16 to 96 MB."""
    if connection.dialect.name == "sqlite":
        connection.exec_driver_sql(f"PRAGMA cache_size = -{min(max(namespaces * 160, _CACHE_KB), 6 * _CACHE_KB)}")


def in_slices(values: Sequence[_T], size: int = _LONGEST_IN_LIST) -> Iterator[Sequence[_T]]:
    """Both databases limit the parameters of one statement."""
    return (values[start : start + size] for start in range(0, len(values), size))


def _can_share(path: Path) -> bool:
    return os.access(path.parent, os.W_OK) or Path(f"{path}-wal").exists()


def _parse(location: str) -> URL:
    if not location:
        raise LedgerError("--db is empty: give a file's path or a postgresql:// URL")
    if not re.match(r"[\w+]+://", location):
        if "password=" in location:
            raise LedgerError("--db looks like a connection string: write it as postgresql://USER:PASSWORD@HOST/NAME")
        return URL.create("sqlite", database=str(Path(location)))
    try:
        url = make_url(location)
    except (ArgumentError, ValueError):
        raise LedgerError("--db is not a valid URL: write it as postgresql://USER:PASSWORD@HOST:PORT/NAME") from None
    if url.get_backend_name() == "sqlite":
        return url
    if url.get_backend_name() not in ("postgresql", "postgres"):
        raise LedgerError(f"{url.get_backend_name()}:// is not supported: give a file's path or a postgresql:// URL")
    if "@" in f"{url.host}{url.database}":
        raise LedgerError("--db has more than one @: write an @ in the password as %40")
    return url.set(drivername="postgresql+psycopg")


def _sqlite_engine(url: URL) -> Engine:
    # With isolation_level=None the driver starts no transaction of its own, so ours also hold DDL and reads.
    options = {"isolation_level": None, "timeout": _BUSY_SECONDS, "check_same_thread": False}
    engine = create_engine(url, connect_args=options, **({} if url.database else {"poolclass": StaticPool}))

    @event.listens_for(engine, "connect")
    def configure(connection: sqlite3.Connection, _: object) -> None:
        for setting in (
            "synchronous = FULL",
            # Some builds would write zeros over each page that is freed, just before the file gives it back.
            "secure_delete = FAST",
            f"cache_size = -{_CACHE_KB}",
            "wal_autocheckpoint = 16384",
            "journal_size_limit = 134217728",
        ):
            connection.execute(f"PRAGMA {setting}")

    return engine


def _postgresql_engine(url: URL) -> Engine:
    options = {} if "connect_timeout" in url.query else {"connect_timeout": _CONNECT_SECONDS}
    try:
        engine = create_engine(url, connect_args=options | {"client_encoding": "utf8"}, pool_pre_ping=True)
    except ImportError:
        raise LedgerError("PostgreSQL needs its driver: install quota-ledger with the extra [postgresql]") from None

    @event.listens_for(engine, "connect", insert=True)
    def notice_a_pooler(connection: Any, _: object) -> None:
        """PgBouncer may give each transaction another session, which lacks the statements that we prepared.

        A pooler greets its client with a made-up process id. Nothing else here outlasts a transaction: keep it so.
        """
        (process,) = connection.execute("SELECT pg_backend_pid()").fetchone()
        connection.rollback()
        if process != connection.info.backend_pid:
            connection.prepare_threshold = None

    return engine
