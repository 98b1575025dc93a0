"""OpenShift's ClusterResourceQuota. Its admission is a ResourceQuota's, and refuses in the same words."""

from collections.abc import Mapping

from ledger.quota.objects import Object, dig
from ledger.quota.quota_kinds import AMOUNTS, LABEL_SELECTOR, LABELS, QUOTA_SPEC, QUOTA_STATUS, QuotaKind
from ledger.quota.selectors import NamespaceSelector


def _selectors(spec: Object) -> list[NamespaceSelector]:
    return [NamespaceSelector(dig(spec, "selector", "labels") or {}, dig(spec, "selector", "annotations") or {})]


def _as_meant(spec: Object) -> tuple[Object, str] | None:
    """OpenShift refuses such a quota, so this is most likely a slip."""
    is_open = dig(spec, "selector", "labels") is None and not dig(spec, "selector", "annotations")
    return (spec, "it has no selector.labels or selector.annotations, so every namespace counts") if is_open else None


def _shares(status: Object) -> Mapping[str, Object]:
    listed = status.get("namespaces") or ()
    return {name: (one.get("status") or {}).get("used") or {} for one in listed if (name := one.get("namespace"))}


KIND = QuotaKind(
    "ClusterResourceQuota",
    "quota.openshift.io/v1",
    spec={"selector": {"labels": LABEL_SELECTOR, "annotations": LABELS}, "quota": QUOTA_SPEC},
    status={"total": QUOTA_STATUS, "namespaces": [{"namespace": str, "status": {"used": AMOUNTS}}]},
    limits_at=("quota",),
    total_at=("total",),
    selectors=_selectors,
    shares=_shares,
    short_names=("clusterquota",),
    # The controller only ever adjusts the total. It sums it afresh only from nothing.
    recount="kubectl patch clusterresourcequota $quota --subresource=status --type=merge "
    """-p '{"status":{"namespaces":null,"total":{"used":null}}}'""",
    charges_requests=True,
    seen_from_inside="AppliedClusterResourceQuota",
    as_meant=_as_meant,
)
