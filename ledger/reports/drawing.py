"""A chart's shapes and labels, for the template `chart.html`. No name from a cluster goes into them."""

from collections.abc import Iterator
from itertools import count
from typing import NamedTuple

from ledger.quota.quantity import MILLI, UNIT
from ledger.reports.charts import COLUMNS, Chart, Line, column_of
from ledger.reports.numbers import rounded, unit_of
from ledger.times import DAY, MINUTE, SECOND, to_datetime

HEIGHT = 1000
# A limit this far above the count would press the count flat.
_FAR_ABOVE = 10
_TICK = 70


class Drawing(NamedTuple):
    """`paths` are SVG path data by class, from the back to the front. The labels are evenly spaced."""

    paths: dict[str, str]
    amounts: list[str]
    times: list[str]
    limit_is_above: bool
    box: str = f"0 0 {COLUMNS} {HEIGHT}"


def draw(chart: Chart, moment: int | None = None) -> Drawing:
    """A `moment` is marked if it lies in the period."""
    name = chart.row.resource
    counts, limits = _values(chart.used) + _values(chart.reported), _values(chart.hard)
    highest = max(counts, default=0) or max(limits, default=0) or UNIT
    highest = max([highest, *(limit for limit in limits if limit <= highest * _FAR_ABOVE)])
    step = _step(highest, name)
    top = -(-highest // step) * step
    guides = range(top, -1, -step)
    bands = {"gap": chart.gaps, "unconfirmed": chart.unconfirmed, "finding": chart.findings}
    lines = {"reported": chart.reported, "hard": chart.hard, "used": chart.used}
    paths = {
        "guide": "".join(f"M0 {_height(at, top)}H{COLUMNS}" for at in guides),
        **{kind: "".join(f"M{a} 0H{b}V{HEIGHT}H{a}Z" for a, b in own) for kind, own in bands.items()},
        **{kind: "".join(f"M{_through(run)}" for run in _unbroken(line, top)) for kind, line in lines.items()},
        "refusal": "".join(f"M{column} -20v-{_TICK}" for column in chart.refusals),
    }
    if moment is not None and chart.period.since <= moment < chart.period.until:
        paths["moment"] = f"M{column_of(moment, chart.period)} 0V{HEIGHT}"
    return Drawing(
        {kind: path for kind, path in paths.items() if path},
        [rounded(name, at) for at in guides],
        [_time_label(chart, column) for column in range(0, COLUMNS + 1, COLUMNS // 4)],
        max(limits, default=0) > top,
    )


def _height(value: int, top: int) -> int:
    return HEIGHT - value * HEIGHT // top


def _unbroken(line: Line, top: int) -> Iterator[list[tuple[int, int]]]:
    """A line also breaks where it leaves the chart."""
    run = []
    for point in [*line, None]:
        if point and point[1] <= top:
            run.append((point[0], _height(point[1], top)))
        elif run:
            yield run
            run = []


def _through(points: list[tuple[int, int]]) -> str:
    return " ".join(f"{x} {y}" for x, y in points)


def _values(line: Line) -> list[int]:
    return [point[1] for point in line if point]


def _step(highest: int, name: str) -> int:
    """A round distance between guides that needs no more than four of them."""
    unit = unit_of(name).name
    if unit == "GiB":
        steps = (UNIT * 2**power for power in count())
    else:
        steps = ((MILLI if unit else UNIT) * digit * 10**power for power in count() for digit in (1, 2, 5))
    return int(next(step for step in steps if step * 4 >= highest))


def _time_label(chart: Chart, column: int) -> str:
    since, until, _ = chart.period
    moment, length = to_datetime(since + (until - since) * column // COLUMNS), until - since
    if length < 4 * SECOND:
        return f"{moment:%M:%S.%f}"[:-3]
    if length < DAY:
        return f"{moment:%H:%M:%S}" if length < 60 * MINUTE else f"{moment:%H:%M}"
    return f"{moment:%m-%d %H:%M}" if length < 8 * DAY else moment.date().isoformat()
