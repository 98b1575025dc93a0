"""The rows of a report, a recommendation and a what-if. Each one's page in docs/ says what its keys mean.

Those of a quota that spans namespaces have no `namespace`, and it is `given` if it came from a user's file.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, ClassVar

from ledger.books.findings import Finding
from ledger.quota.objects import Object
from ledger.quota.quantity import Quantity
from ledger.results import Form, Record, Result, keys_of, plain
from ledger.times import Moment

_MEASURES = "peak peak_at peak_position mean p95 measured_seconds full_seconds over_seconds"
_EXCESS = "over_since over_position over_used over_hard maybe_over_seconds"
_HOURS = "unit held_hours unused_hours held_exact unused_exact"
_EVIDENCE = "complete unknown_seconds reason"


def _keys(*lines: str) -> tuple[str, ...]:
    return tuple(" ".join(lines).split())


@dataclass(frozen=True, kw_only=True)
class Hours:
    """Hours are rounded. The exact columns, in base units times seconds, are not."""

    unit: str
    held_hours: Decimal
    unused_hours: Decimal | None
    held_exact: Decimal
    unused_exact: Decimal | None


@dataclass(frozen=True, kw_only=True)
class Measures(Hours):
    """One resource under one limit. The amounts are None where nothing was measured, or no excess is proven."""

    resource: str
    verdict: str
    hard: Quantity
    hard_min: Quantity | None = None
    hard_max: Quantity | None = None
    peak: Quantity | None = None
    peak_at: Moment | None = None
    peak_position: int | None = None
    mean: Quantity | None = None
    p95: Quantity | None = None
    measured_seconds: Decimal
    full_seconds: Decimal
    over_seconds: Decimal
    over_since: Moment | None = None
    over_position: int | None = None
    over_used: Quantity | None = None
    over_hard: Quantity | None = None
    maybe_over_seconds: Decimal
    complete: bool
    unknown_seconds: Decimal
    reason: str | None


@dataclass(frozen=True, kw_only=True)
class SummaryRow:
    """It `is_partial` if it can't speak for every namespace and all of the period."""

    KEYS: ClassVar = _keys(
        "cluster namespace verdict since until held exceeded lifted unknown findings unconfirmed caveats",
        "rules rules_version horizon position hash command",
    )

    cluster: str
    namespace: str | None
    verdict: str
    since: Moment
    until: Moment
    held: int
    exceeded: int
    lifted: int
    unknown: int
    findings: int
    unconfirmed: int
    caveats: list[str]
    is_partial: bool
    rules: str
    rules_version: int
    horizon: Moment | None
    position: int
    hash: str
    command: str = ""


@dataclass(frozen=True, kw_only=True)
class VerdictRow:
    cluster: str
    namespace: str | None
    quota: str
    verdict: str
    exceeded: list[str]
    causes: list[str]
    lifted: list[str]
    unknown: list[str]
    complete: bool
    covered: Decimal
    unknown_seconds: Decimal
    reason: str | None
    given: bool


@dataclass(frozen=True, kw_only=True)
class QuotaRow(Measures):
    KEYS: ClassVar = _keys(
        "cluster namespace quota resource verdict hard hard_min hard_max",
        _MEASURES,
        "over_admitted_seconds over_lowered_seconds over_unexplained_seconds",
        f"{_EXCESS} {_HOURS} {_EVIDENCE} lifted_seconds lifted_peak too_brief over_joined_seconds given",
    )

    cluster: str
    namespace: str | None
    quota: str
    over_admitted_seconds: Decimal
    over_lowered_seconds: Decimal
    over_joined_seconds: Decimal
    over_unexplained_seconds: Decimal
    lifted_seconds: Decimal
    lifted_peak: Quantity | None
    too_brief: bool
    given: bool

    def over_because(self, cause: str) -> Decimal:
        length: Decimal = getattr(self, f"over_{cause}_seconds")
        return length


@dataclass(frozen=True, kw_only=True)
class FindingRow(Finding):
    KEYS: ClassVar = _keys(
        "id cluster namespace quota kind cause since until count count_in_period summary advice upstream evidence",
        "confirmed shared part_of",
    )

    count_in_period: int | None


@dataclass(frozen=True, kw_only=True)
class RefusalRow:
    cluster: str
    namespace: str
    workload: str
    actor: str | None
    reason: str
    quota: str | None
    count: int
    first_at: Moment
    last_at: Moment
    first_position: int
    last_position: int
    message: str | None


@dataclass(frozen=True, kw_only=True)
class ChangeRow:
    cluster: str
    namespace: str | None
    kind: str
    name: str
    at: Moment
    operation: str
    actor: str | None
    person: str | None
    change: str
    before: Object | None
    after: Object | None
    position: int
    first: bool


