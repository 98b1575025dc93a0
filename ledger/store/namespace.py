"""Taking a namespace up again from the stored projections."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Select, bindparam, exists, select
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.functions import FunctionElement

from ledger.coverage.completeness import Anchor, Doubt
from ledger.fold.charges import Charge, Terms
from ledger.fold.cost_context import EXTENDED_NAMES
from ledger.fold.state import Past, Version, version_in
from ledger.journal.database import in_slices
from ledger.journal.entries import ENTRY_ROWS, EntryReader
from ledger.journal.observations import CHUNK, EVERY_NAMESPACE, RETRACTION, WRITE, Entry
from ledger.journal.schema import journal
from ledger.store import tables
from ledger.times import FOREVER


class _elements(FunctionElement[str]):
    """The strings of a JSON array, as a table with the one column `value`."""

    inherit_cache = True
    name = "elements"


@compiles(_elements)
def _compile_elements(element: _elements, compiler: Any, **options: Any) -> str:
    form = "json_each({})" if compiler.dialect.name == "sqlite" else "json_array_elements_text(CAST({} AS json))"
    return form.format(compiler.process(element.clauses, **options))


def _here(table: Any) -> Any:
    return (table.c.cluster_id == bindparam("cluster")) & (table.c.namespace == bindparam("here"))


def _rows(table: Any) -> Select[Any]:
    return select(*list(table.columns)[1:]).where(_here(table))


_MOMENT: Any = bindparam("moment")
_versions, _charges, _doubts = tables.versions, tables.charges, tables.doubts
_KEYS = _elements(bindparam("keys")).table_valued("value")
_VERSIONS = select(
    _KEYS.c.value,
    *(
        select(column)
        .where(_here(_versions), _versions.c.object == _KEYS.c.value, _versions.c.at <= _MOMENT)
        .order_by(_versions.c.at.desc())
        .limit(1)
        .scalar_subquery()
        for column in (_versions.c.position, _versions.c.state)
    ),
)
_CHARGES = _rows(_charges).where(_charges.c.closed_at > _MOMENT)
_DOUBTS = _rows(_doubts).where(_doubts.c.closed_at > _MOMENT)
_ANCHORS = _rows(tables.anchors).where(tables.anchors.c.at >= _MOMENT).order_by(tables.anchors.c.at)
_MARK = _rows(tables.marks).where(tables.marks.c.at < _MOMENT).order_by(tables.marks.c.at.desc()).limit(1)
_DENIED = select(
    exists().where(
        _here(tables.denials),
        tables.denials.c.at >= _MOMENT,
        tables.denials.c.type == WRITE,
        tables.denials.c.reason != "other",
    )
)
_ENTRIES = ENTRY_ROWS.where(
    _here(journal),
    journal.c.at.between(_MOMENT, bindparam("until")),
    journal.c.type != CHUNK,
    journal.c.type != RETRACTION,
)
_NOT_VOIDED = ~exists().where(
    tables.voided.c.cluster_id == journal.c.cluster_id, tables.voided.c.position == journal.c.position
)
_COUNTING = {False: _ENTRIES, True: _ENTRIES.where(_NOT_VOIDED)}
_NTH_TIME = (
    select(journal.c.at)
    .where(_here(journal), journal.c.at >= _MOMENT)
    .order_by(journal.c.at)
    .offset(bindparam("n"))
    .limit(1)
)
_WIND_BACK = [
    *(
        table.delete().where(_here(table), table.c.at > _MOMENT)
        for table in (tables.marks, tables.anchors, tables.denials)
    ),
    *(t.delete().where(_here(t), t.c.closed_at > _MOMENT, t.c.opened_at > _MOMENT) for t in (_charges, _doubts)),
    tables.findings.delete().where(_here(tables.findings), tables.findings.c.closed_at > _MOMENT),
    _charges.update()
    .where(_here(_charges), _charges.c.closed_at > _MOMENT, _charges.c.closed_at < FOREVER)
    .values(until=FOREVER, closed_at=FOREVER, closed_by=0),
    _doubts.update()
    .where(_here(_doubts), _doubts.c.closed_at > _MOMENT, _doubts.c.closed_at < FOREVER)
    .values(closed_at=FOREVER, withdrawn=0),
]
_FORGET_VERSIONS = _versions.delete().where(
    _here(_versions), _versions.c.object.in_(bindparam("keys", expanding=True)), _versions.c.at > _MOMENT
)
_decode_version = msgspec.json.Decoder(Version).decode


class Stored(Past):
    """One namespace's rows, as one transaction sees them. `unwritten` are entries that it has yet to append."""

    def __init__(
        self,
        connection: Connection,
        reader: EntryReader,
        namespace: str,
        *,
        unwritten: Mapping[int, Entry] | None = None,
        any_voided: bool = True,
        any_broadcast: bool = True,
    ) -> None:
        self.connection, self.reader, self.unwritten = connection, reader, unwritten or {}
        self._place = {"cluster": reader.cluster_id, "here": namespace}
        self._entries = _COUNTING[any_voided]
        self._filed_under = (namespace, EVERY_NAMESPACE) if any_broadcast else (namespace,)

    def _run(self, statement: Any, moment: int, **values: Any) -> Any:
        return self.connection.execute(statement, {**self._place, "moment": moment, **values})

    def _plain_rows(self, statement: Any, moment: int, **values: Any) -> list[Any]:
        """The driver's own tuples, where there are many and no value needs converting."""
        with self._run(statement, moment, **values) as result:
            return list(result.cursor.fetchall())

    def mark_before(self, at: int) -> tuple[int, str] | None:
        row = self._run(_MARK, at).first()
        return (row.at, row.state) if row else None

    def charges_closed_after(self, at: int) -> list[Charge]:
        return [charge_from(row) for row in self._run(_CHARGES, at).all()]

    def doubts_closed_after(self, at: int) -> list[Doubt]:
        return [Doubt(*row) for row in self._run(_DOUBTS, at).all()]

    def anchors_since(self, at: int) -> list[Anchor]:
        return [Anchor(row.at, tuple(row.resources.split())) for row in self._run(_ANCHORS, at).all()]

    def versions(self, keys: list[str], at: int = FOREVER) -> dict[str, Version]:
        rows = self._run(_VERSIONS, at, keys=msgspec.json.encode(keys).decode()).all()
        found = {key: _decode_version(state) for key, _, state in rows if state}
        plain = {position: key for key, position, state in rows if state == ""}
        entries = self.reader.at_positions(self.connection, [p for p in plain if p not in self.unwritten])
        for e in (*entries, *(self.unwritten[position] for position in plain if position in self.unwritten)):
            found[plain[e.position]] = version_in(e)
        return found

    def entries(self, since: int, until: int) -> list[Entry]:
        """The entries that count and that this namespace's fold sees, both ends included, in no order."""
        pages = (self._plain_rows(self._entries, since, until=until, here=here) for here in self._filed_under)
        return [entry for rows in pages for entry in self.reader.entries(self.connection, rows)]

    def pages(self, since: int, size: int) -> Iterator[tuple[int, int]]:
        """Periods from `since` on that each hold about `size` entries. The last one has no end."""
        while (until := self._run(_NTH_TIME, since, n=size).scalar()) is not None:
            yield since, until
            since = until + 1
        yield since, FOREVER

    def denied_since(self, since: int) -> bool:
        return bool(self._run(_DENIED, since).scalar())

    def wind_back(self, to: int) -> None:
        """Forget all that entries after this moment brought about."""
        keys = sorted({f"{charge.resource}/{charge.name}" for charge in self.charges_closed_after(to)})
        for some in in_slices([*keys, EXTENDED_NAMES]):
            self._run(_FORGET_VERSIONS, to, keys=some)
        for statement in _WIND_BACK:
            self._run(statement, to)


def charge_from(row: Sequence[Any]) -> Charge:
    """The row has the columns of the charges' table, less the cluster."""
    values = tuple(row)
    return Charge(*values[:12], Terms._make(values[12:]))  # type: ignore[call-arg]
