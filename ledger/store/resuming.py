"""Taking the fold of a namespace up again from what is stored, and undoing what came after."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any

from sqlalchemy import Table, bindparam, exists, func, select

from ledger.fold.state import EXTENDED_NAMES, Past
from ledger.journal.database import in_slices
from ledger.journal.entries import EVIDENCE_COLUMNS
from ledger.journal.observations import BOOKKEEPING, EVERY_NAMESPACE, WRITE, Entry
from ledger.journal.schema import journal
from ledger.judge.marks import Mark, decode_mark
from ledger.quota.refusals import OTHER
from ledger.store import tables
from ledger.store.changes import Changes
from ledger.store.namespace import NamespaceStore, here
from ledger.store.store import Store
from ledger.store.voiding import voided_among
from ledger.times import BEGINNING, FOREVER

_MOMENT: Any = bindparam("moment")


class StoredPast(NamespaceStore, Past):
    """`unwritten` are the entries that the transaction has yet to append. The two flags only spare work."""

    def __init__(
        self,
        store: Store,
        namespace: str,
        *,
        unwritten: Mapping[int, Entry] | None = None,
        any_voided: bool = True,
        any_broadcast: bool = True,
    ) -> None:
        super().__init__(store, namespace)
        self._unwritten, self._any_voided = unwritten or {}, any_voided
        self._filed_under = dict.fromkeys([namespace, *[EVERY_NAMESPACE] * any_broadcast])

    def entries_at(self, positions: Sequence[int]) -> dict[int, Entry]:
        fresh = {position: self._unwritten[position] for position in positions if position in self._unwritten}
        return super().entries_at([position for position in positions if position not in fresh]) | fresh

    def entries(self, since: int, until: int) -> list[Entry]:
        """The entries that count and that this namespace's fold sees, in no order."""
        found = []
        for namespace in self._filed_under:
            columns = self.run_on_journal(_prepared.entries, since, until=until, here=namespace).one()
            found += self.store.reader.evidence(self.store.journal, columns)
        voided = voided_among(self.store, [entry.position for entry in found]) if self._any_voided else ()
        return [entry for entry in found if entry.position not in voided] if voided else found

    def pages(self, since: int, until: int, size: int) -> Iterator[tuple[int, int]]:
        """A period, cut into ones that each hold about `size` entries."""
        while (end := self.run_on_journal(_prepared.nth_time, since, n=size).scalar()) is not None and end < until:
            yield since, end
            since = end + 1
        yield since, until

    def count_entries(self, since: int, most: int) -> int:
        return int(self.run_on_journal(_prepared.count, since, n=most).scalar())

    @cached_property
    def opened_at(self) -> int:
        """The moment of its opening balance, before which nothing can be folded again."""
        return int(self.run(_prepared.first_mark).scalar()) if self.store.cluster.pruned_position else BEGINNING

    def denied_since(self, since: int) -> bool:
        return bool(self.run(_prepared.denied, since).scalar())

    def mark_before(self, at: int) -> tuple[int, Mark] | None:
        row = self.run(_prepared.mark, max(at, self.opened_at + 1)).first()
        return (row.at, decode_mark(row.state)) if row else None

    def note_what_follows(self, at: int, changes: Changes) -> None:
        """All that winding back to a moment would undo."""
        changes.note_charges((one for one in self.charges(at) if one.opened_at > at or one.closed_at < FOREVER), at)
        changes.note_doubts((one for one in self.doubts(at) if one.opened_at > at or one.closed_at < FOREVER), at)

    def wind_back(self, to: int) -> None:
        """Forget all that entries after this moment brought about."""
        for some in in_slices([*sorted(self.run(_prepared.charged_keys, to).scalars()), EXTENDED_NAMES]):
            self.run(_prepared.forget_versions, to, keys=some)
        for statement in _prepared.wind_back:
            self.run(statement, to)


class _Prepared:
    def __init__(self) -> None:
        marks, denials, versions, c = tables.marks, tables.denials, tables.versions, journal.c
        in_period = (here(journal), c.at.between(_MOMENT, bindparam("until")))
        self.entries = EVIDENCE_COLUMNS.where(*in_period, *(c.type != type_ for type_ in BOOKKEEPING))
        times = select(c.at).where(here(journal), c.at >= _MOMENT).order_by(c.at)
        self.nth_time = times.offset(bindparam("n")).limit(1)
        self.count = select(func.count()).select_from(times.limit(bindparam("n")).subquery())
        self.first_mark = select(func.min(marks.c.at)).where(here(marks))
        by_a_quota = (denials.c.type == WRITE, denials.c.reason != OTHER)
        self.denied = select(exists().where(here(denials), denials.c.at >= _MOMENT, *by_a_quota))
        self.mark = select(marks).where(here(marks), marks.c.at < _MOMENT).order_by(marks.c.at.desc()).limit(1)

        def forget(table: Table, *times: str) -> Any:
            return table.delete().where(here(table), *(table.c[time] > _MOMENT for time in times))

        def reopen(table: Table, **values: int) -> Any:
            closed = (here(table), table.c.closed_at > _MOMENT, table.c.closed_at < FOREVER)
            return table.update().where(*closed).values(closed_at=FOREVER, **values)

        charges = tables.charges
        key = charges.c.resource + "/" + charges.c.name
        self.charged_keys = select(key).where(here(charges), charges.c.closed_at > _MOMENT).distinct()
        self.forget_versions = forget(versions, "at").where(versions.c.object.in_(bindparam("keys", expanding=True)))
        self.wind_back = [
            *(forget(table, "at") for table in (marks, tables.anchors, denials)),
            *(forget(table, "closed_at", "opened_at") for table in (tables.charges, tables.doubts)),
            forget(tables.findings, "closed_at").where(tables.findings.c.shared == ""),
            reopen(tables.charges, until=FOREVER, closed_by=0),
            reopen(tables.doubts, withdrawn=0),
        ]


_prepared = _Prepared()
