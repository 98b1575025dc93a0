"""Admitted writes whose entry doesn't show the object that they left, or shows its metadata alone."""

from msgspec.structs import replace

from ledger.coverage.doubts import COST, EVERYTHING, LIMITS, REPORTED, SCOPES, SIZE
from ledger.fold import backfill
from ledger.fold.charges import GOVERNING, NO_SCOPES
from ledger.fold.lifetimes import is_deleting, mere_existence, note_late_delete, remove, removes, set_version, vanish
from ledger.fold.possible_changes import CREATED, FINISHED, named_fields, possible_changes
from ledger.fold.state import TWIN_WINDOW, FoldState
from ledger.fold.versions import PRESUMED, PROVED, Version
from ledger.journal.allow_list import keeps_spec, to_text
from ledger.journal.observations import LISTED, LISTING, WRITE, Entry, read_part
from ledger.quota.costs import costs_by_content
from ledger.quota.deletion import after_delete, is_removed
from ledger.quota.objects import LEASES, NAMESPACES, PODS, Object, dig
from ledger.quota.patches import apply_patch
from ledger.times import CLOCK_SKEW, FOREVER, SECOND

# Starts the key of an object whose name is unknown. No real name can hold a slash.
NAMELESS = "/"

_MAY_RELEASE = frozenset({"finalizers", "$deleteFromPrimitiveList/finalizers", "*"})
# What decides whether a later delete reaches an object, and whether it finishes.
_DECIDING = {"labels": frozenset({"labels", "*"}), "finalizers": _MAY_RELEASE}
# A finished delete of these answers with the object, so without its body it looks like one that finalizers hold.
_NO_DETAILS = frozenset({"serviceaccounts", "podtemplates", "resourceclaimtemplates.resource.k8s.io"})
_NO_BODY = "a write was logged without its object"
_NEVER_WHOLE = "an object was written to, but never seen whole"
# How much later than the write a cloud's envelope may be dated.
_ENVELOPE_DELAY = 5 * SECOND


def is_whole(entry: Entry) -> bool:
    """Only an audit event can hold a partial answer, and only that has a `client`."""
    if entry.spec or entry.status or not entry.client or entry.subresource == "finalize":
        return bool(entry.metadata)
    return bool(entry.metadata) and not keeps_spec(entry.resource)


def apply_bodiless(state: FoldState, key: str, entry: Entry) -> None:
    detail = read_part(entry.detail)
    if entry.operation == "create":
        _create(state, key, entry)
    else:
        apply_to_object(state, key, entry, detail)
    if detail.get("approximate") and (entry.operation != "update" or _has_content(entry.resource)):
        aspects = _unknown_aspects(entry) if entry.operation == "update" else {EVERYTHING}
        for aspect in sorted(aspects):
            state.doubt(key, aspect, entry.at - _ENVELOPE_DELAY, entry.at, entry, "a cut record lost its exact time")


def apply_to_object(state: FoldState, key: str, entry: Entry, detail: Object) -> None:
    """An update or delete reaches the object with this key."""
    uid = entry.uid or dig(detail, "patch", "metadata", "uid") or ""
    if (old := _object_reached(state, key, uid, entry)) is None:
        return
    if old.metadata:
        state.scopes.old = state.scopes.new = state.charges[key].terms.scopes
    if old.disputed and (entry.operation == "delete" or possible_changes(entry)):
        backfill.doubt_early_listing(state, key, old, entry)
    new = replace(old, at=entry.at, type=WRITE, uid=old.uid or uid)
    if old.unseen is not None:
        new.unseen = old.unseen | dict.fromkeys(possible_changes(entry), entry.at)

    if entry.metadata:
        _take_metadata(state, key, old, new, entry, detail)
    elif "collection" in detail and old.deleting and old.unseen is None and key not in state.open_doubts:
        state.keep(key, new, entry)  # The finalizers that held it against its own delete still do.
    elif _is_finished_by(detail, key, old):
        remove(state, key, new, entry, PRESUMED if not old.metadata or not entry.uid else PROVED)
    elif old.metadata and (obj := _predict(state, key, old.as_object(), entry, detail)) is not None:
        _take_prediction(state, key, old, new, obj, entry)
    else:
        _doubt_outcome(state, key, old, new, entry, detail)
        state.keep(key, new, entry)


def _object_reached(state: FoldState, key: str, uid: str, entry: Entry) -> Version | None:
    """The object as the write found it, or None where the write comes too late to matter."""
    start = state.stretches(key.partition("/")[0]).unbroken_since(entry.at)
    old = state.version(key)
    if old is None:
        return _first_contact(state, key, start, entry, uid)
    if old.gone and _came_before_removal(old, entry):
        _doubt_if_listed_early(state, key, old, entry)
        return None
    if not old.gone and old.uid and uid and uid != old.uid:
        if state.charges[key].since >= entry.received - (CLOCK_SKEW if old.type == WRITE else TWIN_WINDOW):
            note_late_delete(state, old, entry)
            return None
        vanish(state, key, old, entry)
        return _first_contact(state, key, start, entry, uid)
    if _is_to(old, entry) and 0 < entry.version < old.version and not _removed(old, entry):
        return None
    if old.gone:
        return _first_contact(state, key, max(start, old.at), entry, uid)
    if old.at < start:
        state.resolve(key, entry)
        _doubt_until_seen(state, key, start, entry)
        return replace(old, unseen={})
    return old


