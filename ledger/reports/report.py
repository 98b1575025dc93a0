"""A report: what was asked for, and every section's rows."""

import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Any

from ledger.errors import LedgerError
from ledger.reports.chargeback import BY_NAMESPACE
from ledger.reports.charts import Gallery
from ledger.reports.rows import (
    SECTIONS,
    BillRow,
    ChangeRow,
    ChargebackRow,
    CoverageRow,
    FindingRow,
    LimitChangeRow,
    NoQuotaRow,
    QuotaRow,
    RecommendationRow,
    RefusalRow,
    Sections,
    SummaryRow,
    UncoveredRow,
    VerdictRow,
)
from ledger.times import format_time


@dataclass(frozen=True)
class ReportOptions:
    cluster: str | None = None
    namespace: str | None = None
    since: int | None = None
    until: int | None = None
    grouping: str = BY_NAMESPACE
    prices: Mapping[str, Decimal] = field(default_factory=dict)
    section: str | None = None
    global_quotas: tuple[str, ...] = ()


class Report(Sections):
    """It has a `gallery` of charts only if one was asked for. `withdrawn` are the retractions that bear on it."""

    def __init__(self, options: ReportOptions) -> None:
        super().__init__(SECTIONS, options.section)
        self.options = options
        self.gallery: Gallery | None = None
        self.summary: list[SummaryRow] = []
        self.verdicts: list[VerdictRow] = []
        self.limit_changes: list[LimitChangeRow] = []
        self.quotas: list[QuotaRow] = []
        self.recommendations: list[RecommendationRow] = []
        self.findings: list[FindingRow] = []
        self.refusals: list[RefusalRow] = []
        self.changes: list[ChangeRow] = []
        self.no_quota: list[NoQuotaRow] = []
        self.uncovered: list[UncoveredRow] = []
        self.chargeback: list[ChargebackRow] = []
        self.bill: list[BillRow] = []
        self.coverage: list[CoverageRow] = []
        self.withdrawn: list[CoverageRow] = []
        self.possibly_over: set[tuple[str, str | None, str | None]] = set()

    def extend(self, other: "Report") -> None:
        """By another cluster's rows."""
        for section in SECTIONS:
            self.rows_of(section).extend(other.rows_of(section))
        self.withdrawn += other.withdrawn
        self.possibly_over |= other.possibly_over
        self.summary = self.rows_as("summary", "table")

    def rows_as(self, section: str, form: str) -> list[Any]:
        if section != "summary":
            return self.rows_of(section)
        command = self.command(form)
        return [replace(summary, command=command) for summary in self.summary]

    def to_html(self) -> str:
        """One page, with every section."""
        if self.gallery is None or self.section:
            raise LedgerError("the page has every section and its charts: make the report without leaving any out")
        from ledger.reports.page import render_page

        return render_page(self, self.gallery)

    def command(self, form: str) -> str:
        """The one that makes this report again, with no database named.

        An end on which the clusters' records differ is left to its default.
        """
        options = self.options
        ends = {f"--{end}": {getattr(summary, end) for summary in self.summary} for end in ("since", "until")}
        flags: list[tuple[str, str | None]] = [
            *((flag, format_time(times.pop())) for flag, times in ends.items() if len(times) == 1),
            ("--cluster", options.cluster),
            ("-n", options.namespace),
            ("--group-by", None if options.grouping == BY_NAMESPACE else options.grouping),
            *(("--price", f"{name}={price:f}") for name, price in options.prices.items()),
            *(("--global-quota", path) for path in options.global_quotas),
            ("--section", options.section),
            ("-o", None if form == "table" else form),
        ]
        words = (word for flag, value in flags if value is not None for word in (flag, value))
        return shlex.join(["ledger", "report", *words])
