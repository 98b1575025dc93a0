"""What was refused, whether rightly, and what would get it through."""

import json
import re
from collections.abc import Callable

from ledger.books.findings import Finding, why_it_fitted
from ledger.books.usage import Figure
from ledger.explain.answers import Explanation, QuotaState, Refused
from ledger.explain.words.findings import advice_for, cause_of
from ledger.explain.words.phrases import Point, clock, is_own, kubectl, plain, title
from ledger.explain.words.room import Room, ask_for_less, make_room, shortages
from ledger.judge import causes
from ledger.quota import refusals
from ledger.quota.objects import CLAIMS, PODS
from ledger.quota.shared import SHARED_KINDS
from ledger.wording import counted, listed

_SCOPE = re.compile(r"\{(\w+) (\w+) \[([a-z0-9. -]*)\]\}")
# By a workload's standing: what to say, and what to do.
_SINCE_THEN = {
    "waiting": ("There is room for it now.", "Let the controller of {} retry."),
    "rolling": (
        "Its rollout now waits for pods to get ready or to end, and not for room.",
        "No quota is in the way of {} now.",
    ),
    "satisfied": ("It lacks nothing now.", "Nothing about {}: it has all that it asks for."),
    "stopped": ("Since then {} has been suspended or scaled to zero.", "Nothing about {}: it asks for no pods now."),
    "failed": ("Since then {} has failed.", "Run {} again, once there is room for it."),
    "gone": ("Since then {} has been deleted.", "Nothing about {}: it is gone."),
}


def about_refusal(facts: Explanation, one: Refused) -> Point:
    point = _BY_REASON.get(one.reason, _by_another)(facts, one)
    finding = finding_of(facts, one)
    repair = [advice_for(facts, finding)] if finding else []
    if one.admitted_at is not None:
        admitted = f"Nothing about {one.subject}: it was admitted at {clock(one.admitted_at, facts.at)}."
        return Point(point.sentence, (admitted, *repair))
    if one.standing in (None, "blocked"):
        return Point(point.sentence, (*point.advice, *repair) if one.fits_now else (*repair, *point.advice))
    # How it stands now matters more than how full the quota was then.
    then = f"Quota {one.quota} refused {_what(facts, one)}." if one.judgement and not finding else point.sentence
    now, advice = _SINCE_THEN[one.standing]
    if one.standing == "satisfied" and one.during_rollout:
        now = "That was during its rollout, which has finished: it lacks nothing now."
    steps = [*point.advice * (one.standing == "failed" and not one.fits_now), advice.format(one.subject)]
    if one.standing == "waiting":
        steps[-1] += f" {nudge(facts, one.controller or one.subject, one.resource)}"
    return Point(f"{then} {now.format(one.controller if one.standing == 'failed' else one.subject)}", (*steps, *repair))


def finding_of(facts: Explanation, one: Refused) -> Finding | None:
    return next((finding for finding in facts.findings if finding.id == one.finding), None)


def nudge(facts: Explanation, controller: str, resource: str = PODS) -> str:
    """Any write to a workload puts it on its controller's queue at once. A pod's own claims are on another."""
    pause = "A controller's pause between tries grows to 17 minutes."
    if resource == CLAIMS and not controller.startswith("statefulset/"):
        return pause
    # The annotation stays: a second write can make a busy controller create a pod twice, and both are charged.
    annotate = kubectl(facts, "annotate", "--overwrite", controller).removesuffix("`")
    return f"{pause} To end it: {annotate} ledger/retry=$(date +%s)`"


def lacks_room(facts: Explanation, one: Refused) -> QuotaState | None:
    """The quota that refused it, if by the ledger's count that still has no room, and room is what it takes."""
    finding = finding_of(facts, one)
    is_free = finding and finding.cause == causes.FREE_REQUEST
    if one.admitted_at or one.already_existed or is_free or one.standing not in (None, "failed"):
        return None
    return next((state for state in facts.quotas if state.name == one.quota and shortages(state, one.requested)), None)


def _what(facts: Explanation, one: Refused) -> str:
    what = one.subject if is_own(one) else f"{one.resource.partition('.')[0]} of {one.subject}"
    what = f"an update of {what}" if one.operation == "update" else what
    return what + f"{f' {one.count} times, last' * (one.count > 1)} at {clock(one.at, facts.at)}"


