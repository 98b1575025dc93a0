"""What the tables of an explanation say, on a terminal or a page."""

import re

from ledger.books.usage import Figure
from ledger.explain.answers import Event, Explanation, Holder, QuotaState, Refused
from ledger.explain.quotas import fullness
from ledger.explain.words.phrases import clock, on_behalf, who
from ledger.wording import counted

_COMMAND = re.compile(r"`([^`]+)`[.]? ?")
_AND = re.compile(r" && (?=(?:[^']*'[^']*')*[^']*$)")  # Outside quotes.
_JUDGEMENTS = {
    "full": "really full",
    "too-large": "larger than the limit",
    "wrongful": "wrongly: there was room",
    "fitted": "fitted, by the ledger's count",
    "unknown": "can't tell: the count then is incomplete",
}
# What holds now says more than that the count at the time is unknown.
_STANDINGS = {
    "blocked": "still blocked",
    "waiting": "has room now",
    "rolling": "rolling out",
    "satisfied": "lacks nothing now",
    "stopped": "stopped",
    "failed": "failed",
    "gone": "gone",
}
_REASONS = {
    "limit-range": "outside a LimitRange",
    "must-specify": "lacks a request or a limit",
    "status-unknown": "the quota was not counted yet",
    "no-matching-quota": "its scope has no quota",
    "quota-conflict": "409: its writes collided",
    "other": "not by a quota",
}


def text_and_commands(text: str) -> list[str]:
    """By turns, beginning with text."""
    return _COMMAND.split(text)


def steps_of(command: str) -> list[str]:
    return _AND.split(command)


def by_urgency(state: QuotaState) -> list[Figure]:
    return sorted(
        state.figures, key=lambda f: (f.resource != state.tightest, f.reported in (None, f.used), -fullness(f))
    )


def verdict_on(one: Refused) -> str:
    verdict = _JUDGEMENTS[one.judgement] if one.judgement else _REASONS[one.reason]
    if one.already_existed and not one.finding:
        verdict = "it already existed"
    elif one.judgement == "unknown" and one.standing:
        verdict = _STANDINGS[one.standing]
    elif one.judgement == "unknown" and one.fits_now is False:
        verdict = "no room for it now"
    elif one.judgement in ("full", "too-large") and one.standing in ("satisfied", "gone"):
        verdict = f"no room then; {_STANDINGS[one.standing]}"
    return verdict


def rank_of(event: Event, facts: Explanation) -> int:
    """What is kept when not all fits: changes of limits and workloads before the pods that follow from them."""
    if event.kind == "limit" and event.action == "created" and event.subject != facts.subject:
        return 2
    named = any(event.position in finding.evidence for finding in facts.findings)
    return 0 if event.kind in ("limit", "workload") or event.subject == facts.subject or named else 1


def chief_events(facts: Explanation, most: int) -> list[Event]:
    """Newest first."""
    kept = sorted(enumerate(facts.events), key=lambda pair: (rank_of(pair[1], facts), -pair[0]))[:most]
    return [event for _, event in sorted(kept, key=lambda pair: -pair[0])]


def asked_by(one: Refused) -> str:
    actor = one.origin.actor if one.origin else one.actor
    return who(actor) if actor else ""


def last_changed_by(facts: Explanation, holder: Holder) -> str:
    if not (origin := holder.origin):
        return ""
    through = f", through {origin.through[-1]}" if len(origin.through) > 1 else ""
    return f"{who(origin.actor)} at {clock(origin.at, facts.at)}{through}"


def done_by(facts: Explanation, event: Event) -> str:
    own = event.origin and event.origin.through[-1] in (facts.subject, event.subject.rpartition(" ")[2])
    return who(event.origin.actor) if event.origin and own else on_behalf(event.actor, event.origin)


def counted_as(facts: Explanation, event: Event) -> str:
    """Those to the quotas that matter most, and how many others there are."""
    order = {(state.name, state.tightest): rank for rank, state in enumerate(facts.quotas)}
    postings = sorted(event.postings, key=lambda posting: order.get(posting[:2], len(order)))
    several = len({posting.quota for one in facts.events for posting in one.postings}) > 1
    texts = [
        f"{f'{quota}: ' * several}{resource} {'+' * (amount.nanos > 0)}{amount}" for quota, resource, amount in postings
    ]
    return ", ".join(texts) if len(texts) <= 2 else f"{texts[0]} and {counted(len(texts) - 1, 'other')}"
