"""A long replay leaves some of its namespaces to a second process, which runs the same fold and only reads."""

import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import msgspec

from ledger.coverage.spans import Coverage, Vouching
from ledger.journal.clusters import Cluster
from ledger.journal.database import Database
from ledger.processes import answer, second_process
from ledger.quota.rules import BUILT_IN
from ledger.recording.projector import Projection, Projector
from ledger.store.saving import NewRows


class Share(msgspec.Struct):
    """`url` holds a password, so this goes through a nameless file and not the command line."""

    url: str
    cluster: Cluster
    vouching: list[Vouching]
    groups: list[list[str]]


@contextmanager
def shared_out(share: Share) -> Iterator[Callable[[], NewRows]]:
    """Gives a function that waits for the next group's rows."""
    decode = msgspec.msgpack.Decoder(NewRows).decode
    with tempfile.TemporaryFile() as request:
        request.write(msgspec.msgpack.encode(share))
        request.seek(0)
        with second_process(__name__, "", request, "the replay's second process") as receive:
            yield lambda: decode(receive())


def _project(_: str) -> Iterator[NewRows]:
    share = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Share)
    cluster, coverage = share.cluster, Coverage(share.vouching)
    with Database(share.url) as database, database.reading() as connection:
        projector = Projector(cluster, BUILT_IN[cluster.rules])
        projection = Projection(projector, connection, cluster, coverage, any_voided=False, changed_by=cluster.position)
        for group in share.groups:
            yield projection.afresh(group)


if __name__ == "__main__":
    answer(_project)
