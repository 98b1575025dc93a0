"""The one fold: a namespace's entries, in time order, into its books. It uses no clock and no network."""

from ledger.coverage.completeness import EVERYTHING
from ledger.coverage.spans import Coverage
from ledger.fold import collection_deletes
from ledger.fold.bodiless import apply_bodiless, is_whole
from ledger.fold.charges import NO_SCOPES
from ledger.fold.cost_context import note_device_classes
from ledger.fold.lifetimes import apply_whole
from ledger.fold.ordering import in_true_order
from ledger.fold.state import CLOCK_SKEW, REFUSED, REPORTED_AS, TWIN_WINDOW, FoldState, Past, version_in
from ledger.journal.observations import (
    CLUSTER_WIDE,
    EVERY_NAMESPACE,
    LISTED,
    LISTING,
    REFUSAL,
    WATCHED,
    WRITE,
    Entry,
    read_part,
)
from ledger.quota.objects import DEVICE_CLASSES, NAMESPACES, QUOTAS, controller_of
from ledger.quota.refusals import parse_refusal
from ledger.quota.scopes import SCOPED_RESOURCES
from ledger.times import FOREVER, MINUTE

_RANK = {WRITE: 0, WATCHED: 1, REFUSAL: 2, LISTED: 3, LISTING: 4}
# Entries of one moment that have no version to order them come last, in the order of an object's life.
_UNVERSIONED = {"create": FOREVER - 2, "update": FOREVER - 1, "delete": FOREVER, "": FOREVER}


def fold_order(entry: Entry) -> tuple[int, int, int, int]:
    """Nothing in it depends on when or where an entry was recorded."""
    return entry.at, _RANK[entry.type], entry.version or _UNVERSIONED[entry.operation], entry.fingerprint


def fold(state: FoldState, entries: list[Entry], coverage: Coverage, past: Past) -> None:
    """The entries are in fold order, and later than all before. Each is also tagged with its scope sets."""
    state.begin(entries, coverage, past)
    keys = [f"{entry.resource}/{entry.name}" for entry in entries]
    _fetch_versions(state, keys, entries)
    versions, unstored = state.versions, state.unstored.versions
    # Whatever was seen since then is sure to have no gap behind it, for each of these entries.
    unbroken = {kind: state.stretches(kind).unbroken_since(entries[-1].at) for kind in {e.resource for e in entries}}
    for key, entry in in_true_order(state, keys, entries):
        old = versions.get(key)
        # Most entries change nothing that a charge depends on: a quota's or a workload's status.
        if (
            old is not None
            and old.spec == entry.spec
            and old.metadata == entry.metadata != ""
            and (entry.resource == QUOTAS or old.status == entry.status)
            and entry.subresource == "status"
            and entry.outcome == "admitted"
            and old.uid == entry.uid
            and old.version < entry.version
            and old.unseen is None
            and key not in state.open_doubts
            and old.at >= unbroken[entry.resource]
            and entry.position not in state.delayed
        ):
            if old.status != entry.status:
                state.steps.append((entry.at, REPORTED_AS, entry.name, entry.status, entry))
            entry.old_scopes = entry.new_scopes = state.charges[key].terms.scopes
            versions[key] = version_in(entry)
            unstored[key, entry.at] = (entry.position, "")
        else:
            _apply(state, key, entry)
    if entries:
        state.time = entries[-1].at
    state.begin([], coverage, Past())


def _fetch_versions(state: FoldState, keys: list[str], entries: list[Entry]) -> None:
    """A create needs no look at the past, unless it was already under way there."""
    wanted, created = set[str](), set[str]()
    for key, entry in zip(keys, entries, strict=True):
        if key not in state.versions and key not in created and entry.name and entry.outcome in ("admitted", ""):
            is_new = entry.type == WRITE and entry.operation == "create" and entry.received > state.time + CLOCK_SKEW
            (created if is_new and key not in state.charges and key not in wanted else wanted).add(key)
    state.fetch(wanted)
    state.versions.update(dict.fromkeys(created))


