"""How a quota stands, and what an object holds of it."""

from collections.abc import Iterator

from ledger.explain.answers import Explanation, QuotaState
from ledger.explain.quotas import fullness
from ledger.explain.words.findings import advice_for, cause_of
from ledger.explain.words.phrases import Point, capital, clock, of_limit, title, who
from ledger.explain.words.room import make_room
from ledger.judge import causes
from ledger.quota.kinds import shown
from ledger.quota.quantity import ZERO
from ledger.wording import counted, listed


def how_full(facts: Explanation) -> Point:
    """How the most pressing quota stands."""
    if not facts.quotas:
        return Point("The ledger knows of no quota that applies.")
    state, figure = facts.quotas[0], facts.quotas[0].figure
    figures = [figure for one in facts.quotas for figure in one.figures]
    if not figure.complete:
        return Point(f"The ledger can't tell how full {title(state)} is: {figure.reason}.{_by_its_controller(state)}")
    if fullness(figure) == 1:
        sentence = f"{capital(title(state))} is full ({of_limit(figure)}){_largest(state)}."
        if facts.refusals or facts.blocked:
            return Point(sentence)
        room = make_room(facts, state, {}, "Before anything more fits")
        return Point(f"{sentence} {room.why}".strip(), room.advice)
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


def who_shares(facts: Explanation, quota: str | None) -> list[Point]:
    """Which namespaces hold a quota, if that is a shared one."""
    states = (state for state in facts.quotas if state.shared and state.name == quota and _namespaces(state))
    return [
        Point(
            f"{title(state)} is shared, and stands at {of_limit(state.figure)}{_largest(state)}."
            if state.figure.complete
            else f"{title(state)} is shared.{_by_its_controller(state)}"
        )
        for state in states
    ]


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


def not_enforced(facts: Explanation, state: QuotaState) -> Point:
    enforced, stalled = state.enforced or {}, causes.SHARED_STALLED if state.shared else causes.STALLED
    if not enforced:
        sentence = f"Quota {state.name} is not enforced yet: the controller has given it no status."
        return Point(sentence, (stalled,))
    lagging = [figure for figure in state.figures if enforced.get(figure.resource) != figure.hard]
    limits = {figure.resource: f"is {figure.hard}" for figure in lagging}
    limits |= dict.fromkeys(enforced.keys() - {figure.resource for figure in state.figures}, "was removed")
    name = state.tightest if state.tightest in limits else min(limits)
    theirs = f"still enforces {enforced[name]}" if name in enforced else "does not enforce it yet"
    is_told = any(f.cause == causes.STALE_LIMIT and f.quota == state.name and f.until is None for f in facts.findings)
    because = "" if is_told else ": the controller has not copied that to the status"
    return Point(f"Quota {state.name}'s limit on {name} {limits[name]}, but Kubernetes {theirs}{because}.", (stalled,))


def over_limit(facts: Explanation, state: QuotaState, *, with_room: bool) -> Point:
    """`with_room` is off where another point already says how far to raise it."""
    over = f"{capital(title(state))} is over its limit ({of_limit(state.figure)})"
    reasons = list(_why_over(facts, state))
    holders = f" Of that, {_namespaces(state)}." * bool(_namespaces(state))
    sentence = f"{over} because {', and because '.join(reasons)}.{holders}" if reasons else f"{over}{_largest(state)}."
    repair = [advice_for(facts, finding) for finding in facts.findings if finding.id == state.over_admitted]
    room = make_room(facts, state, {state.tightest: ZERO}, f"To bring {title(state)} within its limit")
    return Point(sentence, (*repair, *room.advice * with_room))


def _why_over(facts: Explanation, state: QuotaState) -> Iterator[str]:
    if event := state.lowered:
        when = clock(event.at, facts.at) + (f" by {who(event.actor)}" if event.actor else "")
        change = next((part for part in event.action.split("; ") if part.startswith(f"{state.tightest} ")), None)
        what = f"the limit was {change.partition(' ')[2].replace('limited', 'set')}" if change else "it was created"
        yield f"{what} at {when}, below what was in use (no fault of Kubernetes)"
    if event := state.joined:
        by = f", selected by a write of {who(event.actor)}" if event.actor else ""
        yield f"{event.subject} joined it at {clock(event.at, facts.at)}{by} (no fault of Kubernetes)"
    for finding in facts.findings:
        if finding.id == state.over_admitted:
            subjects = [shown(subject) for subject in finding.subjects]
            when = clock(finding.since, facts.at)
            cause = cause_of(facts, finding, named=subjects)
            what = "requests in " * finding.shared + listed(subjects)
            yield f"Kubernetes admitted {what} at {when} with no room: {cause}"


def _namespaces(state: QuotaState) -> str:
    holders = (one for one in state.holders if one.subject.startswith("namespace/") and one.amounts.get(state.tightest))
    return listed([f"{one.subject} holds {one.amounts[state.tightest]}" for one in holders], 4) if state.shared else ""


def _by_its_controller(state: QuotaState) -> str:
    figure = state.figure
    if not state.shared or figure.reported is None:
        return ""
    return f" Its controller reports {figure.resource} {figure.reported} of {figure.hard}{_largest(state)}."


def _largest(state: QuotaState) -> str:
    if namespaces := _namespaces(state):
        return f", of which {namespaces}"
    if not state.holders or not (amount := state.holders[0].amounts.get(state.tightest)):
        return ""
    holder = state.holders[0]
    if len(state.holders) > 1 and state.holders[1].amounts.get(state.tightest) == amount:
        return ""
    pods = f" in {counted(holder.objects, 'pod')}" if holder.objects and not holder.subject.startswith("pod/") else ""
    return f", of which {holder.subject} holds {amount}{pods}"
