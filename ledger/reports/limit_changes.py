"""The raises and removals of a period, and what was used meanwhile."""

from collections.abc import Iterator
from dataclasses import dataclass

from ledger.books.history import History
from ledger.books.levels import Slice
from ledger.books.loosenings import RAISED, RECREATED, limit_on, read_loosenings
from ledger.coverage.over_time import either
from ledger.coverage.periods import left_by
from ledger.quota.quantity import Quantity, parse_quantity
from ledger.reports.measures import length_of
from ledger.reports.numbers import seconds
from ledger.reports.rows import LimitChangeRow
from ledger.store.openings import Loosening
from ledger.times import FOREVER

RAISE, TEMPORARY_RAISE, REMOVAL = "raise", "temporary-raise", "removal"


@dataclass(frozen=True)
class LimitChange:
    """`slices` hold the count in the period against the old limit, and `unguarded` those with no other as tight.

    It is `earlier` if the period holds neither the change nor its undoing.
    """

    loosening: Loosening
    slices: list[Slice]
    unguarded: list[Slice]
    earlier: bool

    @property
    def lifts(self) -> bool:
        """Whether it took a limit from a namespace that lived on."""
        return self.loosening.how not in (RAISED, RECREATED) and not self.earlier


def read_limit_changes(history: History) -> Iterator[LimitChange]:
    """Those that began in the period or were taken back in it, and earlier removals whose limits it passed."""
    since, until, _ = history.period
    for one in read_loosenings(history.books, history.namespace, history.governing, until):
        earlier = not (since <= one.since or (one.restored_by and since <= one.until))
        if earlier and (one.how == RAISED or one.until <= since):
            continue
        # A looser quota that has stood since before the period is simply the limit.
        unguarded = left_by(_guarded(history, one, any_limit=earlier), one.since, one.until)
        slices, free = (list(_slices(history, one, times)) for times in ([(one.since, one.until)], unguarded))
        # Every namespace is made a moment before its quota.
        is_idle = one.how == RECREATED and not any(part.level.used for part in free)
        if any(part.excess for part in free) if earlier else not is_idle:
            yield LimitChange(one, slices, free, earlier)


def limit_change_row(history: History, change: LimitChange) -> LimitChangeRow:
    one, hard = change.loosening, parse_quantity(change.loosening.hard)
    peak = max(change.slices, key=lambda part: part.level.used, default=None)
    over = [part for part in change.unguarded if part.excess]
    return LimitChangeRow(
        cluster=history.cluster.name,
        namespace=history.namespace or None,
        quota=one.quota,
        resource=one.resource,
        kind=_kind(one, peak.level.used if peak else 0),
        how=one.how,
        at=one.since,
        until=one.until if one.until < FOREVER else None,
        seconds=seconds(max(min(one.until, history.period.measured_until) - one.since, 0)),
        actor=one.actor,
        person=one.person,
        before=hard,
        after=parse_quantity(one.raised_to) if one.how == RAISED else None,
        peak=None if peak is None else Quantity(peak.level.used, hard.notation),
        peak_at=peak and peak.since,
        over_seconds=seconds(length_of(part for part in over if not part.doubt)),
        maybe_over_seconds=seconds(length_of(part for part in over if part.doubt)),
        unguarded_seconds=seconds(length_of(change.unguarded)),
        complete=not any(part.doubt for part in change.slices),
        position=one.position,
        restored_position=one.restored_by or None,
        earlier=change.earlier,
    )


def _kind(one: Loosening, peak: int) -> str:
    """A raise that was only trimmed to what it was needed for is no temporary one."""
    if one.how != RAISED:
        return REMOVAL
    is_trimmed = one.lowered_to and peak <= parse_quantity(one.lowered_to).nanos
    return TEMPORARY_RAISE if one.restored_by and not is_trimmed else RAISE


def _slices(history: History, one: Loosening, times: list[tuple[int, int]]) -> Iterator[Slice]:
    # It takes a whole record of quotas to know that the limit had not come back.
    doubts = either(history.of_count(one.resource, one.scopes), history.of_quotas_in_force())
    for since, until in times:
        yield from history.slices(one.resource, one.scopes, parse_quantity(one.hard).nanos, doubts, since, until)


def _guarded(history: History, one: Loosening, *, any_limit: bool) -> Iterator[tuple[int, int]]:
    hard = parse_quantity(one.hard)
    for version in (version for versions in history.quotas.values() for version in versions):
        if version.since < one.until and version.until > one.since:
            limit = limit_on(version.quota, one.resource, one.scopes)
            if limit is not None and (any_limit or limit <= hard):
                yield version.since, version.until
