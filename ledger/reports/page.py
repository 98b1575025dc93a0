"""A report as one HTML file, with no script and nothing to fetch."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from ledger.books.excess import CAUSES
from ledger.reports import words
from ledger.reports.charts import Chart
from ledger.reports.drawing import draw
from ledger.reports.measures import WORST_FIRST, worst
from ledger.reports.numbers import about, lasting, roughly
from ledger.reports.report import Report
from ledger.times import format_time
from ledger.wording import counted

MOST_STORIES = 8
MOST_ROWS = 3000


def render_page(report: Report, charts: list[Chart]) -> str:
    environment = Environment(
        loader=PackageLoader("ledger.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=lambda value: "\N{EN DASH}" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(lasting=lasting, roughly=roughly, counted=counted, moment=_moment)
    environment.globals.update(
        about=about,
        words=words,
        causes=CAUSES,
        most_rows=MOST_ROWS,
        most_stories=MOST_STORIES,
        several_clusters=len(report.summary) > 1,
    )
    return environment.get_template("report.html").render(
        report=report,
        options=report.options,
        verdict=worst(summary.verdict for summary in report.summary),
        figures=sorted(report.quotas, key=lambda row: WORST_FIRST.index(row.verdict)),
        charts=[(chart.row, draw(chart)) for chart in charts],
    )


def _moment(time: int | None) -> str | None:
    """To the second. A position leads to the exact time."""
    return None if time is None else format_time(time)[:19].replace("T", " ")