def _apply(state: FoldState, key: str, entry: Entry) -> None:
    if entry.position in state.hoisted:
        return
    entry.old_scopes = entry.new_scopes = ""
    if entry.type == LISTING:
        if entry.namespace == EVERY_NAMESPACE and DEVICE_CLASSES in read_part(entry.detail)["present"]:
            note_device_classes(state, entry)
        collection_deletes.apply_listing(state, entry)
        return
    if entry.outcome in ("denied", "failed"):
        _refuse(state, key, entry)
    elif entry.namespace == EVERY_NAMESPACE:
        (note_device_classes if entry.resource == DEVICE_CLASSES else collection_deletes.delete_definitions)(
            state, entry
        )
        if state.namespace == CLUSTER_WIDE:
            _admit(state, key, entry)
    elif not _has_better_twin(state, key, entry):
        _admit(state, key, entry)
    if entry.resource not in SCOPED_RESOURCES:
        entry.old_scopes = entry.new_scopes = NO_SCOPES
    elif not entry.name and entry.operation == "delete":
        entry.old_scopes = entry.new_scopes = ""
    elif entry.type == WATCHED and entry.operation == "delete":
        entry.new_scopes = NO_SCOPES
    elif not entry.new_scopes and is_whole(entry) and entry.outcome in ("admitted", ""):
        terms = state.terms_for(entry.resource, True, entry.metadata, entry.spec, entry.status)
        entry.new_scopes = terms.scopes if terms else ""


def _admit(state: FoldState, key: str, entry: Entry) -> None:
    if not entry.name and entry.operation == "delete":
        collection_deletes.delete_collection(state, entry.resource, entry, {"collection": {}} | read_part(entry.detail))
        return
    if entry.type == WRITE and entry.name:
        _put_create_first(state, key, entry)
        if entry.operation != "update" and key in state.charges:
            _put_delete_first(state, key, entry)
    if entry.resource == NAMESPACES and entry.operation == "create":
        collection_deletes.open_namespace(state, entry, version_in(entry))
    if is_whole(entry):
        held = state.charges.get(key)
        apply_whole(state, key, version_in(entry), entry)
        if entry.type == WATCHED and entry.received and state.charges.get(key) is not held:
            state.doubt(key, EVERYTHING, entry.received + 1, entry.at, entry, "it changed while the watch was down")
    elif entry.name or entry.operation == "create":
        apply_bodiless(state, key, entry)


def _put_create_first(state: FoldState, key: str, entry: Entry) -> None:
    """An event is dated when its answer has been sent, so a quick reaction to a create can be dated before it."""
    old = state.version(key)
    if entry.operation == "create":
        if old is not None and entry.received <= old.at <= state.time and _may_be_same(old.uid, entry.uid):
            state.revised.append((entry.received, entry.at))
    elif old is None or (old.gone and old.uid != entry.uid):
        for create in state.upcoming(entry):
            if create.operation == "create" and create.received < entry.at and _was_made_by(state, entry, create):
                _hoist(state, key, create, entry.at)
                return


def _may_be_same(uid: str, other: str) -> bool:
    return not uid or not other or uid == other


def _was_made_by(state: FoldState, entry: Entry, create: Entry) -> bool:
    """A bodiless create has no uid to compare, but where every object is known of there is no other candidate."""
    if entry.uid in ("", create.uid):
        return True
    start = state.stretches(entry.resource).unbroken_since(entry.at)
    return not create.uid and state.last_anchor(entry.resource) >= start


