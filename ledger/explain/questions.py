"""What can be asked: about a namespace, an object, a quota or a finding."""

import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from operator import attrgetter
from typing import Any

from ledger.books.attention import needing_attention
from ledger.books.cluster import ClusterBooks
from ledger.books.findings import Finding, read_findings
from ledger.books.recent import RecentHistory
from ledger.books.shared import ClusterAt
from ledger.books.usage import remedy_for
from ledger.errors import LedgerError, excerpt
from ledger.explain import stories
from ledger.explain.answers import Blocked, Event, Explanation, QuotaState, Refused
from ledger.explain.blocked import Blockages
from ledger.explain.quotas import is_over, read_quotas
from ledger.explain.refusals import read_refusals, subject_of
from ledger.explain.words.findings import about_finding, episode, what_happened
from ledger.explain.words.phrases import Point, clock
from ledger.explain.words.points import points
from ledger.explain.words.quotas import holding, how_full, who_shares
from ledger.journal.clusters import Cluster
from ledger.journal.observations import CLUSTER_WIDE
from ledger.quota.kinds import key_of, resource_named, shown
from ledger.quota.objects import NAMESPACES, PODS, QUOTAS, Object
from ledger.quota.quotas import QUOTA_KINDS, Quota, as_meant
from ledger.quota.refusals import OTHER
from ledger.quota.shared import capsule
from ledger.store.denials import DenialGroup
from ledger.times import BEGINNING
from ledger.wording import counted

_FINDING = re.compile(r"(?:findings?/)?([0-9a-f]{12})")
_MOST_POINTS = 3


def explain(
    connection: Any,
    cluster: Cluster,
    namespace: str | None = None,
    subject: str | None = None,
    at: int | None = None,
    *,
    confirmed: bool = True,
    global_quotas: Mapping[str, Object] | None = None,
    remedy: str | None = None,
) -> Iterator[Explanation]:
    """For programs written against version 1.0, whose manual named this function. Others use `Ledger.explain`."""
    given = {
        name: Quota.of(capsule.KIND.resource, name, as_meant(capsule.KIND.resource, spec))
        for name, spec in (global_quotas or {}).items()
    }
    return explanations(ClusterBooks.through(connection, cluster, given, remedy), namespace, subject, at, confirmed)


def explanations(
    books: ClusterBooks, namespace: str | None, subject: str | None, at: int | None, confirmed: bool
) -> Iterator[Explanation]:
    """One for each namespace that holds `subject`, which is `KIND/NAME` or a finding's id.

    With no subject it is the namespace itself, and with neither, each one that needs attention, most pressing first.
    `confirmed` is False where the ledger holds only one snapshot.
    """

    whole = ClusterAt(books, at)

    def histories(only: str | None, key: str | None = None) -> Iterator[RecentHistory]:
        return (RecentHistory(books, one, at, whole) for one in books.namespaces(key) if only in (None, one))

    kind, slash, name = (subject or "").partition("/")
    if subject is None and namespace is None:
        for one in needing_attention(books, at):
            recent = RecentHistory(books, one, at, whole)
            yield _of_namespace(recent, confirmed) if one else _of_finding(recent, _most_pressing(recent), confirmed)
    elif subject is None or (slash and resource_named(kind) == NAMESPACES):
        for recent in histories(name or namespace):
            if _is_on_record(recent):
                yield _of_namespace(recent, confirmed)
    elif match := _FINDING.fullmatch(subject):
        for finding in read_findings(books, id=match[1], until=at):
            if namespace in (None, finding.namespace) or finding.namespace is None:
                yield _of_finding(RecentHistory(books, finding.namespace or CLUSTER_WIDE, at), finding, confirmed)
    elif kind and name:
        known = resource_named(kind)
        key = f"{known}/{name}" if known and known not in QUOTA_KINDS and not namespace else None
        for recent in histories(namespace, key):
            resource = known or resource_named(kind, recent.resources) or kind.lower()
            if resource in QUOTA_KINDS:
                yield from _of_quota(recent, name, confirmed)
            else:
                yield from _of_object(recent, f"{resource}/{name}", confirmed)
    else:
        raise LedgerError(
            f"{excerpt(subject)} is neither KIND/NAME, such as deployment/web, nor a finding's id; "
            "give a namespace with -n"
        )


def _is_on_record(recent: RecentHistory) -> bool:
    """One look at a namespace that doesn't exist still records that it looked."""
    were_listed = recent.books.coverage.stretches(recent.namespace, NAMESPACES).around(recent.at)
    if recent.live or (recent.books.remedy and were_listed):
        return bool(recent.live)
    return bool(recent.stored.find_entries(BEGINNING, recent.at, most=1))


