"""The raises and removals of a period, and what was used meanwhile."""

from collections.abc import Iterator
from dataclasses import dataclass

from ledger.books.history import NamespaceHistory, Slice
from ledger.books.loosenings import RAISED, RECREATED, limit_on, read_loosenings
from ledger.coverage.completeness import Completeness, Shortfall
from ledger.coverage.over_time import Question
from ledger.coverage.periods import left_by
from ledger.quota.objects import QUOTAS
from ledger.quota.quantity import Quantity, parse_quantity
from ledger.reports.measures import length_of
from ledger.reports.numbers import seconds
from ledger.reports.rows import LimitChangeRow
from ledger.store.openings import Loosening
from ledger.times import FOREVER

RAISE, TEMPORARY_RAISE, REMOVAL = "raise", "temporary-raise", "removal"


@dataclass(frozen=True)
class LimitChange:
    """`slices` hold the count in the period against the old limit, and `unguarded` those with no other as tight."""

    loosening: Loosening
    slices: list[Slice]
    unguarded: list[Slice]

    @property
    def lifts(self) -> bool:
        """Whether it took a limit from a namespace that lived on."""
        return self.loosening.how not in (RAISED, RECREATED)


def read_limit_changes(history: NamespaceHistory) -> list[LimitChange]:
    """Those that began in the period, or were taken back in it."""
    since, until, _ = history.period
    changes = []
    for one in read_loosenings(history.books, history.namespace, history.governing, until):
        if since <= one.since or (one.restored_by and since <= one.until):
            unguarded = left_by(_kept_as_tight(history, one), one.since, one.until)
            slices = [list(_slices(history, one, times)) for times in ([(one.since, one.until)], unguarded)]
            # Every namespace is made a moment before its quota.
            if one.how != RECREATED or any(part.level.used for part in slices[1]):
                changes.append(LimitChange(one, *slices))
    return changes


def unlimited_count(history: NamespaceHistory, one: Loosening) -> Question:
    """It takes a whole record of quotas to know that the limit had not come back."""
    count = history.of_count(one.resource, one.scopes)

    def ask(known: Completeness, at: int) -> Shortfall | None:
        return count(known, at) or known.of_kind(QUOTAS, at)

    return ask


def limit_change_row(history: NamespaceHistory, change: LimitChange) -> LimitChangeRow:
    one, hard = change.loosening, parse_quantity(change.loosening.hard)
    peak = max(change.slices, key=lambda part: part.level.used, default=None)
    over = [part for part in change.unguarded if part.excess]
    return LimitChangeRow(
        cluster=history.cluster.name,
        namespace=history.namespace,
        quota=one.quota,
        resource=one.resource,
        kind=REMOVAL if one.how != RAISED else TEMPORARY_RAISE if one.restored_by else RAISE,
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
    )


def _slices(history: NamespaceHistory, one: Loosening, times: list[tuple[int, int]]) -> Iterator[Slice]:
    hard, ask = parse_quantity(one.hard).nanos, unlimited_count(history, one)
    for since, until in times:
        yield from history.slices(one.resource, one.scopes, hard, ask, since, until)


def _kept_as_tight(history: NamespaceHistory, one: Loosening) -> Iterator[tuple[int, int]]:
    hard = parse_quantity(one.hard)
    for version in (version for versions in history.quotas.values() for version in versions):
        if version.since < one.until and version.until > one.since:
            limit = limit_on(version.quota, one.resource, one.scopes)
            if limit is not None and limit <= hard:
                yield version.since, version.until
