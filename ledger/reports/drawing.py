"""A chart as static SVG, which the page's style sheet colours by the order of its series."""

from itertools import count
from typing import Any, NamedTuple

import pygal
from markupsafe import Markup
from pygal.etree import etree

from ledger.quota.quantity import MILLI, UNIT
from ledger.reports.charts import COLUMNS, Chart, Line
from ledger.reports.numbers import rounded, unit_of
from ledger.times import DAY, MINUTE, SECOND, to_datetime

# A limit this far above the count would press the count flat.
_FAR_ABOVE = 10


class Drawing(NamedTuple):
    svg: Markup
    limit_is_above: bool


def draw(chart: Chart) -> Drawing:
    """No name from a cluster goes into the picture."""
    name = chart.row.resource
    counts, limits = _values(chart.used) + _values(chart.reported), _values(chart.hard)
    highest = max(counts) or max(limits, default=0) or UNIT
    highest = max([highest, *(limit for limit in limits if limit <= highest * _FAR_ABOVE)])
    step = _step(highest, name)
    top = -(-highest // step) * step
    plot = pygal.XY(
        width=520, height=170, margin=8, margin_right=28, show_legend=False, show_dots=False, js=[], css=[],
        range=(0, 1), xrange=(0, COLUMNS), allow_interruptions=True, truncate_label=-1,
    )  # fmt: skip
    plot.y_labels = [{"value": at / top, "label": rounded(name, at)} for at in range(0, top + 1, step)]
    plot.x_labels = [{"value": at, "label": _time_label(chart, at)} for at in range(0, COLUMNS + 1, COLUMNS // 4)]
    for bands in (chart.gaps, chart.findings):
        plot.add("", [point for a, b in bands for point in ((a, 0), (a, 1), (b, 1), (b, 0), (None, None))])
    for line in (chart.reported, chart.hard, chart.used):
        plot.add("", [(point[0], point[1] / top) if point and point[1] <= top else (None, None) for point in line])
    return Drawing(_static(plot.render_tree()), max(limits, default=0) > top)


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


def _static(root: Any) -> Markup:
    """Less pygal's script, random id, tooltips and the comment that holds today's date."""
    for parent in list(root.iter()):
        for child in list(parent):
            unwanted = not isinstance(child.tag, str) or child.tag in ("defs", "title", "desc", "rect")
            if unwanted or "overlay" in child.get("class", ""):
                parent.remove(child)
    root.attrib.pop("id", None)
    root.attrib.pop("xmlns", None)
    root.set("role", "img")
    root.set("aria-label", "Used, limit and reported over time")
    return Markup(etree.tostring(root, encoding="unicode"))
