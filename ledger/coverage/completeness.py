"""Whether a figure is complete, and if not, why."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import NamedTuple, Protocol

from ledger.coverage.doubts import (
    ALL_KINDS,
    COST,
    EVERYTHING,
    EXTENDED,
    OR_CLAIMS,
    REPORTED,
    SCOPES,
    SIZE,
    Anchor,
    Concern,
    Doubt,
)
from ledger.coverage.periods import period_around
from ledger.coverage.spans import Coverage
from ledger.quota.costs import counted_resource, counted_resources, is_count, is_extended_request
from ledger.quota.objects import DEVICE_CLASSES, NAMESPACES, PODS, RESOURCE_CLAIMS
from ledger.quota.quotas import Quota
from ledger.quota.scopes import Predicate, matches, may_change, read_scopes

PAST_THE_HORIZON = "this time is past the horizon"
_NO_NODES = "the log shows no pod finishing at this time (on GKE, turn on Data Access audit logs of type DATA_WRITE)"
FIRST_NAMESPACE = "kube-system"
_RESIZABLE = frozenset(f"{side}{name}" for side in ("", "requests.", "limits.") for name in ("cpu", "memory"))


class Shortfall(NamedTuple):
    """Why a figure is incomplete, and the resource that a listing must hold to complete it."""

    reason: str
    resource: str


class Governing(Protocol):
    """The charge of a quota or a LimitRange."""

    resource: str
    name: str
    since: int
    opened_at: int

    @property
    def quota(self) -> Quota: ...


class Completeness:
    """One namespace's evidence. `concerns` are those of the doubts that hold at the moment being asked about."""

    def __init__(self, coverage: Coverage, namespace: str, anchors: list[Anchor], doubts: Iterable[Doubt] = ()) -> None:
        self.coverage, self.namespace, self.anchors = coverage, namespace, anchors
        self.concerns = Counter(doubt.concern for doubt in doubts)

    def of_figure(self, quota: Governing, name: str, at: int) -> Shortfall | None:
        shortfall = self.of_entries(name, quota.quota.scopes, at) or self.of_quota(quota, at)
        return shortfall or self._of_disputes(
            name, lambda concern: (concern.quota, concern.disputed) == (quota.name, name)
        )

    def of_count(self, name: str, required: Predicate, at: int) -> Shortfall | None:
        """For the total under one name of the objects that match a predicate.

        A dispute doesn't say which write is missing, so any on the same kind counts.
        """
        kinds = counted_resources(name)
        shortfall = self.of_entries(name, required, at)
        return shortfall or self._of_disputes(name, lambda concern: counted_resource(concern.disputed) in kinds)

    def _of_disputes(self, name: str, touches: Callable[[Concern], bool]) -> Shortfall | None:
        reasons = [concern.reason for concern in self.concerns if concern.disputed and touches(concern)]
        if not reasons:
            return None
        reason = max(reasons, key=lambda reason: (reason.endswith(OR_CLAIMS), reason))
        return Shortfall(reason, RESOURCE_CLAIMS if reason.endswith(OR_CLAIMS) else counted_resource(name))

    def of_entries(self, name: str, required: Predicate, at: int) -> Shortfall | None:
        """The same by the entries alone, whatever Kubernetes counts."""
        for resource in counted_resources(name):
            if shortfall := self.of_kind(resource, at):
                return shortfall
            if touching := [c.reason for c in self.concerns if c.resource == resource and _touches(c, name, required)]:
                return Shortfall(min(touching), resource)
        if self.concerns and not required and is_extended_request(name):
            for concern in sorted(self.concerns):
                if concern.resource == RESOURCE_CLAIMS:
                    return Shortfall(concern.reason, DEVICE_CLASSES if concern.aspect == EXTENDED else RESOURCE_CLAIMS)
        return None

    def of_kind(self, resource: str, at: int) -> Shortfall | None:
        """Whether every object of a kind is known of, leaving aside the doubts about single ones."""
        stretches = self.coverage.stretches(self.namespace, resource)
        if (stretch := stretches.around(at)) is None:
            return Shortfall(self._why_uncovered(resource, at), resource)
        if stretches.blind and period_around(stretches.blind, at):
            return Shortfall(_NO_NODES, resource)
        for anchor in self.anchors:
            holds = resource in anchor.resources or (ALL_KINDS in anchor.resources and anchor.at <= at)
            if holds and stretch[0] <= anchor.at <= stretch[1]:
                return None
        reason = f"neither the namespace's creation nor a listing of its {resource} is on record without a gap"
        return Shortfall(reason, resource)

    def of_quota(self, quota: Governing, at: int) -> Shortfall | None:
        """Whether a quota or LimitRange is known to have stood like this."""
        stretch = self.coverage.stretches(self.namespace, quota.resource).around(at)
        if stretch is None:
            return Shortfall(self._why_uncovered(quota.resource, at), quota.resource)
        if not any(stretch[0] <= moment <= stretch[1] for moment in (quota.since, quota.opened_at)):
            return Shortfall("the quota has not been seen since a gap", quota.resource)
        for concern in sorted(self.concerns):
            of_status = concern.aspect == REPORTED or concern.disputed
            if concern.resource == quota.resource and concern.quota in ("", quota.name) and not of_status:
                return Shortfall(concern.reason, quota.resource)
        return None

    def of_labels(self, at: int) -> Shortfall | None:
        """Whether the namespace is known to have the labels and annotations that it was last seen with."""
        reasons = [concern.reason for concern in self.concerns if concern.resource == NAMESPACES]
        return self.of_kind(NAMESPACES, at) or (Shortfall(min(reasons), NAMESPACES) if reasons else None)

    def shows_all_namespaces(self, at: int) -> bool:
        """A listing of namespaces does, and so does a log that goes back to the cluster's first one."""
        stretch = self.coverage.stretches(None, NAMESPACES).around(at)
        return stretch is not None and any(
            stretch[0] <= anchor.at <= stretch[1]
            and (NAMESPACES in anchor.resources or self.namespace == FIRST_NAMESPACE)
            for anchor in self.anchors
        )

    def of_status(self, quota: Governing) -> Shortfall | None:
        own = (concern for concern in self.concerns if concern.aspect == REPORTED and concern.quota == quota.name)
        return min((Shortfall(concern.reason, quota.resource) for concern in own), default=None)

    def knows_reported(self, quota: Governing) -> bool:
        return self.of_status(quota) is None

    def _why_uncovered(self, resource: str, at: int) -> str:
        if self.coverage.horizon is None or at > self.coverage.horizon:
            return PAST_THE_HORIZON
        if resource == PODS and self.coverage.hides(PODS, at):
            return _NO_NODES
        return f"this time lies in a gap in the record of {resource}"


def _touches(concern: Concern, name: str, required: Predicate) -> bool:
    if concern.aspect == SCOPES:
        return may_change(required)
    if concern.scopes and not matches(required, concern.resource, read_scopes(concern.scopes)):
        return False
    if concern.aspect == COST:
        return not is_count(name)
    return name in _RESIZABLE if concern.aspect == SIZE else concern.aspect == EVERYTHING
