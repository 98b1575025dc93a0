"""What was refused, each judged by the count at its own moment."""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import replace

from ledger.books.findings import Finding
from ledger.books.moment import NamespaceAt
from ledger.books.recent import RecentHistory
from ledger.books.usage import Figure, figures_of
from ledger.errors import LedgerError
from ledger.explain.answers import Judgement, Refused
from ledger.explain.blocked import Blockages
from ledger.explain.demand import Workloads
from ledger.explain.origins import actor_of, origin_of
from ledger.journal.observations import REFUSAL, Entry, as_object, read_part
from ledger.judge.causes import FREE_REQUEST, WRONGFUL_DENIAL
from ledger.quota.costs import costs_by_content
from ledger.quota.kinds import key_of, shown
from ledger.quota.objects import PODS, REPLICA_SETS, Object, dig
from ledger.quota.pods import all_containers
from ledger.quota.quantity import ZERO, Amounts
from ledger.quota.refusals import MUST_SPECIFY, OTHER, Refusal, parse_refusal
from ledger.quota.workloads import template_of
from ledger.sources.live.events import times_refused
from ledger.store.denials import DenialGroup, events_of

_CONTAINERS = re.compile(r" for: ([a-z0-9,-]+)")
_MOST_JUDGED = 8
_GIVEN = "the quota is taken from a file here, and that is not the one that refused"
_BEFORE_THE_RECORD = "it was before the record begins"


def read_refusals(
    blockages: Blockages, since: int, findings: list[Finding], wanted: Callable[[DenialGroup], bool]
) -> tuple[list[Refused], int]:
    """The latest few of the wanted kinds of refusal, most pressing first, and how many requests the rest make."""
    every = blockages.workloads.recent.denials(since)
    groups, alike = list(filter(wanted, every)), Counter[tuple[str, ...]]()
    for group in every:
        alike[group.quota, group.reason, group.resource, group.operation] += group.times
    groups.sort(key=lambda group: (group.reason == OTHER, -group.at, tuple(group)))
    refusals = [
        replace(_refused(blockages, g, findings), alike=alike[g.quota, g.reason, g.resource, g.operation])
        for g in groups[:_MOST_JUDGED]
    ]
    refusals.sort(key=lambda one: (one.reason == OTHER, not is_unresolved(one), one.judgement != "wrongful"))
    return refusals, sum(group.times for group in groups[_MOST_JUDGED:])


def subject_of(workloads: Workloads, group: DenialGroup) -> str:
    return workloads.asker(group) or f"{group.resource}/{group.name}"


def is_unresolved(one: Refused) -> bool:
    """Whether whoever asked may still be without it, and would be refused again."""
    return one.standing in ("blocked", "failed") or not (one.standing or one.fits_now or one.admitted_at)


def _refused(blockages: Blockages, group: DenialGroup, findings: list[Finding]) -> Refused:
    recent, asker = blockages.workloads.recent, blockages.workloads.asker(group)
    entry, subject = recent.last_denied(group), subject_of(blockages.workloads, group)
    message = read_part(entry.detail).get("message", "")
    refusal = _as_by_its_source(recent, parse_refusal(message) or Refusal(OTHER, None, {}, {}, {}))
    events = events_of(recent.stored, group) if entry.type == REFUSAL else []
    one = Refused(
        shown(recent.workload_of(subject) if asker else subject),
        group.resource,
        group.operation,
        group.reason,
        refusal.quota,
        message,
        group.times - len(events) + times_refused(events),
        group.since,
        entry.at,
        entry.position,
        actor_of(entry),
        origin_of(recent, entry, asker or None),
        refusal.requested,
        (),
        None,
        None,
        None,
        None if asker or group.operation != "create" else _created_after(recent, subject, entry.at),
        shown(asker) if asker else None,
        blockages.standing(group),
    )
    if group.resource == PODS:
        one = _with_pod(one, entry, template_of(dig(blockages.workloads.objects.get(asker), "spec") or {}))
    if refusal.requested and not (one.standing or one.admitted_at) and len(recent.counts) > 1:
        one = replace(one, elsewhere=_shares_elsewhere(blockages, entry, refusal))
    return _judged(recent, one, entry, refusal, asker, findings) if refusal.requested else one


def _as_by_its_source(recent: RecentHistory, refusal: Refusal) -> Refusal:
    """A generated ResourceQuota has just the room that its shared quota has, under limits that mean nothing."""
    if not refusal.quota or (name := recent.quota_behind(refusal.quota)) == refusal.quota:
        return refusal
    hard = next(count.quota.hard for count in recent.shared_at(recent.at) if count.quota.name == name)
    limited = {resource: hard.get(resource, own) for resource, own in refusal.limited.items()}
    used = {resource: own + limited[resource] - refusal.limited[resource] for resource, own in refusal.used.items()}
    return refusal._replace(quota=name, used=used, limited=limited)


def _shares_elsewhere(blockages: Blockages, entry: Entry, refusal: Refusal) -> dict[str, Amounts]:
    if entry.operation != "create" or (costs_by_content(entry.resource) and not entry.spec):
        return {}
    try:
        held = blockages.estimator.cost(entry.resource, as_object(entry.metadata, entry.spec, ""))
    except LedgerError:
        return {}
    others = (count.quota for count in blockages.workloads.recent.counts if count.quota.name != refusal.quota)
    return {quota.name: share for quota in others if (share := {k: v for k, v in quota.share(held).items() if v})}


