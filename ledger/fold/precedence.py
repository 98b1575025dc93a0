"""Which of two entries must have come first, whatever their times say.

Requests that overlap prove nothing about clocks. The fold itself sees to those.
"""

from collections.abc import Iterator
from functools import partial
from itertools import takewhile

from ledger.fold.bodiless import is_whole
from ledger.fold.cost_context import terms_of
from ledger.fold.state import TWIN_WINDOW, FoldState, between
from ledger.fold.versions import ABSENT, Version
from ledger.journal.allow_list import to_text
from ledger.journal.observations import WATCHED, WRITE, Entry, read_part
from ledger.quota.objects import NAMESPACES, PODS, Object, dig
from ledger.quota.patches import apply_patch
from ledger.quota.pods import is_finished
from ledger.times import CLOCK_SKEW, FOREVER, SECOND

_DELETING, _BOUND = '"deletionTimestamp"', '"nodeName"'
_NO_OBJECT = Version(0, WRITE, gone=ABSENT)


def dated_too_late(keys: list[str], entries: list[Entry]) -> list[Entry]:
    """The writes that are dated after a later version of their object. A namespace's creation always counts."""
    newest: dict[str, Entry] = {}
    late = []
    for key, entry in zip(keys, entries, strict=True):
        if not entry.version or entry.type != WRITE or entry.outcome != "admitted":
            continue
        before = newest.get(key)
        if before is None or before.version <= entry.version or entry.at - before.at > CLOCK_SKEW:
            newest[key] = entry
            if entry.resource == NAMESPACES and entry.operation == "create":
                late.append(entry)
        elif any(entry.version < other.version for other in _ended_before(entry, entries) if other.name == entry.name):
            late.append(entry)
    return late


def _ended_before(entry: Entry, entries: list[Entry]) -> Iterator[Entry]:
    for other in reversed(between(entries, entry.at - CLOCK_SKEW, entry.received - 1)):
        if other.type == WRITE and other.outcome == "admitted" and other.resource == entry.resource:
            yield other


def follows_by_version(entry: Entry, late: Entry) -> bool:
    """One store numbers the versions of all of a namespace's objects."""
    if entry.outcome != "admitted" or late.received <= entry.at:
        return False
    if entry.version:
        return entry.version > late.version
    return late.resource == NAMESPACES and late.operation == entry.operation == "create"


def required_by_the_state(state: FoldState, key: str, entry: Entry) -> Iterator[Entry]:
    """The entries without which this one makes no sense, as the books stand."""
    if entry.outcome != "admitted":
        return
    if entry.type == WATCHED:
        yield from _audited_copies(state, state.version(key), entry)
    elif not entry.name:
        yield from _writes_that_a_collection_shows(state, entry)
    elif entry.resource == NAMESPACES:
        yield from _deletes_that_empty_it(state, entry)
    elif entry.operation == "create":
        yield from _deletes_that_free_its_name(state, key, entry)
    elif key not in state.charges:
        yield from _creates_of_its_object(state, key, entry)
    elif (old := state.version(key)) is not None:
        if entry.uid and old.uid not in ("", entry.uid):
            yield from _creates_of_its_object(state, key, entry)
        elif entry.metadata:
            yield from _deletes_that_it_shows(state, old, entry)
        else:
            yield from _writes_that_lack_it(state, key, old, entry)


def reopens(state: FoldState, key: str, entry: Entry, folded: int) -> int:
    """From when to fold again, if what was `folded` by then may have had to wait for this entry. Or else FOREVER."""
    if entry.type != WRITE or entry.outcome != "admitted":
        return FOREVER
    if not entry.name or (entry.resource == NAMESPACES and entry.operation == "create"):
        watched = entry.operation == "delete" and state.coverage.watched_until >= entry.received - TWIN_WINDOW
        return entry.received - SECOND if watched else entry.at - CLOCK_SKEW if entry.name else FOREVER
    old = state.version(key)
    if old is not None and _was_watched_first(state, old, entry, folded):
        return entry.at - TWIN_WINDOW
    if old is None or entry.at - old.at > CLOCK_SKEW or not entry.version or entry.received <= entry.at - CLOCK_SKEW:
        return FOREVER
    return entry.at - CLOCK_SKEW if _is_behind(state, key, old, entry) else FOREVER


