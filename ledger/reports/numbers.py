"""Exact figures as they are written in rows, and rounded ones for people."""

from decimal import Decimal
from fractions import Fraction
from itertools import count
from typing import NamedTuple

from ledger.quota.costs import is_count
from ledger.quota.quantity import LONGEST, UNIT, Notation, Quantity
from ledger.reports.rows import Hours
from ledger.times import HOUR, SECOND, format_duration, format_time

_GIB = 2**30


class Unit(NamedTuple):
    """What a resource's hours and prices are counted in. `size` is in base units."""

    name: str
    size: int


def unit_of(name: str) -> Unit:
    kind = name.removeprefix("requests.").removeprefix("limits.")
    if kind == "cpu":
        return Unit("core", 1)
    in_bytes = kind in ("memory", "storage", "ephemeral-storage") or kind.startswith("hugepages-")
    return Unit("GiB", _GIB) if in_bytes or (name.endswith("/requests.storage") and not is_count(name)) else Unit("", 1)


def decimal(value: Fraction, places: int) -> Decimal:
    """Built from its digits, because Decimal's arithmetic keeps only 28 of them."""
    whole, part = divmod(round(value * 10**places), 10**places)
    return Decimal(f"{whole}.{part:0{places}}".rstrip("0").rstrip("."))


def seconds(length: int) -> Decimal:
    return decimal(Fraction(length, SECOND), 6)


def share(part: int, whole: int) -> Decimal:
    """Rounded down, so that only the whole is 1."""
    return decimal(Fraction(part * 10**9 // whole, 10**9), 9)


def percent(part: Decimal) -> str:
    """Rounded down, so that only the whole is 100%."""
    return "under 0.01%" if 0 < part * 10_000 < 1 else f"{decimal(Fraction(int(part * 10_000), 100), 2):f}%"


def hours(name: str, area: int) -> Fraction:
    """An area is nano-units times microseconds."""
    return Fraction(area, UNIT * HOUR * unit_of(name).size)


def hours_of(name: str, held: int, unused: int | None) -> Hours:
    return Hours(
        unit=f"{unit_of(name).name or 'item'}-hours",
        held_hours=decimal(hours(name, held), 9),
        unused_hours=None if unused is None else decimal(hours(name, unused), 9),
        held_exact=decimal(Fraction(held, UNIT * SECOND), 15),
        unused_exact=None if unused is None else decimal(Fraction(unused, UNIT * SECOND), 15),
    )


def lasting(length: Decimal) -> str:
    """A column of seconds, for people. No time that is more than none reads as none."""
    micros = int(Fraction(length) * SECOND)
    return f"{micros}us" if 0 < micros < 1000 else format_duration(micros)


def moment(at: int | None) -> str | None:
    """To the second. A position leads to the exact time."""
    return None if at is None else format_time(at)[:19].replace("T", " ")


def roughly(value: Decimal | Fraction) -> str:
    """At least three digits that matter."""
    places = next((n for n in range(2, 12) if Fraction(value) * 10**n >= 100), 12)
    return f"{decimal(Fraction(value), places):,f}"


def money(value: Decimal) -> str:
    """Two decimals, or as many as it takes to show a small cost."""
    return roughly(value) if 0 < value < 1 else f"{decimal(Fraction(value), 2):,.2f}"


def round_up(name: str, nanos: int) -> Quantity:
    """To a number that a person would write, such as 300m, 14, 45, 640Mi or 12Gi. It is never zero."""
    unit = UNIT
    notation: Notation = "binary" if unit_of(name).size > 1 else "decimal"
    if unit_of(name).name == "core" and nanos <= 2 * UNIT:
        return Quantity(max(nanos, 1)).rounded_up(UNIT // 10)
    if notation == "binary":
        if nanos <= 2 * _GIB * UNIT and not name.endswith("requests.storage"):
            return Quantity(max(nanos, 1), notation).rounded_up(_GIB * UNIT // 8)
        unit *= _GIB * 1024 if nanos > 2048 * _GIB * UNIT else _GIB
    steps = (unit * digit * 10**power for power in count() for digit in (1, 5))
    return Quantity(max(nanos, 1), notation).rounded_up(next(step for step in steps if nanos <= 20 * step))


def about(name: str, quantity: Quantity | None) -> str | None:
    """Kubernetes admits a request for 1e100 cores, which is too long to spell out."""
    if quantity is None:
        return None
    return str(quantity) if len(str(quantity)) > LONGEST else rounded(name, quantity.nanos)


def rounded(name: str, nanos: int) -> str:
    """An amount as a plain number, with a binary suffix where it is bytes."""
    amount = Fraction(nanos, UNIT)
    suffixes = ["", "Ki", "Mi", "Gi", "Ti", "Pi", "Ei"] if unit_of(name).size > 1 else [""]
    power = max(n for n in range(len(suffixes)) if n == 0 or amount >= 1024**n)
    return roughly(amount / 1024**power) + suffixes[power]
