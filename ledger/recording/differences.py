"""How the charges after a replay differ from those before, quota by quota."""

import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import attrgetter, itemgetter
from typing import Any

import msgspec

from ledger.fold.charges import Charge, HoldingKey
from ledger.journal.clusters import Cluster
from ledger.quota.objects import QUOTAS
from ledger.quota.quantity import Quantity
from ledger.store.charges import read_charge_periods
from ledger.store.namespace import NamespaceStore
from ledger.store.records import ChargePeriod
from ledger.store.saving import NewRows
from ledger.store.store import Store
from ledger.times import Moment


@dataclass(frozen=True)
class UsageChange:
    """One unbroken period in which `used` differs; `until` is None if it still does at the horizon.

    `change` is the new count less the old one, where that was largest.
    """

    namespace: str
    quota: str
    resource: str
    since: Moment
    until: Moment | None
    change: Quantity


class Comparison:
    """The old charges are put aside in a temporary file, since the live ones go on changing."""

    def __init__(self) -> None:
        self._changes: list[UsageChange] = []
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        # By a group's first namespace, the offset and the size of its charges.
        self._places: dict[str, tuple[int, int]] = {}

    @property
    def changes(self) -> list[UsageChange]:
        return sorted(self._changes, key=attrgetter("namespace"))

    def close(self) -> None:
        self._file.close()

    def remember(self, live: Store, groups: Iterable[list[str]]) -> None:
        for group in groups:
            charges = msgspec.msgpack.encode(read_charge_periods(live, group))
            self._places[group[0]] = (self._file.tell(), self._file.write(charges))

    def compare(self, store: Store, group: list[str], rows: NewRows | None) -> None:
        """A group of namespaces, whose new rows are given or else in the store."""
        offset, size = self._places[group[0]]
        self._file.seek(offset)
        before = Counter(msgspec.msgpack.decode(self._file.read(size), type=list[tuple[Any, ...]]))
        after = Counter(rows.charge_periods() if rows else read_charge_periods(store, group))
        if not dict.__eq__(before, after):
            stored = (quota for name in group for quota in NamespaceStore(store, name).charges(resources=[QUOTAS]))
            self._changes += _usage_changes(before, after, rows.quotas() if rows else list(stored), store.cluster)


def _usage_changes(
    before: Counter[Any], after: Counter[Any], quotas: list[Charge], cluster: Cluster
) -> list[UsageChange]:
    after.subtract(before)
    differing: dict[str, dict[ChargePeriod, int]] = defaultdict(dict)
    for values, count in after.items():
        if count:
            period = ChargePeriod._make(values)
            differing[period.namespace][period] = count
    changes = []
    for namespace, periods in sorted(differing.items()):
        steps: dict[tuple[str, str], list[tuple[int, int]]] = defaultdict(list)
        limits: dict[tuple[str, str], Quantity] = {}
        for quota in sorted((one for one in quotas if one.namespace == namespace), key=attrgetter("serial")):
            limits |= {(quota.name, name): hard for name, hard in quota.quota.hard.items()}
            for name, since, until, nanos in _shares(quota, periods):
                ends = (max(since, cluster.pruned_before), max(until, cluster.pruned_before))
                steps[quota.name, name] += zip(ends, (nanos, -nanos), strict=True)
        changes += [
            UsageChange(namespace, *key, since, until, Quantity(largest, limits[key].notation))
            for key in sorted(steps)
            for since, until, largest in _periods(steps[key], cluster.present)
        ]
    return changes


def _shares(quota: Charge, periods: Mapping[ChargePeriod, int]) -> Iterator[tuple[str, int, int, int]]:
    """What the charges count for under each name, and from when until when, while this version of a quota stood."""
    for (_, resource, scopes, cost, since, until, expires), count in periods.items():
        for start, end, expired in ((since, min(until, expires), False), (max(since, expires), until, True)):
            start, end = max(start, quota.since), min(end, quota.until)
            if start < end:
                for name, amount in quota.quota.share(HoldingKey(resource, scopes, cost, expired).read()).items():
                    yield name, start, end, amount.nanos * count


def _periods(steps: list[tuple[int, int]], horizon: int) -> Iterator[tuple[int, int | None, int]]:
    difference = since = largest = 0
    for at, together in groupby(sorted(step for step in steps if step[0] <= horizon), key=itemgetter(0)):
        difference += sum(amount for _, amount in together)
        if difference:
            since, largest = since if largest else at, max(largest, difference, key=abs)
        elif largest:
            yield since, at, largest
            largest = 0
    if largest:
        yield since, None, largest
