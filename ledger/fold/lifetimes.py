"""Following an object through the entries that show it whole."""

from ledger.coverage.completeness import COST, EVERYTHING, LIMITS, REPORTED
from ledger.fold import backfill
from ledger.fold.charges import GOVERNING, NO_SCOPES, Terms, read_cost
from ledger.fold.cost_context import doubt_surroundings, reprice_claims_of, terms_of
from ledger.fold.state import ABSENT, PRESUMED, PROVED, REPORTED_AS, RESIZED, TWIN_WINDOW, FoldState, Version
from ledger.journal.observations import LISTED, WATCHED, WRITE, Entry, read_part
from ledger.quota.deletion import is_removed
from ledger.quota.objects import ENDPOINTS, NAMESPACES, PODS, QUOTAS, SERVICES
from ledger.quota.pods import all_containers
from ledger.times import FOREVER, MINUTE, SECOND, parse_timestamp

UNLOGGED = "an object changed with no entry to show when"

# No request stays open this long, so a version that is lower after it means that etcd was restored.
_OVERTAKEN = 10 * MINUTE
# The controller recounts this often, so a change that is any older has shown as a difference between the counts.
_RESYNC = 5 * MINUTE


def apply_whole(state: FoldState, key: str, new: Version, entry: Entry, *, before_delete: bool = False) -> None:
    """Take a whole version of an object: what the entry left, or what a collection showed `before_delete`."""
    old, at = state.version(key), entry.at
    start = state.stretches(entry.resource).unbroken_since(at)
    created = entry.operation == "create" and (entry.type == WRITE or created_at(new, at) > at - TWIN_WINDOW)
    if old is not None and (old.uid == new.uid if old.uid else not created_after(old, new, entry)):
        outdated = _is_outdated(state, old, new, entry)
        if entry.type == WRITE and (old.type == LISTED or old.disputed) and _was_foreseen(old, new, entry):
            behind = new.version < old.version
            backfill.doubt_early_listing(state, key, old, entry, behind=behind)
            if behind and entry.resource == QUOTAS:
                return
        elif outdated and (old.gone or before_delete or not removes(new, entry)):
            return
        if old.gone:
            state.doubt(key, EVERYTHING, old.at, at, entry, "an object that seemed to be deleted was seen again")
            backfill.fill_in(state, key, new, old.at, {}, entry)
        elif old.at < start or old.unseen is not None:
            _meet_again(state, key, old, new, start, entry)
        elif entry.type == LISTED:
            _check_listed(state, key, old, new, entry)
        elif old.spec != new.spec and entry.type == WRITE:
            _check_written(state, key, old, new, entry)
    else:
        if old is not None and 0 < new.version < old.version and (entry.type != WRITE or at - old.at < _OVERTAKEN):
            note_late_delete(state, old, entry)
            return
        if old is not None and not old.gone:
            _displace(state, key, old, at if created else created_at(new, at), entry)
        old = None
        if not _adopt_nameless(state, key, new, entry) and not created:
            _meet(state, key, new, start, entry)
        elif created:
            entry.old_scopes = NO_SCOPES
    state.resolve(key, entry)
    set_version(state, key, old, new, entry, derived=before_delete, removed=not before_delete and removes(new, entry))


def set_version(
    state: FoldState, key: str, old: Version | None, new: Version, entry: Entry, *, derived: bool, removed: bool = False
) -> None:
    """Make `new` the object's version from this entry on."""
    resource = key.partition("/")[0]
    terms = terms_of(state, key, new.metadata, new.spec, new.status)
    charge = state.charges.get(key)
    if old is not None and charge is not None:
        entry.old_scopes = charge.terms.scopes if old.metadata else ""
    if removed:
        remove(state, key, new, entry, PRESUMED if derived else PROVED)
        return
    if terms is None:
        terms = mere_existence(state, resource)
        state.doubt(key, EVERYTHING, entry.at, FOREVER, entry, "an object holds a value that cannot be read")
    entry.new_scopes = terms.scopes
    if charge is None or charge.terms != terms or charge.uid != new.uid:
        state.recharge(key, terms, new.uid, entry.at, entry, seen=entry.type != LISTED, status=new.status)
    # After a gap, a backfill may have opened a quota's charge with no status, though the status is as it was.
    unreported = charge is not None and charge.opened_by == entry.position and not charge.status
    if resource == QUOTAS and (old is None or old.status != new.status or old.unseen is not None or unreported):
        state.steps.append((entry.at, REPORTED_AS, key.partition("/")[2], new.status, entry))
    elif resource == PODS and entry.operation == "update" and _is_resize(old, new, entry):
        state.steps.append((entry.at, RESIZED, new.uid, new.spec, entry))
    state.keep(key, new, entry, derived=derived or new.disputed is not None)
    doubt_surroundings(state, key, new, entry)
    if state.claims and resource == PODS:
        reprice_claims_of(state, key.partition("/")[2], entry)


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
        entry.new_scopes = NO_SCOPES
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
    _suspect_unlogged(state, key, EVERYTHING, last, entry, scopes=state.charges[key].terms.scopes)
    remove(state, key, last, entry, ABSENT, at=entry.at)


