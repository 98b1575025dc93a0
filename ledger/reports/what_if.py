"""A proposed quota, laid over the recorded history."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from sqlalchemy import Connection

from ledger.admission.manifests import Manifest
from ledger.admission.verdict import unspecified
from ledger.books.history import Delta, NamespaceHistory, Slice
from ledger.books.moment import read_namespaces
from ledger.books.period import period_of
from ledger.errors import LedgerError, excerpt
from ledger.journal.clusters import Cluster
from ledger.journal.database import in_slices
from ledger.journal.observations import Entry, as_object
from ledger.quota.costs import is_tracked
from ledger.quota.objects import QUOTAS
from ledger.quota.quantity import Amounts, Quantity, parse_amounts
from ledger.quota.scopes import Predicate, predicate
from ledger.reports.measures import measure
from ledger.reports.numbers import Row
from ledger.reports.sections import WHAT_IF_SECTIONS
from ledger.store.batches import read_coverage
from ledger.times import format_time

NOT_A_SIMULATION = (
    "This does not simulate what those workloads would have done next: "
    "a request that would have been refused still counts here, as it did in the recorded history."
)


class Proposal(NamedTuple):
    """With no `namespace`, it is tried in each one that held anything."""

    namespace: str | None
    name: str
    hard: Amounts
    required: Predicate


def proposals_in(manifests: list[Manifest], namespace: str | None) -> list[Proposal]:
    """Manifests of other kinds are passed over."""
    proposals: dict[tuple[str, str], Proposal] = {}
    for manifest in (manifest for manifest in manifests if manifest.resource == QUOTAS):
        spec, place = manifest.object["spec"], manifest.namespace or namespace
        if namespace not in (None, place):
            raise LedgerError(f"{manifest.origin} is for namespace {place}, but -n names {excerpt(namespace)}")
        if not (hard := parse_amounts(spec.get("hard"))):
            raise LedgerError(f"{manifest.origin}: spec.hard names no resource")
        if idle := sorted(name for name in hard if not is_tracked(name)):
            raise LedgerError(f"{manifest.origin}: nothing counts toward {excerpt(idle[0])}, so it would limit nothing")
        if (place or "", manifest.name) in proposals:
            raise LedgerError(f"{manifest.origin} repeats the quota {manifest.name}: give each proposal its own name")
        proposals[place or "", manifest.name] = Proposal(place, manifest.name, hard, predicate(spec))
    if not proposals:
        raise LedgerError("none of the manifests is a ResourceQuota")
    return list(proposals.values())


def what_if(
    connection: Connection, clusters: list[Cluster], proposals: list[Proposal], since: int | None, until: int | None
) -> dict[str, list[Row]]:
    result: dict[str, list[Row]] = {section: [] for section in WHAT_IF_SECTIONS}
    namespaces = {cluster.name: read_namespaces(connection, cluster) for cluster in clusters}
    known = {None, *(name for names in namespaces.values() for name in names)}
    if strangers := [proposal.namespace for proposal in proposals if proposal.namespace not in known]:
        raise LedgerError(f"the ledger has no history of namespace {excerpt(strangers[0])}")
    for cluster in clusters:
        coverage = read_coverage(connection, cluster)
        period = period_of(cluster, coverage, since, until)
        for namespace in namespaces[cluster.name]:
            if here := [proposal for proposal in proposals if proposal.namespace in (None, namespace)]:
                history = NamespaceHistory(connection, cluster, coverage, namespace, period)
                for proposal in here:
                    if proposal.namespace or history.charges:
                        _try(history, proposal, result)
    return result


def _try(history: NamespaceHistory, proposal: Proposal, result: dict[str, list[Row]]) -> None:
    since, until, _ = history.period
    identity = {"cluster": history.cluster.name, "namespace": history.namespace, "quota": proposal.name}
    requests, figures = list(_unnamed(history, proposal)), {}
    for name, hard in sorted(proposal.hard.items()):
        ask = history.of_count(name, proposal.required)
        slices = list(history.slices(name, proposal.required, hard.nanos, ask))
        figures[name] = measure(name, hard.notation, slices, history.evidence.pieces(ask, since, until))
        requests += _crossings(history, name, hard, slices)
    requests.sort(key=lambda row: (row["at"], row["position"], row["resource"]))
    result["requests"] += [identity | request for request in requests]
    counts = Counter(name for name, _ in {(request["resource"], request["position"]) for request in requests})
    for name, figure in figures.items():
        row = identity | figure | {"resource": name, "hard": str(proposal.hard[name]), "requests": counts[name]}
        row |= {"since": format_time(since), "until": format_time(until), "note": NOT_A_SIMULATION}
        result["quotas"].append({column: row[column] for column in WHAT_IF_SECTIONS["quotas"]})


def _crossings(history: NamespaceHistory, name: str, hard: Quantity, slices: list[Slice]) -> Iterator[Row]:
    """Only an increase is checked. Within one instant, releases come first, then requests by position."""
    crossed: list[tuple[Delta, int, bool]] = []
    for one in slices:
        if one.excess and one.level.at == one.since:
            used = one.level.used - sum(rise.amount for rise in one.level.rises)
            for rise in one.level.rises:
                if used + rise.amount > hard.nanos and history.was_requested(rise):
                    crossed.append((rise, used, not one.doubt))
                used += rise.amount
    for (rise, used, complete), entry in zip(crossed, _entries(history, [c[0] for c in crossed]), strict=True):
        yield _request(history, rise, entry) | {
            "reason": "exceeded-quota",
            "resource": name,
            "requested": str(Quantity(rise.amount, hard.notation)),
            "used": str(Quantity(used, hard.notation)),
            "hard": str(hard),
            "complete": complete,
        }


def _unnamed(history: NamespaceHistory, proposal: Proposal) -> Iterator[Row]:
    """A quota on cpu or memory refuses every pod that doesn't name it, however much room there is."""
    if not unspecified(proposal.hard, {"spec": {"containers": [{}]}}):
        return
    since, _, until = history.period
    levels = (level for level in history.levels("count/pods", proposal.required) if since <= level.at < until)
    rises = [rise for level in levels for rise in level.rises if history.was_requested(rise)]
    for rise, entry in zip(rises, _entries(history, rises), strict=True):
        pod = as_object(entry.metadata, entry.spec, entry.status)
        for name, hard in proposal.hard.items():
            if unspecified({name: hard}, pod):
                amounts = {"requested": None, "used": None, "hard": str(hard), "complete": True}
                yield _request(history, rise, entry) | {"reason": "must-specify", "resource": name} | amounts


def _entries(history: NamespaceHistory, rises: list[Delta]) -> Iterator[Entry]:
    for some in in_slices([rise.position for rise in rises]):
        found = {entry.position: entry for entry in history.stored.reader.at_positions(history.connection, some)}
        yield from (found[position] for position in some)


def _request(history: NamespaceHistory, rise: Delta, entry: Entry) -> Row:
    return {
        "at": format_time(rise.at),
        "position": rise.position,
        "actor": entry.actor or None,
        "operation": entry.operation,
        "object": f"{entry.resource}/{entry.name}".rstrip("/"),
        "workload": history.workload_of(rise.charge.terms.owner) or None,
    }
