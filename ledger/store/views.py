"""One cluster's rows of the public views, as a user's SQL would find them."""

from collections.abc import Iterator, Sequence
from typing import Any

from sqlalchemy import Select, column, select, table

from ledger.journal.database import READ_TO_THE_END
from ledger.store.store import Store

_PAGE = 10_000


def read_view(store: Store, view: str, columns: Sequence[str]) -> Iterator[Sequence[Sequence[Any]]]:
    """A page at a time, in no order."""
    if store.connection.dialect.name == "postgresql":
        store.connection.exec_driver_sql(READ_TO_THE_END)
    with store.connection.execute(_rows(store, view, columns).execution_options(yield_per=_PAGE)) as result:
        yield from result.partitions(_PAGE)


def read_flags(store: Store, first: int, last: int) -> dict[int, tuple[bool, bool]]:
    """Whether each entry in a range of positions is retracted, and whether it is a duplicate."""
    query = _rows(store, "entries", ["position", "retracted", "duplicate"]).where(
        column("position").between(first, last)
    )
    return {position: (bool(one), bool(other)) for position, one, other in store.connection.execute(query)}


def _rows(store: Store, view: str, columns: Sequence[str]) -> Select[*tuple[Any, ...]]:
    return select(*map(column, columns)).select_from(table(view)).where(column("cluster") == store.cluster.name)
