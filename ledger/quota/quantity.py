"""Exact quantities, read and spelt as Kubernetes does."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache, reduce
from typing import Literal

from ledger.errors import LedgerError, excerpt

Notation = Literal["decimal", "binary", "exponent"]

UNIT = 10**9
MILLI = 10**6
LONGEST = 100
LARGEST_EXPONENT = 100

_DECIMAL = {"n": -9, "u": -6, "m": -3, "": 0, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_SUFFIX = {power: suffix for suffix, power in _DECIMAL.items()}
_BINARY = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"]
_LARGEST_BINARY = (2**63 - 1) * UNIT
_GRAMMAR = re.compile(r"([+-]?)(?=\.?[0-9])([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE]i)|[eE]([+-]?[0-9]+)|([numkMGTPE]?))")


@dataclass(frozen=True, slots=True, eq=False)
class Quantity:
    """A whole number of nano-units. The notation affects only its spelling, never equality or order."""

    nanos: int = 0
    notation: Notation = "decimal"

    def __add__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.nanos + other.nanos, self.notation if self.nanos else other.notation)

    def __sub__(self, other: "Quantity") -> "Quantity":
        return Quantity(self.nanos - other.nanos, self.notation if self.nanos else other.notation)

    def __mul__(self, times: int) -> "Quantity":
        return Quantity(self.nanos * times, self.notation)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Quantity) and self.nanos == other.nanos

    def __hash__(self) -> int:
        return hash(self.nanos)

    def __lt__(self, other: "Quantity") -> bool:
        return self.nanos < other.nanos

    def __le__(self, other: "Quantity") -> bool:
        return self.nanos <= other.nanos

    def __bool__(self) -> bool:
        return self.nanos != 0

    def __str__(self) -> str:
        return _spell(self.nanos, self.notation)

    def spelt_like(self, other: "Quantity") -> "Quantity":
        """In the other's notation, unless its own is shorter."""
        return min(Quantity(self.nanos, other.notation), self, key=lambda one: len(str(one)))

    def rounded_up(self, step: int) -> "Quantity":
        """Rounded away from zero to a multiple of `step` nano-units."""
        size = -(-abs(self.nanos) // step) * step
        return Quantity(size if self.nanos > 0 else -size, self.notation)

    def to_decimal(self) -> Decimal:
        """The amount in base units: cores, bytes or a count."""
        return Decimal(base_units(self.nanos))


Amounts = dict[str, Quantity]

ZERO = Quantity()
ONE = Quantity(UNIT)


def base_units(nanos: int) -> str:
    """A plain decimal number with no suffix."""
    whole, part = divmod(abs(nanos), UNIT)
    return ("-" if nanos < 0 else "") + (f"{whole}.{part:09}".rstrip("0") if part else str(whole))


def parse_quantity(value: str | int | float) -> Quantity:
    """YAML writes `cpu: 0.5` as a number, so numbers are read by their spelling."""
    return _parse(str(value))


@lru_cache(maxsize=16384)
def _parse(text: str) -> Quantity:
    match = _GRAMMAR.fullmatch(text.strip()) if len(text) <= LONGEST else None
    if match is None:
        raise LedgerError(f"{excerpt(text)} is not a quantity such as 500m, 2, 128Mi or 1G")
    sign, whole, part, binary, exponent, suffix = match.groups(default="")
    power = int(exponent) if exponent else _DECIMAL[suffix]
    if abs(power) > LARGEST_EXPONENT:
        raise LedgerError(f"the quantity {excerpt(text)} has an exponent beyond {LARGEST_EXPONENT}")
    digits = int(whole + part) << (10 * _BINARY.index(binary))
    power += 9 - len(part)
    nanos = digits * 10**power if power >= 0 else -(-digits // 10**-power)
    notation: Notation = "exponent" if exponent else "decimal"
    if binary:
        nanos = min(nanos, _LARGEST_BINARY)
        notation = "decimal" if 0 < nanos < UNIT else "binary"
    return Quantity(-nanos if sign == "-" else nanos, notation)


def _spell(nanos: int, notation: Notation) -> str:
    if nanos == 0:
        return "0"
    if notation == "binary" and nanos % UNIT == 0 and abs(nanos) >= 1024 * UNIT:
        number, step = nanos // UNIT, 0
        while number % 1024 == 0 and step < len(_BINARY) - 1:
            number, step = number // 1024, step + 1
        return f"{number}{_BINARY[step]}"
    number, power = nanos, -9
    while number % 1000 == 0 and (notation == "exponent" or power < 18):
        number, power = number // 1000, power + 3
    return f"{number}e{power}" if notation == "exponent" and power else f"{number}{_SUFFIX[power]}"


def parse_amounts(resource_list: Mapping[str, str | int | float] | None) -> Amounts:
    """A Kubernetes ResourceList, rounded up to milli-units as API defaulting does."""
    amounts = {name: _parse(str(value or 0)) for name, value in (resource_list or {}).items()}
    return {name: amount.rounded_up(MILLI) if amount.nanos % MILLI else amount for name, amount in amounts.items()}


def add(first: Amounts, second: Amounts) -> Amounts:
    total = dict(first)
    for name, amount in second.items():
        total[name] = total[name] + amount if name in total else amount
    return total


def total(parts: Iterable[Amounts]) -> Amounts:
    return reduce(add, parts, {})


def largest(first: Amounts, second: Amounts) -> Amounts:
    """The larger amount for each name. A tie keeps the first one's notation."""
    result = dict(first)
    for name, amount in second.items():
        if name not in result or result[name].nanos < amount.nanos:
            result[name] = amount
    return result
