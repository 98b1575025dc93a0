"""Storing what the fold and the judge concluded, many namespaces at a time."""

from collections import defaultdict
from functools import lru_cache
from hashlib import sha256
from itertools import repeat
from operator import itemgetter
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, bindparam, select

from ledger.fold.charges import read_scopes
from ledger.fold.state import FoldState, Unstored
from ledger.journal.allow_list import to_text
from ledger.journal.clusters import Cluster
from ledger.journal.database import in_slices, insert_rows
from ledger.journal.schema import metadata
from ledger.judge.accounts import Account
from ledger.judge.episodes import DraftFinding
from ledger.judge.judge import Judge
from ledger.quota.objects import PODS
from ledger.quota.quantity import UNIT, Notation, Quantity, base_units
from ledger.quota.scopes import SCOPED_RESOURCES, Requirement, matches
from ledger.store import tables
from ledger.times import BEGINNING, FOREVER


def _by_key(table: Table) -> list[Any]:
    return [column == bindparam(f"key_{column.name}") for column in table.primary_key]


_CLOSE_CHARGE = tables.charges.update().where(*_by_key(tables.charges))
_CLOSE_DOUBT = tables.doubts.update().where(*_by_key(tables.doubts))
_DROP_UNDECIDED = tables.doubts.delete().where(
    *_by_key(tables.doubts)[:2], tables.doubts.c.closed_at == FOREVER, tables.doubts.c.opened_at == FOREVER
)
_DROP_FINDING = tables.findings.delete().where(*_by_key(tables.findings))
_DROP_NAMESPACES = tables.namespaces.delete().where(
    tables.namespaces.c.cluster_id == bindparam("cluster"),
    tables.namespaces.c.namespace.in_(bindparam("names", expanding=True)),
)
_MATCHED = itemgetter(*map(tables.charges.c.keys().index, ("resource", "scopes", "predicate")))
_number = lru_cache(maxsize=16384)(base_units)


class NewRows(msgspec.Struct):
    """The rows of namespaces that have none stored, by table."""

    rows: dict[str, list[tuple[Any, ...]]]


class Saver:
    """Collects rows, and writes them with one statement for each table."""

    def __init__(self, connection: Connection, cluster: Cluster, known_matches: "Matches") -> None:
        self.connection, self.cluster, self.matches = connection, cluster, known_matches
        self._rows: dict[Table, list[tuple[Any, ...]]] = defaultdict(list)
        self._changes: dict[Any, list[dict[str, Any]]] = defaultdict(list)
        self._namespaces: dict[str, tuple[Any, ...]] = {}

    def __len__(self) -> int:
        return len(self._rows[tables.versions]) + len(self._namespaces)

    def take(self, state: FoldState, judge: Judge, changed_by: int) -> None:
        cluster, namespace, rows = self.cluster.id, state.namespace, self._rows
        undecided = judge.disputes.undecided(judge.accounts.values())
        new, state.unstored, state.stored_serial = state.unstored, Unstored(), state.serial
        # In key order, so that each page of the table is visited once.
        versions = [
            (cluster, namespace, key, at, position, counts) for (key, at), (position, counts) in new.versions.items()
        ]
        rows[tables.versions] += sorted(versions, key=itemgetter(2))
        rows[tables.charges] += [
            (cluster, *msgspec.structs.astuple(charge)[:-1], *charge.terms) for charge in new.charges
        ]
        rows[tables.doubts] += [(cluster, *msgspec.structs.astuple(doubt)) for doubt in (*new.doubts, *undecided)]
        for table, values in (
            (tables.anchors, new.anchors),
            (tables.denials, new.denials),
            (tables.marks, judge.marks),
        ):
            rows[table] += [(cluster, namespace, *value) for value in values]
        place = {"key_cluster_id": cluster, "key_namespace": namespace}
        self._changes[_CLOSE_CHARGE] += [
            {**place, "key_serial": c.serial, "until": c.until, "closed_at": c.closed_at, "closed_by": c.closed_by}
            for c in new.closed_charges
        ]
        self._changes[_CLOSE_DOUBT] += [
            {**place, "key_serial": d.serial, "closed_at": d.closed_at, "withdrawn": d.withdrawn}
            for d in new.closed_doubts
        ]
        if judge.left_undecided:
            self._changes[_DROP_UNDECIDED].append(place)
        judge.left_undecided = bool(undecided)
        for (quota, key, _), (finding, until, closed_at) in judge.findings.items():
            row = self._finding(namespace, quota, key, finding, until, closed_at)
            self._changes[_DROP_FINDING].append({**place, "key_id": row[2]})
            rows[tables.findings].append(row)
        judge.marks, judge.findings = [], {}
        disputed = {(doubt.name, doubt.concern.disputed) for doubt in undecided if doubt.until == FOREVER}
        figures = ",".join([_figures(account, judge, disputed) for account in judge.accounts.values()])
        self._namespaces[namespace] = (
            cluster, namespace, max(state.time, judge.time), judge.due, state.serial, changed_by, f"[{figures}]",
            judge.pending_at, judge.marked_at,
        )  # fmt: skip
        # The store now knows of the objects that have gone.
        for key in [key for key, version in state.versions.items() if version is None or version.gone]:
            del state.versions[key]

    def hand_over(self) -> NewRows:
        """Instead of `flush`, where nothing is stored yet, so that there is nothing to change."""
        self._rows[tables.namespaces] = list(self._namespaces.values())
        handed = NewRows({table.name: rows for table, rows in self._rows.items()})
        self._clear()
        return handed

    def store(self, new: NewRows) -> None:
        self._insert({metadata.tables[name]: rows for name, rows in new.rows.items()})

    def note_broadcast(self, namespace: str) -> None:
        self._namespaces[namespace] = (self.cluster.id, namespace, 0, FOREVER, 0, 0, "[]", BEGINNING, BEGINNING)

    def _finding(
        self, namespace: str, quota: str, key: str, finding: DraftFinding, until: int, closed_at: int
    ) -> tuple[Any, ...]:
        identity = "\0".join((self.cluster.name, namespace, quota, key, str(finding.since)))
        spelt = {
            name: {figure: str(Quantity(nanos, _notation(name, figures))) for figure, nanos in figures.items()}
            for name, figures in finding.amounts.items()
        }
        numbers = {
            name: {figure: msgspec.Raw(base_units(nanos)) for figure, nanos in figures.items()}
            for name, figures in finding.amounts.items()
        }
        return (
            self.cluster.id, namespace, sha256(identity.encode()).hexdigest()[:12], quota, finding.kind, finding.cause,
            finding.since, until, closed_at, finding.count, to_text(spelt), to_text(numbers),
            to_text(sorted(finding.evidence)), to_text(finding.subjects), to_text(finding.reasons),
            int(finding.confirmed),
        )  # fmt: skip

    def flush(self) -> None:
        for statement, values in self._changes.items():
            if values:
                self.connection.execute(statement, values)
        for names in in_slices(list(self._namespaces)):
            self.connection.execute(_DROP_NAMESPACES, {"cluster": self.cluster.id, "names": names})
        self._rows[tables.namespaces] = list(self._namespaces.values())
        self._insert(self._rows)
        self._clear()

    def _insert(self, new: dict[Table, list[tuple[Any, ...]]]) -> None:
        for matched in set(map(_MATCHED, new.get(tables.charges, ()))):
            self.matches.note(*matched)
        for table, rows in new.items():
            insert_rows(self.connection, table, rows)
        insert_rows(self.connection, tables.matches, [(self.cluster.id, *row) for row in self.matches.take_new()])

    def _clear(self) -> None:
        self._rows.clear()
        self._changes.clear()
        self._namespaces.clear()


