"""Which quota predicates match which scope sets, so that the views need no function of ours."""

from typing import Any

import msgspec

from ledger.journal.schema import select_columns
from ledger.quota.objects import PODS
from ledger.quota.scopes import SCOPED_RESOURCES, Requirement, matches, read_scopes
from ledger.store import tables
from ledger.store.store import Store, own

_COLUMNS = ("predicate", "resource", "scopes", "matched")


class Matches:
    """Every quota predicate of a cluster against every scope set: both are few."""

    _ALWAYS, _NONE = "", (PODS, "")

    def __init__(self, store: Store) -> None:
        self._stored = {(predicate, resource, scopes) for predicate, resource, scopes, _ in read_matches(store)}
        # The two blanks make each predicate and each scope set appear in a row, even while the other list is empty.
        self._predicates = {self._ALWAYS, *(row[0] for row in self._stored)}
        self._sets = {self._NONE, *(row[1:] for row in self._stored)}

    def note(self, resource: str, scopes: str, predicate: str) -> None:
        if predicate:
            self._predicates.add(predicate)
        elif resource in SCOPED_RESOURCES:
            self._sets.add((resource, scopes))

    def save_new(self, store: Store) -> None:
        if len(self._stored) == len(self._predicates) * len(self._sets):
            return
        new = {(predicate, *scoped) for predicate in self._predicates for scoped in self._sets} - self._stored
        self._stored |= new
        store.insert(tables.matches, _COLUMNS, [(*pair, int(_match(*pair))) for pair in sorted(new)])


def _match(predicate: str, resource: str, scopes: str) -> bool:
    required = msgspec.json.decode(predicate or "[]", type=tuple[Requirement, ...])
    return matches(required, resource, read_scopes(scopes))


def read_matches(store: Store) -> set[tuple[Any, ...]]:
    table = tables.matches
    return set(map(tuple, store.run(select_columns(table, _COLUMNS).where(own(table)))))
