"""Storing what the fold and the judge concluded, many namespaces at a time."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from operator import itemgetter
from typing import Any

import msgspec
from sqlalchemy import Executable, bindparam

from ledger.fold.charges import Charge
from ledger.fold.state import Denial, FoldState
from ledger.journal.database import in_slices
from ledger.journal.inserting import Insert, insert_rows
from ledger.journal.observations import EVERY_NAMESPACE
from ledger.judge.comparison import WITHDRAWN
from ledger.judge.judge import Judge
from ledger.quota.objects import QUOTAS
from ledger.store import tables
from ledger.store.changes import Changes
from ledger.store.matches import Matches
from ledger.store.namespace import here
from ledger.store.records import (
    CHARGE_COLUMNS,
    DOUBT_COLUMNS,
    FINDING_COLUMNS,
    ChargePeriod,
    charge_from,
    charge_values,
)
from ledger.store.spelling import spell_figures, spell_finding
from ledger.store.store import Store, own
from ledger.times import BEGINNING, FOREVER

# For each table, what the values of a new row stand for, after the cluster's id.
_COLUMNS = {
    "versions": ("namespace", "object", "at", "position", "state"),
    "charges": CHARGE_COLUMNS,
    "doubts": DOUBT_COLUMNS,
    "anchors": ("namespace", "at", "serial", "resources"),
    "denials": ("namespace", *Denial._fields),
    "marks": ("namespace", "at", "state"),
    "findings": FINDING_COLUMNS,
    "namespaces": ("namespace", "latest_at", "due", "serial", "changed_by", "figures", "pending_at", "marked_at"),
}


def _getter(table: str, *names: str) -> Callable[[tuple[Any, ...]], Any]:
    return itemgetter(*map(("cluster_id", *_COLUMNS[table]).index, names))


class NewRows(msgspec.Struct):
    """The rows of namespaces that have none stored, by table."""

    rows: dict[str, list[tuple[Any, ...]]]

    def count(self) -> int:
        return sum(map(len, self.rows.values()))

    def extend(self, more: "NewRows") -> None:
        for name, rows in more.rows.items():
            self.rows.setdefault(name, []).extend(rows)

    def charge_periods(self) -> Iterator[tuple[Any, ...]]:
        """What `read_charge_periods` will give once they are stored."""
        return map(_getter("charges", *ChargePeriod._fields), self.rows["charges"])

    def quotas(self) -> list[Charge]:
        resource_of = _getter("charges", "resource")
        return [charge_from(row[1:]) for row in self.rows["charges"] if resource_of(row) == QUOTAS]

    def insert_into(self, store: Store, insert: Insert = insert_rows) -> None:
        for name, rows in self.rows.items():
            insert(store.connection, getattr(tables, name), ("cluster_id", *_COLUMNS[name]), rows)


class Saver:
    """Collects rows, and writes them with one statement for each table."""

    def __init__(self, store: Store, known_matches: Matches) -> None:
        self._store, self._matches = store, known_matches
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._changes: dict[Executable, list[dict[str, Any]]] = defaultdict(list)
        self._namespaces: dict[str, tuple[Any, ...]] = {}

    def __len__(self) -> int:
        return len(self._rows["versions"]) + len(self._namespaces)

    def take_folded(self, state: FoldState, changes: Changes | None = None) -> None:
        """All that the fold has added to a namespace since it was last taken. The judge can still run after this."""
        cluster, namespace, rows, new = self._store.filed_under, state.namespace, self._rows, state.hand_over()
        place = {"filed_under": cluster, "here": namespace}
        if changes:
            changes.note_rows(namespace, new)
        # In key order, so that each page of the table is visited once.
        rows["versions"] += [
            (cluster, namespace, key, at, position, kept)
            for key in sorted(new.versions)
            for at, (position, kept) in new.versions[key].items()
        ]
        rows["charges"] += [(cluster, *charge_values(charge)) for charge in new.charges]
        rows["doubts"] += [(cluster, *msgspec.structs.astuple(doubt)) for doubt in new.doubts]
        rows["anchors"] += [(cluster, namespace, a.at, n, " ".join(a.resources)) for n, a in new.anchors.items()]
        rows["denials"] += [(cluster, namespace, *denial) for denial in new.denials]
        self._changes[_prepared.close_charge] += [
            {**place, "key": c.serial, "until": c.until, "closed_at": c.closed_at, "closed_by": c.closed_by}
            for c in new.closed_charges
        ]
        self._changes[_prepared.close_doubt] += [
            {**place, "key": d.serial, "closed_at": d.closed_at, "withdrawn": d.withdrawn} for d in new.closed_doubts
        ]

    def take_judged(self, judge: Judge, changed_by: int) -> None:
        """All that the judge has added since, and where the namespace now stands."""
        state, disputes = judge.state, judge.disputes
        cluster, namespace, rows = self._store.filed_under, state.namespace, self._rows
        place, undecided = {"filed_under": cluster, "here": namespace}, disputes.undecided(judge.accounts.values())
        rows["doubts"] += [(cluster, *msgspec.structs.astuple(doubt)) for doubt in disputes.decided + undecided]
        rows["marks"] += [(cluster, namespace, at, state) for at, state in judge.marks.items()]
        if judge.left_undecided:
            self._changes[_prepared.drop_undecided].append(place)
        for published in judge.findings.values():
            finding = spell_finding(self._store.cluster.name, namespace, published)
            self._changes[_prepared.drop_finding].append({**place, "key": finding.id})
            if published.until != WITHDRAWN:
                rows["findings"].append((cluster, *finding))
        judge.marks, judge.findings, judge.left_undecided, disputes.decided = {}, {}, bool(undecided), []
        self._namespaces[namespace] = (
            cluster, namespace, max(state.time, judge.time), judge.due, state.serial, changed_by,
            spell_figures(judge, undecided), judge.pending_at, judge.marked_at,
        )  # fmt: skip

    def note_broadcast(self) -> None:
        """Some entry concerns every namespace."""
        row = (self._store.filed_under, EVERY_NAMESPACE, 0, FOREVER, 0, 0, "[]", BEGINNING, BEGINNING)
        self._namespaces[EVERY_NAMESPACE] = row

    def flush_bulk(self, insert: Insert) -> None:
        """The two largest tables' new rows. The judge adds none, and no change to a stored row can concern them."""
        new = NewRows({name: self._rows.pop(name, []) for name in ("versions", "charges")})
        self._note_scopes(new)
        new.insert_into(self._store, insert)

    def flush(self) -> None:
        for statement, values in self._changes.items():
            if values:
                self._store.connection.execute(statement, values)
        for names in in_slices(list(self._namespaces)):
            self._store.run(_prepared.drop_namespaces, names=names)
        new = self.hand_over()
        self.note_matches(new)
        new.insert_into(self._store)

    def hand_over(self) -> NewRows:
        """Instead of `flush`, where nothing is stored yet, so that there is nothing to change."""
        new = NewRows({**self._rows, "namespaces": list(self._namespaces.values())})
        for collected in (self._rows, self._changes, self._namespaces):
            collected.clear()
        return new

    def note_matches(self, new: NewRows) -> None:
        self._note_scopes(new)
        self._matches.save_new(self._store)

    def _note_scopes(self, new: NewRows) -> None:
        for matched in set(map(_getter("charges", "resource", "scopes", "predicate"), new.rows.get("charges", ()))):
            self._matches.note(*matched)


class _Prepared:
    def __init__(self) -> None:
        charges, doubts, findings, namespaces = tables.charges, tables.doubts, tables.findings, tables.namespaces
        self.close_charge = charges.update().where(here(charges), charges.c.serial == bindparam("key"))
        self.close_doubt = doubts.update().where(here(doubts), doubts.c.serial == bindparam("key"))
        undecided = (doubts.c.closed_at == FOREVER, doubts.c.opened_at == FOREVER)
        self.drop_undecided = doubts.delete().where(here(doubts), *undecided)
        self.drop_finding = findings.delete().where(here(findings), findings.c.id == bindparam("key"))
        named = namespaces.c.namespace.in_(bindparam("names", expanding=True))
        self.drop_namespaces = namespaces.delete().where(own(namespaces), named)


_prepared = _Prepared()