def _was_watched_first(state: FoldState, old: Version, write: Entry, folded: int) -> bool:
    """Whether a watch may have shown this write by then. Other writes may have replaced that version since."""
    if old.type == WATCHED and write.at - old.at <= TWIN_WINDOW:
        return True
    if state.coverage.watched_until < write.received - TWIN_WINDOW:
        return False
    # Only a write whose version is no news can have been seen long before it began.
    since = write.at - TWIN_WINDOW
    if not write.version or (0 < old.version < write.version and not old.gone):
        since = FOREVER if _has_own_version(write) else max(since, write.received - SECOND)
    return since <= folded and any(
        _is_copy(write, state.past.versions([write.key], seen.at - 1).get(write.key), seen)
        for seen in state.past.entries(since, folded)
        if seen.type == WATCHED and seen.key == write.key
    )


def _is_behind(state: FoldState, key: str, old: Version, entry: Entry) -> bool:
    if entry.version < old.version or (entry.version == old.version and entry.operation == "create"):
        return True
    if old.uid != entry.uid or entry.operation == "delete":
        return False
    if (old.gone or old.deleting or _DELETING in old.metadata) and _DELETING not in entry.metadata:
        return True
    if entry.resource != PODS or old.gone:
        return False
    if _BOUND in old.spec and _BOUND not in entry.spec:
        return True
    return entry.subresource != "status" and _costs_otherwise(state, key, entry, old.status)


def _costs_otherwise(state: FoldState, key: str, whole: Entry, status: str) -> bool:
    """Whether the object that an entry shows would, with another status."""
    return status != whole.status and (
        terms_of(state, key, whole.metadata, whole.spec, status)
        != terms_of(state, key, whole.metadata, whole.spec, whole.status)
    )


def _dated_later(state: FoldState, entry: Entry, resource: str, name: str) -> list[Entry]:
    """Writes to one object that another clock could have dated after this one, latest first."""
    return state.writes_to(resource, name, entry.at + 1, entry.at + CLOCK_SKEW)[::-1]


def _later(state: FoldState, entry: Entry, *, collections: bool = False) -> list[Entry]:
    """Those to the entry's own object, or to its whole kind, that began after it had ended."""
    near = _dated_later(state, entry, entry.resource, "" if collections else entry.name)
    return [other for other in near if other.received > entry.at]


def _creates_of_its_object(state: FoldState, key: str, entry: Entry) -> Iterator[Entry]:
    """A write with a version has been put in its place by that."""
    old = state.version(key)
    if entry.version or (old is not None and old.gone and old.uid == entry.uid != ""):
        return
    state.await_more(entry, entry.name)
    all_known = state.last_anchor(entry.resource) >= state.stretches(entry.resource).unbroken_since(entry.at)
    for other in reversed(_later(state, entry)):
        if other.operation == "create":
            # In a log that has only begun, this may be an older object, which is then deleted and made again.
            needs_it = all_known or (entry.subresource and entry.operation != "delete")
            if entry.uid == other.uid != "" or (not (entry.uid and other.uid) and needs_it):
                yield other
            return
        if other.operation == "delete" and not all_known:
            return


def _deletes_that_free_its_name(state: FoldState, key: str, entry: Entry) -> Iterator[Entry]:
    old = state.version(key) if key in state.charges else None
    if old is None or old.type != WRITE or old.uid == entry.uid != "":
        return
    state.await_more(entry, entry.name)
    state.await_more(entry, "")
    for other in reversed([*_later(state, entry, collections=True), *_later(state, entry)]):
        frees = other.operation == "delete" or (old.deleting and not other.version)
        if frees and (not other.uid or (other.uid == old.uid if old.uid else other.uid != entry.uid)):
            yield other


def _deletes_that_empty_it(state: FoldState, entry: Entry) -> Iterator[Entry]:
    if entry.subresource == "finalize" and (left := {c.resource for c in state.charges.values()} - {NAMESPACES}):
        state.revised.append((entry.at, entry.at + CLOCK_SKEW + 1))
        later = between(state.folding, entry.at, entry.at + CLOCK_SKEW)
        yield from (e for e in reversed(later) if e.operation == "delete" and e.resource in left and e.type == WRITE)


def _deletes_that_it_shows(state: FoldState, old: Version, entry: Entry) -> Iterator[Entry]:
    """An update can't begin a deletion."""
    if entry.operation == "update" and _DELETING in entry.metadata and not (old.deleting or _DELETING in old.metadata):
        state.await_more(entry, entry.name)
        state.await_more(entry, "")
        later = [*_later(state, entry), *_later(state, entry, collections=True)]
        yield from (other for other in later if other.operation == "delete" and not other.version)


