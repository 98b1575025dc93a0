"""Two entries that show one write, as from a log and a watch, or from two logs. Only one of them counts."""

from ledger.fold.bodiless import is_whole
from ledger.fold.state import TWIN_WINDOW, FoldState, Lag
from ledger.journal.observations import LISTED, WRITE, Entry, read_part


def has_better_twin(state: FoldState, key: str, entry: Entry) -> bool:
    """Whether another entry shows the same write, and is the one to believe."""
    if entry.type != WRITE:
        twin = next((other for other in state.upcoming(entry) if _shows_the_same(other, entry)), None)
        if twin and entry.type == LISTED:
            state.lagging.append(Lag(entry.resource, entry.at, twin.at))
            state.revised.append((entry.at, twin.at))
        return twin is not None
    if not entry.source_id:
        return False
    if entry.metadata and ((old := state.versions.get(key)) is None or old.at != entry.at):
        return False  # A richer copy that follows will replace it.
    at, window = state.delayed.get(entry.position, entry.at), TWIN_WINDOW if '"truncated"' in entry.detail else 0
    return is_outranked(entry, state.nearby(at - window, at + window))


def _shows_the_same(write: Entry, seen: Entry) -> bool:
    if write.uid not in ("", seen.uid):
        return False
    if seen.operation == "delete":
        return write.version == seen.version or bool(read_part(write.detail).get("finished"))
    return write.version == seen.version and (seen.type == LISTED or is_whole(write))


def is_outranked(entry: Entry, others: list[Entry]) -> bool:
    if others == [entry]:
        return False
    copies = [other for other in others if other.source_id == entry.source_id and other.resource == entry.resource]
    return any(_worth(other) > _worth(entry) for other in copies if other.operation == entry.operation)


def _worth(entry: Entry) -> tuple[bool, bool, int, int, int]:
    kept = len(entry.metadata) + len(entry.spec) + len(entry.status) + len(entry.detail)
    return bool(entry.metadata), '"truncated"' not in entry.detail, entry.version, kept, entry.fingerprint
