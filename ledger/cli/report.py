"""`ledger report`."""

from collections.abc import Mapping, Sequence

import click

from ledger.cli import options
from ledger.cli.output import note, show, show_horizons, show_json
from ledger.cli.progress import Progress
from ledger.cli.reading import clusters_to_read
from ledger.cli.report_tables import show_report
from ledger.errors import LedgerError
from ledger.journal.database import Database
from ledger.reports.chargeback import BY_NAMESPACE, parse_grouping, parse_prices
from ledger.reports.charts import Gallery
from ledger.reports.report import SHARED_NOT_JUDGED, Report, ReportOptions, build_report
from ledger.reports.sections import SECTIONS

since = options.time("--since", help="The period's start, which is included; by default that of the record.")
until = options.time("--until", help="The period's end, which is not included; by default just past the horizon.")


@click.command()
@options.db
@options.cluster
@options.namespace
@since
@until
@click.option(
    "--section",
    type=click.Choice(list(SECTIONS)),
    metavar="SECTION",
    help=f"Only one of: {', '.join(SECTIONS)}. CSV always has one, by default quotas.",
)
@click.option(
    "--group-by",
    default=BY_NAMESPACE,
    show_default=True,
    metavar="GROUPING",
    help="Charge back by namespace, owner or label:KEY.",
)
@click.option(
    "--price",
    "prices",
    multiple=True,
    metavar="RESOURCE=PRICE",
    help="What an hour of one core, GiB or item costs, as in cpu=0.04. May be repeated.",
)
@options.output("html")
def command(
    db: str,
    cluster: str | None,
    namespace: str | None,
    since: int | None,
    until: int | None,
    section: str | None,
    group_by: str,
    prices: tuple[str, ...],
    output: str,
) -> None:
    """Say which quotas held in a period, who changed them, who used what, and how whole the record is.

    It exits 0 whatever the verdict.

    \b
    Example:
      ledger report --since 2026-01-01 --until 2026-04-01 -o html > report.html
    """
    if section and output == "html":
        raise LedgerError("the page has every section: leave out --section, or use it with table, json or csv")
    options_ = ReportOptions(
        cluster, namespace, since, until, parse_grouping(group_by), parse_prices(prices), output, section
    )
    gallery = Gallery()
    with Database(db) as database, database.reading() as connection:
        clusters = clusters_to_read(connection, cluster)
        on_figure = gallery.consider if output == "html" else None
        report = build_report(connection, clusters, options_, on_figure, Progress("Reporting", "namespaces"))
    if output == "html":
        from ledger.reports.page import render_page

        click.echo(render_page(report, options_, gallery.charts).encode(errors="replace"), nl=False)
    elif output == "table":
        show_report(report, options_)
        # The horizon's age changes by the second, so it stays out of the result.
        show_horizons({one.name: one.horizon for one in clusters}, note)
    else:
        show_sections(output, SECTIONS, report, section)
    _say_why_empty(report, options_)


def show_sections(output: str, columns: Mapping[str, Sequence[str]], rows: Report, section: str | None) -> None:
    """CSV has one section. JSON has all unless one is named, in one array whose objects say which is theirs."""
    if output == "csv":
        show(output, columns[section or "quotas"], rows[section or "quotas"])
    else:
        names = [section] if section else columns
        show_json({"section": name} | {key: row[key] for key in columns[name]} for name in names for row in rows[name])


def _say_why_empty(report: Report, options_: ReportOptions) -> None:
    where = f" of namespace {options_.namespace}" if options_.namespace else ""
    if options_.section and options_.section != "quotas":
        if not report[options_.section] and options_.output != "table":
            note(f"The section {options_.section}{where} has nothing in this period.")
    elif any(SHARED_NOT_JUDGED in summary["caveats"] for summary in report["summary"]) and options_.output == "csv":
        note(SHARED_NOT_JUDGED)
    elif not report["quotas"] and all(SHARED_NOT_JUDGED not in summary["caveats"] for summary in report["summary"]):
        note(
            f"No quota{where} is on record in this period. "
            "A log shows one only once it is written to; a snapshot shows all."
        )
    if options_.grouping.startswith("label:") and not any(row["group"] for row in report["chargeback"]):
        note(f"Nothing that was held in this period has the {options_.grouping.replace(':', ' ')}.")
