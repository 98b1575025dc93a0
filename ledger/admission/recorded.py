"""The state that admission needs, read from the projections."""

from collections.abc import Mapping
from functools import cache

from sqlalchemy import Connection

from ledger.admission.cluster import ClusterState
from ledger.admission.namespace import Namespace
from ledger.admission.verdict import Holding
from ledger.books.moment import NamespaceAt, present
from ledger.books.quotas import Roster, read_roster, standings
from ledger.errors import LedgerError
from ledger.journal.clusters import SANDBOX, Cluster, find_clusters
from ledger.journal.observations import read_part
from ledger.journal.rule_choice import rules_for
from ledger.quota.objects import QUOTAS, Object
from ledger.quota.rules import Rules
from ledger.quota.scopes import Predicate


def choose_cluster(connection: Connection, name: str | None) -> Cluster:
    """A verdict is about one cluster. The sandbox is meant only where it is named, or is all there is."""
    found = find_clusters(connection, name)
    found = [cluster for cluster in found if cluster.name != SANDBOX] or found
    if not found:
        raise LedgerError("the ledger is empty: import something, or give --live or --snapshot")
    if len(found) > 1:
        names = ", ".join(cluster.name for cluster in found)
        raise LedgerError(f"the ledger has several clusters ({names}): name one with --cluster")
    return found[0]


def read_state(
    connection: Connection,
    cluster: Cluster,
    at: int | None = None,
    rules: Rules | None = None,
    extra_quotas: Mapping[str, Object] | None = None,
) -> ClusterState:
    """The connection must stay open for as long as the state is used."""
    at = present(cluster) if at is None else at
    standing_of, is_sandbox = standings(connection, cluster, at), cluster.name == SANDBOX

    def roster() -> Roster:
        found = read_roster(connection, cluster, standing_of)
        # Before its first batch nothing vouches for the sandbox, but there is nothing to miss either.
        return found._replace(shortfall=None) if is_sandbox else found

    return ClusterState(
        lambda name: _load(standing_of(name), is_sandbox),
        roster,
        at,
        rules_for(cluster, rules),
        is_sandbox=is_sandbox,
        extra_quotas=extra_quotas,
    )


def _load(standing: NamespaceAt, is_sandbox: bool) -> Namespace:
    completeness, at = standing.completeness, standing.at

    @cache
    def why_incomplete(name: str, required: Predicate) -> str | None:
        shortfall = None if is_sandbox else completeness.of_count(name, required, at)
        return shortfall.reason if shortfall else None

    namespace = Namespace(standing.namespace, why_incomplete)
    for charge, seen in zip(standing.charges, standing.objects(standing.charges), strict=True):
        obj = seen or {"metadata": {}, "spec": read_part(charge.terms.spec), "status": {}}
        metadata = {key: value for key, value in obj["metadata"].items() if key not in ("name", "namespace")}
        obj = obj | {"metadata": metadata}
        if charge.resource == QUOTAS:
            obj["status"] = standing.status(charge) if completeness.knows_reported(charge) else {}
            if not is_sandbox and (shortfall := completeness.of_quota(charge, at)):
                namespace.stale_quotas[charge.name] = shortfall.reason
        namespace.put((charge.resource, charge.name), obj, Holding(charge.resource, charge.scopes, charge.cost_at(at)))
    namespace.end_of_record()
    return namespace