def _words(one: Refused) -> str:
    return one.message.partition(" is forbidden: ")[2]


def _by_another(facts: Explanation, one: Refused) -> Point:
    return Point(f"Kubernetes refused {_what(facts, one)}: {_words(one) or 'no quota or LimitRange did that'}.")


def _by_limit_range(facts: Explanation, one: Refused) -> Point:
    advice = f"Keep {one.subject} within the bounds: {kubectl(facts, 'describe', 'limitrange')}"
    return Point(f"A LimitRange refused {_what(facts, one)}: {_words(one)}.", (advice,))


def _for_lack_of_sizes(facts: Explanation, one: Refused) -> Point:
    sentence = (
        f"Quota {one.quota} refused {_what(facts, one)}: it must specify {one.message.partition(': must specify ')[2]}."
    )
    defaults = "give the namespace a LimitRange with defaults."
    if not one.injected:
        return Point(sentence, (f"Name these in every container of {one.subject}, or {defaults}",))
    names, is_one = listed(one.injected), len(one.injected) == 1
    webhook = plain(f"webhook {' or '.join(one.webhooks)}") if one.webhooks else "a webhook"
    added = f"{'Container' if is_one else 'Containers'} {names} {'is' if is_one else 'are'} not in {one.subject}"
    advice = f"Set the requests and limits of {names} in the settings of {webhook if one.webhooks else 'that webhook'}"
    return Point(f"{sentence} {added}: {webhook} added {'it' if is_one else 'them'}.", (f"{advice}, or {defaults}",))


def _for_lack_of_status(facts: Explanation, one: Refused) -> Point:
    sentence = f"Quota {one.quota} refused {_what(facts, one)}, because Kubernetes had not counted that quota yet."
    is_shared = any(state.shared and state.name == one.quota for state in facts.quotas)
    stalled = causes.SHARED_STALLED if is_shared else causes.STALLED
    return Point(sentence, (f"Retry. If that lasts, the controller is stalled. {stalled}",))


def _for_lack_of_quota(facts: Explanation, one: Refused) -> Point:
    refused, scopes = f"Kubernetes refused {_what(facts, one)}: the cluster admits", _SCOPE.findall(one.message)
    if not scopes:
        names = plain(one.message.rpartition(": ")[2])
        return Point(f"{refused} {names} only under a quota on that.", (f"Create a quota here that limits {names}.",))
    terms, which = [], []
    for scope, operator, values in scopes:
        own = [one.priority_class] if scope == "PriorityClass" and one.priority_class else values.split()
        terms.append({"scopeName": scope, "operator": "In" if own else operator} | ({"values": own} if own else {}))
        which.append(f"priority class {' or '.join(own)}" if scope == "PriorityClass" and own else f"scope {scope}")
    other = "use another priority class" if scopes[0][0] == "PriorityClass" else "keep out of that scope"
    selector = plain(json.dumps({"matchExpressions": terms}))
    advice = (
        f"Have {one.subject} {other}, or create a quota here with a limit on pods and this scopeSelector: {selector}"
    )
    return Point(f"{refused} {listed(which)} only under a quota that selects it, and none here did.", (advice,))


def _by_collision(facts: Explanation, one: Refused) -> Point:
    requests = counted(max(one.alike, one.count), f"{one.resource.partition('.')[0].removesuffix('s')} {one.operation}")
    sentence = (
        f"{requests} failed with 409, last for {one.subject} at {clock(one.at, facts.at)}, because writes to the "
        f"status of quota {one.quota} kept colliding (kubernetes#67761). The quota had room."
    )
    return Point(sentence, ("Have the client retry on 409, or create fewer at once. A higher limit does not help.",))


def _for_lack_of_room(facts: Explanation, one: Refused) -> Point:
    refused, finding = f"Quota {one.quota} refused {_what(facts, one)}", finding_of(facts, one)
    if one.already_existed and not finding:
        return Point(
            f"{refused}, but it already existed. Kubernetes checks the quota before the name, so more room would only "
            "turn that 403 into a 409.",
            (f"Have the client get or apply {one.subject}, and not create it again.",),
        )
    room = _room_for(facts, one)
    notes = [room.why]
    if finding and finding.cause == causes.FREE_REQUEST and one.being_deleted:
        notes = [f"{one.subject} is being deleted, and can't go until such an update removes its finalizer."]
    elif one.webhooks and one.judgement in ("full", "too-large"):
        notes.append(f"That is its size after webhook {listed(one.webhooks)} had changed it.")
    return Point(" ".join(filter(None, (f"{refused}, {_judged(facts, one, finding)}.", *notes))), room.advice)


