"""What was concluded of the quotas that span namespaces. A quota goes by its key, and its total by the namespace ""."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from sqlalchemy import BigInteger, bindparam, exists, func, literal, select

from ledger.fold.memberships import Membership
from ledger.journal.database import in_slices
from ledger.journal.schema import select_columns
from ledger.judge.shared.marks import TOTAL, decode_shared_mark
from ledger.store import tables
from ledger.store.records import FINDING_COLUMNS, StoredFinding
from ledger.store.store import Store, own
from ledger.times import FOREVER, MINUTE

# Few entries come later than this, so of the older marks one in each such period will do.
_MARKS_APART = 10 * MINUTE
_MEMBERSHIP_COLUMNS = ("namespace", "quota", "name", *Membership._fields)

Place = tuple[str, str]
"""A quota and a namespace."""


class StoredShare(NamedTuple):
    """At the horizon. `figures` is the text that `figures_from` reads, and `state` is for the next judging."""

    figures: str
    state: str


@dataclass
class SharedRows:
    """All that judging from `since` on has changed. A share of None, or an empty list of memberships, is removed."""

    since: int
    marks: dict[int, str] = field(default_factory=dict)
    findings: dict[str, StoredFinding] = field(default_factory=dict)
    shares: dict[Place, StoredShare | None] = field(default_factory=dict)
    memberships: dict[Place, list[Membership]] = field(default_factory=dict)

    def save(self, store: Store) -> None:
        marks, findings = tables.shared_marks, tables.findings
        store.run(marks.delete().where(own(marks), marks.c.at >= min([self.since + 1, *self.marks])))
        store.insert(marks, ("at", "state"), self.marks.items())
        _thin_marks(store, self.since, max(self.marks, default=self.since))
        of_shared = (own(findings), findings.c.shared != "")
        store.run(findings.delete().where(*of_shared, findings.c.closed_at > self.since))
        for some in in_slices(list(self.findings)):
            store.run(findings.delete().where(*of_shared, findings.c.id.in_(some)))
        store.insert(findings, FINDING_COLUMNS, self.findings.values())
        for table, places in ((tables.shares, self.shares), (tables.memberships, self.memberships)):
            there = (own(table), table.c.quota == bindparam("key"), table.c.namespace == bindparam("here"))
            if values := [{"filed_under": store.filed_under, "key": key, "here": name} for key, name in places]:
                store.connection.execute(table.delete().where(*there), values)
        shares = [(*place, *share) for place, share in self.shares.items() if share]
        store.insert(tables.shares, ("quota", "namespace", *StoredShare._fields), shares)
        periods = (
            (name, key, key.partition("/")[2], *one) for (key, name), own in self.memberships.items() for one in own
        )
        store.insert(tables.memberships, _MEMBERSHIP_COLUMNS, periods)


def were_judged(store: Store) -> bool:
    """Whether the cluster has, or has had, a shared quota."""
    return bool(store.run(select(exists().where(own(tables.shared_marks)))).scalar())


def were_left_open(store: Store) -> bool:
    """Whether the last mark holds anything that time alone could change."""
    return bool((last := mark_before(store, FOREVER)) and decode_shared_mark(last[1]).quotas)


def mark_before(store: Store, at: int) -> tuple[int, str] | None:
    c = tables.shared_marks.c
    query = select(c.at, c.state).where(own(tables.shared_marks), c.at < at).order_by(c.at.desc()).limit(1)
    return next((tuple(row) for row in store.run(query)), None)


def read_shared_marks(store: Store) -> dict[int, str]:
    c = tables.shared_marks.c
    return {
        at: state for at, state in store.run(select(c.at, c.state).where(own(tables.shared_marks))) if type(at) is int
    }


def read_shares(store: Store, quota: str) -> dict[str, StoredShare]:
    """By namespace."""
    return {name: StoredShare(*rest) for _, name, *rest in _shares(store, tables.shares.c.quota == quota)}


def read_totals(store: Store) -> dict[str, StoredShare]:
    """By quota."""
    return {key: StoredShare(*rest) for key, _, *rest in _shares(store, tables.shares.c.namespace == TOTAL)}


def quotas_over(store: Store, namespaces: Collection[str]) -> set[str]:
    """Those that have any of these as a member at the horizon."""
    table = tables.shares
    query = select(table.c.quota).where(own(table)).distinct()
    return {
        key
        for some in in_slices([*namespaces])
        for key in store.run(query.where(table.c.namespace.in_(some))).scalars()
    }


def read_memberships(
    store: Store, namespaces: Collection[str], quotas: Collection[str]
) -> dict[Place, list[Membership]]:
    """Those of these namespaces, and those of these quotas."""
    table, found = tables.memberships, defaultdict(set)
    query = select_columns(table, ("quota", "namespace", *Membership._fields)).where(own(table))
    for column, values in ((table.c.namespace, namespaces), (table.c.quota, quotas)):
        for some in in_slices([*values]):
            for key, name, *rest in store.run(query.where(column.in_(some))):
                found[key, name].add(Membership._make(rest))
    return {place: sorted(periods) for place, periods in found.items()}


def _shares(store: Store, wanted: Any) -> Iterator[Any]:
    table = tables.shares
    yield from store.run(select_columns(table, ("quota", "namespace", *StoredShare._fields)).where(own(table), wanted))


def _thin_marks(store: Store, since: int, until: int) -> None:
    marks = tables.shared_marks
    old = (own(marks), marks.c.at.between(since - since % _MARKS_APART - 2 * _MARKS_APART, until - _MARKS_APART))
    firsts = select(func.min(marks.c.at)).where(*old).group_by(marks.c.at // literal(_MARKS_APART, BigInteger))
    store.run(marks.delete().where(*old, marks.c.at.not_in(firsts.correlate(None))))
