"""The handle that every query of the store is given."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, Table, bindparam

from ledger.journal.clusters import Cluster
from ledger.journal.database import insert_rows
from ledger.journal.entries import EntryReader
from ledger.journal.observations import Entry
from ledger.store.tables import tables_of


class Store:
    """One cluster's projections in one generation of the tables, as one transaction sees them."""

    def __init__(
        self, connection: Connection, cluster: Cluster, generation: str = "", reader: EntryReader | None = None
    ) -> None:
        self.connection, self.cluster, self.generation = connection, cluster, generation
        self.tables, self.reader = tables_of(generation), reader or EntryReader(cluster.id)

    def run(self, statement: Executable, **values: Any) -> Any:
        return self.connection.execute(statement, {"cluster": self.cluster.id, **values})

    def insert(self, table: Table, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        insert_rows(self.connection, table, ("cluster_id", *names), [(self.cluster.id, *row) for row in rows])

    def clear(self, *tables: Table) -> None:
        for table in tables:
            self.run(table.delete().where(own(table)))

    def entries_at(self, positions: Sequence[int]) -> dict[int, Entry]:
        """In the order of their positions."""
        return {entry.position: entry for entry in self.reader.at_positions(self.connection, positions)}


def own(table: Table) -> ColumnElement[bool]:
    """Keeps to the cluster of the store that runs the statement."""
    return table.c.cluster_id == bindparam("cluster")
