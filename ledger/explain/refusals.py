"""What was refused, each judged by the count at its own moment."""

from collections.abc import Callable
from dataclasses import replace

from ledger.books.findings import Finding
from ledger.books.moment import NamespaceAt
from ledger.books.recent import RecentHistory
from ledger.books.usage import Figure, figures_of
from ledger.explain.answers import Judgement, Refused
from ledger.explain.origins import actor_of, origin_of
from ledger.journal.observations import Entry, read_part
from ledger.judge.causes import WRONGFUL_DENIAL
from ledger.quota.kinds import key_of, shown
from ledger.quota.quantity import ZERO
from ledger.quota.refusals import OTHER, Refusal, parse_refusal
from ledger.store.denials import DenialGroup

_MOST_JUDGED = 8
_BEFORE_THE_RECORD = "it was before the record begins"


def read_refusals(
    recent: RecentHistory, since: int, findings: list[Finding], wanted: Callable[[DenialGroup], bool]
) -> tuple[list[Refused], int]:
    """The latest few of the wanted kinds of refusal, most pressing first, and how many requests the rest make."""
    groups = list(filter(wanted, recent.denials(since)))
    groups.sort(key=lambda group: (group.reason == OTHER, -group.at, tuple(group)))
    refusals = [_refused(recent, group, recent.last_denied(group), findings) for group in groups[:_MOST_JUDGED]]
    refusals.sort(
        key=lambda one: (one.reason == OTHER, bool(one.fits_now or one.admitted_at), one.judgement != "wrongful")
    )
    return refusals, sum(group.times for group in groups[_MOST_JUDGED:])


def subject_of(recent: RecentHistory, group: DenialGroup) -> str:
    return recent.key_of(group.workload) or f"{group.resource}/{group.name}"


def _refused(recent: RecentHistory, group: DenialGroup, entry: Entry, findings: list[Finding]) -> Refused:
    message = read_part(entry.detail).get("message", "")
    refusal = parse_refusal(message) or Refusal(OTHER, None, {}, {}, {})
    subject = subject_of(recent, group)
    figures: list[Figure] = []
    judgement = finding = fits_now = None
    if refusal.requested:
        figures = _figures(recent, recent.earlier(entry.at), refusal)
        if entry.at < (recent.books.coverage.beginning or entry.at):
            figures = [replace(figure, reason=_BEFORE_THE_RECORD) for figure in figures]
        finding = _finding_of(entry, subject, refusal, findings)
        judgement = _judge(refusal, figures, finding)
        fits_now = _fits(refusal, _figures(recent, recent.now, refusal))
    return Refused(
        shown(recent.workload_of(subject) if group.workload else subject),
        group.resource,
        group.operation,
        group.reason,
        refusal.quota,
        message,
        group.times,
        group.since,
        entry.at,
        entry.position,
        actor_of(entry),
        origin_of(recent, entry, subject if group.workload else None),
        refusal.requested,
        tuple(figures),
        judgement,
        finding if judgement == "wrongful" else None,
        fits_now,
        None if group.workload or group.operation != "create" else _created_after(recent, subject, entry.at),
    )


def _created_after(recent: RecentHistory, subject: str, at: int) -> int | None:
    writes = recent.writes(subject, recent.at)
    return min((write.at for write in writes if write.operation == "create" and write.at > at), default=None)


def _figures(recent: RecentHistory, moment: NamespaceAt, refusal: Refusal) -> list[Figure]:
    """The figures that the refusal names, the tightest first."""
    counts = [moment.count(quota) for quota in moment.quotas if quota.name == refusal.quota and quota.quota.hard]
    counts = counts or [count for count in recent.shared_at(moment.at) if count.quota.name == refusal.quota]
    figures = figures_of(recent.cluster, *counts)
    named = [figure for figure in figures if figure.resource in refusal.requested]
    asked = refusal.requested
    return sorted(
        named, key=lambda f: (not f.complete, asked[f.resource] <= f.hard, f.used + asked[f.resource] <= f.hard)
    )


def _finding_of(entry: Entry, subject: str, refusal: Refusal, findings: list[Finding]) -> str | None:
    for finding in findings:
        if finding.kind == WRONGFUL_DENIAL and finding.quota == refusal.quota:
            # A finding cites only its first requests.
            uncited = finding.count > len(finding.evidence) and subject in map(key_of, finding.subjects)
            if entry.position in finding.evidence or (
                uncited and finding.since <= entry.at <= (finding.until or entry.at)
            ):
                return finding.id
    return None


def _judge(refusal: Refusal, figures: list[Figure], finding: str | None) -> Judgement:
    sure = [figure for figure in figures if figure.complete]
    if any(refusal.limited.get(f.resource, f.hard) < refusal.requested[f.resource] for f in sure):
        return "too-large"
    if any(refusal.limited.get(f.resource, f.hard) < f.used + refusal.requested[f.resource] for f in sure):
        return "full"
    if len(sure) < len(refusal.requested):
        return "unknown"
    return "wrongful" if finding else "fitted"


def _fits(refusal: Refusal, figures: list[Figure]) -> bool | None:
    sure = [figure for figure in figures if figure.complete]
    if any(f.hard < max(f.used, f.reported or ZERO) + refusal.requested[f.resource] for f in sure):
        return False
    return True if len(sure) == len(refusal.requested) else None
