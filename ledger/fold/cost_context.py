"""What an object's cost depends on beside the object: device classes, a claim's pod, the version of Kubernetes."""

import re
from functools import lru_cache

from ledger.coverage.doubts import COST, EXTENDED, SIZE
from ledger.coverage.periods import period_around
from ledger.coverage.spans import NODE_SILENCE
from ledger.fold.charges import Terms, costing_more, read_cost
from ledger.fold.state import EXTENDED_NAMES, FoldState
from ledger.fold.versions import Version
from ledger.journal.allow_list import to_text
from ledger.journal.observations import LISTING, WATCHED, Entry, read_part
from ledger.quota.costs import EXTENDED_CLAIMS_SINCE, device_classes, extended_cost, is_made_for_pod
from ledger.quota.objects import DEVICE_CLASSES, PODS, QUOTAS, RESOURCE_CLAIMS, dig
from ledger.quota.pods import WHOLE_POD_SUMS, is_being_resized, is_finished
from ledger.quota.quantity import Amounts
from ledger.quota.quotas import QUOTA_KINDS, as_meant
from ledger.quota.shared import SHARED_KINDS
from ledger.times import FOREVER

_ALL_LISTED = "*"

_CONTROL_PLANE = re.compile(r'"kube-(?:apiserver|controller-manager)/v1\.(\d{1,4})\.')
_UNKNOWN_CLASS = "a claim's DeviceClass is not on record, and may count it under an extended resource"
_UNKNOWN_VERSION = "what a pod costs while it is resized depends on the version of Kubernetes, which is not on record"
_UNSEEN_NODE = "a pod ran while the log showed no node's writes, so it may have finished"


def terms_of(state: FoldState, key: str, metadata: str, spec: str, status: str) -> Terms | None:
    """None where the object holds a value that can't be read."""
    resource = key.partition("/")[0]
    if resource == PODS and _depends_on_version(state, metadata, spec, status):
        return state.terms_for(resource, state.namespaced, metadata, spec, status, _minor_version(state))
    if resource in SHARED_KINDS and spec and state.coverage.endless:
        spec = to_text(as_meant(resource, read_part(spec)))  # Only a user writes to the sandbox.
    terms = state.terms_for(resource, state.namespaced, metadata, spec, "" if resource in QUOTA_KINDS else status)
    if resource != RESOURCE_CLAIMS or terms is None:
        return terms
    more = extended_cost(read_cost(terms.cost), _extended_names(state), _paid_by_pod(state, key, metadata))
    return costing_more(terms, {name: amount for name, amount in more.items() if name not in read_cost(terms.cost)})


def doubt_surroundings(state: FoldState, key: str, version: Version, entry: Entry) -> None:
    """Doubt what an object's new charge had to assume."""
    charge = state.charges[key]
    since = charge.since if charge.opened_by == entry.position else entry.at
    if charge.resource == RESOURCE_CLAIMS:
        known = _extended_names(state)
        unknown = _ALL_LISTED not in known and not device_classes(read_cost(charge.terms.cost)) <= known.keys()
        # Where the version isn't known, Kubernetes' own count shows whether the class adds to it.
        unknown = unknown and _minor_version(state) >= EXTENDED_CLAIMS_SINCE
        _doubt_while(unknown, state, key, EXTENDED, since, entry, _UNKNOWN_CLASS)
    elif charge.resource == PODS:
        unknown = _depends_on_version(state, version.metadata, version.spec, version.status)
        if unknown or key in state.open_doubts:
            _doubt_while(unknown and not _minor_version(state), state, key, SIZE, since, entry, _UNKNOWN_VERSION)
        if state.stretches(PODS).blind and _runs_unseen(state, version, entry.at):
            _doubt_while(True, state, key, COST, entry.at, entry, _UNSEEN_NODE)


