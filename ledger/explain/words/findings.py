"""What Kubernetes got wrong, and why."""

from collections.abc import Collection

from ledger.books.findings import UNCONFIRMED, Finding, describe_cause, differences, what_is_counted, why_it_fitted
from ledger.explain.answers import Explanation
from ledger.explain.origins import is_outsider
from ledger.explain.words.phrases import Point, clock, command, who
from ledger.judge import causes
from ledger.quota.kinds import shown
from ledger.wording import listed


def episode(finding: Finding) -> tuple[object, ...]:
    """What a miscount has in common with the harm that it did."""
    return finding.quota or finding.id, finding.cause, finding.until


def about_finding(facts: Explanation, finding: Finding) -> Point:
    is_plain = finding.kind == causes.LIMIT_RANGE_BREACH or not (facts.confirmed and finding.confirmed)
    because = "" if is_plain else f": {cause_of(facts, finding)}"
    return Point(f"{what_happened(facts, finding)}{because}.", (advice_for(facts, finding),))


def what_happened(facts: Explanation, finding: Finding) -> str:
    subjects, when = [shown(subject) for subject in finding.subjects], clock(finding.since, facts.at)
    if finding.kind == causes.LIMIT_RANGE_BREACH:
        reason = finding.summary.partition(" (")[2].rpartition("): ")[0]
        return f"Kubernetes let {subjects[0]} be resized outside {subjects[1]} at {when}, unchecked ({reason})"
    if finding.kind == causes.WRONGFUL_DENIAL:
        times = f" {finding.count} times from" if finding.count > 1 else " at"
        return f"Quota {finding.quota} refused {listed(subjects)}{times} {when}, though {why_it_fitted(finding.cause)}"
    if finding.kind == causes.OVER_ADMISSION:
        what = "requests in " * finding.shared + listed(subjects)
        return f"Quota {finding.quota} admitted {what} at {when}, though there was no room"
    wrong = listed(differences(finding.amounts, finding.confirmed))
    counted = what_is_counted(finding.quota, finding.namespace, shared=finding.shared or bool(finding.part_of))
    if not facts.confirmed:
        return (
            f"In this snapshot Kubernetes' count of {counted} differs from the ledger's ({wrong}); "
            "that is unconfirmed, as the two differ briefly all the time"
        )
    if not finding.confirmed:
        period = f"since {when}" if finding.until is None else f"from {when} to {clock(finding.until, facts.at)}"
        return f"Kubernetes counted {counted} otherwise than the ledger {period} ({wrong}); {UNCONFIRMED}"
    if finding.until is None:
        return f"Kubernetes has miscounted {counted} since {when} ({wrong})"
    return f"Kubernetes miscounted {counted} from {when} to {clock(finding.until, facts.at)} ({wrong})"


def cause_of(facts: Explanation, finding: Finding, *, named: Collection[str] = ()) -> str:
    """With the objects that were miscounted, unless they are `named` already."""
    miscounts, cause = (
        _miscounts(facts, finding),
        describe_cause(finding.kind, finding.cause, finding.amounts, shared=finding.shared),
    )
    evidence = {position for miscount in miscounts for position in miscount.evidence}
    cited = [event for event in facts.events if event.position in evidence]
    if finding.cause == causes.UNKNOWN:
        for event in cited:
            if event.kind == "count" and event.actor and is_outsider(event.actor):
                return f"{cause.what}, and {who(event.actor)} wrote the quota's status at {clock(event.at, facts.at)}"
        return cause.what
    subjects = list(dict.fromkeys(shown(subject) for miscount in miscounts for subject in miscount.subjects))
    notes = [listed(subjects, 2) * any(subject not in named for subject in subjects)]
    if finding.cause == causes.ERASED_DENIAL:
        others = {event.subject for event in cited if event.subject.startswith("quota/")} - {f"quota/{finding.quota}"}
        notes += [f"the conflict was on {listed(sorted(others)).replace('/', ' ')}"] * bool(others)
    notes += [f"kubernetes#{cause.issue}"] * bool(cause.issue)
    return cause.what + f" ({'; '.join(filter(None, notes))})" * any(notes)


def advice_for(facts: Explanation, finding: Finding) -> str:
    if not facts.confirmed:
        where = ["-n", facts.namespace] if facts.namespace else []
        return f"See whether the difference lasts: {command('ledger', 'explain', *where, '--live')}"
    if finding.kind == causes.LIMIT_RANGE_BREACH:
        pod = shown(finding.subjects[0])
        if finding.until is None:
            return f"{pod} is still outside the range. {finding.advice}"
        return f"Nothing about {pod}: that ended at {clock(finding.until, facts.at)}."
    miscount = next(iter(_miscounts(facts, finding)), finding)
    advice = finding.advice if facts.subject == f"finding/{finding.id}" else miscount.advice
    if miscount.until is None or not miscount.confirmed:
        return advice
    what = f"The miscount of quota {finding.quota}" if miscount.kind.endswith("-charge") else "That"
    return f"{what} ended at {clock(miscount.until, facts.at)}, but it can recur. {advice}"


def _miscounts(facts: Explanation, finding: Finding) -> list[Finding]:
    """Itself first, if it is one."""
    found = [f for f in facts.findings if episode(f) == episode(finding) and f.kind.endswith("-charge")]
    return sorted(found, key=lambda other: other.id != finding.id)
