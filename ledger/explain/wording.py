"""The answer, in a sentence or two."""

from collections.abc import Iterator
from typing import NamedTuple

from ledger.books.findings import UNCONFIRMED, Finding, differences
from ledger.books.usage import Figure
from ledger.explain import advice
from ledger.explain.answers import Explanation, QuotaState, Refused
from ledger.explain.origins import is_outsider
from ledger.explain.phrases import capital, clock, is_own, of_limit, title, who
from ledger.explain.quotas import fullness, is_over
from ledger.judge import causes
from ledger.quota.kinds import shown
from ledger.quota.refusals import parse_refusal
from ledger.wording import counted, listed


class Point(NamedTuple):
    """One thing worth saying, with what to do about it."""

    sentence: str
    advice: tuple[str, ...] = ()


def points(facts: Explanation) -> list[Point]:
    """All that is or was wrong, the most pressing first."""
    first = facts.refusals[0] if facts.refusals else None
    told = {episode(finding) for finding in facts.findings if first and finding.id == first.finding}
    harms = (causes.WRONGFUL_DENIAL, causes.OVER_ADMISSION)
    faults = [f for f in reversed(facts.findings) if f.kind not in harms and episode(f) not in told]
    lasting = [about_finding(facts, finding) for finding in faults if finding.until is None]
    refusal = [_refusal(facts, first)] if first else []
    is_blocked = first and first.judgement and not first.fits_now and first.admitted_at is None
    found = refusal + lasting if is_blocked else lasting + refusal
    found += [_over(facts, state) for state in facts.quotas if is_over(state.figure)]
    if first and first.finding and first.fits_now and len(found) == 1:
        found.append(Point("There is room for it now."))
    return found + [about_finding(facts, f) for f in faults if f.until is not None and len(found) < 2][:1]


def episode(finding: Finding) -> tuple[object, ...]:
    """What a miscount has in common with the harm that it did."""
    return finding.quota or finding.id, finding.cause, finding.until


def how_full(facts: Explanation) -> Point:
    """How the most pressing quota stands."""
    if not facts.quotas:
        return Point("The ledger knows of no quota that applies.")
    state, figure = facts.quotas[0], facts.quotas[0].figure
    figures = [figure for one in facts.quotas for figure in one.figures]
    if not figure.complete:
        return Point(f"The ledger can't tell how full {title(state)} is: {figure.reason}.")
    if fullness(figure) == 1:
        sentence = f"{capital(title(state))} is full ({of_limit(figure)}){_largest(state)}."
        return Point(sentence, (advice.for_room(facts, state),) * (not facts.refusals))
    differing = [f for f in figures if f.complete and f.reported not in (None, f.used)]
    if differing and all(finding.until is not None for finding in facts.findings):
        return Point(
            f"Kubernetes reports {differing[0].resource} {differing[0].reported} in quota {differing[0].quota} where "
            f"the ledger counts {differing[0].used}, but nothing shows that the difference lasts."
        )
    is_fullest = len(facts.quotas) > 1 and all(f.complete and fullness(f) <= fullness(figure) for f in figures)
    return Point(
        f"{capital(title(state))}{', the fullest,' * is_fullest} stands at {of_limit(figure)}{_largest(state)}."
    )


def holding(facts: Explanation, *, exists: bool) -> Point:
    """What an object holds. The quotas' holders are only its own."""
    if not exists:
        gone = [event for event in facts.events if event.subject == facts.subject and event.action == "deleted"]
        if gone:
            return Point(f"{facts.subject} was deleted at {clock(gone[-1].at, facts.at)}, and holds nothing.")
        return Point(f"{facts.subject} is not on record as existing.")
    shares = []
    for state in facts.quotas:
        if amounts := [h.amounts[state.tightest] for h in state.holders if h.amounts.get(state.tightest)]:
            share = f"{sum(amounts[1:], amounts[0])}{'' if state.figure.complete else '?'}"
            shares.append(f"{state.tightest} {share} of {state.figure.hard} in {title(state)}")
    return Point(f"{facts.subject} holds {listed(shares, 2) if shares else 'nothing that a quota on record counts'}.")


