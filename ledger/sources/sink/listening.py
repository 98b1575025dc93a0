"""Which time an audit sink may vouch for. It is pure: the clock and the shared record are given to it."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from ledger.coverage.periods import Period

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


class Listening(msgspec.Struct, frozen=True):
    """A period in which some server was listening all the time, and what was posted then.

    `heard` posts came in time. `recorded` ones came later than an API server would send them, as from a log file,
    and so are taken to have come when their events happened.
    """

    since: int
    until: int
    heard: tuple[Run, ...] = ()
    recorded: tuple[Run, ...] = ()


def with_post(listening: Listening, events: Period, timing: Timing) -> Listening:
    """The post arrived at the period's end. An event that is dated after that says nothing of the time between."""
    arrived = listening.until
    if is_old(events, arrived, timing):
        return msgspec.structs.replace(
            listening, recorded=_joined([*listening.recorded, Run(*events, *events)], timing)
        )
    if events[0] > arrived + timing.delay:
        return listening
    run = Run(arrived, arrived, events[0], min(events[1], arrived))
    return msgspec.structs.replace(listening, heard=_joined([*listening.heard, run], timing))


def is_old(events: Period, arrived: int, timing: Timing) -> bool:
    return events[1] < arrived - timing.delay


def united(listenings: Iterable[Listening], timing: Timing) -> tuple[Listening, ...]:
    """Servers whose periods overlap have between them seen every post."""
    result: list[Listening] = []
    for listening in sorted(listenings, key=lambda listening: listening.since):
        if result and listening.since <= result[-1].until:
            before = result.pop()
            heard, recorded = before.heard + listening.heard, before.recorded + listening.recorded
            listening = Listening(
                before.since, max(before.until, listening.until), _joined(heard, timing), _joined(recorded, timing)
            )
        result.append(listening)
    return tuple(result[-_MOST_KEPT:])


def vouched(listening: Listening, timing: Timing) -> Iterator[Period]:
    yield from ((run.first, run.last) for run in listening.recorded)
    for index, run in enumerate(listening.heard):
        since, until = max(run.first, listening.since), listening.until - timing.delay
        if index == 0 and since == run.first:  # A log that is posted may run on into the present.
            since = min([since, *(old.last for old in listening.recorded if 0 < since - old.last <= timing.silence)])
        if listening.until - run.until > timing.silence:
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
