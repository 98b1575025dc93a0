"""A report's verdict in words that need no knowledge of Kubernetes."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from ledger.books.excess import ADMITTED, CAUSES, LOWERED, UNEXPLAINED
from ledger.judge import causes
from ledger.quota.quantity import Quantity
from ledger.reports.measures import EXCEEDED, HELD, UNKNOWN
from ledger.reports.numbers import about, lasting, unit_of
from ledger.reports.report import SHARED_NOT_JUDGED, Report
from ledger.reports.rows import FindingRow, QuotaRow, VerdictRow
from ledger.wording import counted

VERDICTS = {HELD: "held", EXCEEDED: "exceeded", UNKNOWN: "can't tell"}
OVER_BECAUSE = {ADMITTED: "admission failed", LOWERED: "limit lowered", UNEXPLAINED: "unexplained"}
REMEDY = (
    "To close a gap, import the log that covers it. A snapshot completes the figures from its own time on, "
    "and backwards through a log that runs up to it."
)

_EXCESSES = {
    ADMITTED: "Kubernetes let in work that did not fit",
    LOWERED: "The limit was set below what was already in use, which is no fault of Kubernetes",
    UNEXPLAINED: "No request on record accounts for it",
}
_NOUNS = {"pods": "running pod", "count/pods": "pod"}
_Placed = VerdictRow | QuotaRow | FindingRow


class Story(NamedTuple):
    """`tone` is a verdict, or `finding`."""

    tone: str
    title: str
    place: str
    text: str


def tally(report: Report) -> Counter[str]:
    return Counter(row.verdict for row in report.verdicts)


def headline(report: Report) -> str:
    verdicts = tally(report)
    total = verdicts.total()
    caveats = {caveat for summary in report.summary for caveat in summary.caveats}
    if not total and SHARED_NOT_JUDGED in caveats:
        text = "Only quotas across namespaces are on record in this period, and those are not judged"
    elif not total:
        text = "No quota is on record in this period"
    elif count := verdicts[EXCEEDED]:
        text = f"{count:,} of {counted(total, 'quota')} went over {'its limit' if count == 1 else 'their limits'}"
    elif verdicts[UNKNOWN]:
        text = f"The evidence is too thin to say whether {verdicts[UNKNOWN]:,} of {counted(total, 'quota')} held"
    else:
        text = "The one quota" if total == 1 else f"All {total:,} quotas"
        sure = all(summary.verdict == HELD for summary in report.summary)
        if caveats == {SHARED_NOT_JUDGED}:
            text += " within a namespace held, but quotas across namespaces are not judged"
        else:
            text += " held" if sure else " on record held, but the record is not whole"
    if refusals := [row for row in _in_period(report) if row.kind == causes.WRONGFUL_DENIAL]:
        joint = "and" if verdicts[EXCEEDED] or verdicts[UNKNOWN] or ", but" in text else "but"
        text += f", {joint} {_requests(refusals)} refused although there was room"
    return text + "."


def stories(report: Report) -> list[Story]:
    """Gravest first."""
    return [*_excesses(report), *_findings(report), *_doubts(report)]


def amount_of(name: str, quantity: Quantity | None) -> str:
    number, unit = about(name, quantity) or "", unit_of(name).name
    if unit == "GiB":
        stuff = "memory" if "memory" in name or "hugepages" in name else "storage"
        return f"{number}{'B' if number.endswith('i') else ' bytes'} of {stuff}"
    noun = "processor core" if unit else _NOUNS.get(name)
    return f"{number} {noun}{'s' * (number != '1')}" if noun else f"{number} {name.removeprefix('count/')}"


def _in_period(report: Report) -> list[FindingRow]:
    return [row for row in report.findings if row.confirmed and row.count_in_period != 0]


def _requests(findings: list[FindingRow]) -> str:
    if any(row.count_in_period is None for row in findings):
        return f"up to {sum(row.count_in_period or row.count for row in findings):,} requests were"
    return counted(sum(row.count_in_period or 0 for row in findings), "request was", "requests were")


def _place(report: Report, row: _Placed) -> str:
    cluster = [row.cluster] if len(report.summary) > 1 else []
    return " / ".join([*cluster, row.namespace, *filter(None, [row.quota])])


def _key(row: _Placed) -> tuple[str, str, str | None]:
    return row.cluster, row.namespace, row.quota


def _excesses(report: Report) -> Iterator[Story]:
    let_in = {_key(row): row.cause for row in report.findings if row.kind == causes.OVER_ADMISSION}
    told = set()
    over = (row for row in report.quotas if row.over_seconds)
    for row in sorted(over, key=lambda row: [-row.over_because(cause) for cause in CAUSES]):
        if _key(row) not in told:
            told.add(_key(row))
            why = [_EXCESSES[cause] for cause in CAUSES if row.over_because(cause)]
            if row.over_admitted_seconds and let_in.get(_key(row), causes.UNKNOWN) != causes.UNKNOWN:
                why[0] += f", because it {causes.CAUSES[let_in[_key(row)]].in_lay_terms}"
            text = (
                f"{amount_of(row.resource, row.over_used)} against a limit of "
                f"{about(row.resource, row.over_hard)}, over for {lasting(row.over_seconds)}. "
                f"{'. '.join(why)}."
            )
            yield Story(EXCEEDED, "Over its limit", _place(report, row), text)


def _findings(report: Report) -> Iterator[Story]:
    """A miscount is told with the harm that it did, and alone only if it did none."""
    harms = (causes.WRONGFUL_DENIAL, causes.OVER_ADMISSION)
    harmful = {(*_key(row), row.cause) for row in _in_period(report) if row.kind in harms}
    exceeded = {_key(row) for row in report.verdicts if ADMITTED in row.causes}
    alike: dict[tuple[int, str, str, str], list[FindingRow]] = defaultdict(list)
    for row in _in_period(report):
        place, kind = _place(report, row), row.kind
        if kind == causes.OVER_ADMISSION and _key(row) in exceeded:
            continue
        if kind in (*harms, causes.LIMIT_RANGE_BREACH):
            alike[0 if kind in harms else 1, place, kind, row.cause].append(row)
        elif (*_key(row), row.cause) not in harmful:
            alike[2, place, "miscount", row.cause].append(row)
    for key in sorted(alike, key=lambda key: (key[0], -sum(row.count for row in alike[key]), key)):
        (_, place, kind, cause), count = key, len(alike[key])
        why = f"Kubernetes {causes.CAUSES[cause].in_lay_terms}"
        requests = _requests(alike[key])
        if kind == causes.WRONGFUL_DENIAL:
            title, text = "Wrongly refused", f"{requests} turned away although there was room. {why}."
        elif kind == causes.OVER_ADMISSION:
            title, text = "Wrongly let in", f"{requests} let in although there was no room. {why}."
        elif kind == causes.LIMIT_RANGE_BREACH:
            title = "Size rule broken"
            text = f"Kubernetes let {counted(count, 'running program')} be resized outside the allowed range."
        else:
            title, text = "Miscounted", f"{why}. No request in this period is known to have suffered for it."
        yield Story("finding", title, place, text)


def _doubts(report: Report) -> Iterator[Story]:
    unsure = [row for row in report.verdicts if row.verdict == UNKNOWN]
    for reason, count in Counter(row.reason for row in unsure).most_common():
        one = next(row for row in unsure if row.reason == reason)
        place = _place(report, one) if count == 1 else counted(count, "quota")
        yield Story(UNKNOWN, "Can't tell", place, f"For some or all of the period the evidence falls short: {reason}.")
    if suspects := {_key(row) for row in report.quotas if row.maybe_over_seconds} & set(map(_key, unsure)):
        text = "The count on record is over the limit, at a time when the evidence is too thin to prove it."
        yield Story(UNKNOWN, "Possibly over", counted(len(suspects), "quota"), text)
