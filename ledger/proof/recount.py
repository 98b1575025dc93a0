"""Whether the stored projections still follow from the entries.

The entries are folded again in a temporary SQLite file, so the ledger itself is only read.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import Column, Connection, LargeBinary, MetaData, Table, select

from ledger.errors import excerpt
from ledger.journal import schema
from ledger.journal.clusters import Cluster
from ledger.journal.database import Database, insert_rows
from ledger.journal.rule_choice import rules_for
from ledger.proof.chains import Problem, is_storable
from ledger.proof.marks import MarkInspector
from ledger.quota.rules import BUILT_IN, Rules
from ledger.recording.replay import Progress, rebuild
from ledger.store import tables
from ledger.times import BEGINNING, FOREVER, format_time

_PAGE = 5000
_Figure = tuple[str, str, msgspec.Raw, msgspec.Raw, msgspec.Raw, msgspec.Raw]
_TIMES = frozenset({"at", "since", "until", "opened_at", "closed_at", "expires", "lingers", "recorded", "horizon"})


class _Meaning(NamedTuple):
    """How a table's rows are compared. `label` names a row, by the columns of `key`."""

    table: Table
    key: tuple[str, ...]
    label: str
    # These depend on how the input was cut into chunks, and show in no answer.
    ignored: tuple[str, ...] = ()


_MEANINGS = (
    _Meaning(
        tables.charges, ("namespace", "resource", "name", "since"), "the charge of {1}/{2} in {0} from {3}", ("serial",)
    ),
    _Meaning(tables.findings, ("namespace", "id"), "finding {1} in {0}"),
    _Meaning(tables.denials, ("namespace", "position"), "the denial in {0} at position {1}"),
    _Meaning(tables.versions, ("namespace", "object", "at"), "the state of {1} in {0} at {2}"),
    _Meaning(
        tables.doubts, ("namespace", "resource", "name", "since"), "the doubt on {1}/{2} in {0} from {3}", ("serial",)
    ),
    _Meaning(tables.anchors, ("namespace", "at"), "the full view of {0} at {1}", ("serial",)),
    _Meaning(tables.gaps, ("since", "until"), "the gap from {0} until {1}", ("number",)),
    _Meaning(tables.batches, ("batch",), "batch {0}"),
    _Meaning(tables.voided, ("position",), "the retraction of position {0}"),
)


def recount(
    ledger: Connection, cluster: Cluster, offered: Rules | None = None, progress: Progress | None = None
) -> Iterator[Problem]:
    """The cluster's chain must be sound. Rules of a user's own are run only if `offered`."""
    rules = rules_for(cluster, None if cluster.rules in BUILT_IN else offered)
    with (
        TemporaryDirectory(prefix="ledger-") as folder,
        Database(Path(folder, "recount.db"), create=True) as database,
        database.writing() as scratch,
    ):
        scratch.execute(schema.clusters.insert().values(vars(cluster)))
        for table in (schema.parts, schema.journal):
            _copy(ledger, cluster, table, scratch, table)
        rebuilt, marks = replace(cluster), MarkInspector(ledger, cluster)
        rebuild(scratch, rebuilt, rules, progress, inspector=marks)
        if cluster.horizon != rebuilt.horizon:
            yield from _differences("the cluster", [{"horizon": cluster.horizon}], [{"horizon": rebuilt.horizon}])
        yield from _figures(ledger, scratch, cluster)
        for meaning in _MEANINGS:
            yield from _rows(ledger, scratch, cluster, meaning)
        yield from _matches(ledger, scratch, cluster)
        yield from marks.problems()
        scratch.rollback()


def _copy(ledger: Connection, cluster: Cluster, table: Table, scratch: Connection, copy: Table) -> None:
    query = select(*(table.c[column.name] for column in copy.columns)).where(table.c.cluster_id == cluster.id)
    with ledger.execute(query.execution_options(yield_per=_PAGE)) as result:
        for page in result.partitions():
            try:
                insert_rows(scratch, copy, list(map(tuple, page)))
            except UnicodeEncodeError:
                # Some rows are now there twice, but this table was altered in any case.
                insert_rows(scratch, copy, [tuple(map(_storable, row)) for row in page])


def _storable(value: Any) -> Any:
    return ascii(value) if isinstance(value, str) and not is_storable(value) else value


