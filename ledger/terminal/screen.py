"""An explanation on one screen: the answer, what to do, and as much evidence as fits."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import starmap
from typing import NamedTuple

from ledger.books.findings import Finding
from ledger.books.usage import Figure
from ledger.explain.answers import Blocked, Event, Explanation, Holder, QuotaState, Refused
from ledger.explain.quotas import TRACED_HOLDERS, fullness, is_over
from ledger.explain.words.cells import (
    asked_by,
    by_urgency,
    counted_as,
    done_by,
    last_changed_by,
    rank_of,
    steps_of,
    text_and_commands,
    verdict_on,
)
from ledger.explain.words.phrases import clock
from ledger.quota.kinds import resource_named
from ledger.quota.objects import NAMESPACES
from ledger.quota.quotas import QUOTA_KINDS
from ledger.terminal.output import in_plain_words
from ledger.times import format_duration, format_time
from ledger.wording import ACROSS

WIDTH = 100
# The line that says how old the data is follows.
HEIGHT = 39

_REST = " -o json has all the rows."
_MOST_OF_OBJECT = 4


class Section(NamedTuple):
    """Rows are dropped from the end, and then shown in the order of their first value, which is not printed.

    The heading at `titled` also says how many were dropped. A last column that `may_hang` goes below its row when the
    table is too wide.
    """

    headings: tuple[str, ...]
    rows: list[tuple[int, list[str]]]
    least: int
    titled: int = 0
    may_hang: bool = False
    most: int = HEIGHT


def lines_of(facts: Explanation) -> list[str]:
    top = [*_wrap(in_plain_words(facts.answer), WIDTH), *(["", "WHAT TO DO"] if facts.advice else [])]
    for advice in facts.advice:
        top += wrapped(in_plain_words(advice), "- ")
    place = f"Namespace {facts.namespace}" if facts.namespace else "All namespaces"
    moment = f"{place} as of {format_time(facts.at)[:19]}Z; times are UTC."
    bottom = ["", *(line for text in (*facts.caveats, moment) for line in _wrap(text.replace("`", ""), WIDTH))]
    sections = [section for section in _sections(facts) if section.rows]
    tables = _fitted(sections, HEIGHT - sum(1 + (len(line) - 1) // WIDTH if line else 1 for line in top) - len(bottom))
    is_cut = any(count < len(section.rows) for section, (count, _) in zip(sections, tables, strict=True))
    bottom[-1] += _REST * (is_cut and len(bottom[-1] + _REST) <= WIDTH)
    return [*top, *(line for _, lines in tables for line in lines), *bottom]


def _fitted(sections: list[Section], room: int) -> list[tuple[int, list[str]]]:
    """How many rows of each are shown, and their lines. The one with most to spare gives way, down to one row.

    After that, whole tables go, from the last.
    """

    @cache
    def table(index: int, count: int) -> list[str]:
        return list(_table(sections[index], count)) if count else []

    counts = [min(len(section.rows), section.most) for section in sections]
    while any(counts) and (sum(counts) > room or sum(map(len, starmap(table, enumerate(counts)))) > room):
        longer = [index for index, count in enumerate(counts) if count > 1]
        last = max(index for index, count in enumerate(counts) if count)
        counts[max(longer, key=lambda index: counts[index] - sections[index].least, default=last)] -= 1
    return [(count, table(index, count)) for index, count in enumerate(counts)]


def overview(explanations: Sequence[Explanation], *, with_cluster: bool) -> Iterator[str]:
    """The first sentence about each, for as many as fit."""
    room = HEIGHT - 3
    for count, facts in enumerate(explanations):
        name = f"{facts.cluster}: " * with_cluster + (facts.namespace or ACROSS)
        lines = [name, *_wrap(re.split(r"(?<=\.) ", in_plain_words(facts.answer))[0], WIDTH, "  ", "  ")]
        if (room := room - len(lines)) < 0 and count:
            yield "... and more: -o json has them all."
            return
        yield from lines


def wrapped(text: str, bullet: str = "") -> list[str]:
    """A command gets a line of its own, and is broken only where a shell reads on, so that it can be pasted."""
    indent, lines = " " * len(bullet), []
    for index, part in enumerate(text_and_commands(text)):
        if index % 2:
            for line in (f"{indent}    {step}" for step in steps_of(part)):
                start, flag, body = line.partition(" -p '{")
                is_long = len(line) > WIDTH and flag and "'" not in start
                lines += [f"{start} \\", f"{indent}       {flag}{body}"] if is_long else [line]
        else:
            lines += _wrap(part, WIDTH, indent if lines else bullet, indent)
    return lines


def _wrap(text: str, width: int, first: str = "", rest: str = "") -> list[str]:
    return textwrap.wrap(text, width, initial_indent=first, subsequent_indent=rest, break_on_hyphens=False)


def _table(section: Section, count: int) -> Iterator[str]:
    headings = list(section.headings)
    headings[section.titled] += f" ({count} of {len(section.rows)})" * (count < len(section.rows))
    rows = [headings, *(cells for _, cells in sorted(section.rows[:count], key=lambda row: row[0]))]
    widths = [max(map(len, column)) if any(column[1:]) else 0 for column in zip(*rows, strict=True)]
    hangs = section.may_hang and widths[-1] and _span(widths) > WIDTH
    widths[-1] *= not hangs
    while _span(widths) > WIDTH:
        widths[widths.index(max(widths))] -= 1
    yield ""
    for row in rows:
        cells = [(_wrap(c, w) if len(c) > w else [c], w) for c, w in zip(row, widths, strict=True) if w]
        for line in range(max(len(lines) for lines, _ in cells)):
            yield "  ".join((lines[line] if line < len(lines) else "").ljust(w) for lines, w in cells).rstrip()
        if hangs and row is not headings:
            indent = " " * (widths[0] + 4)
            yield from _wrap(row[-1], WIDTH, indent, indent)


def _span(widths: list[int]) -> int:
    return sum(width + 2 for width in widths if width) - 2


def _sections(facts: Explanation) -> Iterator[Section]:
    is_story = not facts.subject.startswith("namespace/")
    has_holders = resource_named(facts.subject.partition("/")[0]) in (NAMESPACES, *QUOTA_KINDS) or not facts.namespace
    least = 4 if has_holders else 2
    blocked = [_blocked(facts, one) for one in facts.blocked]
    yield Section(("BLOCKED", "PODS", "QUOTA", "SINCE", "NEEDS"), list(enumerate(blocked)), least)
    refusals = [_refusal(facts, one) for one in facts.refusals]
    yield Section(("REFUSED", "LAST", "QUOTA", "VERDICT", "ASKED BY"), list(enumerate(refusals)), least)

    # Each quota's tightest resource is kept before any quota's second.
    figures = [
        (rank > 0, order, _figure(state, figure))
        for order, state in enumerate(facts.quotas)
        for rank, figure in enumerate(by_urgency(state))
    ]
    rows = [(order, cells) for _, order, cells in sorted(figures, key=lambda row: row[0])]
    rows = rows if has_holders else rows[:_MOST_OF_OBJECT]
    yield Section(("QUOTA", "RESOURCE", "USED", "HARD", "KUBERNETES SAYS", ""), rows, least)

    others = [state for state in facts.quotas[1:] if state.shared or is_over(state.figure)]
    for state in [*facts.quotas[:1], *others[:2]] if has_holders else ():
        holders = [_holder(facts, one, state.tightest) for one in state.holders if one.amounts.get(state.tightest)]
        amount = state.tightest + " ?" * (not state.figure.complete)
        yield Section(
            (f"HELD IN {state.name}", "PODS", amount, "LAST CHANGED BY"),
            list(enumerate(holders)),
            least,
            most=TRACED_HOLDERS,
        )

    findings = sorted(facts.findings, key=lambda finding: (finding.until is not None, -finding.since))
    headings: tuple[str, ...] = (
        "FINDING" if facts.confirmed else "UNCONFIRMED",
        "QUOTA",
        "KIND",
        "CAUSE",
        "SINCE",
        "LASTED",
    )
    yield Section(headings, [(finding.since, _finding(facts, finding)) for finding in findings], least)

    events = sorted(enumerate(facts.events), key=lambda pair: (rank_of(pair[1], facts), -pair[0]))
    rows = [(index, _event(facts, event, with_postings=is_story)) for index, event in events]
    headings = ("TIME", "STORY" if is_story else "CHANGED LATELY", "WHAT", "BY", "COUNTED AS")
    yield Section(headings, rows, least if has_holders else HEIGHT, titled=1, may_hang=True)


def _blocked(facts: Explanation, one: Blocked) -> list[str]:
    needs = ", ".join(f"{name} {amount}" for name, amount in one.needs.items())
    since = clock(one.since, facts.at) if one.since else ""
    return [one.subject, f"{one.existing} of {one.desired}", one.quota or "", since, needs]


def _refusal(facts: Explanation, one: Refused) -> list[str]:
    subject = one.subject + f" x{one.count}" * (one.count > 1)
    return [subject, clock(one.at, facts.at), one.quota or "", verdict_on(one), asked_by(one)]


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
    pods = "" if holder.subject.startswith("pod/") else str(holder.objects or "")
    return [holder.subject, pods, str(holder.amounts[resource]), last_changed_by(facts, holder)]


def _finding(facts: Explanation, finding: Finding) -> list[str]:
    lasted = "open" if finding.until is None else format_duration(finding.until - finding.since)
    cause = finding.cause if finding.confirmed else "unconfirmed"
    return [finding.id, finding.quota or "", finding.kind, cause, clock(finding.since, facts.at), lasted]


def _event(facts: Explanation, event: Event, *, with_postings: bool) -> list[str]:
    action = event.action + f" x{event.count}" * (event.count > 1)
    by = done_by(facts, event)
    return [clock(event.at, facts.at), event.subject, action, by, counted_as(facts, event) if with_postings else ""]
