"""Capsule's GlobalResourceQuota. Its controller adds up a ResourceQuota that it generates in each member."""

from collections.abc import Mapping

from ledger.quota.objects import Object, dig
from ledger.quota.quota_kinds import AMOUNTS, LABEL_SELECTOR, QUOTA_SPEC, QUOTA_STATUS, QuotaKind
from ledger.quota.selectors import NamespaceSelector

_DENIED = r'admission webhook "[^"\s]+" denied the request: '
_NAMED = r'GlobalResourceQuota "(?P<quota>[a-z0-9.-]+)"'
_BARE = (
    "its selector {} is taken to match every namespace, but in a cluster Capsule matches none by that: "
    "write {matchLabels: {}}"
)


def _is_bare(selector: Object) -> bool:
    """Capsule decodes a selector with no field as an absent one."""
    return all(value is None for value in selector.values())


def _selectors(spec: Object) -> list[NamespaceSelector]:
    return [NamespaceSelector(one) for one in spec.get("namespaceSelectors") or () if not _is_bare(one)]


def _shares(status: Object) -> Mapping[str, Object] | None:
    shares = status.get("namespaceUsage")
    return None if shares is None else {name: dig(share, "used") or {} for name, share in shares.items() if name}


def _as_meant(spec: Object) -> tuple[Object, str] | None:
    selectors = spec.get("namespaceSelectors") or ()
    if not any(map(_is_bare, selectors)):
        return None
    return spec | {"namespaceSelectors": [{"matchLabels": {}} if _is_bare(one) else one for one in selectors]}, _BARE


KIND = QuotaKind(
    "GlobalResourceQuota",
    "capsule.clastix.io/v1beta2",
    spec={"namespaceSelectors": [LABEL_SELECTOR], "quota": QUOTA_SPEC},
    status={"total": QUOTA_STATUS, "namespaceUsage": ({"used": AMOUNTS},)},
    limits_at=("quota",),
    total_at=("total",),
    selectors=_selectors,
    shares=_shares,
    short_names=("globalquota", "grq"),
    refusals={
        "exceeded-quota": f"{_DENIED}resource exceeds {_NAMED}: (?P<each>.+)$",
        "must-specify": f"{_DENIED}resource cannot be evaluated against {_NAMED}: must specify ",
        "status-unknown": rf"{_DENIED}{_NAMED} is not ready: QuantityLedger \S+ does not exist$",
    },
    refused_amounts=r"(?P<name>\S+) \(requested=(?P<requested>\S+), current=(?P<used>\S+), projected=\S+, "
    r"hard=(?P<limited>\S+), exceededBy=\S+\)",
    recount="kubectl annotate --overwrite globalresourcequota $quota ledger/recount=$$(date +%s)",
    reserves="Capsule also counts each request that it let in, even one that then failed, for up to two minutes",
    part_label="projectcapsule.dev/global-resource-quota",
    as_meant=_as_meant,
)
