"""The rows of one namespace."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import msgspec
from sqlalchemy import ColumnElement, Executable, Select, Table, and_, bindparam, exists, func, or_, select

from ledger.coverage.doubts import Anchor, Doubt
from ledger.fold.charges import Charge
from ledger.fold.versions import Version, decode_version, version_in
from ledger.journal.database import in_slices
from ledger.journal.entries import ENTRY_ROWS
from ledger.journal.json_arrays import elements_of
from ledger.journal.observations import WATCHED, WRITE, Entry, read_part
from ledger.journal.schema import journal, select_columns
from ledger.quota.quotas import Labels
from ledger.store import tables
from ledger.store.records import CHARGE_COLUMNS, DOUBT_COLUMNS, anchor_from, charge_from
from ledger.store.store import Store, own
from ledger.times import BEGINNING, FOREVER

_MOMENT: Any = bindparam("moment")
_MOST_WRITES = 50
_COUNTS = ~exists().where(own(tables.voided), tables.voided.c.position == journal.c.position)
_decode_entry = msgspec.json.Decoder(Entry).decode


class NamespaceStore:
    """Objects go by their keys. Both ends of a period are included."""

    def __init__(self, store: Store, namespace: str) -> None:
        self.store, self.namespace = store, namespace

    def run(self, statement: Executable, moment: int = BEGINNING, **values: Any) -> Any:
        return self.store.run(statement, **{"here": self.namespace, "moment": moment, **values})

    def run_on_journal(self, statement: Executable, moment: int = BEGINNING, **values: Any) -> Any:
        return self.store.run_on_journal(statement, **{"here": self.namespace, "moment": moment, **values})

    def charges(
        self,
        closed_after: int = BEGINNING,
        *,
        closed_until: int | None = None,
        begun_by: int | None = None,
        ended_by: int | None = None,
        resources: Collection[str] | None = None,
        names: Collection[str] | None = None,
        owned: bool = False,
    ) -> list[Charge]:
        """In no order. The index is on when a charge was closed, which is never before it ended."""
        c, query = tables.charges.c, _prepared.charges
        for column, latest in ((c.closed_at, closed_until), (c.since, begun_by), (c.until, ended_by)):
            query = query if latest is None else query.where(column <= latest)
        for column, values in ((c.resource, resources), (c.name, names)):
            query = query if values is None else query.where(column.in_(values))
        return list(map(charge_from, self.run(query.where(c.owner != "") if owned else query, closed_after).all()))

    def doubts(self, closed_after: int) -> list[Doubt]:
        return [Doubt(*row) for row in self.run(_prepared.doubts, closed_after).all()]

    def anchors(self, since: int) -> list[Anchor]:
        return list(map(anchor_from, self.run(_prepared.anchors, since).all()))

    def versions(self, keys: list[str], at: int = FOREVER) -> dict[str, Version]:
        """Each object as it was last known at a moment."""
        rows = self.run(_prepared.versions, at, keys=msgspec.json.encode(keys).decode()).all()
        found = {key: decode_version(state) for key, _, state in rows if state}
        plain = {position: key for key, position, state in rows if state == ""}
        return found | {plain[position]: version_in(entry) for position, entry in self.entries_at([*plain]).items()}

    def statuses(self, key: str, since: int, until: int) -> Iterator[tuple[int, str, Entry]]:
        """Each status that an object was seen with, when, and by which entry, oldest first."""
        table = tables.versions
        query = select_columns(table, ("at", "position", "state")).where(here(table), table.c.object == key)
        for some in in_slices(self.run(query.where(table.c.at.between(since, until)).order_by(table.c.at)).all()):
            entries = self.entries_at([row.position for row in some])
            for at, position, state in some:
                yield at, decode_version(state).status if state else entries[position].status, entries[position]

    def last_seen(self, key: str, by: int) -> int | None:
        c = tables.versions.c
        found: int | None = self.run(
            select(func.max(c.at)).where(here(tables.versions), c.object == key, c.at <= by)
        ).scalar()
        return found

    def written(self, keys: Iterable[str], since: int, until: int) -> list[str]:
        """Those of these objects that were seen in a period."""
        c = tables.versions.c
        query = select(c.object).where(here(tables.versions), c.at.between(since, until)).distinct()
        return [key for some in in_slices([*keys]) for key in self.run(query.where(c.object.in_(some))).scalars()]

    def entries_at(self, positions: Sequence[int]) -> dict[int, Entry]:
        """Of those that were pruned, it has the ones that this namespace's rows name."""
        last, carried, found = self.store.cluster.pruned_position, tables.carried, dict[int, Entry]()
        for some in in_slices([position for position in positions if 0 < position <= last]):
            query = select(carried.c.entry).where(here(carried), carried.c.position.in_(some))
            found |= {entry.position: entry for entry in map(_decode_entry, self.run(query).scalars())}
        return found | self.store.entries_at([position for position in positions if position > last])

    def writes(self, key: str, until: int) -> list[Entry]:
        """The last entries that the fold took for an object, less status writes: newest first, and each write once."""
        positions = self.run_on_journal(_prepared.writes, until, key=key).scalars().all()
        entries = self.entries_at(positions)
        return [entries[position] for position in positions if entries[position].subresource != "status"]

    def find_entries(
        self, since: int, until: int, *, most: int | None = None, resources: Collection[str] | None = None, **equal: str
    ) -> list[Entry]:
        """Newest first, without those that were retracted. Of chosen `resources`, status writes are left out too."""
        c = journal.c
        query = ENTRY_ROWS.where(here(journal), c.at.between(since, until), _COUNTS)
        query = query if resources is None else query.where(c.resource.in_(resources), c.subresource != "status")
        query = query.where(*(c[column] == value for column, value in equal.items()))
        rows = self.run_on_journal(query.order_by(c.at.desc()).limit(most)).all()
        return self.store.reader.entries(self.store.journal, rows)

    def start_of_last(self, count: int, since: int, until: int) -> int:
        """When the last so many entries of a period began."""
        times = select(journal.c.at).where(here(journal), journal.c.at.between(since, until))
        found = self.run_on_journal(times.order_by(journal.c.at.desc()).offset(count).limit(1)).scalar()
        return since if found is None else int(found)

    def checked_requests(self, since: int, until: int) -> set[int]:
        """The positions of the writes that admission checks."""
        c = journal.c
        logged = and_(c.type == WRITE, c.operation != "delete", c.subresource != "status")
        watched = and_(c.type == WATCHED, c.operation == "create")
        query = select(c.position).where(here(journal), c.at.between(since, until), or_(logged, watched))
        return set(self.run_on_journal(query).scalars())

    def labels_under(self, owner: str) -> Labels:
        """Those of the last object that a controller was refused, or else of the last that it held."""
        denials, charges = tables.denials, tables.charges
        refused = select(denials.c.position).where(here(denials), denials.c.workload == owner, denials.c.type == WRITE)
        for entry in self.entries_at(self.run(refused.order_by(denials.c.at.desc()).limit(1)).scalars().all()).values():
            if labels := read_part(entry.metadata).get("labels"):
                return dict(labels)
        held = select(charges.c.labels).where(here(charges), charges.c.owner == owner)
        return read_part(self.run(held.order_by(charges.c.closed_at.desc()).limit(1)).scalar() or "")


