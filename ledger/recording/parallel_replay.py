"""A long replay leaves some of its namespaces to a second process, which runs the same fold and only reads."""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import msgspec

from ledger.coverage.spans import Coverage
from ledger.coverage.vouching import Vouching
from ledger.journal.clusters import Cluster
from ledger.journal.database import Database
from ledger.journal.long_work import following
from ledger.processes import REPLAYING, second_process_for
from ledger.quota.rules import BUILT_IN
from ledger.recording.projector import Projection, Projector
from ledger.store.saving import NewRows
from ledger.store.store import Store

# A group of namespaces, with its rows if the second process has made them.
Turn = tuple[list[str], NewRows | None]

# A thread takes the rows of so many groups out of the pipe, so that the second process seldom has to wait.
_GROUPS_AHEAD = 8
_decode_rows = msgspec.msgpack.Decoder(NewRows).decode


class Assignment(msgspec.Struct):
    """`url` holds a password, so this goes through a pipe and not the command line."""

    url: str
    cluster: Cluster
    vouching: list[Vouching]
    groups: list[list[str]]


@contextmanager
def shared_out(assignment: Assignment, kept: list[list[str]]) -> Iterator[Iterator[Turn]]:
    """The turns of the assigned groups, and of those that are `kept` for this process."""
    request = msgspec.msgpack.encode(assignment)
    with (
        ThreadPoolExecutor(1) as thread,
        second_process_for(REPLAYING, request, "the replay's second process") as receive,
    ):
        yield _from_both_ends(deque(assignment.groups), deque(kept), partial(thread.submit, receive))


def _from_both_ends(
    assigned: deque[list[str]], kept: deque[list[str]], order_next: Callable[[], Future[bytes]]
) -> Iterator[Turn]:
    """The second process works from the first group on, and this one from the last while it has nothing to store.

    So both are busy until they meet, whatever the groups and the database cost.
    """
    ordered = deque(order_next() for _ in range(_GROUPS_AHEAD))
    while assigned or kept:
        if assigned and (ordered[0].done() or len(assigned) + len(kept) == 1):
            ordered.append(order_next())
            yield assigned.popleft(), _decode_rows(ordered.popleft().result())
        else:
            yield (kept or assigned).pop(), None


def project_assigned(_: str) -> Iterator[NewRows]:
    # There is none if the first process was killed before it knew of any.
    if not (request := sys.stdin.buffer.read()):
        return
    assignment = msgspec.msgpack.decode(request, type=Assignment)
    cluster, coverage = assignment.cluster, Coverage(assignment.vouching)
    with Database(assignment.url, to_replay=True) as database, following(database) as connection:
        projector = Projector(BUILT_IN[cluster.rules])
        projection = Projection(projector, Store(connection, cluster), coverage, changed_by=cluster.position)
        projection.any_voided = False  # The ledger may hold the rows of a replay that was killed.
        for group in assignment.groups:
            yield projection.afresh(group)
