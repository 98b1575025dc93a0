"""What a report's first screen tells: one short story for each thing that needs a look."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from ledger.books.excess import ADMITTED, CAUSES, JOINED, LOWERED, UNEXPLAINED
from ledger.books.loosenings import RAISED, RECREATED
from ledger.judge import causes
from ledger.reports import words
from ledger.reports.limit_changes import RAISE, REMOVAL, TEMPORARY_RAISE
from ledger.reports.measures import EXCEEDED, LIFTED, UNKNOWN
from ledger.reports.numbers import about, lasting, moment
from ledger.reports.report import Report
from ledger.reports.rows import FindingRow, LimitChangeRow, UncoveredRow
from ledger.reports.words import amount_of, findings_in_period, key_of, place_of, requests_in
from ledger.wording import counted, listed

FINDING, NOTICE = "finding", "notice"

_EXCESSES = {
    ADMITTED: "Kubernetes let in work that did not fit",
    LOWERED: "The limit was set below what was already in use, which is no fault of Kubernetes",
    JOINED: "A namespace joined it with more than there was room for, which is no fault of Kubernetes",
    UNEXPLAINED: "No request on record accounts for it",
}
_TOO_BRIEF = "It was too brief to be a finding"
_NO_WITNESS = "The record holds too little of Kubernetes' own counting to make it a finding"
_NOT_BORNE_OUT = "Its controller's own count, as far as it is on record, does not confirm that"


class Story(NamedTuple):
    """`tone` is a verdict, FINDING or NOTICE."""

    tone: str
    title: str
    place: str
    text: str


def stories(report: Report) -> list[Story]:
    """Gravest first, but one of each title comes before the second of any, so that none is pushed off the screen."""
    tellers = (_excesses, _lifts, _ways_around, _retractions, _findings, _doubts, _looser_limits, _unlimited)
    turns, told = Counter[str](), []
    for story in _merged(story for teller in tellers for story in teller(report)):
        turns[story.title] += 1
        told.append((turns[story.title] > 1, story))
    return [story for _, story in sorted(told, key=lambda pair: pair[0])]


def _merged(told: Iterable[Story]) -> Iterator[Story]:
    """What is told in the same words of many places is told once."""
    places = defaultdict(list)
    for story in told:
        places[story._replace(place="")].append(story.place)
    return (story._replace(place=listed(own, 2)) for story, own in places.items())


def _excesses(report: Report) -> Iterator[Story]:
    let_in = {key_of(row): row.cause for row in report.findings if row.kind == causes.OVER_ADMISSION}
    told = set()
    over = (row for row in report.quotas if row.over_seconds)
    for row in sorted(over, key=lambda row: [-row.over_because(cause) for cause in CAUSES]):
        if key_of(row) not in told:
            told.add(key_of(row))
            why = [_EXCESSES[cause] for cause in CAUSES if row.over_because(cause)]
            if row.over_admitted_seconds and let_in.get(key_of(row), causes.UNKNOWN) != causes.UNKNOWN:
                why[0] += f", because it {causes.CAUSES[let_in[key_of(row)]].in_lay_terms}"
            if row.given:
                why = ["It was given in a file, and nothing in the cluster enforces it"]
            elif row.over_admitted_seconds and key_of(row) not in let_in:
                unproven = _NO_WITNESS if row.namespace else _NOT_BORNE_OUT
                why.append(f"{_TOO_BRIEF if row.too_brief else unproven}, so `ledger findings` does not list it")
            text = (
                f"{amount_of(row.resource, row.over_used)} against a limit of "
                f"{about(row.resource, row.over_hard)}, over for {lasting(row.over_seconds)}. "
                f"{'. '.join(why)}."
            )
            yield Story(EXCEEDED, "Over its limit", place_of(report, row), text)


def _findings(report: Report) -> Iterator[Story]:
    """A miscount is told with the harm that it did, and alone only if it did none."""
    harms = (causes.WRONGFUL_DENIAL, causes.OVER_ADMISSION)
    harmful = {(*key_of(row), row.cause) for row in findings_in_period(report) if row.kind in harms}
    exceeded = {key_of(row) for row in report.verdicts if ADMITTED in row.causes}
    alike: dict[tuple[int, str, str, str], list[FindingRow]] = defaultdict(list)
    for row in findings_in_period(report):
        place, kind = place_of(report, row), row.kind
        if kind == causes.OVER_ADMISSION and key_of(row) in exceeded:
            continue
        if kind in (*harms, causes.LIMIT_RANGE_BREACH):
            alike[0 if kind in harms else 1, place, kind, row.cause].append(row)
        elif (*key_of(row), row.cause) not in harmful:
            alike[2, place, "miscount", row.cause].append(row)
    for key in sorted(alike, key=lambda key: (key[0], -sum(row.count for row in alike[key]), key)):
        (_, place, kind, cause), count = key, len(alike[key])
        why = f"Kubernetes {causes.CAUSES[cause].in_lay_terms}"
        requests = requests_in(alike[key])
        if kind == causes.WRONGFUL_DENIAL:
            title, text = "Wrongly refused", f"{requests} turned away although there was room. {why}."
        elif kind == causes.OVER_ADMISSION:
            title, text = "Wrongly let in", f"{requests} let in although there was no room. {why}."
        elif kind == causes.LIMIT_RANGE_BREACH:
            title = "Size rule broken"
            text = f"Kubernetes let {counted(count, 'running program')} be resized outside the allowed range."
        else:
            title, text = "Miscounted", f"{why}. No request in this period is known to have suffered for it."
        yield Story(FINDING, title, place, text)


def _lifts(report: Report) -> Iterator[Story]:
    for row in _one_for_each_quota(words.lifts(report)):
        yield Story(LIFTED, "Lifted", place_of(report, row), words.what_was_lifted(row, "the quota"))


def _ways_around(report: Report) -> Iterator[Story]:
    """In which a namespace used more than it was given, while its quotas held."""
    passed = words.passed_limits(report)
    for row in _one_for_each_quota([row for row in passed if row.how == RECREATED]):
        text = f"{words.who(row)} re-created the namespace. It lacked the limit {words.for_how_long(row)}"
        yield Story(LIFTED, "Re-created", place_of(report, row), f"{text}, and {words.how_high(row)}.")
    for row in _one_for_each_quota([row for row in passed if row.kind == TEMPORARY_RAISE]):
        yield Story(LIFTED, "Raised for a time", place_of(report, row), f"{_raised(row)}, and {words.how_high(row)}.")
    yield from (_uncovered(report, LIFTED, row) for row in report.uncovered if row.beyond)


def _retractions(report: Report) -> Iterator[Story]:
    for row in report.withdrawn:
        covering = f" from {moment(row.since)} to {moment(row.until)}" if row.since and row.until else ""
        place = f"{f'{row.cluster} / ' * (len(report.summary) > 1)}batch {row.batch}"
        reason = f' The reason given: "{row.detail}".' * bool(row.detail)
        yield Story(
            LIFTED, "Retracted", place, f"{row.by} retracted the evidence{covering}, so no figure counts it.{reason}"
        )


def _doubts(report: Report) -> Iterator[Story]:
    unsure, alike = [row for row in report.verdicts if row.verdict == UNKNOWN], defaultdict(list)
    for row in unsure:
        alike[row.reason, words.is_known_in_part(report, row)].append(row)
    for (reason, in_part), rows in sorted(alike.items(), key=lambda pair: (pair[0][1], -len(pair[1]))):
        place = place_of(report, rows[0]) if len(rows) == 1 else counted(len(rows), "quota")
        if in_part:
            subject = "It" if len(rows) == 1 else "They"
            yield Story(UNKNOWN, "Known in part", place, f"{subject} {words.how_much_is_known(rows)}, as {reason}.")
        else:
            yield Story(
                UNKNOWN, "Can't tell", place, f"For some or all of the period the evidence falls short: {reason}."
            )
    if suspects := [place_of(report, row) for row in unsure if key_of(row) in report.possibly_over]:
        text = "The count on record is over the limit, at a time when the evidence is too thin to prove it."
        yield Story(UNKNOWN, "Possibly over", listed(suspects, 2), text)


def _looser_limits(report: Report) -> Iterator[Story]:
    """The removals and raises that no other story tells."""
    told = {key_of(row) for row in words.lifts(report)}
    rows = words.furthest_first([row for row in report.limit_changes if key_of(row) not in told])
    for row in _one_for_each_quota([row for row in rows if row.earlier]):
        text = f"The limit has been gone since {moment(row.at)} ({words.CHANGES[row.how]}, by {words.who(row)})"
        yield Story(NOTICE, "Limit still gone", place_of(report, row), f"{text}, and {words.how_high(row)}.")
    unused = [row for row in rows if row.kind == REMOVAL and not (row.until or row.over_seconds or row.earlier)]
    for row in _one_for_each_quota(unused):
        text = f"The limit of {amount_of(row.resource, row.before)} has not come back: {words.CHANGES[row.how]}"
        yield Story(NOTICE, "Limit removed", place_of(report, row), f"{text}, by {words.who(row)}.")
    for row in _one_for_each_quota([row for row in words.passed_limits(report) if row.kind == RAISE]):
        yield Story(NOTICE, "Limit raised", place_of(report, row), f"{_raised(row)}, and {words.how_high(row)}.")


def _unlimited(report: Report) -> Iterator[Story]:
    yield from (_uncovered(report, NOTICE, row) for row in report.uncovered if not row.beyond)
    told = {(row.cluster, row.namespace) for row in report.limit_changes if row.how != RAISED and row.over_seconds}
    rows = [row for row in report.no_quota if row.complete and (row.cluster, row.namespace) not in told]
    if names := [row.namespace for row in sorted(rows, key=lambda row: -row.peak_pods)]:
        place = names[0] if len(names) == 1 else counted(len(names), "namespace")
        yield Story(
            NOTICE, "No quota", place, f"Programs ran for some or all of the period with no quota in {listed(names)}."
        )
    for row in report.coverage:
        if row.kind == "prune" and any((one.cluster, one.since) == (row.cluster, row.until) for one in report.summary):
            text = f"The period begins where {row.by} pruned the ledger. Earlier history is in {row.origin}."
            yield Story(NOTICE, "Pruned", row.cluster, text)


def _uncovered(report: Report, tone: str, row: UncoveredRow) -> Story:
    classes = [scope.replace("PriorityClass=", "priority class ") for scope in row.scopes if "Class=" in scope]
    text = (
        f"{amount_of(row.resource, row.outside)} lay in a scope or class that no quota covers"
        f"{f' ({listed(classes)})' * bool(classes)}, and some did for {lasting(row.seconds)}. "
        f"In all it used {about(row.resource, row.used)}"
        f"{'' if row.complete else ' or so'}, and its quotas gave it {about(row.resource, row.given)}."
    )
    return Story(tone, "Outside the quotas", place_of(report, row), text)


def _raised(row: LimitChangeRow) -> str:
    return f"{words.who(row)} raised the limit to {about(row.resource, row.after)} {words.for_how_long(row)}"


def _one_for_each_quota(rows: list[LimitChangeRow]) -> list[LimitChangeRow]:
    first: dict[object, LimitChangeRow] = {}
    for row in rows:
        first.setdefault(key_of(row), row)
    return list(first.values())
