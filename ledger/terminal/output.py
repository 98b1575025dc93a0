"""Results on standard output and notes on standard error, with users' text kept as text."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import click

from ledger.coverage.completeness import PAST_THE_HORIZON
from ledger.results import Result, Stream, as_cell
from ledger.times import DAY, HOUR, MINUTE, SECOND, now, to_datetime
from ledger.wording import counted, printable

_R = TypeVar("_R", bound=Result)
_UNITS = {"day": DAY, "hour": HOUR, "minute": MINUTE, "second": SECOND}


def say(line: str = "") -> None:
    click.echo(printable(line))


def note(line: str) -> None:
    click.echo(printable(line), err=True)


def show(result: _R, output: str, as_table: Callable[[_R], None]) -> None:
    """In the format that -o names, and then its warnings and notes."""
    if output == "table":
        as_table(result)
    else:
        result.write(sys.stdout, "json" if output == "json" else "csv")
    show_warnings(result)


def show_warnings(result: Result) -> None:
    for line in [*result.notes, *(f"Warning: {warning}" for warning in result.warnings)]:
        note(line)


def show_table(headings: Sequence[str], rows: Sequence[Sequence[Any]], indent: str = "") -> None:
    if not rows:
        return
    lines = [[printable(as_cell(value, "-")) for value in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    click.echo("\n".join(indent + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def quota_cell(name: str | None, part_of: str | None, *, shared: bool) -> str | None:
    return f"{name} (shared)" if shared else f"{part_of} (part)" if part_of else name


def show_answer(rows: Stream[dict[str, Any]]) -> None:
    """To a query. Only its rows go to standard output."""
    values = [list(row.values()) for row in rows]
    show_table(rows.columns, values)
    show_freshness(rows.horizons, note)


def show_freshness(horizons: Mapping[str, int | None], tell: Callable[[str], None] = say) -> None:
    """Every table ends with how old its knowledge is."""
    for cluster, horizon in horizons.items():
        tell(freshness(horizon, f" of cluster {cluster}" * (len(horizons) > 1)))


def freshness(horizon: int | None, whose: str = "") -> str:
    if horizon is None:
        return f"No source vouches for the data{whose} yet."
    day, age = f"{to_datetime(horizon):%Y-%m-%d} " * (horizon // DAY != now() // DAY), now() - horizon
    unit = next((unit for unit, length in _UNITS.items() if age >= length), "second")
    ago = f"{counted(age // _UNITS[unit], unit)} ago" if age >= 0 else "ahead of this machine's clock"
    return f"Data{whose} up to {day}{to_datetime(horizon):%H:%M:%S} UTC, {ago}."


def in_plain_words(text: str) -> str:
    """JSON keeps the reason that programs may match."""
    return text.replace(PAST_THE_HORIZON, "the data ends before this time")
