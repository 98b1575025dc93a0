"""The state that admission needs, read from the books."""

from functools import cache

from ledger.admission.cluster import ClusterState
from ledger.admission.namespace import Namespace
from ledger.books.cluster import ClusterBooks
from ledger.books.moment import NamespaceAt
from ledger.books.shared import ClusterAt
from ledger.journal.clusters import SANDBOX
from ledger.journal.observations import read_part
from ledger.journal.rule_choice import rules_for
from ledger.quota.quotas import QUOTA_KINDS
from ledger.quota.rules import Rules
from ledger.quota.scopes import Predicate


def read_state(books: ClusterBooks, at: int | None = None, rules: Rules | None = None) -> ClusterState:
    """The books must stay open for as long as the state is used."""
    at = books.cluster.present if at is None else at
    moment, is_sandbox = ClusterAt(books, at), books.cluster.name == SANDBOX
    return ClusterState(
        lambda name: _load(moment.namespace(name), is_sandbox),
        moment,
        at,
        rules_for(books.cluster, rules),
        is_sandbox=is_sandbox,
        given=books.given,
        remedy=books.remedy,
    )


def _load(moment: NamespaceAt, is_sandbox: bool) -> Namespace:
    completeness, at = moment.completeness, moment.at

    @cache
    def why_incomplete(name: str, required: Predicate) -> str | None:
        shortfall = None if is_sandbox else completeness.of_count(name, required, at)
        return shortfall.reason if shortfall else None

    namespace = Namespace(moment.name, why_incomplete)
    namespace.is_current = lambda key: is_sandbox or moment.is_current("/".join(key))
    namespace.labels_may_differ = not is_sandbox and bool(completeness.of_labels(at))
    for charge, seen in zip(moment.charges, moment.objects(moment.charges), strict=True):
        obj = seen or {"metadata": {}, "spec": read_part(charge.terms.spec), "status": {}}
        metadata = {key: value for key, value in obj["metadata"].items() if key not in ("name", "namespace")}
        obj = obj | {"metadata": metadata}
        if charge.resource in QUOTA_KINDS:
            obj["status"] = moment.status(charge) if completeness.knows_reported(charge) else {}
            if not is_sandbox and (shortfall := completeness.of_quota(charge, at)):
                namespace.stale_quotas[charge.name] = shortfall.reason
        namespace.put((charge.resource, charge.name), obj, charge.holding_at(at).read())
    namespace.end_of_record()
    return namespace