def mere_existence(state: FoldState, resource: str) -> Terms:
    terms = state.terms_for(resource, state.namespaced, "", "", "")
    assert terms is not None
    return terms


def created_at(version: Version, at_the_latest: int) -> int:
    stamp = read_part(version.metadata).get("creationTimestamp")
    return min(parse_timestamp(stamp), at_the_latest) if stamp else at_the_latest


def created_after(old: Version, new: Version, entry: Entry) -> bool:
    """For an object whose uid was never seen: whether `new` is another one of the same name."""
    if old.gone == ABSENT:
        return True
    if entry.type == WRITE and entry.operation == "create":
        return old.gone > 0 or old.at < entry.received
    if not old.gone and "creationTimestamp" not in new.metadata:
        return False
    return created_at(new, entry.at) > old.at - (SECOND if old.gone and entry.operation == "create" else 0)


def removes(new: Version, entry: Entry) -> bool:
    if entry.operation == "delete" and (entry.type == WATCHED or not is_deleting(new)):
        return True
    stays = entry.type == LISTED or entry.operation == "create" or not is_deleting(new)
    return not stays and is_removed(entry.resource, new.as_object())


def is_deleting(version: Version) -> bool:
    return "deletionTimestamp" in version.metadata and bool(read_part(version.metadata).get("deletionTimestamp"))


def _is_outdated(state: FoldState, old: Version, new: Version, entry: Entry) -> bool:
    if entry.type != WRITE:
        if old.gone:
            contradicts = entry.type == LISTED and (old.gone == ABSENT or is_deleting(new))
            lagging = entry.at - old.at < TWIN_WINDOW and not contradicts
            return old.gone == PROVED or lagging or entry.operation == "delete"
        fresh = old.at >= state.stretches(entry.resource).unbroken_since(entry.at) and old.unseen is None
        fresh = fresh and f"{entry.resource}/{entry.name}" not in state.open_doubts
        return 0 < new.version < old.version or (0 < new.version == old.version and fresh and entry.type == WATCHED)
    if (
        old.type != WRITE
        and (old.gone == PROVED or 0 < new.version <= old.version)
        and entry.at - old.at <= TWIN_WINDOW
    ):
        # Another source showed this write first. Folding from before that lets the audit log's time win.
        state.revised.append((old.at, entry.at))
    if old.gone:
        return old.gone == PROVED or (old.type == WRITE and entry.received <= old.at)
    return 0 < new.version < old.version and entry.at - old.at < _OVERTAKEN


def _was_foreseen(listed: Version, new: Version, entry: Entry) -> bool:
    """Whether a listing already held what this later request wrote, if it wrote anything."""
    return not listed.gone and 0 < new.version <= listed.version and entry.received > listed.at


def _meet(state: FoldState, key: str, new: Version, start: int, entry: Entry) -> None:
    """An object that was not seen being created."""
    since = created_at(new, entry.at)
    if not read_part(new.metadata).get("creationTimestamp"):
        state.doubt(key, EVERYTHING, start, entry.at, entry, "an object does not say when it was created")
    backfill.fill_in(state, key, new, since, dict.fromkeys(backfill.possible_changes(entry), entry.at), entry)
    _doubt_creation(state, key, since, start, entry)


def _doubt_creation(state: FoldState, key: str, created: int, start: int, entry: Entry) -> None:
    scopes = state.charges[key].terms.scopes if key in state.charges else ""
    stretches = state.stretches(entry.resource)
    if created >= start or start <= state.last_anchor(entry.resource) < entry.at:
        state.doubt(key, EVERYTHING, max(created, start), entry.at, entry, "an object's creation is in no entry")
    if stretches.around(created) or stretches.around(created + SECOND - 1) or stretches.is_past_the_end(created):
        until = min(created + SECOND, entry.at)
        state.doubt(
            key, EVERYTHING, created, until, entry, "a creation time is known only to the second", scopes=scopes
        )


