"""The one admission function. It is pure: `check`, the sandbox and the webhook bring their own counts."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from ledger.books.counts import Share
from ledger.quota.costs import counted_resources, is_tracked
from ledger.quota.holdings import holding
from ledger.quota.limit_ranges import join_reasons, violations
from ledger.quota.objects import CLAIMS, PODS, Object, dig
from ledger.quota.pods import all_containers, pod_level
from ledger.quota.quantity import ZERO, Amounts, Quantity, parse_amounts
from ledger.quota.quotas import Quota
from ledger.quota.rules import DEFAULT, Rules
from ledger.quota.scopes import matches

_MUST_BE_NAMED = {
    f"{prefix}{name}": (side, name)
    for name in ("cpu", "memory")
    for prefix, side in (("", "requests"), ("requests.", "requests"), ("limits.", "limits"))
}


@dataclass(frozen=True)
class CountedQuota(Quota):
    """A quota and its count. `doubted` has each name whose count is incomplete, and the part of it that may be gone.

    `part_of` has the resource and the name of the shared quota that generated it.
    """

    used: Amounts = field(default_factory=dict)
    doubted: Amounts = field(default_factory=dict)
    part_of: tuple[str, str] | None = None

    @classmethod
    def counting(cls, quota: Quota, share: Share) -> "CountedQuota":
        return cls(quota.resource, quota.name, quota.hard, quota.scopes, quota.spec, share.used, share.doubted)

    def as_enforced(self, status: Object, added: Amounts) -> tuple["CountedQuota", "CountedQuota"]:
        """Itself, and what its admission would go by: this status, with what has been `added` since."""
        if not (hard := self.kind.total_in(status).get("hard")):
            return self, self
        theirs = {name: used + added.get(name, ZERO) for name, used in self.kind.reported_in(status).items()}
        # Where the two agree, a refusal spells the count as the API server would.
        agreed = {name: used for name, used in theirs.items() if self.used.get(name) == used}
        enforced = parse_amounts(hard) if self.kind.charges_requests else self.hard
        return replace(self, used=self.used | agreed), replace(self, hard=enforced, used=theirs, doubted={})

    def moved(self, change: Amounts, times: int = 1) -> "CountedQuota":
        moved = {name: self.used[name] + step * times for name, step in change.items() if name in self.used}
        return replace(self, used=self.used | moved) if moved else self

    def room(self, name: str) -> Quantity:
        """What is left, or the most that can be left where the count is incomplete."""
        return self.hard[name] - max(ZERO, self.used.get(name, ZERO) - self.doubted.get(name, ZERO))


@dataclass(frozen=True)
class AdmissionRequest:
    """A create, or with `old` an update. Both objects already have their defaults."""

    resource: str
    name: str
    new: Object
    old: Object | None = None


class Increase(NamedTuple):
    quota: CountedQuota
    amounts: Amounts

    def exceeded(self) -> list[str]:
        return [name for name, amount in sorted(self.amounts.items()) if self.quota.room(name) < amount]

    def doubted(self) -> list[str]:
        return sorted(self.amounts.keys() & self.quota.doubted.keys())


@dataclass(frozen=True)
class Verdict:
    """`allowed` is None where the answer rests on an incomplete count. `message` is the API server's text.

    `increases` has what the write adds to each quota that it raises. `reason` is one of `invalid`, `limit-range`,
    `must-specify`, `status-unknown` and `exceeded-quota`, and `source` the LimitRange or quota that refused.
    """

    allowed: bool | None
    message: str | None = None
    reason: str | None = None
    source: str | None = None
    increases: tuple[Increase, ...] = ()


def admit(
    request: AdmissionRequest,
    quotas: Sequence[CountedQuota],
    limit_ranges: Mapping[str, Object],
    at: int,
    rules: Rules = DEFAULT,
) -> Verdict:
    """Judge one write against the quotas that cover its namespace, and the specs of its LimitRanges by name."""
    resource = request.resource
    new = holding(resource, request.new, at, rules)
    old = None if request.old is None else holding(resource, request.old, at, rules)
    resized = request.old is None or is_resize(resource, request.old, request.new)
    matching = [quota for quota in quotas if matches(quota.scopes, resource, new.scopes)]
    increases = tuple(
        Increase(quota, amounts)
        for quota in matching
        if (amounts := {name: step for name, step in quota.change(old, new).items() if step.nanos > 0})
    )

    def refuse(reason: str, source: str, text: str) -> Verdict:
        return Verdict(False, f'{resource} "{request.name}" is forbidden: {text}', reason, source, increases)

    if resized:
        if resource == PODS and (faults := _requests_over_limits(request.new)):
            return Verdict(False, f'Pod "{request.name}" is invalid: {join_reasons(faults)}', "invalid")
        for name, spec in sorted(limit_ranges.items()):
            if reasons := violations(spec, resource, request.new):
                return refuse("limit-range", name, join_reasons(reasons))
    if resized or increases or (old is not None and old.scopes != new.scopes):
        for quota in matching:
            if resource == PODS and (missing := unspecified(quota.hard, request.new)):
                return refuse("must-specify", quota.name, f"failed quota: {quota.name}: must specify {missing}")
            names = sorted(name for name in quota.hard if resource in counted_resources(name) and is_tracked(name))
            if not quota.used.keys() >= set(names):
                text = f"status unknown for quota: {quota.name}, resources: {','.join(names)}"
                return refuse("status-unknown", quota.name, text)
    for increase in increases:
        if increase.exceeded():
            return refuse("exceeded-quota", increase.quota.name, _exceeded(increase))
    return Verdict(None if any(increase.doubted() for increase in increases) else True, increases=increases)


def is_resize(resource: str, old: Object, new: Object) -> bool:
    return resource in (PODS, CLAIMS) and _sizes(old) != _sizes(new)


def _sizes(obj: Object) -> dict[tuple[str | None, str], Amounts]:
    parts = {None: obj.get("spec")} | {container.get("name"): container for container in all_containers(obj)}
    return {
        (name, side): parse_amounts(dig(part, "resources", side))
        for name, part in parts.items()
        for side in ("requests", "limits")
    }


def _requests_over_limits(pod: Object) -> list[str]:
    """Validation, not admission, but a LimitRange's default limit is what usually brings it about."""
    faults = []
    for key in ("containers", "initContainers"):
        for index, container in enumerate(dig(pod, "spec", key) or ()):
            limits = parse_amounts(dig(container, "resources", "limits"))
            faults += [
                f'spec.{key}[{index}].resources.requests: Invalid value: "{amount}": '
                f"must be less than or equal to {name} limit of {limits[name]}"
                for name, amount in sorted(parse_amounts(dig(container, "resources", "requests")).items())
                if name in limits and limits[name] < amount
            ]
    return faults


def unspecified(hard: Amounts, pod: Object) -> str:
    """What a quota with these limits makes the pod's containers name, and they don't."""
    if pod_level(pod, "requests") or pod_level(pod, "limits"):
        return ""
    missing = []
    for key in sorted(hard.keys() & _MUST_BE_NAMED.keys()):
        side, name = _MUST_BE_NAMED[key]
        silent = {c.get("name") or "" for c in all_containers(pod) if name not in (dig(c, "resources", side) or ())}
        if silent:
            missing.append(f"{key} for: {','.join(sorted(silent))}")
    return "; ".join(missing)


def _exceeded(increase: Increase) -> str:
    quota, names = increase.quota, increase.exceeded()
    requested, used, limited = (
        ",".join(f"{name}={amounts[name]}" for name in names) for amounts in (increase.amounts, quota.used, quota.hard)
    )
    return f"exceeded quota: {quota.name}, requested: {requested}, used: {used}, limited: {limited}"
