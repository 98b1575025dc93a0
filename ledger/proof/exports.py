"""The entries as JSON lines, each with exactly the values that were hashed. docs/format.md specifies them."""

from collections.abc import Generator

import msgspec
from sqlalchemy import Connection

from ledger.errors import LedgerError
from ledger.journal import chain
from ledger.journal.clusters import Cluster, find_clusters
from ledger.journal.database import Database
from ledger.journal.observations import Entry
from ledger.journal.replays import LoggedReplay, StoredCount, StoredNumber, StoredText, read_replays
from ledger.proof.chains import Link, Problem, inspecting, walk
from ledger.recording.rebuilding import Progress


class End(msgspec.Struct):
    """What a cluster holds beside its chain, and so no hash covers. `remaining` counts the clusters still to come."""

    remaining: StoredCount
    rules: StoredText
    rules_version: StoredNumber
    settle: StoredCount
    replays: list[LoggedReplay]


class Line(msgspec.Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One entry. A cluster's last one also has `end`."""

    format: int
    cluster: str
    position: StoredCount
    batch: StoredCount
    type: str
    at: StoredNumber
    received: StoredNumber
    source_id: str
    namespace: str
    resource: str
    name: str
    subresource: str
    uid: str
    version: StoredNumber
    operation: str
    outcome: str
    code: StoredNumber
    actor: str
    client: str
    metadata: str
    spec: str
    status: str
    detail: str
    old_scopes: str
    new_scopes: str
    previous: str
    hash: str
    end: End | None = None

    def entry(self) -> Entry:
        return Entry(**{field: getattr(self, field) for field in _ENTRY_FIELDS})


_ENTRY_FIELDS = Line.__struct_fields__[2:-3]


def export(
    database: Database, cluster: str | None = None, progress: Progress | None = None
) -> Generator[bytes, None, None]:
    """The lines, from one snapshot. A chain that fails to verify raises LedgerError before its last line."""
    with inspecting(database) as connection:
        clusters = [found for found in find_clusters(connection, cluster) if found.position]
        for done, found in enumerate(clusters, 1):
            line = None
            for link in walk(connection, found):
                if isinstance(link, Problem):
                    raise LedgerError(f"the export stopped, as cluster {found.name} fails `ledger verify` ({link})")
                if line is not None:
                    yield msgspec.json.encode(line) + b"\n"
                line = line_of(found.name, link)
                if progress and line.position % 1000 == 0:
                    progress(line.position, found.position)
            assert line is not None
            line.end = end_of(connection, found, len(clusters) - done)
            yield msgspec.json.encode(line) + b"\n"


def end_of(connection: Connection, cluster: Cluster, remaining: int = 0) -> End:
    return End(remaining, cluster.rules, cluster.rules_version, cluster.settle, read_replays(connection, cluster))


def line_of(cluster: str, link: Link) -> Line:
    values = {field: getattr(link.entry, field) for field in _ENTRY_FIELDS}
    return Line(chain.FORMAT, cluster, **values, previous=link.previous.hex(), hash=link.hash.hex())