def _came_before_removal(gone: Version, entry: Entry) -> bool:
    """Another API server may date a write after the removal that followed it."""
    if gone.type != WRITE:
        lag = TWIN_WINDOW
    elif _is_plain_delete(entry) and not _is_to(gone, entry):
        lag = 0  # It may be a successor's delete.
    else:
        lag = CLOCK_SKEW
    return gone.at >= entry.received or entry.at - gone.at <= lag


def _is_finished_by(detail: Object, key: str, old: Version) -> bool:
    """An object that only exists has no known finalizer that could hold it against a collection's delete."""
    is_bare = not old.metadata and not _has_content(key.partition("/")[0])
    return bool(detail.get("finished")) or ("collection" in detail and is_bare)


def _take_prediction(state: FoldState, key: str, old: Version, new: Version, obj: Object, entry: Entry) -> None:
    new.metadata, new.spec, new.status = _parts(obj, old)
    charge = state.charges[key]
    # What was known before a gap can't prove that nothing holds the object now.
    if entry.operation == "delete" and "finalizers" in old.stale and _has_content(charge.resource):
        state.doubt(key, EVERYTHING, entry.at, FOREVER, entry, _NO_BODY, scopes=charge.terms.scopes)
    elif new.unseen is None and entry.operation == "delete" and is_removed(charge.resource, obj):
        remove(state, key, new, entry, PRESUMED)
        return
    set_version(state, key, old, new, entry, derived=True)
    if new.unseen is not None and state.charges[key] is not charge:
        # Its charge has moved on from a version that may be out of date, and can't be filled in behind that.
        state.keep(key, replace(new, unseen=new.unseen | {EVERYTHING: entry.at}), entry)


def _is_plain_delete(entry: Entry) -> bool:
    return entry.operation == "delete" and not entry.subresource and bool(entry.name)


def _is_to(old: Version, entry: Entry) -> bool:
    return old.uid == entry.uid != ""


def _removed(old: Version, entry: Entry) -> bool:
    """By the metadata that the entry shows. A namespace is also held by the finalizers in its spec."""
    shown = replace(old, metadata=entry.metadata)
    return bool(entry.metadata) and (bool(old.metadata) or entry.resource != NAMESPACES) and removes(shown, entry)


def _take_metadata(state: FoldState, key: str, old: Version, new: Version, entry: Entry, detail: Object) -> None:
    """The rest of the object stays as it was, unless the request may have changed it."""
    new.version, new.stale, new.deleting = entry.version, (), "deletionTimestamp" in entry.metadata
    if _removed(old, entry):
        remove(state, key, new, entry, PROVED)
        return
    is_update = entry.operation == "update"
    predicted = _predict(state, key, old.as_object(), entry, detail) if old.metadata and is_update else None
    if old.metadata:
        _, new.spec, new.status = _parts(predicted or old.as_object(), old)
        new.metadata = entry.metadata
        set_version(state, key, old, new, entry, derived=True)
    else:
        state.keep(key, new, entry)
    if is_update and not predicted and any(named_fields(entry, part) for part in ("spec", "status")):
        _doubt_aspects(state, key, _unknown_aspects(entry), entry)


def _parts(obj: Object, old: Version) -> tuple[str, str, str]:
    """Of an object that was made from an `old` version."""
    metadata = _as_text(obj.get("metadata"), old.metadata)
    return metadata or "{}", _as_text(obj.get("spec"), old.spec), _as_text(obj.get("status"), old.status)


def _as_text(part: Object | None, old: str) -> str:
    return "" if not part else old if part is read_part(old) else to_text(part)


def _create(state: FoldState, key: str, entry: Entry) -> None:
    if not entry.name:
        if any(since <= entry.at <= until for since, until in state.stretches(entry.resource).watched):
            return
        key += f"{NAMELESS}{entry.source_id}"
        state.nameless[entry.resource].append(key)
    elif key in state.charges and (old := state.version(key)):
        if _is_to(old, entry) or (old.type != WRITE and state.charges[key].since >= entry.at - TWIN_WINDOW):
            _doubt_if_listed_early(state, key, old, entry)
            return
        vanish(state, key, old, entry)
    version = Version(entry.at, WRITE, entry.uid, entry.version)
    state.recharge(key, terms := mere_existence(state, entry.resource), entry.uid, entry.at, entry)
    if _has_content(entry.resource):
        version.unseen = {CREATED: entry.at}
        state.doubt(key, EVERYTHING, entry.at, FOREVER, entry, _NO_BODY)
    state.scopes.old, state.scopes.new = NO_SCOPES, terms.scopes
    state.keep(key, version, entry)


