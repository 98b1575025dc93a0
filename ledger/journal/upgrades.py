"""Making a new ledger, and bringing an older one up to date."""

import threading
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from sqlalchemy import Connection, NullPool, create_engine, inspect, select
from sqlalchemy.exc import DBAPIError

from ledger.errors import DatabaseError, LedgerError, NoLedger, excerpt
from ledger.journal.schema import PROJECTION_VERSION, REVISION, VERSION_TABLE, clusters

if TYPE_CHECKING:
    from ledger.journal.database import Database

_MIGRATION_LOCK = int.from_bytes(b"q-ledger") >> 1
# Alembic keeps its connection in a global, so two threads would migrate each other's databases.
_ALEMBIC_IN_USE = threading.Lock()


def prepare(database: "Database", *, create: bool, upgrade: bool) -> None:
    try:
        revision = _stored_revision(database)
    except DatabaseError as error:
        if not (create and f'database "{database.engine.url.database}" does not exist' in str(error)):
            raise
        _create_postgresql_database(database)
        revision = _stored_revision(database)
    if revision == REVISION:
        return
    if revision is None and not create:
        raise NoLedger(f"{database.name} holds no ledger yet: start one with `ledger import FILE`")
    if revision is not None and revision > REVISION:
        raise LedgerError(
            f"{database.name} was written by a newer version of quota-ledger (schema {excerpt(revision)}; "
            f"this one knows up to {REVISION}): install that version or a later one"
        )
    if revision is not None and not upgrade:
        raise LedgerError(f"{database.name} was written by an older version: run `ledger db upgrade`")
    _migrate(database)


def outdated_clusters(database: "Database") -> list[str]:
    """Those whose projections were made by another version of the code."""
    query = select(clusters.c.name).where(clusters.c.projection_version != PROJECTION_VERSION)
    with database.reading() as connection:
        return list(connection.execute(query.order_by(clusters.c.name)).scalars())


def refuse_outdated(database: "Database") -> None:
    if names := outdated_clusters(database):
        raise LedgerError(f"cluster {names[0]} was counted by another version of quota-ledger: run `ledger db upgrade`")


def _stored_revision(database: "Database") -> str | None:
    with database.reading() as connection:
        tables = inspect(connection).get_table_names()
        if VERSION_TABLE in tables:
            return connection.exec_driver_sql(f"SELECT version_num FROM {VERSION_TABLE}").scalar()
    if tables and database.is_sqlite:
        raise LedgerError(f"{database.name} is not a ledger: it is another program's database")
    return None


def _create_postgresql_database(database: "Database") -> None:
    url = database.engine.url
    server = create_engine(url.set(database="postgres"), isolation_level="AUTOCOMMIT", poolclass=NullPool)
    # Another writer may be first. Any other failure shows when the database is opened again.
    with suppress(DBAPIError), server.connect() as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {server.dialect.identifier_preparer.quote(url.database or '')}")


def _migrate(database: "Database") -> None:
    if database.is_sqlite:
        with database.sole_writer(), database.connected() as connection:
            # So that the file can shrink a little at a time. A file that has tables must be rewritten for that.
            connection.exec_driver_sql("PRAGMA auto_vacuum = INCREMENTAL")
            if not connection.exec_driver_sql("PRAGMA auto_vacuum").scalar():
                connection.exec_driver_sql("VACUUM")
            connection.exec_driver_sql("PRAGMA journal_mode = WAL")
    with database.writing() as connection:
        if not database.is_sqlite:
            connection.exec_driver_sql(f"SELECT pg_advisory_xact_lock({_MIGRATION_LOCK})")
        _run_alembic(connection)


def _run_alembic(connection: Connection) -> None:
    from alembic import command
    from alembic.config import Config

    package = Path(__file__).parents[1]
    # A wheel carries the checkout's migrations/ inside the package.
    scripts = package / "_migrations" if (package / "_migrations").is_dir() else package.parent / "migrations"
    config = Config(attributes={"connection": connection})
    config.set_main_option("script_location", str(scripts).replace("%", "%%"))
    with _ALEMBIC_IN_USE:
        command.upgrade(config, "head")
