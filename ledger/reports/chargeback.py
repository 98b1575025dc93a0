"""Resource-hours that were held, and that a quota set aside but nobody used."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from operator import itemgetter

from ledger.books.history import NamespaceHistory
from ledger.books.levels import held_until
from ledger.coverage.over_time import everywhere
from ledger.errors import LedgerError, excerpt
from ledger.fold.charges import Charge
from ledger.journal.observations import read_part
from ledger.quota.costs import counted_resource, full_name, is_extended, is_tracked
from ledger.quota.objects import NAMESPACES, PODS
from ledger.reports.numbers import decimal, hours, hours_of
from ledger.reports.rows import ChargebackRow
from ledger.times import BEGINNING

BY_NAMESPACE, BY_OWNER = "namespace", "owner"

_USUAL = ("pods", "requests.cpu", "requests.memory", "requests.storage", "services.loadbalancers")
_LABEL = re.compile(r"(?:label[:=])?((?:[a-z0-9.-]{1,253}/)?[A-Za-z0-9][A-Za-z0-9._-]{0,62})")
_PRICE = re.compile(r"\s*([A-Za-z0-9][A-Za-z0-9._/-]{0,319})\s*=\s*([0-9]{1,12}(?:\.[0-9]{1,12})?|\.[0-9]{1,12})\s*")


def parse_grouping(text: str) -> str:
    """`namespace`, `owner` or `label:KEY`. Any other word is taken for a label's key."""
    if text in (BY_NAMESPACE, BY_OWNER):
        return text
    if match := _LABEL.fullmatch(text):
        return f"label:{match[1]}"
    raise LedgerError(f"cannot group by {excerpt(text)}: give namespace, owner or label:KEY")


def parse_prices(texts: Iterable[str]) -> dict[str, Decimal]:
    prices: dict[str, Decimal] = {}
    for text in texts:
        if not (match := _PRICE.fullmatch(text)):
            raise LedgerError(f"{excerpt(text)} is not a price such as cpu=0.04 or requests.memory=0.005")
        if not is_tracked(name := _priced_as(match[1])):
            raise LedgerError(f"nothing counts toward {excerpt(match[1])}: name a resource as a quota would")
        if prices.setdefault(name, Decimal(match[2])) != Decimal(match[2]):
            raise LedgerError(f"{name} has two prices")
    return dict(sorted(prices.items()))


@dataclass
class _Tally:
    held: int = 0
    unused: int | None = None