def here(table: Table) -> ColumnElement[bool]:
    """Keeps to the namespace of the store that runs the statement."""
    return own(table) & (table.c.namespace == bindparam("here"))


class _Prepared:
    """The statements that run so often that building them would show."""

    def __init__(self) -> None:
        charges, doubts, anchors, versions = tables.charges, tables.doubts, tables.anchors, tables.versions
        self.charges = select_columns(charges, CHARGE_COLUMNS).where(here(charges), charges.c.closed_at > _MOMENT)
        self.doubts = select_columns(doubts, DOUBT_COLUMNS).where(here(doubts), doubts.c.closed_at > _MOMENT)
        self.anchors = select(anchors).where(here(anchors), anchors.c.at >= _MOMENT).order_by(anchors.c.at)

        def newest(query: Select[Any], key: Any) -> Select[Any]:
            wanted = (here(versions), versions.c.object == key, versions.c.at <= _MOMENT)
            return query.where(*wanted).order_by(versions.c.at.desc())

        key = elements_of(bindparam("keys")).table_valued("value").c.value
        parts = (newest(select(versions.c[name]), key).limit(1).scalar_subquery() for name in ("position", "state"))
        self.versions = select(key, *parts)
        is_status = (own(journal), journal.c.position == versions.c.position, journal.c.subresource == "status")
        writes = select(versions.c.position).where(~exists().where(*is_status))
        self.writes = newest(writes, bindparam("key")).limit(_MOST_WRITES)


_prepared = _Prepared()
