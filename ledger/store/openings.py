"""The opening balance of a pruned cluster: the rows that stood when its books begin.

It is kept in `balance` entries, so these records, and all that they hold, must stay readable in every later release.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, Self

import msgspec
from sqlalchemy import Table, select

from ledger.coverage.doubts import Anchor, Doubt
from ledger.coverage.vouching import Summary
from ledger.fold.charges import Charge
from ledger.fold.state import Denial
from ledger.journal.batches import in_ranges
from ledger.journal.database import in_slices
from ledger.journal.observations import BALANCE, EVERY_NAMESPACE, Entry
from ledger.journal.prunings import Pruning, read_pruning
from ledger.journal.schema import journal
from ledger.quota.scopes import Predicate
from ledger.store import tables
from ledger.store.batches import BatchRecord
from ledger.store.records import CHARGE_COLUMNS, DOUBT_COLUMNS, Bookmark, charge_values
from ledger.store.store import Store, own
from ledger.times import FOREVER

_LISTS = ("charges", "doubts", "versions", "denials", "entries")
_ROWS_AN_ENTRY = 500
# The `subresource` of the entry that holds the cluster's own part. Every other has a namespace as its `name`.
_OF_THE_CLUSTER = "cluster"


class StoredVersion(NamedTuple):
    object: str
    at: int
    position: int
    state: str


class Balance(msgspec.Struct, omit_defaults=True):
    """One namespace at a mark. `entries` are those that the other rows name."""

    at: int
    serial: int = 0
    mark: str = "{}"
    anchors: list[Anchor] = []
    charges: list[Charge] = []
    doubts: list[Doubt] = []
    versions: list[StoredVersion] = []
    denials: list[Denial] = []
    entries: list[Entry] = []

    def as_texts(self) -> Iterator[str]:
        """In pieces, since a namespace may hold any number of objects."""
        for start in range(0, max(1, *(len(getattr(self, name)) for name in _LISTS)), _ROWS_AN_ENTRY):
            lists = {name: getattr(self, name)[start : start + _ROWS_AN_ENTRY] for name in _LISTS}
            yield msgspec.json.encode(msgspec.structs.replace(Balance(self.at) if start else self, **lists)).decode()

    @classmethod
    def from_texts(cls, texts: Sequence[str]) -> Self:
        whole, *pieces = (msgspec.json.decode(text, type=cls) for text in texts)
        for name in _LISTS:
            getattr(whole, name).extend(row for piece in pieces for row in getattr(piece, name))
        return whole


class Excess(msgspec.Struct):
    """By how many nano-units a figure was over its limit, by cause."""

    namespace: str
    quota: str
    resource: str
    parts: dict[str, int]


class Loosening(msgspec.Struct):
    """A quota's limit, `hard` on what is in its `scopes`, that was raised or taken away from `since` until `until`.

    Unless it is `dated`, the entry at `position` only showed it later. `restored_by` is the position of the entry that
    took it back, and 0 where it lasts or ended with the namespace. A raise may be only partly taken back, `lowered_to`
    a limit between the two.
    """

    namespace: str
    quota: str
    resource: str
    hard: str
    scopes: Predicate
    how: str = ""
    raised_to: str = ""
    since: int = 0
    until: int = FOREVER
    position: int = 0
    dated: bool = True
    restored_by: int = 0
    actor: str | None = None
    person: str | None = None
    lowered_to: str = ""


class ClusterBalance(msgspec.Struct):
    """The batches as of a `position`: the `dropped` ones in sum, and the others one by one.

    Those that are `reaching` hold evidence from before the books begin. `refusals` counts the pruned ones by
    namespace, quota and reason. `shared` is the mark of the quotas that span namespaces, with its moment.
    """

    position: int = 0
    last_batch: int = 0
    dropped: Summary = msgspec.field(default_factory=Summary)
    batches: list[BatchRecord] = []
    reaching: list[int] = []
    excesses: list[Excess] = []
    refusals: list[tuple[tuple[str, ...], int]] = []
    loosenings: list[Loosening] = []
    shared: tuple[int, str] | None = None


# The details of the entries for each namespace, and under None those for the cluster.
Texts = Mapping[str | None, Sequence[str]]


def balance_entries(before: int, texts: Texts) -> Iterator[Entry]:
    for name, details in texts.items():
        for detail in details:
            yield Entry(BALANCE, before, name=name or "", subresource=_OF_THE_CLUSTER * (name is None), detail=detail)


class Opening:
    """It is read from the entries that `pruning` names, unless it is given as `texts` that have yet to be appended."""

    def __init__(self, pruning: Pruning, texts: Texts | None = None) -> None:
        self.pruning, self._texts = pruning, texts
        self._positions: dict[str | None, list[int]] = defaultdict(list)

    @classmethod
    def of(cls, store: Store) -> Self | None:
        pruning = read_pruning(store.journal, store.cluster)
        return cls(pruning) if pruning else None

    def namespaces(self, store: Store) -> list[str]:
        return [name for name in self._texts or self._index(store) if name is not None and name != EVERY_NAMESPACE]

    def of_cluster(self, store: Store) -> ClusterBalance:
        (text,) = self._read(store, None)
        return msgspec.json.decode(text, type=ClusterBalance)

    def of_namespace(self, store: Store, namespace: str) -> Balance:
        """One that held nothing has only what every namespace was told."""
        return Balance.from_texts(self._read(store, namespace) or self._read(store, EVERY_NAMESPACE))

    def _read(self, store: Store, name: str | None) -> Sequence[str]:
        if self._texts is not None:
            return self._texts.get(name, ())
        return [entry.detail for entry in store.entries_at(self._index(store).get(name, ())).values()]

    def _index(self, store: Store) -> dict[str | None, list[int]]:
        query = select(journal.c.position, journal.c.name, journal.c.subresource).where(own(journal))
        for some in () if self._positions else in_slices(in_ranges(self.pruning.balances)):
            for position, name, part in store.run_on_journal(query.where(journal.c.position.in_(some))):
                self._positions[None if part == _OF_THE_CLUSTER else name].append(position)
        return self._positions


def store_balance(store: Store, namespace: str, balance: Balance) -> Bookmark:
    """As the first rows of a namespace. The bookmark lies past the mark, so that its open findings are published."""

    def insert(table: Table, names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
        store.insert(table, ("namespace", *names), ((namespace, *row) for row in rows))

    anchors = [(anchor.at, number, " ".join(anchor.resources)) for number, anchor in enumerate(balance.anchors)]
    dropped = (entry for entry in balance.entries if entry.position <= store.cluster.pruned_position)
    insert(tables.marks, ("at", "state"), [(balance.at, balance.mark)])
    insert(tables.anchors, ("at", "serial", "resources"), anchors)
    insert(tables.versions, StoredVersion._fields, balance.versions)
    insert(tables.denials, Denial._fields, balance.denials)
    insert(
        tables.carried, ("position", "entry"), ((one.position, msgspec.json.encode(one).decode()) for one in dropped)
    )
    store.insert(tables.charges, CHARGE_COLUMNS, map(charge_values, balance.charges))
    store.insert(tables.doubts, DOUBT_COLUMNS, map(msgspec.structs.astuple, balance.doubts))
    return Bookmark(balance.at + 1, balance.serial)
