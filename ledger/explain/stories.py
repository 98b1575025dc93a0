"""Events in time order: a namespace's recent changes, and the story of an object or a finding."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import islice, takewhile

from ledger.books.findings import Finding
from ledger.books.recent import RecentHistory
from ledger.explain.answers import Event, Posting, QuotaState, Refused
from ledger.explain.moves import EventBuilder, Move, first_seen_edit, limit_moves, moves_of
from ledger.explain.origins import actor_of, edits, is_outsider, origin_of
from ledger.explain.words.phrases import is_own
from ledger.fold.charges import Charge
from ledger.journal.observations import CLUSTER_WIDE, Entry, read_part
from ledger.quota.kinds import key_of, shown
from ledger.quota.objects import AUTOSCALERS, LIMIT_RANGES, QUOTAS, WORKLOADS, controller_of
from ledger.quota.quantity import ZERO
from ledger.quota.quotas import QUOTA_KINDS
from ledger.times import MINUTE, parse_timestamp

_EDITED = (*WORKLOADS.values(), AUTOSCALERS)
# A busy namespace's recent past is this many entries: the further one for workloads, the nearer for single objects.
_FAR, _NEAR, _STORY = 5000, 500, 20_000
_MOST_CHANGES = 8
_MOST_IN_STORY = 200


def recent_changes(recent: RecentHistory, quotas: list[QuotaState], findings: list[Finding]) -> list[Event]:
    """The latest changes of limits, workloads and single objects, and those behind the latest findings."""
    far = recent.start_of_last(_FAR)
    builder = EventBuilder(recent, far)
    moves = _moves_since(recent, recent.start_of_last(_NEAR))
    posted = (move for move in moves if move.charge.resource not in (QUOTAS, *_EDITED) and builder.postings(move))
    events = builder.events(list(islice(posted, 3 * _MOST_CHANGES)))

    ranges = recent.stored.charges(far - 1, resources=[LIMIT_RANGES])
    limits = moves_of([*builder.quotas, *ranges], far, recent.at)[: 2 * _MOST_CHANGES]
    limits += [move for quota in builder.quotas if quota.opened_at >= far for move in first_seen_edit(recent, quota)]
    if far > recent.since and quotas and (quota := _limit_named(recent, quotas[0].name)):
        limits += takewhile(lambda move: move.at >= recent.since, limit_moves(recent, quota))
    events += [event for event in builder.events(limits) if event.position]
    events += [event for state in quotas for event in (state.lowered, state.joined) if event]

    miscounts = [f for f in findings if f.kind.endswith("-charge") and f.since >= far][-_MOST_CHANGES:]
    if miscounts:
        events += [event for event in _evidence(recent, miscounts, far) if _is_news(event)]

    # A ReplicaSet only repeats what was done to its Deployment.
    edited = [resource for resource in _EDITED if resource != WORKLOADS["ReplicaSet"]]
    writes = recent.stored.find_entries(far, recent.at, resources=edited, most=100)
    subjects = list(dict.fromkeys(entry.key for entry in writes if entry.name))[:_MOST_CHANGES]
    changes = [event for subject in subjects for event in islice(_edits(recent, subject, recent.since), 3)]
    return _folded(in_order(events + in_order(changes)[-_MOST_CHANGES:]))


def story_of_object(recent: RecentHistory, subject: str, refusals: Iterable[Refused] = ()) -> list[Event]:
    """Its own life, and what it owned lately."""
    resource, _, name = subject.partition("/")
    lately = recent.start_of_last(_STORY)
    first = min(lately, _born(recent, subject, recent.at))
    own = recent.stored.charges(first - 1, resources=[resource], names=[name])
    owned = recent.stored.charges(lately - 1, begun_by=recent.at, owned=True)
    owned = [charge for charge in owned if charge.key != subject and recent.belongs_to(charge, subject)]
    moves = moves_of(own, first, recent.at) + moves_of(owned, lately, recent.at)
    moves = sorted(moves, key=lambda move: -move.at)[:_MOST_IN_STORY]
    events = EventBuilder(recent, min([recent.at, *(move.at for move in moves)])).events(moves)
    edited = {charge.key for charge in (*own, *owned) if charge.resource in _EDITED}
    edits_told = [event for one in sorted(edited) for event in _edits(recent, one, 0 if one == subject else lately)]
    postings = {(event.position, event.subject): event.postings for event in events}
    events += [replace(edit, postings=postings.get((edit.position, edit.subject), ())) for edit in edits_told]
    failed = recent.stored.find_entries(
        lately, recent.at, resources=[resource], name=name, outcome="failed", most=_MOST_IN_STORY
    )
    return _folded(in_order([*events, *(_request(recent, entry) for entry in failed), *map(_refusal, refusals)]))


def story_of_quota(
    recent: RecentHistory, name: str, refusals: Iterable[Refused], findings: list[Finding]
) -> list[Event]:
    since, subject = recent.start_of_last(_FAR), f"{QUOTAS}/{name}"
    builder = EventBuilder(recent, since)
    moves = _moves_since(recent, since)
    posted = (
        m
        for m in moves
        if (m.charge.key == subject and not m.charge.part_of) or any(p.quota == name for p in builder.postings(m))
    )
    own = limit_moves(recent, quota) if (quota := _limit_named(recent, name)) else ()
    events = builder.events([*islice(posted, _MOST_IN_STORY), *own])
    events = [replace(event, postings=tuple(p for p in event.postings if p.quota == name)) for event in events]
    events += [event for finding in findings for event in _ends(finding)]
    return _folded(in_order([*events, *map(_refusal, refusals)]))


def story_of_finding(recent: RecentHistory, related: list[Finding]) -> list[Event]:
    """Its evidence, what led up to it, and the findings that share its episode."""
    first = min(finding.since for finding in related)
    subjects = {key_of(subject) for finding in related for subject in finding.subjects[:_MOST_CHANGES]}
    since = min([first, *(_born(recent, subject, first) for subject in subjects)])
    ends = [event for finding in related for event in _ends(finding)]
    return _folded(in_order(_evidence(recent, related, since) + ends))


def _limit_named(recent: RecentHistory, name: str) -> Charge | None:
    charges = (count.charge for count in recent.counts if count.quota.name == name)
    return next((charge for charge in charges if charge and not charge.part_of), None)


def _evidence(recent: RecentHistory, findings: list[Finding], since: int) -> list[Event]:
    """The entries that findings cite, and the moves of their objects from `since` until they ended."""
    evidence = recent.stored.entries_at(sorted({position for finding in findings for position in finding.evidence}))
    until = max(finding.until or recent.at for finding in findings)
    subjects = {key_of(subject) for finding in findings for subject in finding.subjects}
    names = sorted({subject.partition("/")[2] for subject in subjects})
    charges = recent.stored.charges(since - 1, names=names)
    moves = moves_of([charge for charge in charges if charge.key in subjects], since, until)[:_MOST_IN_STORY]
    events = EventBuilder(recent, since).events(moves)
    told = {event.position for event in events}
    untold = (entry for entry in evidence.values() if entry.position not in told and entry.at <= recent.at)
    return events + [_request(recent, entry) for entry in untold]


def _is_news(event: Event) -> bool:
    """Kubernetes writes its own count all the time."""
    return event.kind != "count" or (event.actor is not None and is_outsider(event.actor))


def in_order(events: Iterable[Event]) -> list[Event]:
    """Of two tellings of one write, the later one stays."""
    once = {(e.at, e.subject, e.position or e.action): e for e in events}
    return sorted(once.values(), key=lambda event: (event.at, event.kind == "count", event.subject))


def _born(recent: RecentHistory, subject: str, by: int) -> int:
    """When the object that had this name then was created, or else first seen."""
    writes = recent.writes(subject, by)
    stamps = (read_part(entry.metadata).get("creationTimestamp") for entry in writes)
    stamp = next(filter(None, stamps), None)
    return min(parse_timestamp(stamp), by) if stamp else min([by, *(entry.at for entry in writes)])


def _moves_since(recent: RecentHistory, since: int) -> list[Move]:
    ended = recent.stored.charges(since - 1, ended_by=recent.at)
    return moves_of([*recent.now.charges, *ended], since, recent.at)


def _edits(recent: RecentHistory, subject: str, since: int) -> Iterator[Event]:
    for entry, action in edits(recent, subject, recent.at):
        if entry.at < since:
            return
        origin = origin_of(recent, entry, recent.owner_of(subject))
        yield Event(entry.at, "workload", shown(subject), action, entry.position, actor_of(entry), origin)


def _request(recent: RecentHistory, entry: Entry) -> Event:
    subject, actor = shown(entry.key), actor_of(entry)
    if entry.resource in QUOTA_KINDS and entry.outcome in ("admitted", "") and entry.status:
        used = QUOTA_KINDS[entry.resource].total_in(read_part(entry.status)).get("used") or {}
        counts = ", ".join(f"{name} {amount}" for name, amount in sorted(used.items()))
        return Event(entry.at, "count", subject, f"status set to {counts}", entry.position, actor)
    outcome = {"denied": "refused", "failed": f"failed ({entry.code})"}.get(entry.outcome)
    action = f"{entry.operation} {outcome}" if outcome else f"{entry.operation}d" if entry.operation else "listed"
    subject += f" in {entry.namespace}" * (entry.namespace not in (recent.namespace, CLUSTER_WIDE))
    owner = recent.key_of(controller_of(read_part(entry.metadata)))
    if owner and entry.outcome == "denied":
        subject = f"{entry.resource.partition('.')[0]} of {shown(recent.workload_of(owner))}"
    return Event(entry.at, "request", subject, action, entry.position, actor, origin_of(recent, entry, owner))


def _refusal(one: Refused) -> Event:
    by = f" by quota {one.quota}" if one.quota else " by a LimitRange" * (one.reason == "limit-range")
    action = f"{one.operation} refused{by}"
    subject = one.subject if is_own(one) else f"{one.resource.partition('.')[0]} of {one.subject}"
    return Event(one.at, "request", subject, action, one.position, one.actor, one.origin, count=one.count)


def _ends(finding: Finding) -> Iterator[Event]:
    if finding.kind.endswith("-charge"):
        subject = f"quota/{finding.quota}"
        yield Event(finding.since, "count", subject, f"{finding.kind if finding.confirmed else 'difference'} began")
        if finding.until is not None:
            yield Event(finding.until, "count", subject, f"{'miscount' if finding.confirmed else 'difference'} ended")


def _folded(events: list[Event]) -> list[Event]:
    """A burst of the same write, by one client or for one owner, as its last event with a count."""
    folded: list[Event] = []
    for event in sorted(events, key=lambda event: event.at):
        last = folded[-1] if folded else None
        if last and _alike(last, event):
            subject = event.subject if last.subject == event.subject else _of_owner(event)
            folded[-1] = replace(event, subject=subject, postings=_summed(last, event), count=last.count + event.count)
        else:
            folded.append(event)
    return folded


def _alike(last: Event, event: Event) -> bool:
    same = (last.kind, last.action, last.actor, last.origin) == (event.kind, event.action, event.actor, event.origin)
    siblings = event.origin is not None and event.subject.startswith("pod/") and last.subject.startswith("pod")
    return same and event.at - last.at < MINUTE and (last.subject == event.subject or siblings)


def _of_owner(event: Event) -> str:
    assert event.origin is not None
    owners = event.origin.through
    return f"pods of {owners[1] if owners[0].startswith('replicaset/') and len(owners) > 1 else owners[0]}"


def _summed(*events: Event) -> tuple[Posting, ...]:
    totals = {(p.quota, p.resource): ZERO for event in events for p in event.postings}
    for event in events:
        for quota, resource, amount in event.postings:
            totals[quota, resource] += amount
    return tuple(Posting(*place, amount) for place, amount in totals.items() if amount)
