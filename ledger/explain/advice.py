"""What to do. Commands stand between backticks."""

import shlex
from collections.abc import Iterator

from ledger.books.findings import Finding
from ledger.explain.answers import Explanation, QuotaState, Refused
from ledger.explain.phrases import clock, is_own, title
from ledger.judge.causes import LIMIT_RANGE_BREACH
from ledger.quota.kinds import shown
from ledger.quota.quantity import ZERO
from ledger.wording import listed


def for_finding(facts: Explanation, finding: Finding) -> str:
    if not facts.confirmed:
        return f"See whether the difference lasts: `ledger explain -n {shlex.quote(facts.namespace)} --live`"
    if finding.kind == LIMIT_RANGE_BREACH:
        pod = shown(finding.subjects[0])
        if finding.until is None:
            return f"{pod} is still outside the range. {finding.advice}"
        return f"Nothing about {pod}: that ended at {clock(finding.until, facts.at)}."
    if finding.until is None or not finding.confirmed:
        return finding.advice
    ended = f"The miscount of quota {finding.quota} ended at {clock(finding.until, facts.at)}, but it can recur."
    return f"{ended} {finding.advice}"


def for_refusal(facts: Explanation, one: Refused) -> Iterator[str]:
    if one.admitted_at is not None:
        yield f"Nothing about {one.subject}: it was admitted at {clock(one.admitted_at, facts.at)}."
    elif one.reason == "limit-range":
        yield f"Keep {one.subject} within the bounds: `kubectl -n {shlex.quote(facts.namespace)} describe limitrange`"
    elif one.reason == "must-specify":
        yield f"Name these in every container of {one.subject}, or give the namespace a LimitRange with defaults."
    elif one.reason == "status-unknown":
        yield "Retry. If the quota is not new, check that kube-controller-manager's quota controller is running."
    elif one.reason == "no-matching-quota":
        yield f"Add a quota for that scope, or take {one.subject} out of it."
    elif one.fits_now:
        retry = f"Retry {one.subject}" if is_own(one) else f"Let the controller of {one.subject} retry"
        yield f"{retry}: quota {one.quota} has room for it now."
    elif state := next((state for state in facts.quotas if lacks_room(state, one)), None):
        yield for_room(facts, state, one)
    elif one.judgement == "fitted":
        yield f"Retry {one.subject} shortly: Kubernetes also counts requests in flight, and releases with a delay."


def lacks_room(state: QuotaState, one: Refused) -> bool:
    asked = (f for f in state.figures if f.complete and f.resource in one.requested and state.name == one.quota)
    return one.admitted_at is None and any(f.hard < f.used + one.requested[f.resource] for f in asked)


def for_room(facts: Explanation, state: QuotaState, refused: Refused | None = None) -> str:
    asked = refused.requested if refused else {}
    short = [f for f in state.figures if f.complete and f.resource in asked and f.hard < f.used + asked[f.resource]]
    figures = short or [state.figure]
    needed = {f.resource: f.used + asked.get(f.resource, ZERO) for f in figures}
    place = "edit globalresourcequota" if state.shared else f"-n {shlex.quote(facts.namespace)} edit quota"
    command = f"`kubectl {place} {shlex.quote(state.name)}`"
    if needed[figures[0].resource] <= figures[0].hard:
        return f"Before anything more fits, free some {figures[0].resource} or raise the limit: {command}"
    if refused is None:
        purpose = f"To bring {title(state)} within its limit"
    else:
        purpose = f"To fit {'' if is_own(refused) else 'one more for '}{refused.subject}"
    limits = listed([f"{name} to {amount}" for name, amount in needed.items()])
    if refused and not all(f.hard for f in figures):
        return f"{purpose}, raise {limits}: {command}"
    if too_large := [f for f in figures if f.hard < asked.get(f.resource, ZERO)]:
        first = f"ask for less {listed([f.resource for f in too_large])}"
    else:
        holders = [h.subject for h in state.holders if h.amounts.get(figures[0].resource)]
        holders = [holder for holder in holders if not refused or holder != refused.subject]
        first = f"free {listed([f'{f.resource} {needed[f.resource] - f.hard}' for f in figures])}"
        first += f" (held by {listed(holders, 2)})" * bool(holders)
    return f"{purpose}, {first}, or raise {limits}: {command}"
