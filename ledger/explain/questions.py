"""What can be asked: about a namespace, an object, a quota or a finding."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import replace

from sqlalchemy import Connection, exists, or_, select

from ledger.errors import LedgerError, excerpt
from ledger.explain import stories
from ledger.explain.answers import Explanation
from ledger.explain.attention import needing_attention
from ledger.explain.dossier import Dossier
from ledger.explain.names import key_of, resource_named, shown
from ledger.explain.phrases import clock, counted, listed
from ledger.explain.quotas import read_quotas
from ledger.explain.refusals import OTHER, read_refusals, subject_of
from ledger.explain.wording import Point, about_finding, calm, points
from ledger.journal.clusters import Cluster
from ledger.journal.observations import CLUSTER_WIDE, EVERY_NAMESPACE
from ledger.projections import tables
from ledger.projections.batches import read_coverage
from ledger.projections.findings import Finding, read_findings
from ledger.quota.objects import GLOBAL_QUOTAS, NAMESPACES, QUOTAS, Object
from ledger.times import BEGINNING, DAY

_FINDING = re.compile(r"(?:findings?/)?([0-9a-f]{12})")
_MOST_POINTS = 3


def explain(
    connection: Connection,
    cluster: Cluster,
    namespace: str | None = None,
    subject: str | None = None,
    at: int | None = None,
    *,
    confirmed: bool = True,
    global_quotas: Mapping[str, Object] | None = None,
) -> Iterator[Explanation]:
    """One explanation for each namespace that holds `subject`, which is `KIND/NAME` or a finding's id.

    With no subject it is the namespace itself, and with neither, each one that needs attention, most pressing first.
    `confirmed` is False where the ledger holds only one snapshot.
    """
    coverage = read_coverage(connection, cluster)

    def dossier(name: str) -> Dossier:
        return Dossier(connection, cluster, name, at, coverage, global_quotas)

    kind, slash, name = (subject or "").partition("/")
    if subject is None and namespace is None:
        for one in needing_attention(connection, cluster, at, global_quotas):
            yield _of_namespace(dossier(one), confirmed)
    elif subject is None or (slash and resource_named(kind) == NAMESPACES):
        for one in _namespaces(connection, cluster, name or namespace):
            if (found := dossier(one)).standing.charges or found.entries(BEGINNING, most=1):
                yield _of_namespace(found, confirmed)
    elif match := _FINDING.fullmatch(subject):
        for finding in read_findings(connection, cluster, namespace, id=match[1], until=at):
            yield _of_finding(dossier(finding.namespace), finding, confirmed)
    elif kind and name:
        known = resource_named(kind)
        narrowed = f"{known}/{name}" if known and known not in (QUOTAS, GLOBAL_QUOTAS) and not namespace else None
        for one in _namespaces(connection, cluster, namespace, narrowed):
            found = dossier(one)
            resource = known or resource_named(kind, found.resources) or kind.lower()
            if resource in (QUOTAS, GLOBAL_QUOTAS):
                yield from _of_quota(found, name, confirmed)
            else:
                yield from _of_object(found, f"{resource}/{name}", confirmed)
    else:
        raise LedgerError(
            f"{excerpt(subject)} is neither KIND/NAME, such as deployment/web, nor a finding's id; "
            "give a namespace with -n"
        )


def _namespaces(connection: Connection, cluster: Cluster, name: str | None, holding: str | None = None) -> list[str]:
    spaces, versions, denials = tables.namespaces.c, tables.versions.c, tables.denials.c
    query = select(spaces.namespace).where(
        spaces.cluster_id == cluster.id, spaces.namespace.not_in([CLUSTER_WIDE, EVERY_NAMESPACE])
    )
    if name is not None:
        query = query.where(spaces.namespace == name)
    if holding:
        stored = (versions.cluster_id == cluster.id, versions.namespace == spaces.namespace, versions.object == holding)
        refused = (denials.cluster_id == cluster.id, denials.namespace == spaces.namespace)
        named = denials.name == holding.partition("/")[2]
        query = query.where(or_(exists().where(*stored), exists().where(*refused, named)))
    return list(connection.execute(query.order_by(spaces.namespace)).scalars())


def _findings(dossier: Dossier) -> list[Finding]:
    """As they stood at the time."""
    found = read_findings(dossier.connection, dossier.cluster, dossier.namespace, until=dossier.at)
    return [replace(f, until=None) if f.until is not None and f.until > dossier.at else f for f in found]


def _recent(dossier: Dossier, findings: list[Finding]) -> list[Finding]:
    return [finding for finding in findings if finding.until is None or finding.until >= dossier.since]


def _of_namespace(dossier: Dossier, confirmed: bool) -> Explanation:
    every = _findings(dossier)
    refusals, unjudged = read_refusals(dossier, dossier.since, every, lambda group: group.reason != OTHER)
    quotas, findings = read_quotas(dossier, refusals, every), _recent(dossier, every)
    causing = {state.over_admitted for state in quotas}
    findings += [finding for finding in every if finding.id in causing and finding not in findings]
    facts = _facts(dossier, f"{NAMESPACES}/{dossier.namespace}", confirmed, refusals, quotas, findings)
    facts = replace(facts, events=tuple(stories.recent_changes(dossier, quotas)))
    said = points(facts)
    if not refusals:
        said.insert(min(len(said), 1), Point(_no_refusal(dossier)))
    caveats = [f"{counted(unjudged, 'earlier refusal')} not shown: `{_log(dossier)} --outcome denied`"] * bool(unjudged)
    if older := len(every) - len(findings):
        caveats.append(f"{counted(older, 'older finding')}: `ledger findings -n {shlex.quote(dossier.namespace)}`")
    return _worded(facts, said + [calm(facts)] * (not refusals and len(said) < 2), caveats)


def _of_quota(dossier: Dossier, name: str, confirmed: bool) -> Iterator[Explanation]:
    findings = [finding for finding in _findings(dossier) if finding.quota == name]
    refusals, _ = read_refusals(dossier, dossier.since, findings, lambda group: group.quota == name)
    quotas = read_quotas(dossier, refusals, findings, name=name)
    subject = f"{GLOBAL_QUOTAS if quotas and quotas[0].shared else QUOTAS}/{name}"
    if quotas or refusals or dossier.version(subject, dossier.at):
        facts = _facts(dossier, subject, confirmed, refusals, quotas, findings)
        events = stories.story_of_quota(dossier, name, refusals, findings)
        said = points(facts)
        standing = calm(facts) if quotas else Point(f"The ledger holds no quota {name} any longer.")
        yield _worded(replace(facts, events=tuple(events)), said + [standing] * (len(said) < 2 and not _over(facts)))


def _over(facts: Explanation) -> bool:
    return any(state.figure.complete and state.figure.hard < state.figure.used for state in facts.quotas)


def _of_object(dossier: Dossier, subject: str, confirmed: bool) -> Iterator[Explanation]:
    every = _findings(dossier)
    family = {key for key, charge in dossier.live.items() if dossier.belongs_to(charge, subject)}
    refusals, _ = read_refusals(dossier, BEGINNING, every, lambda g: subject in dossier.lineage(subject_of(dossier, g)))
    events = stories.story_of_object(dossier, subject, refusals)
    if not (events or family):
        return
    own = [f for f in every if any(subject in dossier.lineage(key_of(other)) for other in f.subjects)]
    causing = {(f.quota, f.cause, f.until) for f in own}
    findings = [finding for finding in every if (finding.quota, finding.cause, finding.until) in causing]
    quotas = read_quotas(dossier, refusals, every)
    held = read_quotas(dossier, refusals, every, holds=lambda charge: f"{charge.resource}/{charge.name}" in family)
    # What to free is a question about the whole quota, though only this object's share is shown.
    refusing = [state for state in quotas if any(state.name == one.quota for one in refusals)]
    cited = {state.over_admitted for state in refusing}
    findings += [finding for finding in every if finding.id in cited and finding not in findings]
    facts = replace(_facts(dossier, subject, confirmed, refusals, refusing, findings), events=tuple(events))
    said = points(facts) if refusals else [about_finding(facts, finding) for finding in reversed(own)][:1]
    facts = replace(facts, quotas=tuple(held))
    holding = Point(_holding(facts, exists=bool(family)))
    yield _worded(facts, [*said[:1], holding, *said[1:]] if len(said) < 2 else said)


def _of_finding(dossier: Dossier, finding: Finding, confirmed: bool) -> Explanation:
    every = _findings(dossier)
    finding = next((other for other in every if other.id == finding.id), finding)
    episode = (finding.quota, finding.cause, finding.until)
    related = [f for f in every if finding.quota and (f.quota, f.cause, f.until) == episode] or [finding]
    quotas = read_quotas(dossier, (), every, name=finding.quota) if finding.quota else []
    facts = _facts(dossier, f"finding/{finding.id}", confirmed, [], quotas, related)
    facts = replace(facts, events=tuple(stories.story_of_finding(dossier, related)))
    said = [about_finding(facts, finding)]
    others = [about_finding(facts, other) for other in related if other is not finding]
    said += [Point(other.sentence.rpartition(": ")[0] + ".") for other in others[:1]]
    return _worded(facts, said, [f"Upstream report: {finding.upstream}"] * bool(finding.upstream))


def _facts(dossier: Dossier, subject: str, confirmed: bool, *parts: list) -> Explanation:  # type: ignore[type-arg]
    refusals, quotas, findings = map(tuple, parts)
    cluster = dossier.cluster
    where = (cluster.name, dossier.namespace, shown(subject), dossier.at, cluster.horizon)
    return Explanation(*where, "", (), refusals, quotas, findings, (), True, confirmed, ())


def _worded(facts: Explanation, said: list[Point], caveats: list[str] | None = None) -> Explanation:
    figures = [figure for one in (*facts.quotas, *facts.refusals) for figure in one.figures]
    incomplete = [figure for figure in figures if not figure.complete]
    advice = [advice for point in said[:_MOST_POINTS] for advice in point.advice]
    if incomplete:
        remedy = max((figure.remedy or "" for figure in incomplete), key=len)
        advice.append(f"Figures marked ? are incomplete: {incomplete[0].reason}. To complete them: `{remedy}`")
    return replace(
        facts,
        answer=" ".join(point.sentence for point in said[:2]),
        advice=tuple(dict.fromkeys(advice)),
        complete=not incomplete,
        caveats=tuple(caveats or ()),
    )


def _holding(facts: Explanation, *, exists: bool) -> str:
    if not exists:
        gone = [event for event in facts.events if event.subject == facts.subject and event.action == "deleted"]
        state = f"was deleted at {clock(gone[-1].at, facts.at)}" if gone else "is not on record as existing"
        return f"{facts.subject} {state}, and holds nothing."
    shares = []
    for state in facts.quotas:
        amounts = [h.amounts[state.tightest] for h in state.holders if state.tightest in h.amounts and not state.shared]
        if amounts:
            share = f"{sum(amounts[1:], amounts[0])}{'' if state.figure.complete else '?'}"
            shares.append(f"{state.tightest} {share} of {state.figure.hard} in quota {state.name}")
    return f"{facts.subject} holds {listed(shares, 2) if shares else 'nothing that a quota on record counts'}."


def _no_refusal(dossier: Dossier) -> str:
    beginning = dossier.coverage.beginning
    if beginning is None or beginning >= dossier.since + DAY:
        return "One look at a cluster doesn't show what was refused before."
    return (
        f"No refusal by a quota or a LimitRange is on record since {clock(max(beginning, dossier.since), dossier.at)}."
    )


def _log(dossier: Dossier) -> str:
    return f"ledger log -n {shlex.quote(dossier.namespace)}"
