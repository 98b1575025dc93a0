"""Results on standard output and notes on standard error, with users' text kept as text."""

import csv
import re
import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import click
import msgspec

from ledger.times import format_duration, format_time, now

Row = Mapping[str, Any]

_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")
_encode = msgspec.json.Encoder(decimal_format="number").encode


def printable(text: str) -> str:
    """Control characters spelt out, so that a name from a cluster can't drive the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(line: str = "") -> None:
    click.echo(printable(line))


def note(line: str) -> None:
    click.echo(printable(line), err=True)


def show(output: str, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """JSON has every key of each row; a table and CSV have `columns`."""
    if output == "json":
        show_json(rows)
    elif output == "csv":
        writer = csv.writer(sys.stdout, lineterminator="\n")
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(_cell(row[column], "")) for column in columns] for row in rows)
    else:
        show_table(
            [column.upper().replace("_", " ") for column in columns], [[row[c] for c in columns] for row in rows]
        )


def show_json(rows: Iterable[Any]) -> None:
    opening = "[\n"
    for row in rows:
        sys.stdout.write(opening + _encode(row).decode())
        opening = ",\n"
    sys.stdout.write("[]\n" if opening == "[\n" else "\n]\n")


def show_table(headings: Sequence[str], rows: Sequence[Sequence[Any]], indent: str = "") -> None:
    if not rows:
        return
    lines = [[printable(_cell(value, "-")) for value in row] for row in (headings, *rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    click.echo("\n".join(indent + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines))


def show_horizons(horizons: Mapping[str, int | None], tell: Callable[[str], None] = say) -> None:
    """Every table ends with how old its knowledge is."""
    for cluster, horizon in horizons.items():
        if horizon is None:
            tell(f"Cluster {cluster} has no horizon: nothing vouches for it yet.")
        else:
            age = f"{format_duration(now() - horizon)} ago" if horizon <= now() else "ahead of this machine's clock"
            tell(f"Horizon of cluster {cluster}: {format_time(horizon)} ({age}).")


def _cell(value: Any, absent: str) -> str:
    if value is None:
        return absent
    return _encode(value).decode() if isinstance(value, bool | list | tuple | dict) else str(value)


def _inert(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    text = printable(text)
    return "'" + text if text.lstrip()[:1] in ("=", "+", "-", "@") and not _NUMBER.fullmatch(text) else text
