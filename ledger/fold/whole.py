"""Entries that show an object whole: which object of that name it is, and what it reveals of the time before."""

from ledger.coverage.doubts import COST, EVERYTHING, LIMITS, REPORTED
from ledger.fold import backfill
from ledger.fold.charges import GOVERNING, NO_SCOPES, read_cost
from ledger.fold.cost_context import terms_of
from ledger.fold.lifetimes import (
    UNLOGGED,
    born_at,
    is_deleting,
    mere_existence,
    note_late_delete,
    remove,
    removes,
    set_version,
    suspect_unlogged,
    vanish,
)
from ledger.fold.possible_changes import CREATED, named_fields, possible_changes
from ledger.fold.state import TWIN_WINDOW, FoldState
from ledger.fold.versions import ABSENT, PROVED, Version
from ledger.journal.observations import LISTED, WATCHED, WRITE, Entry, read_part
from ledger.quota.quotas import QUOTA_KINDS
from ledger.times import BEGINNING, MINUTE, RESYNC, SECOND

# No request stays open this long, so a version that is lower after it means that etcd was restored.
_OVERTAKEN = 10 * MINUTE


def apply_whole(state: FoldState, key: str, new: Version, entry: Entry, *, before_delete: bool = False) -> None:
    """Take a whole version of an object: what the entry left, or what a collection showed `before_delete`."""
    old = state.version(key)
    if old is not None and old.gone and is_create_long_after(entry, old.at):
        old = None
    if old is not None and (old.uid == new.uid if old.uid else not _created_after(old, new, entry)):
        if _is_old_news(state, key, old, new, entry, before_delete=before_delete):
            return
        _account_for_time_since(state, key, old, new, entry)
    elif old is not None and _is_of_predecessor(old, new, entry):
        note_late_delete(state, old, entry)
        return
    else:
        _begin_life(state, key, old, new, entry)
        old = None
    if key in state.open_doubts:
        state.resolve(key, entry)
    set_version(state, key, old, new, entry, derived=before_delete, removed=not before_delete and removes(new, entry))


def is_create_long_after(entry: Entry, moment: int) -> bool:
    """Whatever its uid and version, such a create has nothing to do with an object that had gone by that moment."""
    return entry.operation == "create" and entry.type == WRITE and entry.received > moment + TWIN_WINDOW


def _is_old_news(state: FoldState, key: str, old: Version, new: Version, entry: Entry, *, before_delete: bool) -> bool:
    """Whether to pass over a version that was already known. A listing that knew it too soon was dated too early."""
    outdated = _is_outdated(state, old, new, entry)
    if entry.type == WRITE and (old.type == LISTED or old.disputed) and _was_foreseen(old, new, entry):
        behind = new.version < old.version
        backfill.doubt_early_listing(state, key, old, entry, behind=behind)
        return behind and entry.resource in QUOTA_KINDS
    return outdated and bool(old.gone or before_delete or not removes(new, entry))


def _account_for_time_since(state: FoldState, key: str, old: Version, new: Version, entry: Entry) -> None:
    """Fill in, or doubt, what happened to an object between its last version and this one."""
    start = state.stretches(entry.resource).unbroken_since(entry.at)
    if old.gone:
        state.doubt(key, EVERYTHING, old.at, entry.at, entry, "an object that seemed to be deleted was seen again")
        backfill.fill_in(state, key, new, old.at, {}, entry)
    elif old.at < start or old.unseen is not None:
        _meet_again(state, key, old, new, start, entry)
    elif entry.type == LISTED:
        _check_listed(state, key, old, new, entry)
    elif old.spec != new.spec and entry.type == WRITE:
        _check_written(state, key, old, new, entry)


def _is_of_predecessor(holder: Version, new: Version, entry: Entry) -> bool:
    """Whether the entry is about an earlier object of the name that `holder` has now."""
    return 0 < new.version < holder.version and (entry.type != WRITE or entry.at - holder.at < _OVERTAKEN)


def _begin_life(state: FoldState, key: str, predecessor: Version | None, new: Version, entry: Entry) -> None:
    at = entry.at
    created = entry.operation == "create" and (entry.type == WRITE or born_at(new, at) > at - TWIN_WINDOW)
    held = state.charges.get(key)
    if predecessor is not None and not predecessor.gone:
        _displace(state, key, predecessor, at if created else born_at(new, at), entry)
    adopted = entry.resource in state.nameless and _adopt_nameless(state, key, new, entry)
    if created:
        state.scopes.old = NO_SCOPES
    elif not adopted:
        # A namespace has one quota of a name at a time, whenever the new one says that it was made.
        ended = held.until if held else predecessor.at if predecessor and predecessor.gone else BEGINNING
        free_from = min(ended, at) if entry.resource in QUOTA_KINDS else BEGINNING
        _meet(state, key, new, state.stretches(entry.resource).unbroken_since(at), entry, free_from)


