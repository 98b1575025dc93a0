"""Deletes of many objects at once: a collection, and all the objects of a custom resource."""

from ledger.coverage.doubts import EVERYTHING
from ledger.errors import LedgerError
from ledger.fold.bodiless import apply_to_object
from ledger.fold.lifetimes import born_at, vanish
from ledger.fold.state import FoldState
from ledger.fold.versions import Version
from ledger.fold.whole import apply_whole
from ledger.journal.allow_list import keeps_spec, to_text
from ledger.journal.observations import WRITE, Entry, read_part
from ledger.quota.objects import Object
from ledger.quota.selectors import fields_match, labels_match, parse_selector
from ledger.times import FOREVER, SECOND

_UNKNOWN_VICTIMS = "a collection was deleted without saying what it held"


def delete_collection(state: FoldState, resource: str, entry: Entry, detail: Object) -> None:
    if entry.at - entry.received > SECOND:
        state.doubt(f"{resource}/", EVERYTHING, entry.received, entry.at, entry, "a collection was being deleted")
    if "items" in detail:
        keys = [f"{resource}/{item['name']}" for item in detail["items"]]
        state.fetch(keys)
        for key, item in zip(keys, detail["items"], strict=True):
            metadata, spec, status = (to_text(item[p]) if p in item else "" for p in ("metadata", "spec", "status"))
            shown = Version(entry.at, WRITE, item["uid"], item["version"], metadata, spec, status)
            if spec or status or not keeps_spec(resource):
                apply_whole(state, key, shown, entry, before_delete=True)
            elif key not in state.charges:
                _doubt_strangers(state, resource, entry)
            if key in state.charges and state.charges[key].uid in ("", item["uid"]):
                apply_to_object(state, key, entry, detail)
    else:
        _delete_selected(state, resource, entry, detail)


def delete_definitions(state: FoldState, entry: Entry) -> None:
    """Deleting a custom resource's definition deletes its objects, and no event shows that."""
    items = [{"name": entry.name}] if entry.name else read_part(entry.detail).get("items")
    for item in items or ():
        delete_collection(state, item["name"], entry, {"collection": {}})
    if items is None:
        # A custom resource's group must have a dot in it.
        for resource in sorted({c.resource for c in state.charges.values() if c.resource.count(".") > 1}):
            doubt_collection(state, resource, entry)


def doubt_collection(state: FoldState, resource: str, entry: Entry) -> None:
    """Some objects of a kind may be gone, and only a listing can say which."""
    if any(charge.resource == resource for charge in state.charges.values()):
        state.doubt(f"{resource}/", EVERYTHING, entry.received, FOREVER, entry, _UNKNOWN_VICTIMS)
    _doubt_strangers(state, resource, entry)


def _delete_selected(state: FoldState, resource: str, entry: Entry, detail: Object) -> None:
    selectors = detail["collection"]
    start = state.stretches(resource).unbroken_since(entry.at)
    candidates = state.live(resource.__eq__)
    try:
        labels, fields = (parse_selector(selectors.get(name, "")) for name in ("labelSelector", "fieldSelector"))
        unknown = any(not v.metadata or v.at < start or "labels" in v.stale for _, v in candidates)
        if "limit" in selectors or (selectors and unknown):
            raise LedgerError("what the selectors match is not known")
        victims = [key for key, version in candidates if _is_selected(state, key, version, labels, fields)]
    except LedgerError:
        doubt_collection(state, resource, entry)
        return
    _doubt_strangers(state, resource, entry)
    # A collection is listed when its request begins, and a controller may replace a victim before it ends.
    newcomers = {
        f"{other.resource}/{other.name}"
        for other in state.nearby(entry.received, entry.at)
        if other.operation == "create" and other.outcome == "admitted" and other.received > entry.received
    }
    for key in victims:
        version = None if key in newcomers else state.version(key)
        if version and version.at < start:
            vanish(state, key, version, entry)
        elif version and born_at(version, state.charges[key].since) <= entry.received:
            apply_to_object(state, key, entry, detail)


def _is_selected(state: FoldState, key: str, version: Version, labels: Object, fields: Object) -> bool:
    obj = version.as_object()
    named = obj | {"metadata": {"name": key.partition("/")[2], "namespace": state.namespace}}
    return labels_match(labels, obj["metadata"].get("labels") or {}) and fields_match(fields, named)


def _doubt_strangers(state: FoldState, resource: str, entry: Entry) -> None:
    """The collection may have held objects that were never seen, and now never will be."""
    start = state.stretches(resource).unbroken_since(entry.at)
    if state.last_anchor(resource) < start:
        state.doubt(f"{resource}/", EVERYTHING, start, entry.at, entry, _UNKNOWN_VICTIMS)
