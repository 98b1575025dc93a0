"""What an object must have been before it was first seen whole, and what can't be proved about that."""

from ledger.coverage.doubts import COST, EVERYTHING, LIMITS, REPORTED, SCOPES, SIZE
from ledger.fold.cost_context import terms_of
from ledger.fold.possible_changes import DELETED, FINISHED, FORCED
from ledger.fold.state import FoldState
from ledger.fold.versions import Version
from ledger.journal.allow_list import to_text
from ledger.journal.observations import Entry
from ledger.quota.objects import LIMIT_RANGES, PODS, QUOTAS, Object
from ledger.quota.pods import is_finished, pod_total
from ledger.quota.quotas import QUOTA_KINDS
from ledger.times import FOREVER, SECOND, parse_timestamp

DATED_EARLY = "a snapshot was taken later than it is dated"
_UNPROVED = "a write may have changed it before it was first seen whole"


def fill_in(state: FoldState, key: str, seen: Version, since: int, changes: dict[str, int], entry: Entry) -> None:
    """Charge an object from `since` until it was seen. `changes` holds the last time that each may have happened."""
    resource = key.partition("/")[0]
    obj = seen.as_object()
    changes = _still_possible(obj, changes) if resource == PODS else changes
    moments = sorted({at for at in changes.values() if since < at < entry.at})
    for start in (since, *moments) if since < entry.at else ():
        later = {change for change, at in changes.items() if at > start}
        earlier = _undone(obj, later) if resource == PODS else obj
        parts = [to_text(earlier[part]) if earlier[part] or part == "metadata" else "" for part in earlier]
        terms = terms_of(state, key, *parts)
        if terms and resource == LIMIT_RANGES and LIMITS in later:
            terms = terms._replace(spec="{}")
        if terms and (start == since or terms != state.charges[key].terms or resource == QUOTAS):
            state.recharge(
                key, terms, seen.uid, start, entry, seen=False, status="" if REPORTED in later else seen.status
            )
    scopes = state.charges[key].terms.scopes if key in state.charges and SCOPES not in changes else ""
    for aspect in sorted(changes.keys() & {EVERYTHING, COST, SIZE, SCOPES, LIMITS}):
        state.doubt(key, aspect, since, changes[aspect], entry, _UNPROVED, scopes=scopes)


def doubt_early_listing(state: FoldState, key: str, listed: Version, entry: Entry, *, behind: bool = False) -> None:
    """A write may be what a listing already showed, and is if its version is `behind` the listed one.

    A snapshot that is dated by its content is dated too early. Whatever changes a quota's figures also writes its
    status, so none of them can be trusted until the log has caught up with the quota as it was listed.
    """
    aspects, charge = dict(listed.disputed or {}), state.charges[key]
    if behind and charge.opened_at == listed.at:
        # The listed state was taken to hold for the past too.
        aspects[EVERYTHING] = max(charge.since, state.stretches(charge.resource).unbroken_since(entry.at))
    if charge.resource not in QUOTA_KINDS:
        for aspect, since in sorted(aspects.items()):
            state.doubt(key, aspect, since, entry.at, entry, DATED_EARLY)
    elif (aspects or behind) and all(doubt.reason != DATED_EARLY for doubt in state.open_doubts.get(key, ())):
        since = min(aspects.values(), default=listed.at)
        state.doubt(key, LIMITS, since, FOREVER if behind else entry.at, entry, DATED_EARLY)


def _still_possible(pod: Object, changes: dict[str, int]) -> dict[str, int]:
    """Rule out what the pod itself shows never to have happened."""
    changes, metadata, spec = dict(changes), pod["metadata"], pod["spec"]
    deleting = metadata.get("deletionTimestamp")
    # Each change of spec raises the generation, and so does the first delete.
    untouched = metadata.get("generation") == (2 if deleting else 1)
    if untouched or spec.get("activeDeadlineSeconds") is None:
        changes.pop(SCOPES, None)
    if untouched and all(pod_total(pod, side) == pod_total({"spec": spec}, side) for side in ("requests", "limits")):
        changes.pop(SIZE, None)
    if not is_finished(pod):
        changes.pop(FINISHED, None)
        changes.pop(COST, None)
    forced, deleted = changes.pop(FORCED, None), changes.pop(DELETED, None)
    if deleting and deleted is not None:
        ends = parse_timestamp(deleting)
        began = ends - (metadata.get("deletionGracePeriodSeconds") or 0) * SECOND
        running = spec.get("nodeName") and (not is_finished(pod) or FINISHED in changes)
        if forced is not None and running and ends <= forced + 2 * SECOND:
            # This may have been a second delete, which leaves no trace of the first one's deletion time.
            changes[COST] = max(forced, changes.get(COST, forced))
            changes[DELETED] = deleted
        elif began > deleted - 2 * SECOND:
            changes[DELETED] = deleted
    return changes


def _undone(pod: Object, changes: set[str]) -> Object:
    metadata, spec, status = dict(pod["metadata"]), dict(pod["spec"]), dict(pod["status"])
    if FINISHED in changes:
        status["phase"] = "Running"
    if DELETED in changes:
        metadata = {field: value for field, value in metadata.items() if not field.startswith("deletion")}
    if SCOPES in changes:
        del spec["activeDeadlineSeconds"]
    return {"metadata": metadata, "spec": spec, "status": status}