def _writes_that_a_collection_shows(state: FoldState, entry: Entry) -> Iterator[Entry]:
    """Its victims' versions up to the one that it shows, and any answer that shows one of them undeleted."""
    items = read_part(entry.detail).get("items") or ()
    state.fetch(keys := [f"{entry.resource}/{item['name']}" for item in items])
    for key, item in zip(keys, items, strict=True):
        old = state.versions[key]
        if old is None or old.version < item["version"]:
            state.await_more(entry, item["name"], partial(_came_before, item, old))
        yield from filter(partial(_came_before, item, old), _dated_later(state, entry, entry.resource, item["name"]))


def _came_before(victim: Object, old: Version | None, write: Entry) -> bool:
    undeleted = write.uid == victim["uid"] and is_whole(write) and _DELETING not in write.metadata
    is_shown = 0 < write.version <= victim["version"] and not _changes_nothing(old, write)
    return is_shown or (undeleted and write.operation == "update")


def _changes_nothing(old: Version | None, write: Entry) -> bool:
    """Such an update answers with the version that was there, however long ago that was made."""
    if old is None or old.gone or old.uid != write.uid or write.operation != "update" or not is_whole(write):
        return False
    return (old.spec, old.status, _DELETING in old.metadata) == (write.spec, write.status, _DELETING in write.metadata)


def _writes_that_lack_it(state: FoldState, key: str, old: Version, entry: Entry) -> Iterator[Entry]:
    """For a write with no body: the answers that show its object as it was before, even if they overlap it."""
    if may_lack_binding := entry.subresource == "eviction" and old.metadata and _BOUND not in old.spec:
        state.await_more(entry, entry.name, _is_binding)
    if not (near := _dated_later(state, entry, entry.resource, entry.name)):
        return
    later = list(takewhile(lambda other: other.operation != "create", reversed(near)))[::-1]
    if may_lack_binding:
        yield from filter(_is_binding, later)
    whole = [other for other in later if other.uid == old.uid and other.operation == "update" and is_whole(other)]
    if entry.operation == "delete":
        yield from (other for other in whole if _DELETING not in other.metadata)
    elif entry.subresource == "binding":
        yield from (other for other in whole if _BOUND not in other.spec)
    elif entry.resource == PODS and isinstance(status := dig(read_part(entry.detail), "patch", "status"), dict):
        # A later patch may have undone this one, but no pod runs again once it has finished.
        stands = is_finished({"status": status}) or not any(other.subresource == "status" for other in later)
        for other in whole if stands else ():
            patched = to_text(apply_patch(read_part(other.status), status))
            if other.subresource != "status" and _costs_otherwise(state, key, other, patched):
                yield other


def _is_binding(write: Entry) -> bool:
    return write.subresource == "binding"


def _audited_copies(state: FoldState, old: Version | None, seen: Entry) -> Iterator[Entry]:
    """The audit log's entries for what a watch shows. They go first, since only they say who wrote."""
    yield from (other for other in reversed(state.upcoming(seen)) if _is_copy(other, old, seen))
    if old is not None and not _is_no_news(old, seen) and _begins_to_delete(old, seen):
        collections = state.writes_to(seen.resource, "", seen.at, seen.at + TWIN_WINDOW)
        yield from (one for one in collections if one.operation == "delete" and one.received - SECOND <= seen.at)


def _is_no_news(old: Version | None, seen: Entry) -> bool:
    if old is None or old.uid != seen.uid or seen.operation == "delete":
        return False
    return bool(old.gone) or 0 < seen.version <= old.version


def _is_copy(write: Entry, old: Version | None, seen: Entry) -> bool:
    """Whether a write made what a watch has `seen`, where the `old` version came before both."""
    if _is_no_news(old, seen):
        return False
    if 0 < write.version <= seen.version:
        return True
    old = _NO_OBJECT if old is None or old.gone else old
    if _has_own_version(write) or write.received - SECOND > seen.at or write.uid not in ("", seen.uid):
        return False
    if write.operation != "update":
        return bool(old.gone) if write.operation == "create" else _begins_to_delete(old, seen)
    if write.subresource == "binding":
        return _BOUND in seen.spec and _BOUND not in old.spec
    return old.status != seen.status if write.subresource == "status" else old.spec != seen.spec


def _has_own_version(write: Entry) -> bool:
    """A delete that finishes at once makes two versions, and answers with the second."""
    return bool(write.version) and write.operation != "delete"


def _begins_to_delete(old: Version, seen: Entry) -> bool:
    """Or cuts the grace period short."""
    if old.gone or (seen.operation != "delete" and _DELETING not in seen.metadata):
        return False
    grace = [read_part(one.metadata).get("deletionGracePeriodSeconds") for one in (old, seen)]
    return _DELETING not in old.metadata or grace[0] != grace[1]
