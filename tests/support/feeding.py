"""A simulated history's inputs, and recording them calmly or in the worst way."""

from contextlib import suppress
from dataclasses import dataclass
from decimal import Decimal

from msgspec.structs import replace
from sqlalchemy import event

from ledger.journal.batches import Span
from ledger.journal.observations import WATCHED, Observation, observe_object
from ledger.journal.queries import run_query
from ledger.recording.recorder import Recorder
from ledger.sources.audit import decode_event, observe_event
from ledger.sources.listings import observe_objects
from tests.support.simulation import KINDS, SECOND

VIEWS = [
    "SELECT namespace, object_resource, object_name, scopes, resource, amount, since, until FROM charges",
    "SELECT id, namespace, quota, kind, cause, since, until, count, amounts, confirmed FROM findings",
    "SELECT * FROM gaps",
    "SELECT * FROM usage",
    "SELECT * FROM shared_usage",
    "SELECT namespace, quota, resource, amount, at, object_name FROM shared_postings",
]


@dataclass
class Input:
    source: str
    since: int
    until: int
    observations: list
    join: int | None = 0


class Crash(Exception):
    pass


def log(history, since, until):
    events = [(at, observe_event(decode_event(line))) for at, line in history.events if since <= at <= until]
    seen = [one for _, one in events if isinstance(one, Observation)]
    return Input("log", events[0][0], events[-1][0], seen) if events else None


def listing(history, at, source="snapshot"):
    pairs = [(resource, obj) for (_, resource, _), obj in history.objects_at(at).items()]
    return Input(source, at, at, observe_objects(at, pairs, resources=[*KINDS, "namespaces"], all_namespaces=True))


def watch(history, since, until, skew):
    delivered = [
        observe_object(WATCHED, at + skew, resource, obj, operation=operation, outcome="admitted")
        for at, resource, operation, obj in history.changes
        if since < at and at + abs(skew) <= until
    ]
    return Input("watch", since, until, [*listing(history, since).observations, *delivered])


def record_calmly(database, inputs):
    recorder = Recorder(database, "c")
    for one in inputs:
        with recorder.batch(one.source, "calm", one.join) as batch:
            batch.record([replace(o) for o in one.observations], [Span(one.since, one.until)])


def record_wildly(database, inputs, draw):
    """Two writers take turns, in small chunks, with some events held back, and die at random statements."""
    fuse = [0]

    @event.listens_for(database.engine, "before_cursor_execute")
    def burn(*_):
        fuse[0] -= 1
        if fuse[0] == 0:
            raise Crash

    recorders = [Recorder(database, "c"), Recorder(database, "c")]
    todo = [*inputs, *draw.sample(inputs, 1)]
    draw.shuffle(todo)
    while todo:
        one, fuse[0] = todo[-1], draw.randrange(1, 400) if draw.random() < 0.3 else 0
        lateness = draw.choice([0, SECOND, 300 * SECOND])
        queue = sorted(one.observations, key=lambda o: o.at + draw.randrange(lateness + 1) * (draw.random() < 0.2))
        with suppress(Crash):
            with draw.choice(recorders).batch(one.source, "wild", one.join) as batch:
                while queue:
                    size = draw.randrange(5, 120)
                    chunk, queue = queue[:size], queue[size:]
                    until = max(one.since, min(one.until, max(o.at for o in chunk)))
                    batch.record([replace(o) for o in chunk], [Span(one.since, until)], more=draw.random() < 0.5)
                batch.record([], [Span(one.since, one.until)])
            todo.pop()
    fuse[0] = 0


def views(database):
    found = []
    for query in VIEWS:
        with run_query(database, query) as (_, rows):
            found.append(
                sorted(repr([float(v) if isinstance(v, int | Decimal) else v for v in row.values()]) for row in rows)
            )
    return found
