"""Removing the rows of entries that a `prune` entry has already put out of the books."""

from collections.abc import Iterator
from contextlib import contextmanager

from sqlalchemy import Connection, select

from ledger.errors import LedgerError
from ledger.journal.clusters import Cluster
from ledger.journal.database import Database, in_slices
from ledger.journal.long_work import briefly, delete_in_slices
from ledger.journal.schema import PART_COLUMNS, clusters, journal, parts, select_columns

_OWNS_THE_TABLES = "SELECT pg_has_role(relowner, 'USAGE') FROM pg_class WHERE oid = 'journal'::regclass"
_DELETE_GUARDS = "SELECT name, sql FROM sqlite_master WHERE name IN ('journal_guard_delete', 'parts_guard_delete')"
_PAGE = 20_000


def require_owner(database: Database, action: str) -> None:
    """Whoever can write a SQLite file owns it."""
    with database.reading() as connection:
        if not database.is_sqlite and not connection.exec_driver_sql(_OWNS_THE_TABLES).scalar():
            raise LedgerError(f"only the role that owns the tables of {database.name} may {action}")


def has_leftovers(connection: Connection, cluster: Cluster) -> bool:
    """Rows of pruned entries, which nothing reads."""
    pruned = (journal.c.cluster_id == cluster.id, journal.c.position <= cluster.pruned_position)
    return connection.execute(select(journal.c.position).where(*pruned).limit(1)).first() is not None


def drop_pruned(database: Database, cluster: Cluster) -> None:
    """The entries go first, so that none is ever left without its parts."""
    delete_in_slices(database, journal, cluster.id, journal.c.position <= cluster.pruned_position, around=_unguarded)
    for some in in_slices(_unused_parts(database, cluster), _PAGE):
        with briefly(database) as connection, _unguarded(connection):
            for ids in in_slices(some):
                connection.execute(parts.delete().where(parts.c.cluster_id == cluster.id, parts.c.id.in_(ids)))


def _unused_parts(database: Database, cluster: Cluster) -> list[int]:
    """No recorder will name one again: each forgot the parts that it knew when the pruned books took over."""
    with database.reading() as connection:
        last = connection.execute(select(clusters.c.parts).where(clusters.c.id == cluster.id)).scalar_one()
        is_used = bytearray(last + 1)
        named = select_columns(journal, PART_COLUMNS).where(journal.c.cluster_id == cluster.id)
        for page in connection.execute(named.execution_options(yield_per=_PAGE)).partitions():
            for number in set().union(*page):
                is_used[number] = True
        stored = select(parts.c.id).where(parts.c.cluster_id == cluster.id).execution_options(yield_per=_PAGE)
        return [number for number in connection.execute(stored).scalars() if not is_used[number]]


@contextmanager
def _unguarded(connection: Connection) -> Iterator[None]:
    """Only inside this transaction, so nobody else ever finds the guards lifted."""
    if connection.dialect.name != "sqlite":
        connection.exec_driver_sql("SET LOCAL ledger.pruning = 'on'")
        yield
        return
    guards = connection.exec_driver_sql(_DELETE_GUARDS).all()
    for name, _ in guards:
        connection.exec_driver_sql(f"DROP TRIGGER {name}")
    yield
    for _, definition in guards:
        connection.exec_driver_sql(definition)