def _rows(ledger: Connection, scratch: Connection, cluster: Cluster, meaning: _Meaning) -> Iterator[Problem]:
    table, key = meaning.table, meaning.key
    names = [*key, *(c.name for c in table.columns if c.name not in ("cluster_id", *key, *meaning.ignored))]
    # SQLite converts nothing that is put into a BLOB column.
    found = Table(f"found_{table.name}", MetaData(), *(Column(name, LargeBinary) for name in names))
    found.create(scratch)
    _copy(ledger, cluster, table, scratch, found)
    columns = ", ".join(f'"{name}"' for name in names)
    unequal = scratch.exec_driver_sql(
        f"SELECT {columns}, sum(side) FROM (SELECT {columns}, 1 AS side FROM {found.name} UNION ALL "
        f"SELECT {columns}, -1 FROM {table.name}) GROUP BY {columns} HAVING sum(side) <> 0 ORDER BY {columns}"
    )
    for values, group in groupby(unequal, key=lambda row: row[: len(key)]):
        rows = [(dict(zip(names, row, strict=False)), row[-1]) for row in group]
        label = meaning.label.format(*(_shown(name, value, str) for name, value in zip(key, values, strict=True)))
        yield from _differences(label, [row for row, n in rows if n > 0], [row for row, n in rows if n < 0])


def _figures(ledger: Connection, scratch: Connection, cluster: Cluster) -> Iterator[Problem]:
    """What the view `usage` shows."""
    table = tables.namespaces
    query = select(table.c.namespace, table.c.figures).where(table.c.cluster_id == cluster.id)
    stored, rebuilt = (dict(connection.execute(query).all()) for connection in (ledger, scratch))
    for namespace in {**rebuilt, **stored}:
        if stored.get(namespace) == rebuilt.get(namespace):
            continue
        try:
            ours, theirs = _by_figure(stored.get(namespace, "[]")), _by_figure(rebuilt.get(namespace, "[]"))
        except (msgspec.DecodeError, TypeError, ValueError):
            yield Problem(None, f"the figures of {_storable(namespace)} cannot be read")
            continue
        for quota, resource in sorted({*ours, *theirs}):
            label = f"{resource} of quota {quota} in {_storable(namespace)}"
            yield from _differences(label, ours.get((quota, resource), []), theirs.get((quota, resource), []))


def _by_figure(text: str) -> dict[tuple[str, str], list[dict[str, Any]]]:
    figures: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for rows in msgspec.json.decode(text, type=list[list[_Figure]]):
        for quota, resource, *numbers in rows:
            spelt = (bytes(number).decode() for number in numbers)
            figure = dict(zip(("used", "hard", "reported", "complete"), spelt, strict=True))
            figures.setdefault((quota, resource), []).append(figure)
    return figures


def _matches(ledger: Connection, scratch: Connection, cluster: Cluster) -> Iterator[Problem]:
    """The stored table may also hold pairs from charges that late evidence undid, which no posting reads."""
    query = select(*list(tables.matches.columns)[1:]).where(tables.matches.c.cluster_id == cluster.id)
    stored = set(map(tuple, ledger.execute(query)))
    for row in scratch.execute(query).all():
        if tuple(row) not in stored:
            yield Problem(None, f"whether the scopes {row.scopes} match {row.predicate} is not stored as it follows")


def _differences(label: str, stored: list[dict[str, Any]], rebuilt: list[dict[str, Any]]) -> Iterator[Problem]:
    if len(stored) != len(rebuilt):
        what = "does not follow from the entries" if len(stored) > len(rebuilt) else "is missing"
        yield Problem(None, f"{label} {what}")
        return
    for ours, theirs in zip(stored, rebuilt, strict=True):
        if name := next((name for name in ours if ours[name] != theirs[name]), None):
            one, other = _shown(name, ours[name], excerpt), _shown(name, theirs[name], excerpt)
            yield Problem(None, f"{label} has {name} {one}, but the entries give {other}")


def _shown(name: str, value: Any, spell: Any) -> str:
    if name in _TIMES and type(value) is int:
        return {FOREVER: "never", BEGINNING: "the beginning"}.get(value) or format_time(value)
    return "the cluster" if (name, value) == ("namespace", "") else str(spell(value))