def _doubt_if_listed_early(state: FoldState, key: str, old: Version, entry: Entry) -> None:
    if old.type in (LISTED, LISTING) and old.at < entry.received:
        state.doubt(key, EVERYTHING, old.at, entry.at, entry, backfill.DATED_EARLY)


def _first_contact(state: FoldState, key: str, start: int, entry: Entry, uid: str) -> Version:
    resource = key.partition("/")[0]
    nameless = state.nameless.get(resource)
    if nameless and (last := state.version(nameless[0])):
        # Where every object is known of, this can only be one of those that were created without a name.
        remove(state, nameless[0], last, entry, PROVED, at=entry.at)
        if state.last_anchor(resource) >= start and not _has_content(resource):
            state.recharge(key, mere_existence(state, resource), uid, entry.at, entry, seen=False)
            return Version(entry.at, WRITE, uid)
        state.doubt(key, EVERYTHING, start, entry.at, entry, _NEVER_WHOLE)
    state.recharge(key, mere_existence(state, resource), uid, entry.at, entry, seen=False)
    _doubt_until_seen(state, key, start, entry)
    return Version(entry.at, WRITE, uid, unseen={})


def _doubt_until_seen(state: FoldState, key: str, start: int, entry: Entry) -> None:
    until = FOREVER if _has_content(key.partition("/")[0]) else entry.at
    state.doubt(key, EVERYTHING, start, until, entry, _NEVER_WHOLE, open=True)


def _predict(state: FoldState, key: str, obj: Object, entry: Entry, detail: Object) -> Object | None:
    """The object after the write, where the request alone settles that."""
    if entry.operation == "delete":
        if entry.subresource == "eviction" or "collection" in detail:
            if detail.get("truncated") and entry.resource == PODS:
                state.doubt(key, COST, entry.at, FOREVER, entry, _NO_BODY)
            return after_delete(key.partition("/")[0], obj, entry.at, detail.get("options") or {})
        return None
    if entry.subresource == "binding":
        return obj | {"spec": obj["spec"] | {"nodeName": detail.get("node") or "unknown"}}
    if entry.subresource == "scale":
        replicas = detail.get("replicas", dig(detail, "patch", "spec", "replicas"))
        return obj if replicas is None else obj | {"spec": obj["spec"] | {"replicas": replicas}}
    if (
        entry.subresource == "status"
        and isinstance(patch := detail.get("patch"), dict)
        and not dig(patch, "metadata", "name")
    ):
        return apply_patch(obj, {"status": patch.get("status") or {}})
    if entry.subresource == "status" and "request" in detail:
        return obj | {"status": dig(detail, "request", "status") or {}}
    return None


def _doubt_outcome(state: FoldState, key: str, old: Version, new: Version, entry: Entry, detail: Object) -> None:
    resource = key.partition("/")[0]
    deleting = old.deleting or is_deleting(old)
    aspects = _unknown_aspects(entry)
    if entry.operation == "delete":
        # An answer with no details means that finalizers hold the object, unless the details were cut off.
        held = not _has_content(resource) and resource not in _NO_DETAILS and not detail.get("truncated")
        # The update that releases a lease would be skipped as a heartbeat.
        held = held and resource != LEASES
        aspects = set() if held else {EVERYTHING}
        new.deleting = True
    elif deleting and entry.subresource in ("", "finalize") and named_fields(entry, "metadata") & _MAY_RELEASE:
        aspects = {EVERYTHING}
    if old.metadata and entry.operation == "update" and not entry.subresource:
        named = named_fields(entry, "metadata")
        new.stale = tuple(field for field, signs in _DECIDING.items() if field in old.stale or named & signs)
    _doubt_aspects(state, key, aspects, entry)


def _doubt_aspects(state: FoldState, key: str, aspects: set[str], entry: Entry) -> None:
    doubted = {doubt.aspect for doubt in state.open_doubts.get(key, ()) if doubt.until == FOREVER}
    scopes = state.charges[key].terms.scopes if SCOPES not in aspects and entry.operation == "delete" else ""
    for aspect in sorted(aspects - doubted) if EVERYTHING not in doubted else ():
        state.doubt(key, aspect, entry.at, FOREVER, entry, _NO_BODY, scopes=scopes)


def _unknown_aspects(entry: Entry) -> set[str]:
    changes = possible_changes(entry)
    return changes & {COST, SIZE, SCOPES, LIMITS, REPORTED} | ({COST} if FINISHED in changes else set())


def _has_content(resource: str) -> bool:
    return costs_by_content(resource) or resource in GOVERNING
