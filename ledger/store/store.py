"""The handle that every query of the store is given."""

from collections.abc import Iterable, Sequence
from typing import Any

from sqlalchemy import ColumnElement, Connection, Executable, Table, bindparam

from ledger.journal.clusters import Cluster
from ledger.journal.entries import EntryReader
from ledger.journal.inserting import insert_rows
from ledger.journal.observations import Entry
from ledger.journal.schema import journal
from ledger.store import tables


class Store:
    """One generation of a cluster's projections, and the entries that its head covers.

    The projections may be in a scratch file, and the entries then come through a `journal` connection of their own.
    """

    def __init__(
        self,
        connection: Connection,
        cluster: Cluster,
        reader: EntryReader | None = None,
        journal: Connection | None = None,
    ) -> None:
        self.connection, self.journal, self.cluster = connection, journal or connection, cluster
        self.reader, self.filed_under = reader or EntryReader(cluster.id), cluster.id * cluster.generation

    def run(self, statement: Executable, **values: Any) -> Any:
        return self.connection.execute(statement, {"filed_under": self.filed_under, **values})

    def run_on_journal(self, statement: Executable, **values: Any) -> Any:
        """It may name the projections too, unless those are in a scratch file."""
        cluster = self.cluster
        chain = {"chain": cluster.id, "pruned": cluster.pruned_position, "head": cluster.position}
        return self.journal.execute(statement, {"filed_under": self.filed_under, **chain, **values})

    def insert(self, table: Table, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        insert_rows(self.connection, table, ("cluster_id", *names), [(self.filed_under, *row) for row in rows])

    def clear(self, *emptied: Table) -> None:
        for table in emptied or tables.ALL:
            self.run(table.delete().where(own(table)))

    def entries_at(self, positions: Sequence[int]) -> dict[int, Entry]:
        """In the order of their positions."""
        return {entry.position: entry for entry in self.reader.at_positions(self.journal, positions)}


def own(table: Table) -> ColumnElement[bool]:
    """Keeps to the store that runs the statement."""
    if table is not journal:
        return table.c.cluster_id == bindparam("filed_under")
    # Adding zero keeps the planner from choosing the primary key for this, rather than the index that fits the query.
    position = journal.c.position + 0
    return (
        (journal.c.cluster_id == bindparam("chain"))
        & (position > bindparam("pruned"))
        & (position <= bindparam("head"))
    )
