"""A shared quota's rows at the horizon. A member that then does nothing is taken up from its row, and never read."""

from collections.abc import Iterator

import msgspec

from ledger.journal.observations import CLUSTER_WIDE
from ledger.judge.episodes import Vector
from ledger.judge.shared.inputs import Event, Flags, Moved, Standing
from ledger.judge.shared.judge import SharedJudge
from ledger.judge.shared.marks import TOTAL
from ledger.recording.shared.window import Window
from ledger.store.shares import StoredShare
from ledger.store.spelling import spell_counts


class _Member(msgspec.Struct, array_like=True):
    """Its counts are `sure` by the entries and with its labels, and `complete` as any of its counts would be."""

    used: Vector
    sure: Flags
    terminating: bool
    complete: Flags


_decode_member = msgspec.json.Decoder(_Member).decode


def as_it_stands(name: str, row: StoredShare, at: int) -> Iterator[Event]:
    member = _decode_member(row.state)
    yield Standing(at, name, True, member.sure, member.terminating)
    yield Moved(at, name, member.used, 0)


def knew_the_roster(total: StoredShare) -> bool:
    return bool(msgspec.json.decode(total.state))


def rows_of(judge: SharedJudge, window: Window, idle: dict[str, StoredShare]) -> dict[str, StoredShare]:
    """By namespace. The `idle` members are those that were not read."""
    counts, rows = judge.counts, {}
    quota, shape = counts.quota, counts.shape
    has_status = window.at_the_end(CLUSTER_WIDE).knows_reported(quota)
    lacking = {name for namespace in judge.state.shares for name in judge.disputed(namespace)}
    for namespace, standing in counts.members.items():
        if namespace in idle:
            complete = _decode_member(idle[namespace].state).complete
        else:
            known = window.at_the_end(namespace)
            complete = tuple([not known.of_count(name, shape.predicate, window.until) for name in shape.names])
        used, disputed = counts.ours(namespace), judge.disputed(namespace)
        shown = [whole and name not in disputed for name, whole in zip(shape.names, complete, strict=True)]
        lacking.update(name for name, whole in zip(shape.names, complete, strict=True) if not whole)
        reported = counts.listed(namespace) if has_status else counts.absent
        state = msgspec.json.encode(_Member(used, standing.sure, standing.terminating, complete)).decode()
        rows[namespace] = StoredShare(f"[{spell_counts(shape, quota.name, used, reported, shown)}]", state)
    shown = [counts.known.spec and counts.known.roster and name not in lacking for name in shape.names]
    figures = spell_counts(shape, quota.name, counts.total, counts.reported if has_status else counts.absent, shown)
    return rows | {TOTAL: StoredShare(f"[{figures}]", msgspec.json.encode(counts.known.roster).decode())}
