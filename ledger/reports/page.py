"""A report as one HTML file, with no script and nothing to fetch."""

from ledger.books.excess import CAUSES
from ledger.reports import words
from ledger.reports.charts import Gallery
from ledger.reports.drawing import draw
from ledger.reports.measures import WORST_FIRST
from ledger.reports.report import Report
from ledger.reports.stories import stories
from ledger.reports.templating import templates

MOST_STORIES = 8
MOST_ROWS = 3000


def render_page(report: Report, gallery: Gallery) -> str:
    environment = templates()
    environment.globals.update(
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
