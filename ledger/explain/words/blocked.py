"""Who is blocked now, and what would let them finish."""

from collections.abc import Iterator

from ledger.explain.answers import Blocked, Explanation, QuotaState, Refused, Rollout
from ledger.explain.words.findings import advice_for, cause_of
from ledger.explain.words.phrases import Point, clock, kubectl, patch, title
from ledger.explain.words.refusals import about_refusal, finding_of, nudge
from ledger.explain.words.room import Room, ask_for_less, make_room, shortages
from ledger.quota.objects import CLAIMS, PODS
from ledger.quota.quantity import total
from ledger.quota.refusals import EXCEEDED
from ledger.times import MINUTE
from ledger.wording import counted, listed

_NEXT = {"pod": "the next", "replicaset": "its new ReplicaSet", "job": "it"}


def about_blocked(facts: Explanation) -> Point:
    """The first at length, and the others by name. The limits that it advises are enough for them all."""
    one, refused = facts.blocked[0], last_refusal(facts, facts.blocked[0])
    rooms = list(_rooms(facts))
    if one.reason == EXCEEDED:
        sentences = [f"{_lacks(one)}: {_no_room(facts, one, refused)}.", *_details(one), *(r.why for r in rooms[:1])]
        advice = [*_advice(facts, one, refused), *(step for room in rooms for step in room.advice)]
    else:
        reason = about_refusal(facts, refused) if refused else Point("")
        sentences = [f"{_lacks(one)}.", reason.sentence]
        advice = [*reason.advice, *(step for room in rooms for step in room.advice)]
    if others := [other.subject for other in facts.blocked[1:]]:
        sentences.append(f"Also blocked: {listed(others)}.")
    if one.since is None or facts.at - one.since >= MINUTE or not facts.refusals:
        advice.append(nudge(facts, one.controller, CLAIMS if one.next.startswith("pvc/") else PODS))
    return Point(" ".join(filter(None, sentences)), tuple(advice))


def last_refusal(facts: Explanation, one: Blocked) -> Refused | None:
    own = (
        refused for refused in facts.refusals if (refused.controller, refused.reason) == (one.controller, one.reason)
    )
    return max(own, key=lambda refused: refused.at, default=None)


def _lacks(one: Blocked) -> str:
    if one.next == "job":
        return f"{one.subject} can't start its next Job"
    return (
        f"{one.subject} has {one.existing} of {counted(one.desired, 'pod')}{' of its new release' * bool(one.rollout)}"
    )


def _no_room(facts: Explanation, one: Blocked, refused: Refused | None) -> str:
    state = next((state for state in facts.quotas if state.name == one.quota), None)
    quota, what = title(state) if state else f"quota {one.quota}", _NEXT.get(one.next, f"its claim {one.next}")
    since = f" since {clock(one.since, facts.at)}" if one.since else ""
    if state is None or not one.requested:
        return f"{quota} has no room for {'all the rest' if one.needs else what}"
    if short := shortages(state, one.requested):
        figure = next(iter(short.values()))[0]
        asks = (
            f"it asks for {figure.resource} {one.requested[figure.resource]} with {figure.used} of {figure.hard} in use"
        )
        return f"{quota} has {'had ' * bool(since)}no room for {what}{since} ({asks})"
    figure = next(figure for figure in state.figures if figure.resource in one.requested)
    if not figure.complete:
        return f"by Kubernetes' count, {quota} has no room for {what}"
    theirs = f", but Kubernetes counts {figure.reported}" * (figure.reported not in (None, figure.used))
    finding = refused and finding_of(facts, refused)
    asks = f"it asks for {figure.resource} {one.requested[figure.resource]} with {figure.used} of {figure.hard} in use"
    return f"{quota} refuses {what}, though there is room ({asks}{theirs})" + (
        f": {cause_of(facts, finding)}" if finding else ""
    )


def _details(one: Blocked) -> Iterator[str]:
    limits = listed([f"{name} {amount}" for name, amount in one.needs.items()], 6)
    if one.rollout and one.rollout.deadlocked:
        surge, unavailable = one.rollout.max_surge, one.rollout.max_unavailable
        more = "a pod more than its replicas" if not unavailable else "room for new pods beside old ones"
        yield (
            f"The rollout is deadlocked: with maxSurge {surge} and maxUnavailable {unavailable} it needs {more}, and "
            "no old pod may go until a new one is ready."
        )
    elif one.needs and (one.desired - one.existing > 1 or one.needs.keys() - one.requested.keys()):
        unmet = f", though only {listed(list(one.requested))} is in its way so far"
        is_partial = bool(one.requested and one.needs.keys() - one.requested.keys())
        yield f"To finish, it needs {'at least ' * (not one.exact)}{limits}{unmet * is_partial}."
    if one.rollout and one.rollout.paused:
        yield "The rollout is paused, too."
    if one.injected:
        yield f"Each of its pods also carries {listed(one.injected)}, which a webhook added to its template."


def _advice(facts: Explanation, one: Blocked, refused: Refused | None) -> Iterator[str]:
    state = next((state for state in facts.quotas if state.name == one.quota), None)
    if refused and (finding := finding_of(facts, refused)):
        yield advice_for(facts, finding)
    if one.rollout and one.rollout.paused:
        yield f"It goes no further until it is resumed: {kubectl(facts, 'rollout', 'resume', one.subject)}"
    if state:
        yield from ask_for_less(state, one.subject, one.requested)
    if one.rollout and one.rollout.unavailable_needed:
        yield _give_way(facts, one, one.rollout)
    elif not one.needs and state and shortages(state, one.requested):
        yield f"No limit has to change: {one.subject} goes on as its old pods end and its new ones get ready."


def _give_way(facts: Explanation, one: Blocked, rollout: Rollout) -> str:
    unavailable = rollout.unavailable_needed or 0
    change = patch(facts, one.subject, {"strategy": {"rollingUpdate": {"maxUnavailable": unavailable}}})
    left = f"runs on {one.desired - unavailable} of {one.desired} pods" if unavailable < one.desired else "is down"
    return f"Let old pods go first, with maxUnavailable {unavailable}. Meanwhile {one.subject} {left}: {change}"


def _rooms(facts: Explanation) -> Iterator[Room]:
    for state in facts.quotas:
        growing = [one for one in facts.blocked if one.needs and state.name in one.growth]
        growth = total(one.growth[state.name] for one in growing)
        if shortages(state, growth):
            yield make_room(facts, state, growth, _purpose(facts, growing, state), exact=all(b.exact for b in growing))


def _purpose(facts: Explanation, growing: list[Blocked], state: QuotaState) -> str:
    first = facts.blocked[0]
    if growing == [first] and first.rollout and first.rollout.unavailable_needed and state.name == first.quota:
        return "Or, to make room for the surge"
    return f"To fit all of {listed([one.subject for one in growing])}"
