"""Requests that were refused, or failed. They change no charge, but the judge and `explain` need them."""

from ledger.fold import collection_deletes
from ledger.fold.charges import NO_SCOPES, Charge
from ledger.fold.effects import RequestFailed, StatusConflict
from ledger.fold.state import Denial, FoldState
from ledger.fold.twins import is_outranked
from ledger.journal.observations import REFUSAL, WRITE, Entry, read_part
from ledger.quota.objects import CLAIMS, QUOTAS, controller_of, dig
from ledger.quota.refusals import OTHER, parse_refusal
from ledger.times import MINUTE

_CONFLICT, _SERVER_ERROR = 409, 500


def apply_failure(state: FoldState, key: str, entry: Entry) -> None:
    charge, logged_at = state.charges.get(key), state.delayed.get(entry.position, entry.at)
    state.scopes.old = state.scopes.new = (
        NO_SCOPES if entry.operation == "create" else charge.terms.scopes if charge else ""
    )
    if entry.subresource == "status" and entry.outcome == "failed":
        if entry.resource == QUOTAS and entry.code == _CONFLICT:
            state.effects.append(StatusConflict(entry.at, entry))
        return
    if entry.type == REFUSAL:
        # A controller's Event repeats what an audit log, where there is one, has already shown.
        since = entry.at - MINUTE
        if state.unstored.last_denial >= since or state.past.denied_since(since):
            return
    elif entry.source_id and is_outranked(entry, state.nearby(logged_at, logged_at)):
        return
    detail = read_part(entry.detail)
    if "collection" in detail and entry.code >= _SERVER_ERROR:
        collection_deletes.doubt_collection(state, entry.resource, entry)
    refusal = parse_refusal(detail["message"]) if "message" in detail else None
    is_free = bool(refusal and charge and entry.operation == "update" and _leaves_the_cost(state, charge, entry))
    state.effects.append(RequestFailed(entry.at, refusal, entry, is_free))
    if entry.outcome == "denied" or refusal:
        if entry.type == WRITE and refusal:
            state.unstored.last_denial = max(state.unstored.last_denial, logged_at)
        workload = controller_of(read_part(entry.metadata)) or (charge.terms.owner if charge else "")
        state.unstored.denials.append(Denial(
            logged_at, entry.position, entry.type, entry.resource, entry.name, entry.operation, workload, entry.actor,
            refusal.reason if refusal else OTHER, refusal.quota or "" if refusal else "",
            detail.get("message", "").replace("\0", ""),
        ))  # fmt: skip


def _leaves_the_cost(state: FoldState, charge: Charge, update: Entry) -> bool:
    """The log shows a request as it was before any webhook, so this is said only of claims."""
    if update.resource != CLAIMS:
        return False
    if update.spec:
        terms = state.terms_for(CLAIMS, True, update.metadata, update.spec, update.status)
        return terms is not None and (terms.cost, terms.scopes) == (charge.terms.cost, charge.terms.scopes)
    patch = read_part(update.detail).get("patch")
    if isinstance(patch, list):
        return all(step["path"].startswith(("/metadata/labels", "/metadata/finalizers")) for step in patch)
    return patch is not None and not patch.get("spec") and not dig(patch, "metadata", "annotations")