def note_device_classes(state: FoldState, entry: Entry) -> None:
    """Take a write of a class, or a listing of them all."""
    known = _extended_names(state)
    if entry.type == LISTING:
        listed = read_part(entry.detail)["present"][DEVICE_CLASSES]
        names = {name: extended for name, extended in known.items() if name in listed} | {_ALL_LISTED: ""}
    elif entry.operation == "delete" and (entry.type == WATCHED or '"finalizers"' not in entry.metadata):
        names = known | {entry.name: ""} if entry.name else {}
    elif entry.spec or (entry.metadata and entry.operation != "update"):
        names = known | {entry.name: read_part(entry.spec).get("extendedResourceName") or ""}
    else:
        names = {name: extended for name, extended in known.items() if name not in (entry.name, _ALL_LISTED)}
    if names != known:
        state.keep(EXTENDED_NAMES, Version(entry.at, entry.type, spec=to_text(names)), entry)
        for key, _ in state.live(RESOURCE_CLAIMS.__eq__):
            _reprice(state, key, entry)


def reprice_claims_of(state: FoldState, pod: str, entry: Entry) -> None:
    """The claim that was made for a pod holds what the pod itself doesn't."""
    for key in sorted(state.claims.get(f"Pod/{pod}", ())):
        _reprice(state, key, entry)


def _reprice(state: FoldState, key: str, entry: Entry) -> None:
    claim = state.version(key)
    if claim and claim.metadata and (terms := terms_of(state, key, claim.metadata, claim.spec, claim.status)):
        if terms != state.charges[key].terms:
            state.recharge(key, terms, claim.uid, entry.at, entry, seen=False)
        doubt_surroundings(state, key, claim, entry)


def _doubt_while(holds: bool, state: FoldState, key: str, aspect: str, since: int, entry: Entry, reason: str) -> None:
    if not holds:
        state.resolve(key, entry, reason=reason)
    elif all(doubt.reason != reason for doubt in state.open_doubts.get(key, ())):
        state.doubt(key, aspect, since, FOREVER, entry, reason)


def _extended_names(state: FoldState) -> dict[str, str]:
    known = state.version(EXTENDED_NAMES)
    return read_part(known.spec) if known else {}


def _paid_by_pod(state: FoldState, key: str, metadata: str) -> Amounts:
    owners = read_part(metadata).get("ownerReferences")
    if not owners or owners[0].get("kind") != "Pod" or not is_made_for_pod({"metadata": read_part(metadata)}):
        return {}
    pod_key = f"{PODS}/{owners[0].get('name')}"
    charge = state.charges.get(pod_key)
    if charge is None or charge.uid != owners[0].get("uid") or (pod := state.version(pod_key)) is None:
        return {}
    named = dig(read_part(pod.status), "extendedResourceClaimStatus", "resourceClaimName")
    return read_cost(charge.terms.cost) if named in (None, key.partition("/")[2]) else {}


def _depends_on_version(state: FoldState, metadata: str, spec: str, status: str) -> bool:
    if '"resources"' not in status and '"allocatedResources"' not in status:
        return False
    if not _is_being_resized(spec, status):
        return False
    older = state.terms_for(PODS, True, metadata, spec, status)
    newer = state.terms_for(PODS, True, metadata, spec, status, WHOLE_POD_SUMS)
    return older is not None and newer is not None and read_cost(older.cost) != read_cost(newer.cost)


@lru_cache(maxsize=1024)
def _is_being_resized(spec: str, status: str) -> bool:
    return is_being_resized({"spec": read_part(spec), "status": read_part(status)})


def _minor_version(state: FoldState) -> int:
    """By the programs that last wrote the quotas, or 0."""
    return max((minor_version_of(quota.client) for _, quota in state.live(QUOTAS.__eq__)), default=0)


@lru_cache(maxsize=64)
def minor_version_of(client: str) -> int:
    """0 unless the client is a part of the control plane."""
    match = _CONTROL_PLANE.search(client)
    return int(match[1]) if match else 0


def _runs_unseen(state: FoldState, pod: Version, at: int) -> bool:
    blind = period_around(state.stretches(PODS).blind, at)
    if blind is None or (blind[1] - at <= NODE_SILENCE and blind[1] != state.coverage.horizon):
        return False
    return '"nodeName"' in pod.spec and not is_finished(pod.as_object())
