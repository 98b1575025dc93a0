"""Which time an audit sink may vouch for. It is pure: the clock and the shared record are given to it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from ledger.coverage.spans import Period

# Older ones are already in the journal, and can't grow any more.
_MOST_KEPT = 16


class Timing(NamedTuple):
    """An event arrives within `delay` or never. After `silence` with no post, the API server may be cut off."""

    delay: int
    silence: int


class Run(NamedTuple):
    """Posts with no silence between them: from when until when they came, and their first and last event."""

    since: int
    until: int
    first: int
    last: int


class Shift(msgspec.Struct, frozen=True):
    """A period in which some server was listening all the time, and what was posted then.

    `heard` posts came in time. `recorded` ones came later than an API server would send them, as from a log file,
    and so are taken to have come when their events happened.
    """

    since: int
    until: int
    heard: tuple[Run, ...] = ()
    recorded: tuple[Run, ...] = ()


def with_post(shift: Shift, events: Period, timing: Timing) -> Shift:
    """The post arrived at the shift's end. An event that is dated after that says nothing of the time between."""
    arrived = shift.until
    if is_old(events, arrived, timing):
        return msgspec.structs.replace(shift, recorded=_joined([*shift.recorded, Run(*events, *events)], timing))
    if events[0] > arrived + timing.delay:
        return shift
    run = Run(arrived, arrived, events[0], min(events[1], arrived))
    return msgspec.structs.replace(shift, heard=_joined([*shift.heard, run], timing))


def is_old(events: Period, arrived: int, timing: Timing) -> bool:
    return events[1] < arrived - timing.delay


def united(shifts: Iterable[Shift], timing: Timing) -> tuple[Shift, ...]:
    """Servers whose shifts overlap have between them seen every post."""
    result: list[Shift] = []
    for shift in sorted(shifts, key=lambda shift: shift.since):
        if result and shift.since <= result[-1].until:
            before = result.pop()
            heard, recorded = before.heard + shift.heard, before.recorded + shift.recorded
            shift = Shift(
                before.since, max(before.until, shift.until), _joined(heard, timing), _joined(recorded, timing)
            )
        result.append(shift)
    return tuple(result[-_MOST_KEPT:])


def vouched(shift: Shift, timing: Timing) -> Iterator[Period]:
    yield from ((run.first, run.last) for run in shift.recorded)
    for index, run in enumerate(shift.heard):
        since, until = max(run.first, shift.since), shift.until - timing.delay
        if index == 0 and since == run.first:  # A log that is posted may run on into the present.
            since = min([since, *(old.last for old in shift.recorded if 0 < since - old.last <= timing.silence)])
        if shift.until - run.until > timing.silence:
            until = min(until, run.last)
        if since <= until:
            yield since, until


def _joined(runs: Iterable[Run], timing: Timing) -> tuple[Run, ...]:
    joined: list[Run] = []
    for run in sorted(runs):
        if joined and run.since - joined[-1].until <= timing.silence:
            both = joined.pop()
            run = Run(both.since, max(both.until, run.until), min(both.first, run.first), max(both.last, run.last))
        joined.append(run)
    return tuple(joined[-_MOST_KEPT:])