class Matches:
    """Every quota predicate of a cluster against every scope set: both are few."""

    _ALWAYS, _NONE = "", (PODS, "")

    def __init__(self, connection: Connection, cluster: Cluster) -> None:
        table = tables.matches
        query = select(table.c.predicate, table.c.resource, table.c.scopes).where(table.c.cluster_id == cluster.id)
        self._stored = {tuple(row) for row in connection.execute(query)}
        # The two blanks make each predicate and each scope set appear in a row, even while the other list is empty.
        self._predicates = {self._ALWAYS, *(row[0] for row in self._stored)}
        self._sets = {self._NONE, *(row[1:] for row in self._stored)}

    def note(self, resource: str, scopes: str, predicate: str) -> None:
        if predicate:
            self._predicates.add(predicate)
        elif resource in SCOPED_RESOURCES:
            self._sets.add((resource, scopes))

    def take_new(self) -> list[tuple[str, str, str, int]]:
        if len(self._stored) == len(self._predicates) * len(self._sets):
            return []
        new = {(predicate, *scoped) for predicate in self._predicates for scoped in self._sets} - self._stored
        self._stored |= new
        return [(p, resource, scopes, int(_match(p, resource, scopes))) for p, resource, scopes in sorted(new)]


def _match(predicate: str, resource: str, scopes: str) -> bool:
    required = msgspec.json.decode(predicate or "[]", type=tuple[Requirement, ...])
    return not required or (bool(scopes) and matches(required, resource, read_scopes(scopes)))


def _notation(name: str, figures: dict[str, int]) -> Notation:
    sized = any(word in name for word in ("memory", "storage", "hugepages")) and not name.endswith("claims")
    return "binary" if sized and all(nanos % (1024 * UNIT) == 0 for nanos in figures.values()) else "decimal"


def _figures(account: Account, judge: Judge, disputed: set[tuple[str, str]]) -> str:
    """A quota's figures at the horizon, for the `usage` view: [quota, resource, used, hard, reported, complete]."""
    complete = judge.complete(account)
    if disputed:
        slots = zip(account.shape.names, complete, strict=True)
        complete = tuple([whole and (account.quota.name, name) not in disputed for name, whole in slots])
    counts = (account.used, account.status, complete)
    if account.figures is None or account.figures[0] != counts:
        status, quota, forms = account.status, to_text(account.quota.name), account.shape.figure_forms
        reported = list(map(_number, status.used)) if status else ["null"] * len(forms)
        for slot in status.absent if status else ():
            reported[slot] = "null"
        rows = map(str.format, forms, repeat(quota), map(_number, account.used), reported, map(int, counts[2]))
        account.figures = (counts, f"[{','.join(rows)}]")
    return account.figures[1]