def _meet_again(state: FoldState, key: str, old: Version, new: Version, start: int, entry: Entry) -> None:
    """An object that is seen whole for the first time since a gap, or at all."""
    changes = (old.unseen or {}) if old.at >= start else {}
    changes = changes | dict.fromkeys(backfill.possible_changes(entry), entry.at)
    state.resolve(key, entry, withdraw=old.at >= start)
    if old.metadata or old.at < start:
        charge = state.charges[key]
        if EVERYTHING in changes:
            state.doubt(key, EVERYTHING, start, changes.pop(EVERYTHING), entry, UNLOGGED)
        unchanged = not changes and (old.metadata, old.spec, old.status) == (new.metadata, new.spec, new.status)
        if entry.resource in GOVERNING or not unchanged:
            since = max(start, charge.since)
            backfill.fill_in(state, key, new, since, changes, entry)
            if since == entry.at and entry.resource in GOVERNING:
                # Its charge has to show that it was seen after the gap.
                state.recharge(key, charge.terms, charge.uid, since, entry, seen=False, status=new.status)
        return
    born = changes.pop(backfill.CREATED, None)
    state.recharge(key, None, "", state.charges[key].since, entry, seen=False)
    backfill.fill_in(state, key, new, created_at(new, entry.at) if born is None else born, changes, entry)
    if born is None:
        _doubt_creation(state, key, created_at(new, entry.at), start, entry)


def _check_listed(state: FoldState, key: str, old: Version, new: Version, entry: Entry) -> None:
    """A listing that disagrees with an unbroken log shows that the log missed something."""
    held = state.charges[key].terms
    terms = terms_of(state, key, new.metadata, new.spec, new.status) or held
    was, now = ((read_cost(t.cost, t.expires <= entry.at), t.scopes) for t in (held, terms))
    differs = {
        EVERYTHING: bool(old.metadata) and was != now,
        LIMITS: held.spec != terms.spec,
        REPORTED: entry.resource == QUOTAS and old.status != new.status,
    }
    aspects = [aspect for aspect, different in differs.items() if different]
    for aspect in aspects:
        scopes = held.scopes if aspect == EVERYTHING and held.scopes == terms.scopes else ""
        _suspect_unlogged(state, key, aspect, old, entry, scopes=scopes)
    if old.metadata and held.expires != terms.expires:
        aspects.append(COST)
    joined = any(end > old.at and start < entry.at for start, end in state.stretches(entry.resource).seams)
    if aspects and not joined:
        new.disputed = dict.fromkeys(aspects, entry.at)


def _check_written(state: FoldState, key: str, old: Version, new: Version, entry: Entry) -> None:
    """A write that shows a spec which it can't have made shows that the log missed one."""
    if not old.metadata or key in state.open_doubts:
        return
    if entry.operation != "delete" and (backfill.named_fields(entry, "spec") or entry.operation == "create"):
        return
    held, shown = state.charges[key].terms, terms_of(state, key, old.metadata, new.spec, old.status)
    if shown is None or shown == held or any(other.version < new.version for other in state.upcoming(entry)):
        return
    state.await_more(entry)
    confirmed = max(old.at, state.last_anchor(key.partition("/")[0]))
    if held.spec != shown.spec:
        state.doubt(key, LIMITS, confirmed + 1, entry.at, entry, UNLOGGED)
    else:
        scopes = held.scopes if held.scopes == shown.scopes else ""
        state.doubt(key, EVERYTHING, max(confirmed + 1, entry.at - _RESYNC), entry.at, entry, UNLOGGED, scopes=scopes)


def _suspect_unlogged(state: FoldState, key: str, aspect: str, last: Version, entry: Entry, scopes: str = "") -> None:
    resource = key.partition("/")[0]
    confirmed = max(last.at, state.last_anchor(resource))
    since = state.stretches(resource).first_blind_moment(confirmed, entry.at)
    state.doubt(key, aspect, since + 1, entry.at, entry, UNLOGGED, scopes=scopes)


def _displace(state: FoldState, key: str, old: Version, by: int, entry: Entry) -> None:
    """Another object has taken this one's name."""
    if any(other.operation == "delete" and other.received <= entry.at for other in state.upcoming(entry)):
        remove(state, key, old, entry, PROVED)
    else:
        vanish(state, key, old, entry, by=by)


def note_late_delete(state: FoldState, successor: Version, entry: Entry) -> None:
    """A delete that is dated after its object's successor was seen explains, after all, where that object went."""
    if entry.type == WRITE and entry.operation == "delete" and entry.received <= successor.at:
        state.revised.append((entry.received, entry.at))


def _adopt_nameless(state: FoldState, key: str, new: Version, entry: Entry) -> bool:
    """Give a name to an object whose create was logged without one."""
    created = created_at(new, entry.at)
    for nameless in state.nameless.get(entry.resource, ()):
        if abs(state.charges[nameless].since - created) < 2 * SECOND and (last := state.version(nameless)):
            remove(state, nameless, last, entry, PROVED, at=entry.at)
            state.recharge(key, mere_existence(state, entry.resource), new.uid, entry.at, entry, seen=False)
            return True
    return False


def _is_resize(old: Version | None, new: Version, entry: Entry) -> bool:
    if old is None or not old.metadata or old.unseen is not None:
        return entry.subresource == "resize"
    return old.spec != new.spec and _sizes(old) != _sizes(new)


def _sizes(pod: Version) -> list[object]:
    obj = pod.as_object()
    return [obj["spec"].get("resources"), *(container.get("resources") or {} for container in all_containers(obj))]