def _with_pod(one: Refused, entry: Entry, template: Object) -> Refused:
    """A log shows a pod as it was before any webhook. An Event shows none, so its template stands in."""
    pod = {"spec": read_part(entry.spec)} if entry.spec else template
    own = {container.get("name") for container in all_containers(pod)}
    named = {name for names in _CONTAINERS.findall(one.message) for name in names.split(",")}
    return replace(
        one,
        priority_class=dig(pod, "spec", "priorityClassName"),
        injected=tuple(sorted(named - own)) if own and one.reason == MUST_SPECIFY else (),
        webhooks=tuple(read_part(entry.detail).get("mutatedBy") or ()),
    )


def _judged(
    recent: RecentHistory, one: Refused, entry: Entry, refusal: Refusal, asker: str, findings: list[Finding]
) -> Refused:
    then = recent.earlier(entry.at)
    figures = _figures(recent, then, refusal)
    if entry.at < (recent.books.coverage.beginning or entry.at):
        figures = [replace(figure, reason=_BEFORE_THE_RECORD) for figure in figures]
    finding = _finding_of(entry, {asker, entry.key}, refusal, findings)
    judgement = _judge(refusal, figures, finding)
    named = recent.live.get(entry.key) if not asker else None
    being_deleted = bool(named and dig(recent.objects([named]).get(entry.key), "metadata", "deletionTimestamp"))
    was_there = named and any((charge.key, charge.uid) == (named.key, named.uid) for charge in then.charges)
    return replace(
        one,
        figures=tuple(figures),
        judgement=judgement,
        finding=finding.id if finding and judgement == "wrongful" else None,
        fits_now=_fits(recent, refusal),
        during_rollout=_has_other_release(recent, then, asker),
        already_existed=bool(was_there) and one.operation == "create" and not being_deleted,
        being_deleted=being_deleted,
    )


def _has_other_release(recent: RecentHistory, then: NamespaceAt, asker: str) -> bool:
    if not asker.startswith(REPLICA_SETS) or not (deployment := recent.owner_of(asker)):
        return False
    owners = map(recent.key_of, {pod.terms.owner for pod in then.of(PODS) if PODS in pod.cost_at(then.at)})
    return any(owner and owner != asker and recent.owner_of(owner) == deployment for owner in owners)


def _created_after(recent: RecentHistory, subject: str, at: int) -> int | None:
    writes = recent.writes(subject, recent.at)
    return min((write.at for write in writes if write.operation == "create" and write.at > at), default=None)


def _figures(recent: RecentHistory, moment: NamespaceAt, refusal: Refusal) -> list[Figure]:
    """The figures that the refusal names, the tightest first."""
    counts = [moment.count(quota) for quota in moment.quotas if quota.name == refusal.quota and quota.quota.hard]
    if not any(refusal.may_be_by(count.quota.hard) for count in counts):
        counts = [count for count in recent.shared_at(moment.at) if count.quota.name == refusal.quota] or counts
    figures = figures_of(recent.cluster, *counts)
    if refusal.quota in recent.books.given:
        figures = [replace(figure, complete=False, reason=_GIVEN) if figure.shared else figure for figure in figures]
    named = [figure for figure in figures if figure.resource in refusal.requested]
    asked = refusal.requested
    return sorted(
        named, key=lambda f: (not f.complete, asked[f.resource] <= f.hard, f.used + asked[f.resource] <= f.hard)
    )


def _finding_of(entry: Entry, subjects: set[str], refusal: Refusal, findings: list[Finding]) -> Finding | None:
    for finding in findings:
        if finding.kind == WRONGFUL_DENIAL and finding.quota == refusal.quota:
            # A finding cites only its first requests.
            uncited = finding.count > len(finding.evidence) and not subjects.isdisjoint(map(key_of, finding.subjects))
            if entry.position in finding.evidence or (
                uncited and finding.since <= entry.at <= (finding.until or entry.at)
            ):
                return finding
    return None


def _judge(refusal: Refusal, figures: list[Figure], finding: Finding | None) -> Judgement:
    if finding and finding.cause == FREE_REQUEST:
        return "wrongful"
    sure = [figure for figure in figures if figure.complete]
    # The status may lag behind a limit that was raised, or behind one that was lowered.
    limits = {f.resource: refusal.limited[f.resource] for f in sure}
    if all(f.used + refusal.requested[f.resource] <= f.hard for f in sure if limits[f.resource] < f.hard):
        limits = {f.resource: max(f.hard, limits[f.resource]) for f in sure}
    if any(limits[f.resource] < refusal.requested[f.resource] for f in sure):
        return "too-large"
    if any(limits[f.resource] < f.used + refusal.requested[f.resource] for f in sure):
        return "full"
    if len(sure) < len(refusal.requested):
        return "unknown"
    return "wrongful" if finding else "fitted"


def _fits(recent: RecentHistory, refusal: Refusal) -> bool | None:
    sure = [figure for figure in _figures(recent, recent.now, refusal) if figure.complete]
    quota = next((count.quota for count in recent.counts if count.quota.name == refusal.quota), None)
    enforced = (quota and recent.enforced(quota)) or {}
    for figure in sure:
        hard = min(figure.hard, enforced.get(figure.resource, figure.hard))
        if hard < max(figure.used, figure.reported or ZERO) + refusal.requested[figure.resource]:
            return False
    return True if len(sure) == len(refusal.requested) else None
