"""Entries that show all that a namespace holds: a listing, and its creation."""

from ledger.coverage.doubts import ALL_KINDS
from ledger.fold.lifetimes import born_at, empty_namespace, vanish
from ledger.fold.state import TWIN_WINDOW, FoldState
from ledger.fold.versions import Version
from ledger.journal.observations import WRITE, Entry, read_part


def apply_listing(state: FoldState, entry: Entry) -> None:
    detail = read_part(entry.detail)
    if state.namespace in detail.get("except", ()):
        return
    present = detail["present"]
    for key, version in state.live(present.__contains__):
        resource, _, name = key.partition("/")
        newer_than_listing = 0 < entry.version < version.version and entry.at - version.at < TWIN_WINDOW
        if name not in present[resource] and version.at < entry.at and not newer_than_listing and key in state.charges:
            vanish(state, key, version, entry)
    for resource in present:
        state.resolve(f"{resource}/", entry)
    state.anchor(tuple(sorted(present)), entry)


def open_namespace(state: FoldState, entry: Entry, created: Version) -> None:
    """A new namespace is empty, whatever an earlier one of its name held."""
    born = born_at(created, entry.at)
    if born < entry.at - TWIN_WINDOW and entry.type != WRITE:
        return
    empty_namespace(state, entry, born)
    for key in [key for key in state.open_doubts if key.endswith("/")]:
        state.resolve(key, entry)
    state.anchor((ALL_KINDS,), entry)