def about_finding(facts: Explanation, finding: Finding) -> Point:
    is_plain = finding.kind == causes.LIMIT_RANGE_BREACH or not (facts.confirmed and finding.confirmed)
    because = "" if is_plain else f": {_cause(facts, finding)}"
    return Point(f"{what_happened(facts, finding)}{because}.", (advice.for_finding(facts, finding),))


def what_happened(facts: Explanation, finding: Finding) -> str:
    subjects, when = [shown(subject) for subject in finding.subjects], clock(finding.since, facts.at)
    if finding.kind == causes.LIMIT_RANGE_BREACH:
        reason = finding.summary.partition(" (")[2].rpartition("): ")[0]
        return f"Kubernetes let {subjects[0]} be resized outside {subjects[1]} at {when}, unchecked ({reason})"
    if finding.kind == causes.WRONGFUL_DENIAL:
        times = f" {finding.count} times from" if finding.count > 1 else " at"
        return f"Quota {finding.quota} refused {listed(subjects)}{times} {when}, though there was room"
    if finding.kind == causes.OVER_ADMISSION:
        return f"Quota {finding.quota} admitted {listed(subjects)} at {when}, though there was no room"
    wrong = listed(differences(finding.amounts, finding.confirmed))
    if not facts.confirmed:
        return (
            f"In this snapshot Kubernetes' count of quota {finding.quota} differs from the ledger's ({wrong}); "
            "that is unconfirmed, as the two differ briefly all the time"
        )
    if not finding.confirmed:
        period = f"since {when}" if finding.until is None else f"from {when} to {clock(finding.until, facts.at)}"
        return f"Kubernetes counted quota {finding.quota} otherwise than the ledger {period} ({wrong}); {UNCONFIRMED}"
    if finding.until is None:
        return f"Kubernetes has miscounted quota {finding.quota} since {when} ({wrong})"
    return f"Kubernetes miscounted quota {finding.quota} from {when} to {clock(finding.until, facts.at)} ({wrong})"


def _cause(facts: Explanation, finding: Finding) -> str:
    miscounts = [f for f in facts.findings if episode(f) == episode(finding) and f.kind.endswith("-charge")]
    subjects = list(dict.fromkeys(shown(subject) for miscount in miscounts for subject in miscount.subjects))
    what = causes.CAUSES[finding.cause].what
    if finding.cause != causes.UNKNOWN:
        return what + f" ({listed(subjects, 2)})" * bool(subjects)
    evidence = {position for miscount in miscounts for position in miscount.evidence}
    for event in facts.events:
        if event.kind == "count" and event.position in evidence and event.actor and is_outsider(event.actor):
            return f"{what}, and {who(event.actor)} wrote the quota's status at {clock(event.at, facts.at)}"
    return what


def _refusal(facts: Explanation, one: Refused) -> Point:
    what = one.subject if is_own(one) else f"{one.resource.partition('.')[0]} of {one.subject}"
    what = f"an update of {what}" if one.operation == "update" else what
    what += f"{f' {one.count} times, last' * (one.count > 1)} at {clock(one.at, facts.at)}"
    words = one.message.partition(" is forbidden: ")[2]
    finding = next((finding for finding in facts.findings if finding.id == one.finding), None)
    if one.reason == "limit-range":
        sentence = f"A LimitRange refused {what}: {words}"
    elif one.reason == "must-specify":
        sentence = f"Quota {one.quota} refused {what}: it {words.partition(f'{one.quota}: ')[2]}"
    elif one.reason == "status-unknown":
        sentence = f"Quota {one.quota} refused {what}, because Kubernetes had not counted that quota yet"
    elif one.judgement is None:
        sentence = f"Kubernetes refused {what}: {words or 'no quota or LimitRange did that'}"
    else:
        sentence = f"Quota {one.quota} refused {what}, {_judged(facts, one, finding)}"
    repair = [advice.for_finding(facts, finding)] if finding else []
    steps = list(advice.for_refusal(facts, one))
    return Point(f"{sentence}.", tuple(steps + repair if one.fits_now else repair + steps))