def _findings(recent: RecentHistory) -> list[Finding]:
    """As they stood at the time, with those of its shared quotas in any namespace. A part's go by its quota's name."""
    found = {one.id: one for one in read_findings(recent.books, recent.namespace, until=recent.at)}
    for name in {count.quota.name for count in recent.shared_at(recent.at) if count.charge}:
        for one in read_findings(recent.books, quota=name, until=recent.at):
            if one.shared or (one.part_of and one.namespace == recent.namespace):
                found[one.id] = replace(one, quota=name)
    return [
        replace(f, until=None) if f.until is not None and f.until > recent.at else f
        for f in sorted(found.values(), key=attrgetter("since"))
    ]


def _most_pressing(recent: RecentHistory) -> Finding:
    """Of those on shared quotas' totals."""
    totals = (finding for finding in _findings(recent) if finding.namespace is None)
    return max(totals, key=lambda finding: (finding.until is None, finding.since))


def _of_namespace(recent: RecentHistory, confirmed: bool) -> Explanation:
    every, name = _findings(recent), shlex.quote(recent.namespace)
    blockages = Blockages(recent)
    blocked = list(blockages.by_workload.values())
    refusals, unjudged = read_refusals(blockages, recent.since, every, lambda group: group.reason != OTHER)
    quotas = read_quotas(recent, refusals, every, blocked)
    lately = [finding for finding in every if finding.until is None or finding.until >= recent.since]
    findings = _with_cited(lately, every, refusals, quotas)
    events = stories.recent_changes(recent, quotas, findings)
    facts = _facts(recent, f"{NAMESPACES}/{recent.namespace}", confirmed, refusals, quotas, findings, events, blocked)
    said = points(facts) or [how_full(facts)]
    lister = f"kubectl -n {name} get events" if recent.books.remedy else f"ledger log -n {name} --outcome denied"
    caveats = [f"{counted(unjudged, 'earlier refusal')} not shown: `{lister}`"]
    caveats *= bool(unjudged)
    if older := len(every) - len(findings):
        caveats.append(f"{counted(older, 'older finding')} not shown: `ledger findings -n {name}`")
    return _worded(recent, facts, said if refusals or blocked else [*said, _no_refusal(recent)], caveats)


def _of_quota(recent: RecentHistory, name: str, confirmed: bool) -> Iterator[Explanation]:
    name = recent.quota_behind(name)
    findings = [finding for finding in _findings(recent) if finding.quota == name]
    blockages = Blockages(recent)
    blocked = [one for one in blockages.by_workload.values() if one.quota == name]
    refusals, _ = read_refusals(
        blockages, recent.since, findings, lambda group: recent.quota_behind(group.quota) == name
    )
    quotas = read_quotas(recent, refusals, findings, blocked, name=name)
    subject = f"{resource_named(quotas[0].kind) if quotas else QUOTAS}/{name}"
    if quotas or refusals or recent.version(subject, recent.at):
        events = stories.story_of_quota(recent, name, refusals, findings)
        facts = _facts(recent, subject, confirmed, refusals, quotas, findings, events, blocked)
        said = points(facts)
        if not quotas:
            said.append(Point(f"Quota {name} is not on record as existing now."))
        elif not is_over(quotas[0].figure):
            said.append(how_full(facts))
        yield _worded(recent, facts, said)


def _of_object(recent: RecentHistory, subject: str, confirmed: bool) -> Iterator[Explanation]:
    every = _findings(recent)
    family = {name for name, charge in recent.live.items() if recent.belongs_to(charge, subject)}
    blockages = Blockages(recent)

    def is_its_own(group: DenialGroup) -> bool:
        return subject in (
            f"{group.resource}/{group.name}" * (not group.workload),
            *recent.lineage(subject_of(blockages.workloads, group)),
        )

    refusals, _ = read_refusals(blockages, BEGINNING, every, is_its_own)
    askers = {shown(subject), *(one.controller for one in refusals if one.standing == "blocked")}
    blocked = [
        one for key, one in blockages.by_workload.items() if subject in recent.lineage(key) or one.controller in askers
    ]
    events = stories.story_of_object(recent, subject, refusals)
    if not (events or family):
        return
    own = [f for f in every if any(subject in recent.lineage(key_of(other)) for other in f.subjects)]
    # What to free is a question about the whole quota, though only this object's share is shown.
    named = {refusals[0].quota, *refusals[0].elsewhere} if refusals else set()
    named |= {quota for one in blocked for quota in (one.quota, *one.growth)}
    refusing = (
        [state for state in read_quotas(recent, refusals, every, blocked) if state.name in named] if named else []
    )
    findings = _with_cited(own, every, refusals, refusing)
    facts = _facts(recent, subject, confirmed, refusals, refusing, findings, events, blocked)
    said = points(facts) if refusals or blocked else [about_finding(facts, finding) for finding in own[-1:]]
    held = read_quotas(recent, refusals, every, blocked, holds=lambda charge: charge.key in family)
    facts = replace(facts, quotas=tuple(held))
    yield _worded(recent, facts, [*said, holding(facts, exists=bool(family))])


