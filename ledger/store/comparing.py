"""One store's rows against those that a rebuild in a scratch SQLite file gives. Any column may hold anything."""

from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any, NamedTuple

from sqlalchemy import Column, Connection, LargeBinary, MetaData, Table, and_, exists, func, select

from ledger.journal import schema
from ledger.journal.chain import is_storable
from ledger.journal.inserting import insert_rows
from ledger.journal.schema import select_columns
from ledger.store import tables
from ledger.store.store import Store, own
from ledger.times import BEGINNING

_PAGE = 5000


class Mismatch(NamedTuple):
    """The rows under one key that only one side has."""

    key: dict[str, Any]
    stored: list[dict[str, Any]]
    rebuilt: list[dict[str, Any]]


def find_mismatches(store: Store, scratch: Store, name: str, key: Sequence[str]) -> Iterator[Mismatch]:
    """In the table that `tables` has under this name."""
    table = getattr(tables, name)
    # These two depend on how the input was cut into chunks, and show in no answer.
    names = [*key, *(c.name for c in table.columns if c.name not in ("cluster_id", "serial", "number", *key))]
    # SQLite converts nothing that is put into a BLOB column.
    found = Table(f"found_{table.name}", MetaData(), *(Column(name, LargeBinary) for name in names))
    found.create(scratch.connection)
    _copy(store, getattr(tables, name), scratch, found)
    columns = ", ".join(f'"{name}"' for name in names)
    unequal = scratch.connection.exec_driver_sql(
        f"SELECT {columns}, sum(side) AS surplus FROM (SELECT {columns}, 1 AS side FROM {found.name} UNION ALL "
        f"SELECT {columns}, -1 FROM {table.name}) GROUP BY {columns} HAVING sum(side) <> 0 ORDER BY {columns}"
    )
    for place, rows in groupby(map(dict, unequal.mappings()), key=lambda row: {name: row[name] for name in key}):
        mismatch = Mismatch(place, [], [])
        for row in rows:
            (mismatch.stored if row.pop("surplus") > 0 else mismatch.rebuilt).append(row)
        yield mismatch


def read_marks(store: Store, namespace: str) -> dict[int, str]:
    table = tables.marks
    rows = store.run(select(table.c.at, table.c.state).where(own(table), table.c.namespace == namespace))
    return {at: state for at, state in rows if type(at) is int}


def with_wrong_last_mark(store: Store) -> list[str]:
    """The namespaces whose latest mark is not the one that their own row names."""
    marks, spaces = tables.marks.c, tables.namespaces.c
    same = and_(marks.cluster_id == spaces.cluster_id, marks.namespace == spaces.namespace)
    missing = and_(spaces.marked_at != BEGINNING, ~exists().where(same, marks.at == spaces.marked_at))
    planted = exists().where(same, marks.at > spaces.marked_at)
    return list(store.run(select(spaces.namespace).where(own(tables.namespaces), missing | planted)).scalars())


def tables_with_orphans(connection: Connection) -> Iterator[str]:
    """Those with rows of a cluster that is gone."""
    for table in (schema.parts, schema.replays, tables.batches):
        orphaned = func.abs(table.c.cluster_id).not_in(select(schema.clusters.c.id))
        if connection.execute(select(1).where(orphaned).limit(1)).first():
            yield table.name


def storable(value: Any) -> Any:
    return ascii(value) if isinstance(value, str) and not is_storable(value) else value


def _copy(store: Store, table: Table, scratch: Store, copy: Table) -> None:
    names = copy.columns.keys()
    with store.run(select_columns(table, names).where(own(table)).execution_options(yield_per=_PAGE)) as result:
        for page in result.partitions():
            try:
                insert_rows(scratch.connection, copy, names, list(map(tuple, page)))
            except UnicodeEncodeError:
                # Some rows are now there twice, but this table was altered in any case.
                insert_rows(scratch.connection, copy, names, [tuple(map(storable, row)) for row in page])
