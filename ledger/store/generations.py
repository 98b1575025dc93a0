"""Moving a generation of projections from a scratch file into the ledger, and removing one, a slice at a time."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from dataclasses import replace
from itertools import compress
from typing import Any

from sqlalchemy import Connection, Table, exists, select

from ledger.journal.clusters import Cluster
from ledger.journal.database import Database, scratch_file
from ledger.journal.inserting import insert_rows
from ledger.journal.long_work import briefly, delete_in_slices, shrinking
from ledger.store import tables
from ledger.store.store import Store, own

_ROWS_AT_ONCE = 10_000


def scratch_store() -> AbstractContextManager[Connection]:
    return scratch_file(tables.ALL)


def other_generation(cluster: Cluster) -> Cluster:
    return replace(cluster, generation=-cluster.generation)


def copy_rows(scratch: Store, database: Database) -> None:
    for table, rows in _pages(scratch):
        with briefly(database) as connection:
            insert_rows(connection, table, table.columns.keys(), rows)


def _pages(store: Store) -> Iterator[tuple[Table, list[tuple[Any, ...]]]]:
    for table in tables.ALL:
        for page in store.run(select(table).execution_options(yield_per=_ROWS_AT_ONCE)).partitions():
            yield table, list(map(tuple, page))


def has_rows(store: Store) -> bool:
    return bool(_tables_in_use(store))


def _tables_in_use(store: Store) -> list[Table]:
    any_rows = select(*(exists().where(own(table)) for table in tables.ALL))
    return list(compress(tables.ALL, store.run(any_rows).one()))


def remove_rows(database: Database, cluster: Cluster) -> None:
    with database.reading() as connection:
        in_use = _tables_in_use(Store(connection, cluster))
    for table in in_use:
        delete_in_slices(database, table, cluster.id * cluster.generation, around=shrinking)
