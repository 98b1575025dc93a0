"""An explanation on one screen: the answer, what to do, and as much evidence as fits."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from ledger.explain.answers import Event, Explanation, Holder, QuotaState, Refused
from ledger.explain.phrases import clock, counted, on_behalf, who
from ledger.explain.quotas import fullness
from ledger.projections.findings import Finding
from ledger.projections.usage import Figure
from ledger.times import format_duration, format_time

WIDTH = 100
# The horizon's line follows.
HEIGHT = 39

_COMMAND = re.compile(r"`([^`]+)`[.]? ?")
_WIDEST_CELL = 44
_JUDGEMENTS = {
    "full": "really full",
    "wrongful": "there was room",
    "fitted": "fitted, by the ledger's count",
    "unknown": "can't tell: the count is incomplete",
}
_REASONS = {
    "limit-range": "outside a LimitRange",
    "must-specify": "lacks a request or a limit",
    "status-unknown": "the quota was not counted yet",
    "no-matching-quota": "its scope has no quota",
    "other": "not by a quota",
}


class Section(NamedTuple):
    """Rows are dropped from the end, and then shown in the order of their first value, which is not printed."""

    title: str
    headings: tuple[str, ...]
    rows: list[tuple[int, list[str]]]
    least: int


def lines_of(facts: Explanation) -> list[str]:
    top = [*wrapped(facts.answer), *(["", "What to do"] if facts.advice else [])]
    for advice in facts.advice:
        top += wrapped(advice, "  - ")
    bottom = ["", *(line for caveat in facts.caveats for line in wrapped(caveat))]
    bottom += wrapped(f"Namespace {facts.namespace} as of {format_time(facts.at)[:19]}Z. Times are UTC.")
    sections = [section for section in _sections(facts) if section.rows]
    shown = [min(len(section.rows), HEIGHT) for section in sections]
    while True:
        tables = [list(_table(section, count)) for section, count in zip(sections, shown, strict=True)]
        spare = [count - section.least for section, count in zip(sections, shown, strict=True)]
        if len(top) + sum(map(len, tables)) + len(bottom) <= HEIGHT or max(shown, default=0) <= 1:
            return [*top, *(line for table in tables for line in table), *bottom]
        shown[max((i for i, count in enumerate(shown) if count > 1), key=spare.__getitem__)] -= 1


def overview(explanations: Sequence[Explanation], *, with_cluster: bool) -> Iterator[str]:
    """The first sentence about each, for as many as fit."""
    room = HEIGHT - 3
    for count, facts in enumerate(explanations):
        name = f"{facts.cluster}: {facts.namespace}" if with_cluster else facts.namespace
        lines = [name, *wrapped(re.split(r"(?<=\.) ", facts.answer)[0], "  ")]
        if (room := room - len(lines)) < 0 and count:
            yield "... and more: -o json has them all."
            return
        yield from lines


def wrapped(text: str, bullet: str = "") -> list[str]:
    """A long command gets a line of its own and is never broken, so that it can be copied."""
    indent, lines = " " * len(bullet), []
    for index, part in enumerate(_COMMAND.split(text)):
        if index % 2:
            lines.append(f"{indent}    {part}")
        else:
            lines += _wrap(part, WIDTH, indent if lines else bullet, indent)
    return lines


def _wrap(text: str, width: int, first: str = "", rest: str = "") -> list[str]:
    return textwrap.wrap(text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def _table(section: Section, count: int) -> Iterator[str]:
    rows = [list(section.headings), *(cells for _, cells in sorted(section.rows[:count], key=lambda row: row[0]))]
    filled = [index for index in range(len(section.headings)) if any(row[index] for row in rows[1:])]
    rows = [[row[index] for index in filled] for row in rows]
    widths = [min(max(map(len, column)), _WIDEST_CELL) for column in zip(*rows, strict=True)]
    widths[-1] = max(len(row[-1]) for row in rows)
    while sum(widths) + 2 * len(widths) > WIDTH:
        widths[widths.index(max(widths))] -= 1
    yield ""
    yield section.title + (f" ({count} of {len(section.rows)}; -o json has all)" if count < len(section.rows) else "")
    for row in rows:
        cells = [_wrap(cell, width) if len(cell) > width else [cell] for cell, width in zip(row, widths, strict=True)]
        for line in range(max(map(len, cells))):
            parts = (cell[line] if line < len(cell) else "" for cell in cells)
            yield ("  " + "  ".join(map(str.ljust, parts, widths))).rstrip()


def _sections(facts: Explanation) -> Iterator[Section]:
    is_story = not facts.subject.startswith("namespace/")
    yield Section(
        "Refused",
        ("LAST", "WHAT", "QUOTA", "VERDICT", "ASKED BY"),
        list(enumerate(_refusal(facts, one) for one in facts.refusals)),
        2 if is_story else 4,
    )
    figures = [(rank, figure, state) for state in facts.quotas for rank, figure in enumerate(_by_urgency(state))]
    figures.sort(key=lambda row: row[0] > 0)
    yield Section(
        "Quotas",
        ("QUOTA", "RESOURCE", "USED", "HARD", "KUBERNETES SAYS", ""),
        [(facts.quotas.index(state), _figure(state, figure)) for _, figure, state in figures],
        2 if is_story else 4,
    )
    if not facts.subject.startswith("finding/"):
        for state in [*facts.quotas[:1], *(one for one in facts.quotas[1:3] if one.shared or one.over_admitted)]:
            holders = [holder for holder in state.holders if holder.amounts.get(state.tightest)]
            yield Section(
                f"{'Shares of' if state.shared else 'Held in'} quota {state.name}",
                ("HOLDER", "PODS", state.tightest, "LAST CHANGED BY"),
                list(enumerate(_holder(facts, holder, state.tightest) for holder in holders)),
                2 if is_story else 4,
            )
    yield Section(
        "Findings" if facts.confirmed else "Differences (unconfirmed)",
        ("ID", "QUOTA", "KIND", "CAUSE", "SINCE", "LASTED"),
        [(f.since, _finding(facts, f)) for f in sorted(facts.findings, key=lambda f: (f.until is not None, -f.since))],
        2 if is_story else 4,
    )
    events = sorted(enumerate(facts.events), key=lambda pair: (_rank(pair[1], facts), -pair[0]))
    yield Section(
        "Story" if is_story else "Recent changes",
        ("TIME", "OBJECT", "WHAT", "BY", "POSTINGS"),
        [(index, _event(facts, event, with_postings=is_story)) for index, event in events],
        14 if is_story else 4,
    )


def _rank(event: Event, facts: Explanation) -> int:
    """What is kept when not all fits: changes of limits and workloads before the pods that follow from them."""
    if event.kind == "limit" and event.action == "created" and event.subject != facts.subject:
        return 2
    named = any(event.position in finding.evidence for finding in facts.findings)
    return 0 if event.kind in ("limit", "workload") or event.subject == facts.subject or named else 1


def _by_urgency(state: QuotaState) -> list[Figure]:
    return sorted(
        state.figures, key=lambda f: (f.resource != state.tightest, f.reported in (None, f.used), -fullness(f))
    )


def _refusal(facts: Explanation, one: Refused) -> list[str]:
    verdict = _JUDGEMENTS[one.judgement] if one.judgement else _REASONS[one.reason]
    subject = one.subject + f" x{one.count}" * (one.count > 1)
    actor = one.origin.actor if one.origin else one.actor
    return [clock(one.at, facts.at), subject, one.quota or "", verdict, who(actor) if actor else ""]


def _figure(state: QuotaState, figure: Figure) -> list[str]:
    share = fullness(figure)
    mark = "" if not figure.complete else "over" if share > 1 else "full" if share == 1 else ""
    return [
        state.name + " (across namespaces)" * state.shared,
        figure.resource,
        f"{figure.used}{'' if figure.complete else ' ?'}",
        str(figure.hard),
        "" if figure.reported in (None, figure.used) else str(figure.reported),
        mark,
    ]


def _holder(facts: Explanation, holder: Holder, resource: str) -> list[str]:
    origin, pods = holder.origin, "" if holder.subject.startswith("pod/") else str(holder.objects or "")
    by = ""
    if origin:
        through = f", through {origin.through[-1]}" if len(origin.through) > 1 else ""
        by = f"{who(origin.actor)} at {clock(origin.at, facts.at)}{through}"
    return [holder.subject, pods, str(holder.amounts[resource]), by]


def _finding(facts: Explanation, finding: Finding) -> list[str]:
    lasted = "open" if finding.until is None else format_duration(finding.until - finding.since)
    return [finding.id, finding.quota or "", finding.kind, finding.cause, clock(finding.since, facts.at), lasted]


def _event(facts: Explanation, event: Event, *, with_postings: bool) -> list[str]:
    action = event.action + f" x{event.count}" * (event.count > 1)
    own = event.origin and event.origin.through[-1] == facts.subject
    by = who(event.origin.actor) if event.origin and own else on_behalf(event.actor, event.origin)
    return [clock(event.at, facts.at), event.subject, action, by, _postings(facts, event) if with_postings else ""]


def _postings(facts: Explanation, event: Event) -> str:
    """Those to the quotas that matter most, and how many others there are."""
    order = {(state.name, state.tightest): rank for rank, state in enumerate(facts.quotas)}
    postings = sorted(event.postings, key=lambda posting: order.get(posting[:2], len(order)))
    several = len({posting.quota for one in facts.events for posting in one.postings}) > 1
    texts = [
        f"{f'{quota}: ' * several}{resource} {'+' * (amount.nanos > 0)}{amount}" for quota, resource, amount in postings
    ]
    return ", ".join(texts) if len(texts) <= 2 else f"{texts[0]} and {counted(len(texts) - 1, 'other')}"
