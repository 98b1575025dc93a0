"""What a write may have changed, where its entry shows the request but not the object before it."""

from collections.abc import Iterator
from typing import Any

from ledger.coverage.doubts import COST, LIMITS, REPORTED, SCOPES, SIZE
from ledger.fold.charges import GOVERNING
from ledger.journal.observations import LISTED, WATCHED, Entry, read_part
from ledger.quota.objects import CLAIMS, NAMESPACES, PODS, SERVICES, dig
from ledger.quota.quotas import QUOTA_KINDS

# Changes that can be undone, beside the aspects that a write leaves in doubt.
CREATED = "created"
FINISHED = "finished"
DELETED = "deleted"
FORCED = "forced"

_ANYTHING = frozenset({"*"})
_SIZES = frozenset({"resources", "allocatedResources", "PodResizePending", "*"})


def possible_changes(entry: Entry) -> set[str]:
    """What a write may have changed, judging by the request alone."""
    detail = read_part(entry.detail)
    if entry.type == LISTED or "collection" in detail or entry.subresource in ("binding", "scale"):
        return set()
    if entry.operation == "delete" and entry.type != WATCHED:
        forced = dig(detail, "options", "gracePeriodSeconds") is not None or detail.get("truncated")
        return ({DELETED, FORCED} if forced else {DELETED}) if entry.resource == PODS else set()
    spec, status = named_fields(entry, "spec"), named_fields(entry, "status")
    if entry.resource == PODS:
        return _pod_changes(entry, spec, status)
    if entry.resource == CLAIMS:
        touched = spec | status | (named_fields(entry, "metadata") & {"annotations"})
        return {COST, SCOPES} if touched - {"phase", "capacity", "storage"} else set()
    if entry.resource == SERVICES:
        return {COST} if spec else set()
    if entry.resource in GOVERNING:
        return ({LIMITS} if spec else set()) | ({REPORTED} if status and entry.resource in QUOTA_KINDS else set())
    return {LIMITS} if entry.resource == NAMESPACES and _may_relabel(entry) else set()


def _may_relabel(entry: Entry) -> bool:
    """Of a JSON patch, the steps that set an annotation are not kept."""
    is_stepwise = isinstance(read_part(entry.detail).get("patch"), list)
    named = named_fields(entry, "metadata") & {"labels", "annotations", "*"}
    return entry.operation == "update" and not entry.subresource and (is_stepwise or bool(named))


def _pod_changes(entry: Entry, spec: frozenset[str], status: frozenset[str]) -> set[str]:
    changes = {SIZE} if (spec | status) & _SIZES else set()
    if spec & {"activeDeadlineSeconds", "*"}:
        changes.add(SCOPES)
    phase = dig(read_part(entry.detail), "patch", "status", "phase")
    if status & {"phase", "*"} and phase in (None, "Succeeded", "Failed"):
        # A kubelet sends only what differs, so its patch proves that the pod had not finished before.
        certain = phase and read_part(entry.client).get("userAgent", "").startswith("kubelet/")
        changes |= {FINISHED} if certain else {FINISHED, COST}
    return changes | {DELETED, FORCED} if entry.type == WATCHED else changes


def named_fields(entry: Entry, part: str) -> frozenset[str]:
    """The field names under one part of an object that a write may have set; `*` stands for any."""
    if entry.type != WATCHED and part != "metadata" and (part == "status") != (entry.subresource == "status"):
        return frozenset()
    patch = read_part(entry.detail).get("patch")
    # A server-side apply names its object, and also removes the fields that it leaves out.
    if patch is None or dig(patch, "metadata", "name"):
        return _ANYTHING
    if isinstance(patch, dict):
        return frozenset(_names(patch.get(part)))
    names: set[str] = set()
    for step in patch:
        path = step["path"].split("/")[1:]
        if step["op"] != "test" and path[:1] in ([], [part]):
            names |= {*path[1:], *_names(step.get("value"))} if len(path) > 1 and path[-1][:1].isalpha() else _ANYTHING
    return frozenset(names)


def _names(value: Any) -> Iterator[str]:
    if isinstance(value, list):
        for item in value:
            yield from _names(item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            if not key.startswith("$setElementOrder"):
                yield "*" if key in ("$retainKeys", "$patch") and inner != "delete" else key
                yield from [inner] if key == "type" and isinstance(inner, str) else _names(inner)
