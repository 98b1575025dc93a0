"""The objects and findings that a search names exactly."""

from typing import NamedTuple

from ledger.books.cluster import ClusterBooks
from ledger.books.findings import shown_findings
from ledger.quota.kinds import resource_named, shown
from ledger.quota.objects import CLAIMS, PODS, WORKLOADS


class Hit(NamedTuple):
    """`subject` is as `explain` takes it. A finding on a shared quota's total has no namespace."""

    namespace: str | None
    subject: str


def find(books: ClusterBooks, search: str, at: int) -> list[Hit]:
    """`search` is `KIND/NAME`, the name of a workload, a pod or a claim, or a finding's id."""
    kind, _, name = search.rpartition("/")
    if not name:
        return []
    findings = shown_findings(books, None, at, id=name)
    resources = filter(None, [resource_named(kind)]) if kind else (*WORKLOADS.values(), PODS, CLAIMS)
    keys = (f"{resource}/{name}" for resource in resources)
    return [
        *(Hit(one.namespace or None, f"finding/{one.id}") for one in findings),
        *(Hit(namespace, shown(key)) for key in keys for namespace in books.namespaces(key)),
    ]
