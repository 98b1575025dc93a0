"""The steps of an object's life: it takes a new version, is removed, or turns out to be gone."""

from functools import lru_cache

from ledger.coverage.doubts import EVERYTHING
from ledger.fold.charges import NO_SCOPES, Terms
from ledger.fold.cost_context import doubt_surroundings, reprice_claims_of, terms_of
from ledger.fold.effects import PodResized, StatusSeen
from ledger.fold.state import FoldState
from ledger.fold.versions import ABSENT, PRESUMED, PROVED, Version
from ledger.journal.observations import LISTED, WATCHED, WRITE, Entry, as_object, read_part
from ledger.quota.deletion import is_removed
from ledger.quota.objects import ENDPOINTS, NAMESPACES, PODS, QUOTAS, SERVICES
from ledger.quota.pods import all_containers
from ledger.times import FOREVER, parse_timestamp

UNLOGGED = "an object changed with no entry to show when"


def set_version(
    state: FoldState, key: str, old: Version | None, new: Version, entry: Entry, *, derived: bool, removed: bool = False
) -> None:
    """Make `new` the object's version from this entry on."""
    resource, _, name = key.partition("/")
    terms = terms_of(state, key, new.metadata, new.spec, new.status)
    charge = state.charges.get(key)
    if old is not None and charge is not None:
        state.scopes.old = charge.terms.scopes if old.metadata else ""
    if removed:
        remove(state, key, new, entry, PRESUMED if derived else PROVED)
        return
    if terms is None:
        terms = mere_existence(state, resource)
        state.doubt(key, EVERYTHING, entry.at, FOREVER, entry, "an object holds a value that cannot be read")
    state.scopes.new = terms.scopes
    if charge is None or charge.terms != terms or charge.uid != new.uid:
        state.recharge(key, terms, new.uid, entry.at, entry, seen=entry.type != LISTED, status=new.status)
    # After a gap, a backfill may have opened a quota's charge with no status, though the status is as it was.
    unreported = charge is not None and charge.opened_by == entry.position and not charge.status
    if resource == QUOTAS and (old is None or old.status != new.status or old.unseen is not None or unreported):
        state.effects.append(StatusSeen(entry.at, name, new.status, entry))
    elif resource == PODS and entry.operation == "update" and _is_resize(old, new, entry):
        state.effects.append(PodResized(entry.at, new.uid, new.spec, entry))
    state.keep(key, new, entry, derived=derived or new.disputed is not None)
    doubt_surroundings(state, key, new, entry)
    if state.claims and resource == PODS:
        reprice_claims_of(state, name, entry)


def remove(state: FoldState, key: str, last: Version, entry: Entry, certainty: int, *, at: int | None = None) -> None:
    """End an object's life with this entry, or at an earlier time that is inferred."""
    resource, _, name = key.partition("/")
    if key not in state.charges:
        # Winding back finds an object's versions by its charges, so even the briefest life has one.
        state.recharge(key, mere_existence(state, resource), last.uid, entry.at, entry, seen=False)
    state.resolve(key, entry)
    state.recharge(key, None, "", entry.at if at is None else at, entry, seen=at is None)
    state.keep(key, Version(entry.at, entry.type, last.uid, last.version, gone=certainty), entry)
    if key in state.nameless.get(resource, ()):
        state.nameless[resource].remove(key)
    if entry.resource == resource and entry.name == name:
        state.scopes.new = NO_SCOPES
    if resource == SERVICES and (twin := f"{ENDPOINTS}/{name}") in state.charges and (endpoints := state.version(twin)):
        remove(state, twin, endpoints, entry, PRESUMED, at=at)
    elif resource == NAMESPACES and at is None:
        empty_namespace(state, entry, entry.at + 1)
    elif state.claims and resource == PODS:
        reprice_claims_of(state, name, entry)


def empty_namespace(state: FoldState, entry: Entry, by: int) -> None:
    """End the lives of the objects that were last seen before a moment at which their namespace held none."""
    for key, version in state.live(lambda resource: resource != NAMESPACES):
        if version.at < by and key in state.charges:
            vanish(state, key, version, entry, by=by)


def vanish(state: FoldState, key: str, last: Version, entry: Entry, *, by: int = FOREVER) -> None:
    """End the life of an object that is no longer there, though no entry shows it going."""
    resource = key.partition("/")[0]
    start = state.stretches(resource).unbroken_since(entry.at)
    if resource == NAMESPACES:
        empty_namespace(state, entry, min(by, entry.at))
    if last.at < start:
        remove(state, key, last, entry, ABSENT, at=max(last.at, min(start, by)))
        return
    suspect_unlogged(state, key, EVERYTHING, last, entry, scopes=state.charges[key].terms.scopes)
    remove(state, key, last, entry, ABSENT, at=entry.at)


def mere_existence(state: FoldState, resource: str) -> Terms:
    terms = state.terms_for(resource, state.namespaced, "", "", "")
    assert terms is not None
    return terms


def born_at(version: Version, at_the_latest: int) -> int:
    stamp = read_part(version.metadata).get("creationTimestamp")
    return min(parse_timestamp(stamp), at_the_latest) if stamp else at_the_latest


def removes(new: Version, entry: Entry) -> bool:
    deleting = is_deleting(new)
    if entry.operation == "delete" and (entry.type == WATCHED or not deleting):
        return True
    stays = not deleting or entry.type == LISTED or entry.operation == "create"
    return not stays and is_removed(entry.resource, as_object(new.metadata, new.spec, ""))


def is_deleting(version: Version) -> bool:
    return "deletionTimestamp" in version.metadata and bool(read_part(version.metadata).get("deletionTimestamp"))


def suspect_unlogged(state: FoldState, key: str, aspect: str, last: Version, entry: Entry, scopes: str = "") -> None:
    resource = key.partition("/")[0]
    confirmed = max(last.at, state.last_anchor(resource))
    # A write is likeliest to be lost between two files.
    since = state.stretches(resource).first_seam(confirmed, entry.at) or confirmed
    state.doubt(key, aspect, since + 1, entry.at, entry, UNLOGGED, scopes=scopes)


def note_late_delete(state: FoldState, successor: Version, entry: Entry) -> None:
    """A delete that is dated after its object's successor was seen explains, after all, where that object went."""
    if entry.type == WRITE and entry.operation == "delete" and entry.received <= successor.at:
        state.revised.append((entry.received, entry.at))


def _is_resize(old: Version | None, new: Version, entry: Entry) -> bool:
    if old is None or not old.metadata or old.unseen is not None:
        return entry.subresource == "resize"
    return old.spec != new.spec and _sizes(old.spec) != _sizes(new.spec)


@lru_cache(maxsize=1024)
def _sizes(spec: str) -> list[object]:
    pod = {"spec": read_part(spec)}
    return [pod["spec"].get("resources"), *(container.get("resources") or {} for container in all_containers(pod))]