@dataclass(frozen=True, kw_only=True)
class LimitChangeRow:
    cluster: str
    namespace: str | None
    quota: str
    resource: str
    kind: str
    how: str
    at: Moment
    until: Moment | None
    seconds: Decimal
    actor: str | None
    person: str | None
    before: Quantity
    after: Quantity | None
    peak: Quantity | None
    peak_at: Moment | None
    over_seconds: Decimal
    maybe_over_seconds: Decimal
    unguarded_seconds: Decimal
    complete: bool
    position: int
    restored_position: int | None
    earlier: bool


@dataclass(frozen=True, kw_only=True)
class UncoveredRow:
    cluster: str
    namespace: str
    resource: str
    since: Moment
    until: Moment
    seconds: Decimal
    over_seconds: Decimal
    given: Quantity
    used: Quantity
    outside: Quantity
    at: Moment
    scopes: list[str]
    beyond: bool
    position: int | None
    complete: bool


@dataclass(frozen=True, kw_only=True)
class NoQuotaRow:
    cluster: str
    namespace: str
    since: Moment
    until: Moment
    seconds: Decimal
    peak_pods: int
    position: int | None
    complete: bool


@dataclass(frozen=True, kw_only=True)
class ChargebackRow(Hours):
    KEYS: ClassVar = _keys("cluster namespace group resource", _HOURS, "price held_cost unused_cost complete")

    cluster: str
    namespace: str | None
    group: str | None
    resource: str
    price: Decimal | None
    held_cost: Decimal | None
    unused_cost: Decimal | None
    complete: bool


@dataclass(frozen=True, kw_only=True)
class BillRow:
    kind: str
    cluster: str | None
    namespace: str | None
    group: str | None
    held_cost: Decimal
    unused_cost: Decimal
    total_cost: Decimal
    complete: bool


@dataclass(frozen=True, kw_only=True)
class RecommendationRow:
    cluster: str
    namespace: str | None
    quota: str
    resource: str
    hard: Quantity
    peak: Quantity
    demand: Quantity
    proposed: Quantity
    verdict: str
    reason: str
    complete: bool
    covered: Decimal
    demand_at: Moment
    autoscaled: Quantity
    surge: Quantity


@dataclass(frozen=True)
class CoverageRow:
    cluster: str
    kind: str
    batch: int | None = None
    source: str | None = None
    origin: str | None = None
    namespace: str | None = None
    resource: str | None = None
    since: Moment | None = None
    until: Moment | None = None
    by: str | None = None
    at: Moment | None = None
    detail: str = ""
    position: int | None = None


@dataclass(frozen=True, kw_only=True)
class ProposalRow(Measures):
    KEYS: ClassVar = _keys(
        "cluster namespace quota resource since until verdict hard",
        f"{_MEASURES} {_EXCESS} requests {_HOURS} {_EVIDENCE} note demand",
    )

    cluster: str
    namespace: str | None
    quota: str
    since: Moment
    until: Moment
    requests: int
    note: str
    demand: Quantity


@dataclass(frozen=True, kw_only=True)
class RequestRow:
    cluster: str
    namespace: str
    quota: str
    at: Moment
    position: int
    actor: str | None
    operation: str
    object: str
    workload: str | None
    reason: str
    resource: str
    requested: Quantity | None = None
    used: Quantity | None = None
    hard: Quantity
    complete: bool = True


SECTIONS: dict[str, type] = {
    "summary": SummaryRow,
    "verdicts": VerdictRow,
    "limit-changes": LimitChangeRow,
    "quotas": QuotaRow,
    "recommendations": RecommendationRow,
    "findings": FindingRow,
    "refusals": RefusalRow,
    "changes": ChangeRow,
    "no-quota": NoQuotaRow,
    "uncovered": UncoveredRow,
    "chargeback": ChargebackRow,
    "bill": BillRow,
    "coverage": CoverageRow,
}
WHAT_IF_SECTIONS: dict[str, type] = {"quotas": ProposalRow, "requests": RequestRow}


class Sections(Result):
    """A result with several kinds of row. `section` is the only one to write, if any.

    CSV always has one. JSON has them in one array, whose objects say which is theirs.
    """

    def __init__(self, kinds: Mapping[str, type], section: str | None) -> None:
        super().__init__(keys_of(kinds[section or "quotas"]))
        self.section, self._names = section, [section] if section else list(kinds)

    def rows_of(self, section: str) -> list[Any]:
        rows: list[Any] = getattr(self, section.replace("-", "_"))
        return rows

    def rows_as(self, section: str, form: str) -> list[Any]:
        """As they are written in one format."""
        return self.rows_of(section)

    def records(self, form: Form) -> Iterable[Record]:
        if form == "csv":
            return map(plain, self.rows_as(self.section or "quotas", form))
        return ({"section": name} | plain(row) for name in self._names for row in self.rows_as(name, form))
