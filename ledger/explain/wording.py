"""The answer in a sentence or two, and what to do about it."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple

from ledger.explain.answers import Explanation, QuotaState, Refused
from ledger.explain.names import shown
from ledger.explain.phrases import clock, counted, listed, of_limit, who
from ledger.explain.quotas import fullness, is_over
from ledger.projections import causes
from ledger.projections.findings import Finding
from ledger.quota.quantity import ZERO
from ledger.quota.refusals import parse_refusal


class Point(NamedTuple):
    """One thing worth saying. Only the first two of an explanation are said, but the advice of more is given."""

    sentence: str
    advice: tuple[str, ...] = ()


def points(facts: Explanation) -> list[Point]:
    """The most pressing first. Advice is given once, however many points share it."""
    refusals = [_refusal(facts, one) for one in facts.refusals[:1]]
    told = {(f.quota, f.cause) for f in facts.findings for one in facts.refusals[:1] if f.id == one.finding}
    miscounts = [f for f in reversed(facts.findings) if _is_miscount(f) and (f.quota, f.cause) not in told]
    breaches = [f for f in reversed(facts.findings) if f.kind == causes.LIMIT_RANGE_BREACH]
    lasting = [about_finding(facts, f) for f in (*miscounts, *breaches) if f.until is None]
    over = [_over(facts, state) for state in facts.quotas if is_over(state.figure)]
    past = [about_finding(facts, f) for f in (*miscounts, *breaches) if f.until is not None]
    # What there is room for again matters less than what is still wrong.
    found = lasting + refusals if refusals and facts.refusals[0].fits_now and lasting else refusals + lasting
    return found + over + (past[:1] if len(found + over) < 2 else [])


def calm(facts: Explanation) -> Point:
    """How the quotas stand, where nothing is wrong with them."""
    if not facts.quotas:
        return Point("The ledger knows of no quota that applies.")
    state = facts.quotas[0]
    differing = [f for one in facts.quotas for f in one.figures if f.complete and f.reported not in (None, f.used)]
    if differing:
        f = differing[0]
        return Point(
            f"Kubernetes reports {f.resource} {f.reported} in quota {f.quota} where the ledger counts {f.used}, "
            "but nothing shows that the difference lasts."
        )
    figure = state.figure
    if not figure.complete:
        return Point(f"The ledger can't tell how full {_title(state)} is: {figure.reason}.")
    if fullness(figure) == 1:
        return Point(
            f"{_capital(_title(state))} is full ({of_limit(figure)}){_largest(state)}.", (_make_room(facts, state),)
        )
    fullest = (
        ", the fullest," if len(facts.quotas) > 1 and all(f.complete for q in facts.quotas for f in q.figures) else ""
    )
    return Point(f"{_capital(_title(state))}{fullest} stands at {of_limit(figure)}{_largest(state)}.")


def about_finding(facts: Explanation, finding: Finding) -> Point:
    cause = causes.CAUSES[finding.cause].what
    subjects = listed([shown(subject) for subject in finding.subjects])
    when = clock(finding.since, facts.at)
    if finding.kind == causes.LIMIT_RANGE_BREACH:
        reason = finding.summary.partition(" (")[2].rpartition("): ")[0]
        pod, limits = map(shown, finding.subjects[:2])
        sentence = (
            f"Kubernetes let {pod} be resized outside {limits} at {when} ({reason}), as it did not check the resize."
        )
        ended = finding.until and f"{pod} has not been outside the range since {clock(finding.until, facts.at)}."
        return Point(sentence, (ended or f"{pod} is still outside the range. {finding.advice}",))
    name, amounts = next(iter(finding.amounts.items()), ("", {}))
    if not facts.confirmed:
        return Point(
            f"In this snapshot Kubernetes reports {name} {amounts.get('reported')} in quota {finding.quota} where the "
            f"ledger counts {amounts.get('used')}; that is unconfirmed, as the counts differ briefly all the time.",
            (f"See whether the difference lasts: `ledger explain -n {shlex.quote(facts.namespace)} --live`",),
        )
    if finding.kind == causes.WRONGFUL_DENIAL:
        times = f" {finding.count} times from" if finding.count > 1 else " at"
        what = f"Quota {finding.quota} refused {subjects}{times} {when}, though there was room"
    elif finding.kind == causes.OVER_ADMISSION:
        what = f"Quota {finding.quota} admitted {subjects} at {when}, though there was no room"
    else:
        wrong = [
            f"{name} too {'low' if by.startswith('-') else 'high'} by {by.removeprefix('-')}"
            for name, by in ((name, figures["difference"]) for name, figures in finding.amounts.items())
        ]
        period = f"since {when}" if finding.until is None else f"from {when} to {clock(finding.until, facts.at)}"
        verb = "has miscounted" if finding.until is None else "miscounted"
        what = f"Kubernetes {verb} quota {finding.quota} {period} ({listed(wrong)})"
    return Point(f"{what}: {cause}.", (_repair(facts, finding),))


def _is_miscount(finding: Finding) -> bool:
    return finding.kind in (causes.DOUBLE_CHARGE, causes.STALE_CHARGE, causes.MISSED_CHARGE)


def _repair(facts: Explanation, finding: Finding) -> str:
    if finding.until is None:
        return finding.advice
    ended = f"Quota {finding.quota} has been counted rightly since {clock(finding.until, facts.at)}."
    if any(other.quota == finding.quota and other.until is None for other in facts.findings):
        ended = f"That miscount ended at {clock(finding.until, facts.at)}."
    return f"{ended} If it comes back: {finding.advice}"


def _refusal(facts: Explanation, one: Refused) -> Point:
    namespace, last = shlex.quote(facts.namespace), clock(one.at, facts.at)
    own = one.subject.startswith(shown(f"{one.resource}/x")[:-1])
    what = one.subject if own else f"{one.resource.partition('.')[0]} of {one.subject}"
    what = f"an update of {what}" if one.operation == "update" else what
    what += f" {one.count} times, last at {last}" if one.count > 1 else f" at {last}"
    words = one.message.partition(" is forbidden: ")[2]
    if one.reason == "limit-range":
        fix = f"Keep {one.subject} within the range's bounds: `kubectl -n {namespace} describe limitrange`"
        return Point(f"A LimitRange refused {what}: {words}.", (fix,))
    if one.reason == "must-specify":
        fix = f"Name these in every container of {one.subject}, or give the namespace a LimitRange with defaults."
        return Point(f"Quota {one.quota} refused {what}: it {words.partition(f'{one.quota}: ')[2]}.", (fix,))
    if one.reason == "status-unknown":
        fix = "Retry. If the quota is not new, check that kube-controller-manager's quota controller is running."
        return Point(f"Quota {one.quota} refused {what}, because Kubernetes had not counted that quota yet.", (fix,))
    if one.reason == "no-matching-quota":
        fix = f"Add a quota for that scope, or take {one.subject} out of it."
        return Point(f"Kubernetes refused {what}: {words}.", (fix,))
    if one.judgement is None:
        return Point(f"Kubernetes refused {what}, for a reason other than a quota or a LimitRange.")
    retry = f"Retry {one.subject}" if own else f"The controller of {one.subject} retries by itself"
    again = (f"{retry}: quota {one.quota} has room for it now.",) if one.fits_now else ()
    return _exceeded(facts, one, f"Quota {one.quota} refused {what}", again)


def _exceeded(facts: Explanation, one: Refused, opening: str, again: tuple[str, ...]) -> Point:
    if one.judgement == "unknown":
        reasons = (figure.reason for figure in one.figures if figure.reason)
        reason = next(reasons, "that quota's limits at the time are not on record")
        return Point(f"{opening}, and the ledger can't tell whether it was really full: {reason}.", again)
    figure, refusal = one.figures[0], parse_refusal(one.message)
    hard = refusal.limited.get(figure.resource, figure.hard) if refusal else figure.hard
    asked = f"it asked for {figure.resource} {one.requested[figure.resource]} with {figure.used} of {hard} in use"
    state = next((state for state in facts.quotas if state.name == one.quota), None)
    room = (_make_room(facts, state, one),) if state and _lacks_room(state, one) else ()
    if one.judgement == "full":
        too_big = hard < one.requested[figure.resource]
        verdict = "the request alone is over its limit" if too_big else "it was really full"
        return Point(f"{opening}, and {verdict}: {asked}.", again + room)
    if one.judgement == "fitted":
        sentence = (
            f"{opening}, though by the ledger's count it fitted ({asked}); no lasting miscount accounts for that."
        )
        return Point(sentence, again + room or (f"Retry {one.subject}: Kubernetes also counts requests in flight.",))
    finding = next(finding for finding in facts.findings if finding.id == one.finding)
    counted_as = f"Kubernetes counted {figure.reported}" if figure.reported else "Kubernetes counted more"
    cause = causes.CAUSES[finding.cause].what
    sentence = (
        f"{opening}, though there was room: {asked}, but {counted_as}. {_capital(cause)}{_objects(facts, finding)}."
    )
    return Point(sentence, (*again, _repair(facts, finding), *room))


def _objects(facts: Explanation, harm: Finding) -> str:
    behind = (
        f
        for f in facts.findings
        if _is_miscount(f) and (f.quota, f.cause, f.until) == (harm.quota, harm.cause, harm.until)
    )
    subjects = list(dict.fromkeys(shown(subject) for finding in behind for subject in finding.subjects))
    return f" ({listed(subjects, 2)})" if subjects else ""


def _lacks_room(state: QuotaState, one: Refused) -> bool:
    asked = (f for f in state.figures if f.complete and f.resource in one.requested)
    return any(f.hard < f.used + one.requested[f.resource] for f in asked)


def _over(facts: Explanation, state: QuotaState) -> Point:
    over = f"{_capital(_title(state))} is over its limit ({of_limit(state.figure)})"
    reasons = list(_why_over(facts, state))
    sentence = f"{over}, because {' and because '.join(reasons)}." if reasons else f"{over}{_largest(state)}."
    refused = next((one for one in facts.refusals[:1] if one.quota == state.name and _lacks_room(state, one)), None)
    return Point(sentence, (_make_room(facts, state, refused),))


def _why_over(facts: Explanation, state: QuotaState) -> Iterator[str]:
    if event := state.lowered:
        when = clock(event.at, facts.at) + (f" by {who(event.actor)}" if event.actor else "")
        change = next((part for part in event.action.split("; ") if part.startswith(f"{state.tightest} ")), None)
        what = f"that limit was {change.partition(' ')[2].replace('limited', 'set')}" if change else "it was created"
        yield f"{what} at {when}, below what was in use; Kubernetes is not at fault for that"
    for finding in facts.findings:
        if finding.id == state.over_admitted:
            subjects = listed([shown(subject) for subject in finding.subjects])
            when = clock(finding.since, facts.at)
            yield f"Kubernetes counted too little ({finding.cause}) and admitted {subjects} at {when} with no room"


def _make_room(facts: Explanation, state: QuotaState, refused: Refused | None = None) -> str:
    asked = refused.requested if refused else {}
    short = [f for f in state.figures if f.complete and f.hard < f.used + asked.get(f.resource, ZERO)]
    figure = next((f for f in short if f.resource in asked), state.figure)
    needed = figure.used + asked.get(figure.resource, ZERO)
    place = "" if state.shared else f"-n {shlex.quote(facts.namespace)} "
    command = f"`kubectl {place}edit {'globalresourcequota' if state.shared else 'quota'} {shlex.quote(state.name)}`"
    if needed <= figure.hard:
        return f"Before anything more fits, free some {figure.resource} or raise the limit: {command}"
    holders = [holder.subject for holder in state.holders if holder.amounts.get(figure.resource)]
    purpose = f"To fit {refused.subject}" if refused else f"To get {_title(state)} back within its limit"
    free = f"free {figure.resource} {needed - figure.hard}" + (f" (held by {listed(holders, 2)})" if holders else "")
    first = "ask for less" if figure.hard < asked.get(figure.resource, ZERO) else free
    return f"{purpose}, {first} or raise the limit to {needed} or more: {command}"


def _largest(state: QuotaState) -> str:
    if not state.holders or not (amount := state.holders[0].amounts.get(state.tightest)):
        return ""
    holder = state.holders[0]
    if len(state.holders) > 1 and state.holders[1].amounts.get(state.tightest) == amount:
        return ""
    pods = f" in {counted(holder.objects, 'pod')}" if holder.objects and not holder.subject.startswith("pod/") else ""
    return f", of which {holder.subject} holds {amount}{pods}"


def _title(state: QuotaState) -> str:
    return f"{'GlobalResourceQuota' if state.shared else 'quota'} {state.name}"


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