class Chargeback:
    """One cluster's, gathered a namespace at a time."""

    def __init__(self, cluster: str, grouping: str, prices: Mapping[str, Decimal]) -> None:
        self._cluster, self._grouping, self._prices = cluster, grouping, prices
        self._label = grouping.partition(":")[2]
        self._bills: dict[tuple[str, str, str], _Tally] = defaultdict(_Tally)
        self._doubted: set[tuple[str, str]] = set()

    def add(self, history: NamespaceHistory) -> None:
        since, until, measured_until = history.period
        place, limits = "" if self._label else history.namespace, _limits(history)
        defaults = self._default_groups(history)
        for name in filter(self._is_billed, history.holders.keys() | limits.keys()):
            for charge, amount in history.holders.get(name, ()):
                start, end = max(charge.since, since), min(held_until(charge, name), measured_until)
                for group, length in _shares(self._own_groups(history, charge) or defaults, start, end):
                    self._bills[place, group, name].held += amount * length
            for start, end, hard in _tightest(limits.get(name, [])):
                for one in history.slices(name, (), hard, everywhere(None), start, end):
                    for group, length in _shares(defaults, one.since, one.until):
                        bill = self._bills[place, group, name]
                        bill.unused = (bill.unused or 0) + max(hard - one.level.used, 0) * length
        # What a namespace seems not to hold may be missing from a label's total too.
        for name in filter(self._is_billed, {*history.holders, *limits, *_USUAL, *self._prices}):
            if any(piece.doubt for piece in history.of_count(name)(since, until)):
                self._doubted.add((place, name))

    def rows(self) -> Iterator[ChargebackRow]:
        for (place, group, name), bill in sorted(self._bills.items()):
            price = self._prices.get(name)
            yield ChargebackRow(
                cluster=self._cluster,
                namespace=place or None,
                group=group or None,
                resource=name,
                **vars(hours_of(name, bill.held, bill.unused)),
                price=price,
                held_cost=_cost(name, bill.held, price),
                unused_cost=_cost(name, bill.unused, price),
                complete=(place, name) not in self._doubted,
            )

    @property
    def is_complete(self) -> bool:
        """Whether all that has a price is known, even where none seems to have been held."""
        return not any(name in self._prices for _, name in self._doubted)

    def _is_billed(self, name: str) -> bool:
        asked_for = name.startswith("requests.") or name.endswith(("/requests.storage", ".k8s.io/devices"))
        repeats_devices = name.startswith("requests.deviceclass.resource.kubernetes.io/")
        return (asked_for and not repeats_devices) or name in _USUAL or name in self._prices

    def _own_groups(self, history: NamespaceHistory, charge: Charge) -> list[tuple[int, str]]:
        """From each moment on, the group of a charge that has one of its own."""
        if self._grouping == BY_OWNER and charge.terms.owner:
            return history.ownership.workloads_of(charge.terms.owner)
        return [(BEGINNING, label)] if self._label and (label := self._label_of(charge)) else []

    def _label_of(self, charge: Charge) -> str:
        return read_part(charge.terms.labels).get(self._label) or ""

    def _default_groups(self, history: NamespaceHistory) -> list[tuple[int, str]]:
        """From each moment on, the group of what has none of its own: by a label, that of the namespace."""
        groups = [(BEGINNING, history.namespace if self._grouping == BY_NAMESPACE else "")]
        for charge in history.charges if self._label else ():
            if charge.resource == NAMESPACES:
                groups += [(charge.since, self._label_of(charge)), (charge.until, "")]
        return groups


def _priced_as(name: str) -> str:
    """A price may name a resource as a pod does."""
    is_a_device = is_extended(name) and counted_resource(name) == PODS and not name.startswith(("limits.", "count/"))
    return f"requests.{name}" if is_a_device or name == "storage" else full_name(name)


def _cost(name: str, area: int | None, price: Decimal | None) -> Decimal | None:
    return None if area is None or price is None else decimal(hours(name, area) * Fraction(price), 9)


def _limits(history: NamespaceHistory) -> dict[str, list[tuple[Charge, int]]]:
    """A scoped quota limits only a part of the namespace, so it sets nothing aside for the whole."""
    limits = defaultdict(list)
    for quota in (version for versions in history.quotas.values() for version in versions):
        if not quota.quota.scopes:
            for name, hard in quota.quota.hard.items():
                if is_tracked(name):
                    limits[full_name(name)].append((quota, hard.nanos))
    return limits


def _tightest(limits: list[tuple[Charge, int]]) -> Iterator[tuple[int, int, int]]:
    """The lowest limit of each stretch that has one. Room under two quotas is still one room."""
    waiting = sorted(limits, key=lambda limit: -limit[0].since)
    standing: list[tuple[Charge, int]] = []
    for since, until in pairwise(sorted({at for quota, _ in limits for at in (quota.since, quota.until)})):
        while waiting and waiting[-1][0].since == since:
            standing.append(waiting.pop())
        if standing := [limit for limit in standing if limit[0].until > since]:
            yield since, until, min(hard for _, hard in standing)


def _shares(groups: list[tuple[int, str]], since: int, until: int) -> Iterator[tuple[str, int]]:
    """How long each group stood in a period."""
    index = bisect_right(groups, since, key=itemgetter(0))
    while since < until:
        end = min(groups[index][0], until) if index < len(groups) else until
        if end > since:
            yield groups[index - 1][1], end - since
        since, index = end, index + 1
