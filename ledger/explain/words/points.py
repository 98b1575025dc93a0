"""What to say first."""

from ledger.explain.answers import Explanation
from ledger.explain.quotas import is_over
from ledger.explain.refusals import is_unresolved
from ledger.explain.words.blocked import about_blocked, last_refusal
from ledger.explain.words.findings import about_finding, episode
from ledger.explain.words.phrases import Point
from ledger.explain.words.quotas import not_enforced, over_limit, who_shares
from ledger.explain.words.refusals import about_refusal, lacks_room
from ledger.judge import causes


def points(facts: Explanation) -> list[Point]:
    """All that is or was wrong, the most pressing first."""
    blocked = [about_blocked(facts)] if facts.blocked else []
    first = last_refusal(facts, facts.blocked[0]) if blocked else next(iter(facts.refusals), None)
    refusal = [about_refusal(facts, first)] if first and not blocked else []

    over = [state for state in facts.quotas if is_over(state.figure)]
    advised = {quota for one in facts.blocked if one.needs for quota in one.growth}
    advised |= {state.name for state in [lacks_room(facts, first) if first else None] if state}
    overfilled, lowered = (
        [over_limit(facts, s, with_room=s.name not in advised) for s in over if bool(s.over_admitted) == by_kubernetes]
        for by_kubernetes in (True, False)
    )
    lagging = [not_enforced(facts, state) for state in facts.quotas if state.enforced is not None]

    cited = {first and first.finding, *(state.over_admitted for state in over)}
    told = {episode(finding) for finding in facts.findings if finding.id in cited}
    harms = (causes.WRONGFUL_DENIAL, causes.OVER_ADMISSION)
    faults = [f for f in reversed(facts.findings) if f.kind not in harms and episode(f) not in told]
    lasting = [about_finding(facts, finding) for finding in faults if finding.until is None]

    is_pressing = first and first.judgement and is_unresolved(first)
    refusing = facts.blocked[0].quota if blocked else first.quota if first and first.judgement else None
    sharers = who_shares(facts, refusing) if refusing not in {state.name for state in over} else []
    blocked, refusal = (blocked + sharers, refusal) if blocked else (blocked, refusal + sharers)
    found = blocked + overfilled + (refusal + lasting if is_pressing else lasting + refusal) + lagging + lowered
    if first and first.finding and first.fits_now and not (first.standing or first.elsewhere) and len(found) == 1:
        found.append(Point("There is room for it now."))
    return found + [about_finding(facts, f) for f in faults if f.until is not None and len(found) < 2][:1]
