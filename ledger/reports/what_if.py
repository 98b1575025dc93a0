"""A proposed quota, laid over the recorded history."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from operator import attrgetter
from typing import NamedTuple

from ledger.admission.manifests import Manifest
from ledger.admission.verdict import unspecified
from ledger.books.cluster import ClusterBooks
from ledger.books.history import History, NamespaceHistory
from ledger.books.levels import Delta, Slice
from ledger.books.period import period_of
from ledger.books.shared_history import SharedHistory, SharedQuotas, standing_always
from ledger.errors import LedgerError, excerpt
from ledger.journal.database import in_slices
from ledger.journal.observations import Entry, as_object
from ledger.quota.costs import is_tracked
from ledger.quota.quantity import Quantity
from ledger.quota.quotas import QUOTA_KINDS, Quota
from ledger.reports.measures import measure
from ledger.reports.rows import WHAT_IF_SECTIONS, ProposalRow, RequestRow, Sections
from ledger.sizing.needs import ClusterNeeds, NamespaceNeeds, Needs
from ledger.sizing.shared import SharedNeeds

NOT_A_SIMULATION = (
    "This does not simulate what those workloads would have done next: "
    "a request that would have been refused still counts here, as it did in the recorded history."
)


class Proposal(NamedTuple):
    """With no `namespace`, it is tried in each one that held anything, unless it is a shared quota."""

    namespace: str | None
    quota: Quota


class WhatIf(Sections):
    def __init__(self, section: str | None) -> None:
        super().__init__(WHAT_IF_SECTIONS, section)
        self.quotas: list[ProposalRow] = []
        self.requests: list[RequestRow] = []


def proposals_in(manifests: list[Manifest], namespace: str | None) -> list[Proposal]:
    """Manifests of other kinds are passed over."""
    proposals: dict[tuple[str, str], Proposal] = {}
    for manifest in (manifest for manifest in manifests if manifest.resource in QUOTA_KINDS):
        quota = Quota.of(manifest.resource, manifest.name, manifest.object["spec"])
        place = None if quota.shared else manifest.namespace or namespace
        if place and namespace not in (None, place):
            raise LedgerError(f"{manifest.origin} is for namespace {place}, but -n names {excerpt(namespace)}")
        if not quota.hard:
            raise LedgerError(f"{manifest.origin}: spec.hard names no resource")
        if idle := sorted(name for name in quota.hard if not is_tracked(name)):
            raise LedgerError(f"{manifest.origin}: nothing counts toward {excerpt(idle[0])}, so it would limit nothing")
        if (place or "", manifest.name) in proposals:
            raise LedgerError(f"{manifest.origin} repeats the quota {manifest.name}: give each proposal its own name")
        proposals[place or "", manifest.name] = Proposal(place, quota)
    if not proposals:
        raise LedgerError("none of the manifests is a ResourceQuota, or a quota across namespaces")
    return list(proposals.values())


def try_proposals(
    result: WhatIf, clusters: list[ClusterBooks], proposals: list[Proposal], since: int | None, until: int | None
) -> None:
    known = {None, *(name for books in clusters for name in books.namespaces())}
    if strangers := [proposal.namespace for proposal in proposals if proposal.namespace not in known]:
        raise LedgerError(f"the ledger has no history of namespace {excerpt(strangers[0])}")
    for books in clusters:
        period = period_of(books, since, until)
        whole, shared = ClusterNeeds(books, period), SharedQuotas(books, period)
        for quota in (proposal.quota for proposal in proposals if proposal.quota.shared):
            together = SharedHistory(shared, [standing_always(quota)])
            _try(result, together, SharedNeeds(together, whole), quota)
            result.notes += [f"{quota.name} selects no namespace that is on record in this period."] * (
                not together.members
            )
        for namespace in books.namespaces():
            if here := [
                proposal
                for proposal in proposals
                if proposal.namespace in (None, namespace) and not proposal.quota.shared
            ]:
                history = NamespaceHistory(books, namespace, period)
                needs = NamespaceNeeds(history, whole)
                for proposal in here:
                    if proposal.namespace or history.charges:
                        _try(result, history, needs, proposal.quota)
    result.notes += ["No namespace held anything in this period."] * (not result.quotas) + [NOT_A_SIMULATION]


def _try(result: WhatIf, history: History, needs: Needs, quota: Quota) -> None:
    since, until, _ = history.period
    requests, figures = list(_unnamed(history, quota)), []
    for name, hard in sorted(quota.hard.items()):
        doubts = history.of_count(name, quota.scopes)
        slices = list(history.slices(name, quota.scopes, hard.nanos, doubts))
        figures.append(measure(name, hard, slices, doubts(since, until)))
        requests += _crossings(history, quota, name, slices)
    result.requests += sorted(requests, key=attrgetter("at", "position", "resource"))
    counts = Counter(name for name, _ in {(request.resource, request.position) for request in requests})
    row = partial(ProposalRow, cluster=history.cluster.name, namespace=history.namespace or None, quota=quota.name)
    row = partial(row, since=since, until=until)
    for one in figures:
        demand = Quantity(needs.demand(quota, one.resource).nanos, one.hard.notation)
        result.quotas.append(row(**vars(one), requests=counts[one.resource], demand=demand, note=NOT_A_SIMULATION))


def _crossings(history: History, quota: Quota, name: str, slices: list[Slice]) -> Iterator[RequestRow]:
    """Only an increase is checked. Within one instant, releases come first, then requests by position."""
    hard = quota.hard[name]
    crossed: list[tuple[Delta, int, bool]] = []
    for one in slices:
        if one.excess and one.level.at == one.since:
            used = one.level.used - sum(rise.amount for rise in one.level.rises)
            for rise in one.level.rises:
                if used + rise.amount > hard.nanos and history.was_requested(rise):
                    crossed.append((rise, used, not one.doubt))
                used += rise.amount
    for (rise, used, complete), entry in zip(crossed, _entries(history, [c[0] for c in crossed]), strict=True):
        row, spelt = (
            _request(history, quota, name, rise, entry, "exceeded-quota"),
            partial(Quantity, notation=hard.notation),
        )
        yield replace(row, requested=spelt(rise.amount), used=spelt(used), complete=complete)


def _unnamed(history: History, quota: Quota) -> Iterator[RequestRow]:
    """A quota on cpu or memory refuses every pod that doesn't name it, however much room there is."""
    if not unspecified(quota.hard, {"spec": {"containers": [{}]}}):
        return
    since, _, until = history.period
    levels = (level for level in history.levels("count/pods", quota.scopes) if since <= level.at < until)
    rises = [rise for level in levels for rise in level.rises if history.was_requested(rise)]
    for rise, entry in zip(rises, _entries(history, rises), strict=True):
        pod = as_object(entry.metadata, entry.spec, entry.status)
        for name, hard in quota.hard.items():
            if unspecified({name: hard}, pod):
                yield _request(history, quota, name, rise, entry, "must-specify")


def _entries(history: History, rises: list[Delta]) -> Iterator[Entry]:
    for some in in_slices([rise.position for rise in rises]):
        yield from map(history.stored.entries_at(some).__getitem__, some)


def _request(history: History, quota: Quota, name: str, rise: Delta, entry: Entry, reason: str) -> RequestRow:
    return RequestRow(
        cluster=history.cluster.name,
        namespace=rise.charge.namespace,
        quota=quota.name,
        at=rise.at,
        position=rise.position,
        actor=entry.actor or None,
        operation=entry.operation,
        object=entry.key.rstrip("/"),
        workload=history.member(rise.charge).workload_of(rise.charge.terms.owner, rise.at) or None,
        reason=reason,
        resource=name,
        hard=quota.hard[name],
    )
