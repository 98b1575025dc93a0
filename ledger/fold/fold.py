"""The one fold: a namespace's entries, in time order, into charges. It uses no clock and no network."""

from msgspec.structs import replace

from ledger.coverage.doubts import EVERYTHING
from ledger.coverage.spans import Coverage
from ledger.fold import collection_deletes
from ledger.fold.bodiless import apply_bodiless, is_whole
from ledger.fold.charges import NO_SCOPES
from ledger.fold.cost_context import note_device_classes
from ledger.fold.effects import EntryEffect, StatusSeen
from ledger.fold.failures import apply_failure
from ledger.fold.listings import apply_listing, open_namespace
from ledger.fold.ordering import in_true_order
from ledger.fold.state import TIME_OF, FoldState, Past, ScopeTags
from ledger.fold.twins import has_better_twin
from ledger.fold.versions import version_in
from ledger.fold.whole import apply_whole, is_create_long_after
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
from ledger.quota.objects import DEVICE_CLASSES, NAMESPACES, QUOTAS
from ledger.quota.scopes import SCOPED_RESOURCES
from ledger.times import BEGINNING, FOREVER

_RANK = {WRITE: 0, WATCHED: 1, REFUSAL: 2, LISTED: 3, LISTING: 4}
# Entries of one moment that have no version to order them come last, in the order of an object's life.
_UNVERSIONED = {"create": FOREVER - 2, "update": FOREVER - 1, "delete": FOREVER, "": FOREVER}


def in_fold_order(entries: list[Entry]) -> list[Entry]:
    """Nothing in it depends on when or where an entry was recorded."""
    share_times = len(set(map(TIME_OF, entries))) < len(entries)
    return sorted(entries, key=_fold_order if share_times else TIME_OF)


def _fold_order(entry: Entry) -> tuple[int, int, int, int]:
    return entry.at, _RANK[entry.type], entry.version or _UNVERSIONED[entry.operation], entry.fingerprint


def fold(state: FoldState, entries: list[Entry], coverage: Coverage, past: Past) -> dict[int, ScopeTags]:
    """The entries are in fold order, and later than all before. Returns their scope sets, by position."""
    state.begin(entries, coverage, past)
    keys = [f"{entry.resource}/{entry.name}" for entry in entries]
    _fetch_versions(state, keys, entries)
    versions, unstored, tags = state.versions, state.unstored.versions, state.tags
    # Whatever was seen since then is sure to have no gap behind it, for each of these entries.
    unbroken = {kind: state.stretches(kind).unbroken_since(entries[-1].at) for kind in {e.resource for e in entries}}
    for position, key, entry in in_true_order(state, keys, entries):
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
                state.effects.append(StatusSeen(entry.at, entry.name, entry.status, entry))
            scopes = state.charges[key].terms.scopes
            tags[position], versions[key] = ScopeTags(scopes, scopes), version_in(entry)
            unstored[key][entry.at] = (entry.position, "")
        elif entry.position not in state.hoisted:
            tags[position] = _apply(state, key, entry)
    if entries:
        state.time = entries[-1].at
    state.begin([], coverage, Past())
    return tags


def _fetch_versions(state: FoldState, keys: list[str], entries: list[Entry]) -> None:
    """A create needs no look at the past, unless it began soon after something that has been forgotten."""
    if state.time == BEGINNING:
        state.versions = dict.fromkeys(keys) | state.versions
        return
    wanted, created = set[str](), set[str]()
    # The kinds of which a collection or a listing may show an earlier object first. A listing's kind is "".
    shown = set[str]()
    for key, entry in zip(keys, entries, strict=True):
        if key in state.versions or key in created or entry.outcome not in ("admitted", ""):
            continue
        if entry.name:
            is_first = key not in state.charges and key not in wanted and shown.isdisjoint(("", entry.resource))
            (created if is_first and is_create_long_after(entry, state.forgotten_until) else wanted).add(key)
        elif entry.operation != "create":
            shown.add(entry.resource)
    state.fetch(wanted)
    state.versions.update(dict.fromkeys(created))


def _apply(state: FoldState, key: str, entry: Entry) -> ScopeTags:
    state.scopes = ScopeTags()
    if entry.type == LISTING:
        if entry.namespace == EVERY_NAMESPACE and DEVICE_CLASSES in read_part(entry.detail)["present"]:
            note_device_classes(state, entry)
        apply_listing(state, entry)
        return state.scopes
    if entry.outcome in ("denied", "failed"):
        apply_failure(state, key, entry)
    elif entry.namespace == EVERY_NAMESPACE:
        if entry.resource == DEVICE_CLASSES:
            note_device_classes(state, entry)
        else:
            collection_deletes.delete_definitions(state, entry)
        if state.namespace == CLUSTER_WIDE:
            _admit(state, key, entry)
    elif not has_better_twin(state, key, entry):
        _admit(state, key, entry)
    return _final_scopes(state, entry)


def _final_scopes(state: FoldState, entry: Entry) -> ScopeTags:
    """What the entry itself shows makes up for what folding it did not."""
    scopes = state.scopes
    if entry.resource not in SCOPED_RESOURCES:
        scopes.old = scopes.new = NO_SCOPES
    elif not entry.name and entry.operation == "delete":
        scopes.old = scopes.new = ""
    elif entry.type == WATCHED and entry.operation == "delete":
        scopes.new = NO_SCOPES
    elif not scopes.new and is_whole(entry) and entry.outcome in ("admitted", ""):
        terms = state.terms_for(entry.resource, True, entry.metadata, entry.spec, entry.status)
        scopes.new = terms.scopes if terms else ""
    return scopes


def _admit(state: FoldState, key: str, entry: Entry) -> None:
    if not entry.name and entry.operation == "delete":
        collection_deletes.delete_collection(state, entry.resource, entry, {"collection": {}} | read_part(entry.detail))
        return
    if entry.type == WRITE and entry.name:
        _put_create_first(state, key, entry)
        if entry.operation != "update" and key in state.charges:
            _put_delete_first(state, key, entry)
    if entry.resource == NAMESPACES and entry.operation == "create":
        open_namespace(state, entry, version_in(entry))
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
    """Fold an entry now, before its own time. The judge still gets it as it was logged."""
    if later.position not in state.hoisted:
        interrupted, told, early = state.scopes, len(state.effects), replace(later, at=at)
        state.tags[later.position], state.scopes = _apply(state, key, early), interrupted
        for effect in state.effects[told:]:
            if isinstance(effect, EntryEffect) and effect.entry is early:
                effect.entry = later
        state.hoisted.add(later.position)
    state.revised.append((at, later.at + 1))
