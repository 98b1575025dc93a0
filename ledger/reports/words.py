"""A report's verdict in words that need no knowledge of Kubernetes."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from ledger.books.excess import ADMITTED, JOINED, LOWERED, UNEXPLAINED
from ledger.books.loosenings import DELETED, DROPPED, NARROWED, RAISED, RECREATED
from ledger.judge import causes
from ledger.quota.quantity import Quantity
from ledger.quota.rules import BUILT_IN
from ledger.reports.limit_changes import TEMPORARY_RAISE
from ledger.reports.measures import EXCEEDED, HELD, LIFTED, UNKNOWN, worst
from ledger.reports.numbers import about, lasting, percent, unit_of
from ledger.reports.report import Report
from ledger.reports.rows import FindingRow, LimitChangeRow, QuotaRow, UncoveredRow, VerdictRow
from ledger.wording import ACROSS, counted, listed

VERDICTS = {HELD: "held", EXCEEDED: "exceeded", LIFTED: "lifted", UNKNOWN: "can't tell"}
_OVER_BECAUSE = {
    ADMITTED: "admission failed",
    LOWERED: "limit lowered",
    JOINED: "a namespace joined",
    UNEXPLAINED: "unexplained",
}
CHANGES = {
    RAISED: "raised",
    DELETED: "quota deleted",
    DROPPED: "limit dropped",
    NARROWED: "scope narrowed",
    RECREATED: "namespace made again without it",
}
REMEDY = (
    "To close a gap, import the log that covers it. A snapshot completes the figures from its own time on, "
    "and backwards through a log that runs up to it."
)

_DEEDS = {DELETED: "deleted {}", DROPPED: "took a limit out of {}", NARROWED: "narrowed the scope of {}"}
_NOUNS = {"pods": "running pod", "count/pods": "pod"}
Placed = VerdictRow | QuotaRow | FindingRow | LimitChangeRow


def tally(report: Report) -> Counter[str]:
    return Counter(row.verdict for row in report.verdicts)


def over_because(row: VerdictRow | QuotaRow, cause: str) -> str:
    return "not enforced" if row.given and cause == ADMITTED else _OVER_BECAUSE[cause]


def headline(report: Report) -> str:
    text, is_good = _verdict(report)
    clauses = [*_also_lifted(report), *_reservations(report)]
    if is_good and clauses:
        text += f", but {clauses.pop(0)}"
    if clauses:
        text = ", ".join([text, *clauses[:-1], f"and {clauses[-1]}"])
    lifted = lifts(report)
    return f"{text}. {what_was_lifted(lifted[0], place_of(report, lifted[0]))}" if lifted else f"{text}."


def tone(report: Report) -> str:
    """The headline's colour, which is green only if it has no reservation."""
    verdict = worst(summary.verdict for summary in report.summary)
    return "finding" if verdict == HELD and any(_reservations(report)) else verdict


def _verdict(report: Report) -> tuple[str, bool]:
    """And whether that is good news."""
    verdicts = tally(report)
    total = verdicts.total()
    every = "The one quota" if total == 1 else f"All {total:,} quotas"

    def some(count: int) -> str:
        return every if total == 1 else f"{count:,} of {total:,} quotas"

    if not total:
        return "No quota is on record in this period", False
    if count := verdicts[EXCEEDED]:
        return f"{some(count)} went over {'its limit' if count == 1 else 'their limits'}", False
    if count := verdicts[LIFTED]:
        return f"{some(count)} {'was' if count == 1 else 'were'} lifted", False
    if blind := sum(not is_known_in_part(report, row) for row in report.verdicts if row.verdict == UNKNOWN):
        return f"The evidence is too thin to say whether {some(blind).lower()} held", False
    if unsure := [row for row in report.verdicts if row.verdict == UNKNOWN]:
        return f"{every} {how_much_is_known(unsure)}", True
    if any(summary.is_partial for summary in report.summary):
        return f"{every} on record held, but the record is not whole", False
    return f"{every} held", True


def _also_lifted(report: Report) -> Iterator[str]:
    verdicts = tally(report)
    if verdicts[EXCEEDED] and verdicts[LIFTED]:
        yield f"{counted(verdicts[LIFTED], 'was', 'were')} lifted"


def _reservations(report: Report) -> Iterator[str]:
    """What no verdict shows."""
    if refusals := [row for row in findings_in_period(report) if row.kind == causes.WRONGFUL_DENIAL]:
        yield f"{requests_in(refusals)} refused although there was room"
    if beyond := {(row.cluster, _taker(row)) for rows in _beyond_what_was_given(report).values() for row in rows}:
        yield counted(len(beyond), "namespace used more than it was", "namespaces used more than they were") + " given"
    if report.withdrawn:
        yield "some evidence was retracted"