def _put_delete_first(state: FoldState, key: str, entry: Entry) -> None:
    """A create proves that its name was free, so a bodiless delete that was under way hit the name's last holder."""
    old = state.version(key)
    if old is None or old.type == WATCHED:
        return
    if entry.operation == "delete":
        if not entry.metadata and entry.received <= old.at <= state.time:
            state.revised.append((entry.received, entry.at))
    elif state.stretches(entry.resource).unbroken_since(entry.at) <= old.at < entry.received:
        for delete in state.upcoming(entry) if not old.uid or old.uid != entry.uid else ():
            bodiless = delete.operation == "delete" and not delete.metadata
            if bodiless and delete.received <= entry.at and (not delete.uid or delete.uid != entry.uid):
                _hoist(state, key, delete, entry.at)
                return


def _hoist(state: FoldState, key: str, later: Entry, at: int) -> None:
    logged_at, later.at = later.at, at
    _apply(state, key, later)
    later.at = logged_at
    state.hoisted.add(later.position)
    state.revised.append((at, logged_at + 1))


def _has_better_twin(state: FoldState, key: str, entry: Entry) -> bool:
    """Whether another entry shows the same write, and is the one to believe."""
    if entry.type != WRITE:
        twin = next((other for other in state.upcoming(entry) if _shows_the_same(other, entry)), None)
        if twin and entry.type == LISTED:
            state.lagging.append((entry.resource, entry.at, twin.at))
            state.revised.append((entry.at, twin.at))
        return twin is not None
    if not entry.source_id:
        return False
    if entry.metadata and ((old := state.versions.get(key)) is None or old.at != entry.at):
        return False  # A richer copy that follows will replace it.
    at, window = state.delayed.get(entry.position, entry.at), TWIN_WINDOW if '"truncated"' in entry.detail else 0
    return _outranked(entry, state.nearby(at - window, at + window))


def _shows_the_same(write: Entry, seen: Entry) -> bool:
    if write.uid not in ("", seen.uid):
        return False
    if seen.operation == "delete":
        return write.version == seen.version or bool(read_part(write.detail).get("finished"))
    return write.version == seen.version and (seen.type == LISTED or is_whole(write))


def _outranked(entry: Entry, others: list[Entry]) -> bool:
    copies = [other for other in others if other.source_id == entry.source_id and other.resource == entry.resource]
    return any(_worth(other) > _worth(entry) for other in copies if other.operation == entry.operation)


def _worth(entry: Entry) -> tuple[bool, bool, int, int, int]:
    kept = len(entry.metadata) + len(entry.spec) + len(entry.status) + len(entry.detail)
    return bool(entry.metadata), '"truncated"' not in entry.detail, entry.version, kept, entry.fingerprint


def _refuse(state: FoldState, key: str, entry: Entry) -> None:
    charge, logged_at = state.charges.get(key), state.delayed.get(entry.position, entry.at)
    entry.old_scopes = entry.new_scopes = (
        NO_SCOPES if entry.operation == "create" else charge.terms.scopes if charge else ""
    )
    if entry.subresource == "status" and entry.outcome == "failed":
        return
    if entry.type == REFUSAL:
        # A controller's Event repeats what an audit log, where there is one, has already shown.
        since = entry.at - MINUTE
        if state.unstored.last_denial >= since or state.past.denied_since(since):
            return
    elif entry.source_id and _outranked(entry, state.nearby(logged_at, logged_at)):
        return
    detail = read_part(entry.detail)
    if "collection" in detail and entry.code >= 500:
        collection_deletes.doubt_collection(state, entry.resource, entry)
    refusal = parse_refusal(detail["message"]) if "message" in detail else None
    state.steps.append((entry.at, REFUSED, refusal, None, entry))
    if entry.outcome == "denied":
        if entry.type == WRITE and refusal:
            state.unstored.last_denial = max(state.unstored.last_denial, logged_at)
        workload = controller_of(read_part(entry.metadata)) or (charge.terms.owner if charge else "")
        state.unstored.denials.append((
            logged_at, entry.position, entry.type, entry.resource, entry.name, entry.operation, workload, entry.actor,
            refusal.reason if refusal else "other", refusal.quota or "" if refusal else "",
            detail.get("message", "").replace("\0", ""),
        ))  # fmt: skip