def _judged(facts: Explanation, one: Refused, finding: Finding | None) -> str:
    if one.judgement == "unknown":
        reasons = (figure.reason for figure in one.figures if figure.reason)
        reason = next(reasons, "that quota's limits at the time are not on record")
        if full := _too_full_now(facts, one):
            asked = f"{full.resource} {one.requested[full.resource]}"
            return (
                f"and has no room for it now: it asked for {asked}, and {full.used} of {full.hard} is in use. "
                "The count at that time is not on record"
            )
        return f"and the ledger can't tell whether that was right: {reason}"
    figure, refusal = one.figures[0], parse_refusal(one.message)
    hard = refusal.limited.get(figure.resource, figure.hard) if refusal else figure.hard
    asked = f"{figure.resource} {one.requested[figure.resource]}"
    amounts = f"it asked for {asked} with {figure.used} of {hard} in use"
    if one.judgement == "too-large":
        return f"and rightly: it asked for {asked}, and the whole limit was {hard}"
    if one.judgement == "full":
        return f"and was really full: {amounts}"
    theirs = f", but Kubernetes counted {figure.reported}" * (figure.reported not in (None, figure.used))
    if finding:
        return f"though there was room ({amounts}{theirs}): {_cause(facts, finding)}"
    return f"though by the ledger's count it fitted ({amounts}{theirs}); no lasting miscount accounts for that"


def _too_full_now(facts: Explanation, one: Refused) -> Figure | None:
    figures = (figure for state in facts.quotas if advice.lacks_room(state, one) for figure in state.figures)
    asked = (figure for figure in figures if figure.complete and figure.resource in one.requested)
    return next((figure for figure in asked if figure.hard < figure.used + one.requested[figure.resource]), None)


def _over(facts: Explanation, state: QuotaState) -> Point:
    over = f"{capital(title(state))} is over its limit ({of_limit(state.figure)})"
    reasons = list(_why_over(facts, state))
    sentence = f"{over} because {', and because '.join(reasons)}." if reasons else f"{over}{_largest(state)}."
    refused = next((one for one in facts.refusals[:1] if advice.lacks_room(state, one)), None)
    return Point(sentence, (advice.for_room(facts, state, refused),))


def _why_over(facts: Explanation, state: QuotaState) -> Iterator[str]:
    if event := state.lowered:
        when = clock(event.at, facts.at) + (f" by {who(event.actor)}" if event.actor else "")
        change = next((part for part in event.action.split("; ") if part.startswith(f"{state.tightest} ")), None)
        what = f"the limit was {change.partition(' ')[2].replace('limited', 'set')}" if change else "it was created"
        yield f"{what} at {when}, below what was in use (no fault of Kubernetes)"
    for finding in facts.findings:
        if finding.id == state.over_admitted:
            subjects = listed([shown(subject) for subject in finding.subjects])
            when = clock(finding.since, facts.at)
            cause = f" ({finding.cause})" * (finding.cause != causes.UNKNOWN)
            yield f"Kubernetes counted too little{cause} and admitted {subjects} at {when} with no room"


def _largest(state: QuotaState) -> str:
    if not state.holders or not (amount := state.holders[0].amounts.get(state.tightest)):
        return ""
    holder = state.holders[0]
    if len(state.holders) > 1 and state.holders[1].amounts.get(state.tightest) == amount:
        return ""
    pods = f" in {counted(holder.objects, 'pod')}" if holder.objects and not holder.subject.startswith("pod/") else ""
    return f", of which {holder.subject} holds {amount}{pods}"
