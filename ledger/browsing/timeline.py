"""An explanation's quotas over a period: their charts, their changes, and what their limits should be."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from fractions import Fraction
from functools import cached_property
from itertools import product

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import Finding, findings_around, read_findings
from ledger.books.history import History, NamespaceHistory
from ledger.books.period import Period, period_of
from ledger.books.shared_history import SharedHistory, SharedQuotas
from ledger.errors import LedgerError
from ledger.explain.answers import Explanation
from ledger.quota.kinds import resource_named
from ledger.quota.objects import NAMESPACES
from ledger.quota.quotas import QUOTA_KINDS, Quota
from ledger.quota.refusals import parse_refusal
from ledger.reports.changes import read_changes
from ledger.reports.charts import Chart, chart_of
from ledger.reports.limit_changes import read_limit_changes
from ledger.reports.quotas import measure_figures
from ledger.reports.recommendations import DEFAULT_HEADROOM, parse_headroom, ranked, recommend
from ledger.reports.rows import ChangeRow, RecommendationRow
from ledger.sizing.needs import ClusterNeeds
from ledger.times import DAY, MINUTE

USUAL_PERIOD = 7 * DAY
LONGEST_PERIOD = 100 * DAY
_WELL_USED = Fraction(1, 4)
_MOST_ON_ITS_OWN = 24


@dataclass
class Timeline:
    """`charts` are by quota. `findings` and `changes` are all that the period has, even after the moment explained.

    A quota that is explained at a moment when it did not exist is `absent`, as it was before or came to be.
    """

    period: Period
    charts: dict[str, list[Chart]] = field(default_factory=dict)
    findings: list[Finding] = field(default_factory=list)
    changes: list[ChangeRow] = field(default_factory=list)
    recommendations: list[RecommendationRow] = field(default_factory=list)
    absent: Quota | None = None


def bounded_period(books: ClusterBooks, since: int | None, until: int | None) -> Period:
    period = period_of(books, since, until)
    if period.until - period.since > LONGEST_PERIOD:
        raise LedgerError(f"a period is at most {LONGEST_PERIOD // DAY} days here: give a later start with since")
    return period


def choose_period(
    books: ClusterBooks, facts: Explanation, since: int | None, until: int | None, length: int | None
) -> Period:
    """Where its ends are not given, it runs up to the moment explained, or lies around the finding."""
    finding = next((one for one in facts.findings if facts.subject == f"finding/{one.id}"), None)
    end = min(facts.at, books.cluster.present) + 1
    if finding and since is None and length is None:
        lasted = (finding.until or end) - finding.since
        margin = max(lasted // 2, MINUTE)
        end, length = min(end, finding.since + lasted + margin), min(lasted + 2 * margin, LONGEST_PERIOD)
    if until is None:
        until = end if since is None or since < end else books.cluster.present + 1
    if since is None:
        since = until - (length or USUAL_PERIOD)
        first = max(books.coverage.beginning or since, books.cluster.pruned_before)
        since = max(since, min(first, until - 1))
    return bounded_period(books, since, until)


def read_timeline(books: ClusterBooks, facts: Explanation, period: Period) -> Timeline:
    """A namespace's has every quota that it had in the period, and any other subject's those that explain it."""
    reader, timeline = _Reader(books, facts, period), Timeline(period)
    if reader.is_namespace or reader.quota:
        timeline.findings = [one for one in reader.findings if reader.quota in (None, one.quota, one.part_of)]
        timeline.changes = [one for one in read_changes(reader.own) if reader.quota in (None, one.name)]
    cluster, headroom = ClusterNeeds(books, period), parse_headroom(DEFAULT_HEADROOM)
    for history in (reader.own, *SharedQuotas(books, period).histories(facts.namespace)):
        if names := [name for name in history.quotas if reader.is_wanted(name)]:
            for name, part in product(names, _while_it_applied(history, facts.namespace)):
                timeline.charts.setdefault(name, []).extend(reader.charts(part, name) if name in part.quotas else ())
            rows = recommend(history, cluster, headroom) if reader.is_namespace or reader.quota else ()
            timeline.recommendations += (row for row in rows if row.quota in names)
    if reader.quota in reader.own.quotas and not facts.quotas:
        versions = reader.own.quotas[reader.quota]
        timeline.absent = next((one for one in reversed(versions) if one.since <= facts.at), versions[0]).quota
    timeline.recommendations = ranked(timeline.recommendations)
    return timeline


def _while_it_applied(history: History, namespace: str | None) -> Iterable[History]:
    return history.while_a_member([namespace]) if namespace and isinstance(history, SharedHistory) else [history]


class _Reader:
    def __init__(self, books: ClusterBooks, facts: Explanation, period: Period) -> None:
        kind, _, name = facts.subject.partition("/")
        self._facts, self._is_finding = facts, kind == "finding"
        self.is_namespace = resource_named(kind) == NAMESPACES
        self.quota = name if resource_named(kind) in QUOTA_KINDS else None
        self._named = {self.quota, *(one.name for one in facts.quotas), *(one.quota for one in facts.findings)}
        self.own = NamespaceHistory(books, facts.namespace or "", period)
        around = findings_around if facts.namespace else read_findings
        self.findings = around(books, facts.namespace or "", since=period.since, until=period.until - 1)

    def is_wanted(self, quota: str) -> bool:
        return self.is_namespace or quota in self._named

    def charts(self, history: History, quota: str) -> Iterator[Chart]:
        findings = [one for one in self.findings if quota in (one.quota, one.part_of)]
        changes = [one for one in read_limit_changes(history) if one.loosening.quota == quota]
        names = self._worth_a_chart(history, quota)
        figures = measure_figures(history, quota, changes, [one for one in findings if one.confirmed], names)
        for figure in sorted(figures, key=lambda one: names.index(one.row.resource)):
            refusals = [*self._refusals.get((quota, figure.row.resource), ()), *self._refusals.get((quota, ""), ())]
            yield chart_of(history, figure, findings, refusals, with_reported=bool(self.quota) or self._is_finding)

    def _worth_a_chart(self, history: History, quota: str) -> list[str]:
        """The most pressing first. But for the quota's own page, a second must have refused or been well used."""
        version = history.quotas[quota][-1].quota
        told = {name for one in self._facts.findings if self._is_finding for name in one.amounts}

        def pressure(name: str) -> tuple[bool, bool, Fraction]:
            peak = max(level.used for level in history.levels(name, version.scopes))
            return name in told, (quota, name) in self._refusals, Fraction(peak, version.hard[name].nanos or 1)

        names = sorted(sorted(version.hard), key=pressure, reverse=True)
        if self.quota:
            return names[:_MOST_ON_ITS_OWN]
        return names[:1] + [name for name in names[1:2] if pressure(name) >= (False, False, _WELL_USED)]

    @cached_property
    def _refusals(self) -> dict[tuple[str, str], list[int]]:
        """Their times, by quota and resource. One that names no resource goes by ""."""
        behind = {part.name: part.part_of[1] for part in self.own.parts if part.part_of}
        times = defaultdict(list)
        for denial in self.own.denials:
            refusal = parse_refusal(denial.message)
            for name in refusal.requested if refusal and refusal.requested else [""]:
                times[behind.get(denial.quota, denial.quota), name].append(denial.at)
        return dict(times)
