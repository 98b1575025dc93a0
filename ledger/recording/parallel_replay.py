"""A long replay leaves some of its namespaces to a second process, which runs the same fold and only reads."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from ledger.coverage.spans import Coverage
from ledger.coverage.vouching import Vouching
from ledger.journal.clusters import Cluster
from ledger.journal.database import Database
from ledger.journal.long_work import following
from ledger.processes import answer, second_process
from ledger.quota.rules import BUILT_IN
from ledger.recording.projector import Projection, Projector
from ledger.store.saving import NewRows
from ledger.store.store import Store


class Assignment(msgspec.Struct):
    """`url` holds a password, so this goes through a nameless file and not the command line."""

    url: str
    cluster: Cluster
    vouching: list[Vouching]
    groups: list[list[str]]


@contextmanager
def shared_out(assignment: Assignment) -> Iterator[Callable[[], NewRows]]:
    """Gives a function that waits for the next group's rows."""
    decode = msgspec.msgpack.Decoder(NewRows).decode
    with tempfile.TemporaryFile() as request:
        request.write(msgspec.msgpack.encode(assignment))
        request.seek(0)
        with second_process(__name__, "", request, "the replay's second process") as receive:
            yield lambda: decode(receive())


def _project(_: str) -> Iterator[NewRows]:
    assignment = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Assignment)
    cluster, coverage = assignment.cluster, Coverage(assignment.vouching)
    with Database(assignment.url, to_replay=True) as database, following(database) as connection:
        projector = Projector(BUILT_IN[cluster.rules])
        projection = Projection(projector, Store(connection, cluster), coverage, changed_by=cluster.position)
        projection.any_voided = False  # The ledger may hold the rows of a replay that was killed.
        for group in assignment.groups:
            yield projection.afresh(group)


if __name__ == "__main__":
    answer(_project)
