"""A report as one HTML file, with no script and nothing to fetch."""

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ledger.books.excess import CAUSES
from ledger.reports import words
from ledger.reports.charts import Gallery
from ledger.reports.drawing import draw
from ledger.reports.measures import WORST_FIRST
from ledger.reports.numbers import about, lasting, moment, money, percent, roughly
from ledger.reports.report import Report
from ledger.reports.stories import stories
from ledger.wording import counted, printable

MOST_STORIES = 8
MOST_ROWS = 3000


def render_page(report: Report, gallery: Gallery) -> str:
    environment = Environment(
        loader=PackageLoader("ledger.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_as_shown,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        lasting=lasting, roughly=roughly, counted=counted, percent=percent, money=money, moment=moment
    )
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
        verdict=words.tone(report),
        figures=sorted(report.quotas, key=lambda row: WORST_FIRST.index(row.verdict)),
        charts=[(chart, draw(chart)) for chart in gallery.charts],
        worth_a_look=gallery.worth_a_look,
        stories=stories(report),
    )


def _as_shown(value: object) -> object:
    """Markup is the template's own. Any other text may come from a cluster, and could turn a line around."""
    if value is None:
        return "\N{EN DASH}"
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value