def _room_for(facts: Explanation, one: Refused) -> Room:
    purpose, state = f"To fit {'' if is_own(one) else 'one more for '}{one.subject}", lacks_room(facts, one)
    others = [other for other in facts.quotas if shortages(other, one.elsewhere.get(other.name, {}))]
    also = [
        make_room(facts, other, one.elsewhere[other.name], f"{purpose} into {title(other)} too") for other in others
    ]
    elsewhere = tuple(step for room in also for step in room.advice)
    if one.fits_now and elsewhere:
        return Room(f"It has room for it now, but {title(others[0])} has none.", elsewhere)
    if one.fits_now:
        retry = f"Retry {one.subject}" if is_own(one) else f"Let the controller of {one.subject} retry"
        if one.judgement == "fitted" and (reserves := _reserves(facts, one)):
            return Room(f"{reserves}.", (f"{retry}: quota {one.quota} has room for it once those have lapsed.",))
        return Room("", (f"{retry}: quota {one.quota} has room for it now.",))
    if state:
        room = make_room(facts, state, one.requested, purpose)
        return Room(room.why, (*ask_for_less(state, one.subject, one.requested), *room.advice, *elsewhere))
    is_lagging = any(state.name == one.quota and state.enforced is not None for state in facts.quotas)
    if one.judgement == "fitted" and not is_lagging:
        why = "Kubernetes also counts requests in flight, and releases with a delay"
        return Room("", (f"Retry {one.subject} shortly: {why}.",))
    return Room("", ())


def _reserves(facts: Explanation, one: Refused) -> str:
    kinds = {state.kind for state in facts.quotas if state.name == one.quota}
    return next((kind.reserves for kind in SHARED_KINDS.values() if kind.name in kinds), "")


def _judged(facts: Explanation, one: Refused, finding: Finding | None) -> str:
    if one.judgement == "unknown":
        if state := lacks_room(facts, one):
            full = next(iter(shortages(state, one.requested).values()))[0]
            asked = f"{full.resource} {one.requested[full.resource]}"
            return f"and has no room for it now: it asked for {asked}, and {full.used} of {full.hard} is in use"
        reasons = (figure.reason for figure in one.figures if figure.reason)
        reason = next(reasons, "that quota's limits at the time are not on record")
        return f"and the ledger can't tell whether that was right: {reason}"
    if finding and finding.cause == causes.FREE_REQUEST:
        return f"though {why_it_fitted(finding.cause)} for {listed(list(one.requested))}: {cause_of(facts, finding)}"
    figure, refusal = one.figures[0], refusals.parse_refusal(one.message)
    enforced = refusal.limited[figure.resource] if refusal and refusal.quota == one.quota else figure.hard
    asked = f"it asked for {figure.resource} {one.requested[figure.resource]}"
    if one.judgement == "too-large":
        return f"and rightly: {asked}, and the whole limit was {enforced}"
    if one.judgement == "full":
        return f"and was really full: {asked} with {figure.used} of {enforced} in use"
    amounts = f"{asked} with {figure.used} of {figure.hard} in use{_theirs(figure)}"
    if finding:
        return f"though there was room ({amounts}): {cause_of(facts, finding)}"
    if enforced < figure.hard:
        return f"though it fitted ({amounts}): Kubernetes still enforced the earlier limit of {enforced}"
    return f"though by the ledger's count it fitted ({amounts}); no lasting miscount accounts for that"


def _theirs(figure: Figure) -> str:
    return f", but Kubernetes counted {figure.reported}" * (figure.reported not in (None, figure.used))


_BY_REASON: dict[str, Callable[[Explanation, Refused], Point]] = {
    refusals.EXCEEDED: _for_lack_of_room,
    refusals.MUST_SPECIFY: _for_lack_of_sizes,
    refusals.STATUS_UNKNOWN: _for_lack_of_status,
    refusals.UNCOVERED: _for_lack_of_quota,
    refusals.CONFLICT: _by_collision,
    refusals.LIMIT_RANGE: _by_limit_range,
}