def _of_finding(recent: RecentHistory, finding: Finding, confirmed: bool) -> Explanation:
    every = _findings(recent)
    finding = next(other for other in every if other.id == finding.id)
    related = [other for other in every if episode(other) == episode(finding)]
    quotas = read_quotas(recent, (), every, name=finding.quota) if finding.quota else []
    events = stories.story_of_finding(recent, related)
    facts = _facts(recent, f"finding/{finding.id}", confirmed, [], quotas, related, events)
    others = [Point(f"{what_happened(facts, other)}.") for other in related if other is not finding]
    upstream = [f"Upstream report: {finding.upstream}"] if finding.upstream else []
    return _worded(recent, facts, [about_finding(facts, finding), *others, *who_shares(facts, finding.quota)], upstream)


def _with_cited(
    wanted: list[Finding], every: list[Finding], refusals: list[Refused], quotas: list[QuotaState]
) -> list[Finding]:
    """With those that a refusal or a quota names, and all that share an episode with any of them."""
    ids = {*(f.id for f in wanted), *(one.finding for one in refusals), *(state.over_admitted for state in quotas)}
    episodes = {episode(finding) for finding in every if finding.id in ids}
    return [finding for finding in every if episode(finding) in episodes]


def _facts(
    recent: RecentHistory,
    subject: str,
    confirmed: bool,
    refusals: list[Refused],
    quotas: list[QuotaState],
    findings: list[Finding],
    events: list[Event],
    blocked: Sequence[Blocked] = (),
) -> Explanation:
    """An explanation that has yet to be put into words."""
    where = (recent.cluster.name, recent.namespace or None, shown(subject), recent.at, recent.cluster.horizon)
    evidence = (tuple(refusals), tuple(quotas), tuple(findings), tuple(events))
    return Explanation(*where, "", (), *evidence, True, confirmed, (), tuple(blocked))


def _worded(recent: RecentHistory, facts: Explanation, said: list[Point], caveats: Sequence[str] = ()) -> Explanation:
    figures = [figure for state in facts.quotas for figure in state.figures]
    # No listing completes the count of a moment before the record, such as that of a refusal known from an Event.
    beginning = recent.books.coverage.beginning or BEGINNING
    figures += [figure for one in facts.refusals if one.at >= beginning for figure in one.figures]
    incomplete = [figure for figure in figures if not figure.complete]
    unlisted = recent.now.completeness.of_kind(QUOTAS, recent.at) if recent.namespace else None
    advice = [advice for point in said[:_MOST_POINTS] for advice in point.advice]
    if recent.books.remedy and (incomplete or unlisted):
        advice.append(
            f"{'The figures marked ? are' if incomplete else 'The list of quotas is'} incomplete. {recent.books.remedy}"
        )
    elif incomplete:
        remedy = max((figure.remedy or "" for figure in incomplete), key=len)
        if not any(remedy in one for one in advice):
            advice.append(f"Complete the figures marked ? ({incomplete[0].reason}): `{remedy}`")
    elif unlisted:
        remedy = remedy_for(recent.cluster, [PODS])
        advice.append(f"Record any quota that the ledger lacks ({unlisted.reason}): `{remedy}`")
    return replace(
        facts,
        answer=" ".join(point.sentence for point in said[:2]),
        advice=tuple(dict.fromkeys(advice)),
        complete=not (incomplete or unlisted),
        caveats=tuple(caveats),
    )


def _no_refusal(recent: RecentHistory) -> Point:
    beginning, horizon = recent.books.coverage.beginning, recent.books.coverage.horizon
    if beginning is None or beginning == horizon:
        return Point("The ledger holds only one moment, so it can't show what was refused before.")
    return Point(f"No refusal is on record since {clock(min(max(beginning, recent.since), recent.at), recent.at)}.")
