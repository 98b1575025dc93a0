"""Storing what the fold and the judge concluded, many namespaces at a time."""

from collections import Counter, defaultdict
from collections.abc import Callable
from functools import cache
from operator import itemgetter
from typing import Any

import msgspec
from sqlalchemy import Executable, bindparam

from ledger.coverage.doubts import Doubt
from ledger.fold.state import Denial, Unstored
from ledger.journal.database import in_slices, insert_rows
from ledger.journal.observations import EVERY_NAMESPACE
from ledger.judge.judge import Judge
from ledger.store.matches import Matches
from ledger.store.namespace import here
from ledger.store.records import CHARGE_COLUMNS, DOUBT_COLUMNS, FINDING_COLUMNS, ChargePeriod
from ledger.store.spelling import spell_figures, spell_finding
from ledger.store.store import Store, own
from ledger.store.tables import Tables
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

    def charge_periods(self) -> Counter[tuple[Any, ...]]:
        """What `read_charge_periods` will give once they are stored."""
        return Counter(map(_getter("charges", *ChargePeriod._fields), self.rows["charges"]))


class Saver:
    """Collects rows, and writes them with one statement for each table."""

    def __init__(self, store: Store, known_matches: Matches) -> None:
        self._store, self._matches, self._prepared = store, known_matches, _prepare(store.tables)
        self._rows: dict[str, list[tuple[Any, ...]]] = defaultdict(list)
        self._changes: dict[Executable, list[dict[str, Any]]] = defaultdict(list)
        self._namespaces: dict[str, tuple[Any, ...]] = {}

    def __len__(self) -> int:
        return len(self._rows["versions"]) + len(self._namespaces)

    def take(self, judge: Judge, changed_by: int) -> None:
        """All that is new in a namespace since it was last taken."""
        state, undecided = judge.state, judge.disputes.undecided(judge.accounts.values())
        place = {"cluster": self._store.cluster.id, "here": state.namespace}
        self._take_folded(state.namespace, state.hand_over(), place)
        self._take_judged(judge, undecided, place)
        self._namespaces[state.namespace] = (
            self._store.cluster.id, state.namespace, max(state.time, judge.time), judge.due, state.serial, changed_by,
            spell_figures(judge, undecided), judge.pending_at, judge.marked_at,
        )  # fmt: skip

    def _take_folded(self, namespace: str, new: Unstored, place: dict[str, Any]) -> None:
        cluster, rows = self._store.cluster.id, self._rows
        versions = [
            (cluster, namespace, key, at, position, state) for (key, at), (position, state) in new.versions.items()
        ]
        # In key order, so that each page of the table is visited once.
        rows["versions"] += sorted(versions, key=_getter("versions", "object"))
        rows["charges"] += [(cluster, *msgspec.structs.astuple(charge)[:-1], *charge.terms) for charge in new.charges]
        rows["doubts"] += [(cluster, *msgspec.structs.astuple(doubt)) for doubt in new.doubts]
        rows["anchors"] += [(cluster, namespace, a.at, n, " ".join(a.resources)) for n, a in new.anchors.items()]
        rows["denials"] += [(cluster, namespace, *denial) for denial in new.denials]
        self._changes[self._prepared.close_charge] += [
            {**place, "key": c.serial, "until": c.until, "closed_at": c.closed_at, "closed_by": c.closed_by}
            for c in new.closed_charges
        ]
        self._changes[self._prepared.close_doubt] += [
            {**place, "key": d.serial, "closed_at": d.closed_at, "withdrawn": d.withdrawn} for d in new.closed_doubts
        ]

    def _take_judged(self, judge: Judge, undecided: list[Doubt], place: dict[str, Any]) -> None:
        cluster, namespace, rows = self._store.cluster, judge.state.namespace, self._rows
        rows["doubts"] += [(cluster.id, *msgspec.structs.astuple(doubt)) for doubt in undecided]
        rows["marks"] += [(cluster.id, namespace, at, state) for at, state in judge.marks.items()]
        if judge.left_undecided:
            self._changes[self._prepared.drop_undecided].append(place)
        for published in judge.findings.values():
            finding = spell_finding(cluster.name, namespace, published)
            self._changes[self._prepared.drop_finding].append({**place, "key": finding.id})
            rows["findings"].append((cluster.id, *finding))
        judge.marks, judge.findings, judge.left_undecided = {}, {}, bool(undecided)

    def note_broadcast(self) -> None:
        """Some entry concerns every namespace."""
        row = (self._store.cluster.id, EVERY_NAMESPACE, 0, FOREVER, 0, 0, "[]", BEGINNING, BEGINNING)
        self._namespaces[EVERY_NAMESPACE] = row

    def flush(self) -> None:
        for statement, values in self._changes.items():
            if values:
                self._store.connection.execute(statement, values)
        for names in in_slices(list(self._namespaces)):
            self._store.run(self._prepared.drop_namespaces, names=names)
        self.insert(self.hand_over())

    def hand_over(self) -> NewRows:
        """Instead of `flush`, where nothing is stored yet, so that there is nothing to change."""
        new = NewRows({**self._rows, "namespaces": list(self._namespaces.values())})
        for collected in (self._rows, self._changes, self._namespaces):
            collected.clear()
        return new

    def insert(self, new: NewRows) -> None:
        for matched in set(map(_getter("charges", "resource", "scopes", "predicate"), new.rows.get("charges", ()))):
            self._matches.note(*matched)
        for name, rows in new.rows.items():
            table = getattr(self._store.tables, name)
            insert_rows(self._store.connection, table, ("cluster_id", *_COLUMNS[name]), rows)
        self._matches.save_new(self._store)


class _Prepared:
    def __init__(self, tables: Tables) -> None:
        charges, doubts, findings, namespaces = tables.charges, tables.doubts, tables.findings, tables.namespaces
        self.close_charge = charges.update().where(here(charges), charges.c.serial == bindparam("key"))
        self.close_doubt = doubts.update().where(here(doubts), doubts.c.serial == bindparam("key"))
        undecided = (doubts.c.closed_at == FOREVER, doubts.c.opened_at == FOREVER)
        self.drop_undecided = doubts.delete().where(here(doubts), *undecided)
        self.drop_finding = findings.delete().where(here(findings), findings.c.id == bindparam("key"))
        named = namespaces.c.namespace.in_(bindparam("names", expanding=True))
        self.drop_namespaces = namespaces.delete().where(own(namespaces), named)


_prepare = cache(_Prepared)