def _created_after(old: Version, new: Version, entry: Entry) -> bool:
    """For an object whose uid was never seen: whether `new` is another one of the same name."""
    if old.gone == ABSENT:
        return True
    if entry.type == WRITE and entry.operation == "create":
        return old.gone > 0 or old.at < entry.received
    if not old.gone and "creationTimestamp" not in new.metadata:
        return False
    return born_at(new, entry.at) > old.at - (SECOND if old.gone and entry.operation == "create" else 0)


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


def _meet(state: FoldState, key: str, new: Version, start: int, entry: Entry, free_from: int) -> None:
    """An object that was not seen being created."""
    since = born_at(new, entry.at)
    if not read_part(new.metadata).get("creationTimestamp"):
        state.doubt(key, EVERYTHING, start, entry.at, entry, "an object does not say when it was created")
    backfill.fill_in(state, key, new, max(since, free_from), dict.fromkeys(possible_changes(entry), entry.at), entry)
    _doubt_creation(state, key, since, start, entry)


def _doubt_creation(state: FoldState, key: str, created: int, start: int, entry: Entry) -> None:
    scopes = state.charges[key].terms.scopes if key in state.charges else ""
    stretches = state.stretches(entry.resource)
    if created >= start or start <= state.last_anchor(entry.resource) < entry.at:
        state.doubt(key, EVERYTHING, max(created, start), entry.at, entry, "an object's creation is in no entry")
    until = min(created + SECOND, entry.at)
    if stretches.may_cover(created, until):
        state.doubt(
            key, EVERYTHING, created, until, entry, "a creation time is known only to the second", scopes=scopes
        )


def _meet_again(state: FoldState, key: str, old: Version, new: Version, start: int, entry: Entry) -> None:
    """An object that is seen whole for the first time since a gap, or at all."""
    changes = (old.unseen or {}) if old.at >= start else {}
    changes = changes | dict.fromkeys(possible_changes(entry), entry.at)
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
    born = changes.pop(CREATED, None)
    state.recharge(key, None, "", state.charges[key].since, entry, seen=False)
    backfill.fill_in(state, key, new, born_at(new, entry.at) if born is None else born, changes, entry)
    if born is None:
        _doubt_creation(state, key, born_at(new, entry.at), start, entry)


def _check_listed(state: FoldState, key: str, old: Version, new: Version, entry: Entry) -> None:
    """A listing that disagrees with an unbroken log shows that the log missed something."""
    held = state.charges[key].terms
    terms = terms_of(state, key, new.metadata, new.spec, new.status) or held
    was, now = ((read_cost(t.cost, t.expires <= entry.at), t.scopes) for t in (held, terms))
    differs = {
        EVERYTHING: bool(old.metadata) and was != now,
        LIMITS: held.spec != terms.spec,
        REPORTED: entry.resource in QUOTA_KINDS and old.status != new.status,
    }
    aspects = [aspect for aspect, different in differs.items() if different]
    for aspect in aspects:
        scopes = held.scopes if aspect == EVERYTHING and held.scopes == terms.scopes else ""
        suspect_unlogged(state, key, aspect, old, entry, scopes=scopes)
    if old.metadata and held.expires != terms.expires:
        aspects.append(COST)
    if aspects and state.stretches(entry.resource).first_seam(old.at, entry.at) is None:
        new.disputed = dict.fromkeys(aspects, entry.at)


def _check_written(state: FoldState, key: str, old: Version, new: Version, entry: Entry) -> None:
    """A write that shows a spec which it can't have made shows that the log missed one."""
    if not old.metadata or key in state.open_doubts:
        return
    if entry.operation != "delete" and (named_fields(entry, "spec") or entry.operation == "create"):
        return
    held, shown = state.charges[key].terms, terms_of(state, key, old.metadata, new.spec, old.status)
    if shown is None or shown == held or any(other.version < new.version for other in state.upcoming(entry)):
        return
    state.await_more(entry, entry.name)
    confirmed = max(old.at, state.last_anchor(key.partition("/")[0]))
    if held.spec != shown.spec:
        state.doubt(key, LIMITS, confirmed + 1, entry.at, entry, UNLOGGED)
    else:
        scopes = held.scopes if held.scopes == shown.scopes else ""
        # A change that is any older has shown as a difference between the counts.
        state.doubt(key, EVERYTHING, max(confirmed + 1, entry.at - RESYNC), entry.at, entry, UNLOGGED, scopes=scopes)


def _displace(state: FoldState, key: str, old: Version, by: int, entry: Entry) -> None:
    """Another object has taken this one's name."""
    if any(other.operation == "delete" and other.received <= entry.at for other in state.upcoming(entry)):
        remove(state, key, old, entry, PROVED)
    else:
        vanish(state, key, old, entry, by=by)


def _adopt_nameless(state: FoldState, key: str, new: Version, entry: Entry) -> bool:
    """Give a name to an object whose create was logged without one."""
    created = born_at(new, entry.at)
    for nameless in state.nameless[entry.resource]:
        if abs(state.charges[nameless].since - created) < 2 * SECOND and (last := state.version(nameless)):
            remove(state, nameless, last, entry, PROVED, at=entry.at)
            state.recharge(key, mere_existence(state, entry.resource), new.uid, entry.at, entry, seen=False)
            return True
    return False
