"""What was refused, each judged by the count at its own moment."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from sqlalchemy import case, func, select

from ledger.books.findings import Finding
from ledger.books.moment import NamespaceAt
from ledger.books.quotas import global_figures
from ledger.books.usage import Figure, figures_of
from ledger.explain.answers import Judgement, Refused
from ledger.explain.names import key_of, shown
from ledger.explain.origins import actor_of, origin_of
from ledger.explain.recent import RecentHistory
from ledger.journal.observations import Entry, read_part
from ledger.judge.causes import WRONGFUL_DENIAL
from ledger.quota.quantity import ZERO
from ledger.quota.refusals import Refusal, parse_refusal
from ledger.store import tables

OTHER = "other"

_MOST_JUDGED = 8
_BEFORE_THE_RECORD = "it was before the record begins"
_denials = tables.denials.c


def read_refusals(
    recent: RecentHistory, since: int, findings: list[Finding], wanted: Callable[[Any], bool]
) -> tuple[list[Refused], int]:
    """The latest few of the wanted kinds of refusal, most pressing first, and how many requests the rest make."""
    # A controller retries under a new name each time.
    name = case((_denials.workload == "", _denials.name), else_="").label("name")
    alike = ("workload", "resource", "operation", "reason", "quota")
    rows = (
        select(_denials.at, name, *(_denials[column] for column in alike))
        .where(recent.here(tables.denials), _denials.at.between(since, recent.at))
        .subquery()
    )
    keys = [rows.c[column] for column in ("name", *alike)]
    span = (func.count().label("times"), func.min(rows.c.at).label("since"), func.max(rows.c.at).label("at"))
    groups = [group for group in recent.connection.execute(select(*keys, *span).group_by(*keys)) if wanted(group)]
    groups.sort(key=lambda group: (group.reason == OTHER, -group.at, tuple(group)))
    judged = groups[:_MOST_JUDGED]
    latest = select(_denials.position, _denials.at, name, *(_denials[column] for column in alike)).where(
        recent.here(tables.denials), _denials.at.in_([group.at for group in judged])
    )
    positions = {tuple(row[1:]): row.position for row in recent.connection.execute(latest)} if judged else {}
    entries = recent.at_positions(list(positions.values()))
    refusals = [_refused(recent, group, entries[positions[group.at, *group[:-3]]], findings) for group in judged]
    refusals.sort(
        key=lambda one: (one.reason == OTHER, bool(one.fits_now or one.admitted_at), one.judgement != "wrongful")
    )
    return refusals, sum(group.times for group in groups[_MOST_JUDGED:])


def subject_of(recent: RecentHistory, group: Any) -> str:
    return key_of(group.workload, recent.resources) if group.workload else f"{group.resource}/{group.name}"


def _refused(recent: RecentHistory, group: Any, entry: Entry, findings: list[Finding]) -> Refused:
    message = read_part(entry.detail).get("message", "")
    refusal = parse_refusal(message) or Refusal(OTHER, None, {}, {}, {})
    subject = subject_of(recent, group)
    recent.owner_named(entry.metadata)
    figures: list[Figure] = []
    judgement = finding = fits_now = None
    if refusal.requested:
        figures = _figures(recent, recent.standing_at(entry.at), refusal)
        if entry.at < (recent.coverage.beginning or entry.at):
            figures = [replace(figure, reason=_BEFORE_THE_RECORD) for figure in figures]
        finding = _finding_of(entry, subject, refusal, findings)
        judgement = _judge(refusal, figures, finding)
        fits_now = _fits(refusal, _figures(recent, recent.standing, refusal))
    return Refused(
        shown(recent.workload_of(subject)),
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


def _figures(recent: RecentHistory, standing: NamespaceAt, refusal: Refusal) -> list[Figure]:
    """The figures that the refusal names, the tightest first."""
    figures: Iterable[Figure] = figures_of(standing, [q for q in standing.quotas if q.name == refusal.quota])
    if not figures:
        shared = (quota for quota in recent.shared_at(standing.at) if quota.name == refusal.quota)
        every = (figure for quota in shared for figure in global_figures(recent.cluster, quota))
        figures = (figure for figure in every if figure.namespace is None)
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