def cautions(report: Report) -> Iterator[str]:
    """For one cluster's caveats: each way in which every quota can hold while a namespace takes more."""
    for way, rows in _beyond_what_was_given(report).items():
        if names := sorted({_taker(row) for row in rows}):
            yield f"{'Namespace' if len(names) == 1 else 'Namespaces'} {listed(names)} used more than given, {way}."
    if report.withdrawn:
        numbers = [str(row.batch) for row in report.withdrawn]
        batches = "batch" if len(numbers) == 1 else "batches"
        yield f"Evidence for this period was retracted: {batches} {listed(numbers)}."


def about_rules(name: str) -> Iterator[str]:
    if name not in BUILT_IN:
        yield f"The figures follow the rules {name}, which are not the ledger's own."


def _beyond_what_was_given(report: Report) -> dict[str, list[LimitChangeRow] | list[UncoveredRow]]:
    passed = passed_limits(report)
    return {
        "once re-created without its limits": [row for row in passed if row.how == RECREATED],
        "in a scope or class that no quota covers": [row for row in report.uncovered if row.beyond],
        "under a temporary raise": [row for row in passed if row.kind == TEMPORARY_RAISE],
    }


def _taker(row: LimitChangeRow | UncoveredRow) -> str:
    return row.namespace or f"group {getattr(row, 'quota', '')}"


def passed_limits(report: Report) -> list[LimitChangeRow]:
    """The period's changes after which use passed the old limit, the furthest over it first."""
    return furthest_first([row for row in report.limit_changes if row.over_seconds and not row.earlier])


def lifts(report: Report) -> list[LimitChangeRow]:
    return [row for row in passed_limits(report) if row.how in _DEEDS]


def furthest_first(rows: list[LimitChangeRow]) -> list[LimitChangeRow]:
    return sorted(rows, key=lambda row: -Fraction(row.peak.nanos if row.peak else 0, row.before.nanos or 1))


def what_was_lifted(row: LimitChangeRow, quota: str) -> str:
    deed = _DEEDS[row.how].format(quota)
    return f"{who(row)} {deed} {for_how_long(row)}, and {how_high(row)}."


def who(row: LimitChangeRow) -> str:
    return f"{row.actor or 'Someone not on record'}{f' ({row.person})' * bool(row.person)}"


def for_how_long(row: LimitChangeRow) -> str:
    return f"for {lasting(row.seconds)}" if row.until else f"for the last {lasting(row.seconds)} of the period"


def how_high(row: LimitChangeRow) -> str:
    peak = amount_of(row.resource, row.peak)
    return f"use reached {peak}{'' if row.complete else ' or so'} against a limit of {about(row.resource, row.before)}"


def is_known_in_part(report: Report, row: VerdictRow) -> bool:
    """Whether a quota that is `unknown` held for some of the period, with no sign that it didn't for the rest."""
    return bool(row.covered) and key_of(row) not in report.possibly_over


def how_much_is_known(rows: list[VerdictRow]) -> str:
    """Of the one of these that is known least."""
    least = min(rows, key=lambda row: row.covered)
    bound = "at least " * any(percent(row.covered) != percent(least.covered) for row in rows)
    known = f"{bound}{percent(least.covered)} of the period, {lasting(least.unknown_seconds)} unknown"
    return f"held wherever the record is whole: {known}"


def amount_of(name: str, quantity: Quantity | None) -> str:
    return _in_words(name, quantity) + " in containers' limits" * name.startswith("limits.")


def _in_words(name: str, quantity: Quantity | None) -> str:
    number, unit = about(name, quantity) or "", unit_of(name).name
    if unit == "GiB":
        stuff = "memory" if "memory" in name or "hugepages" in name else "storage"
        return f"{number}{'B' if number.endswith('i') else ' bytes'} of {stuff}"
    noun = "processor core" if unit else _NOUNS.get(name)
    return f"{number} {noun}{'s' * (number != '1')}" if noun else f"{number} {name.removeprefix('count/')}"


def findings_in_period(report: Report) -> list[FindingRow]:
    return [row for row in report.findings if row.confirmed and row.count_in_period != 0]


def requests_in(findings: list[FindingRow]) -> str:
    if any(row.count_in_period is None for row in findings):
        return f"up to {sum(row.count_in_period or row.count for row in findings):,} requests were"
    return counted(sum(row.count_in_period or 0 for row in findings), "request was", "requests were")


def place_of(report: Report, row: Placed | UncoveredRow) -> str:
    cluster = [row.cluster] if len(report.summary) > 1 else []
    return " / ".join([*cluster, row.namespace or ACROSS, *filter(None, [getattr(row, "quota", None)])])


def key_of(row: Placed) -> tuple[str, str | None, str | None]:
    return row.cluster, row.namespace, row.quota
