"""What has to be said of a kind of quota. Each one that spans namespaces says it in a file of `shared/`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from ledger.quota.objects import Object, dig, resource_of
from ledger.quota.quantity import Amounts, parse_amounts
from ledger.quota.selectors import NamespaceSelector

# Shapes for the allow-list.
AMOUNTS = dict[str, str | int | float | None]
LABELS = dict[str, str | None]
LABEL_SELECTOR = {"matchLabels": LABELS, "matchExpressions": [{"key": str, "operator": str, "values": [str]}]}
QUOTA_STATUS = {"hard": AMOUNTS, "used": AMOUNTS}
QUOTA_SPEC = {
    "hard": AMOUNTS,
    "scopes": [str],
    "scopeSelector": {"matchExpressions": [{"scopeName": str, "operator": str, "values": [str]}]},
}


@dataclass(frozen=True, eq=False)
class QuotaKind:
    """With no `selectors`, its only member is the namespace that it is in."""

    name: str
    api_version: str
    # The fields that are stored.
    spec: Object
    status: Object
    # Where it keeps the parts that are written like a ResourceQuota's spec and status.
    limits_at: tuple[str, ...] = ()
    total_at: tuple[str, ...] = ()
    # From its spec: a namespace is a member if any of these selects it.
    selectors: Callable[[Object], list[NamespaceSelector]] = lambda _spec: []
    # From its status: what each namespace is said to use, or None where it doesn't say.
    shares: Callable[[Object], Mapping[str, Object] | None] = lambda _status: None
    short_names: tuple[str, ...] = ()
    # Patterns for its own refusals, by reason, which name the `quota`. Where one captures `each`, that is split at
    # "; ", and `refused_amounts` finds in every piece the `name` and what was `requested`, `used` and `limited`.
    refusals: Mapping[str, str] = field(default_factory=dict)
    refused_amounts: str = ""
    # A command that makes its controller count afresh, in which $quota stands for the name.
    recount: str = ""
    # Whether its admission goes by the status and adds each request to it, so that a failed one leaves a charge there.
    charges_requests: bool = False
    # What to say of a refusal that fitted, if its admission counts more than its status shows.
    reserves: str = ""
    # The label of the ResourceQuotas that it generates and adds up. The value is its own name.
    part_label: str = ""
    # A kind under which each member can list it, without rights outside its own namespace.
    seen_from_inside: str = ""
    # From a spec in a user's own file: one that means what they will have meant, and a warning. Or None.
    as_meant: Callable[[Object], tuple[Object, str] | None] = lambda _spec: None

    @property
    def resource(self) -> str:
        return resource_of(self.api_version, self.name)

    def limits_in(self, spec: Object) -> Object:
        return dig(spec, *self.limits_at) or {}

    def total_in(self, status: Object) -> Object:
        return dig(status, *self.total_at) or {}

    def reported_in(self, status: Object) -> Amounts:
        return parse_amounts(self.total_in(status).get("used"))
