"""The webhook's reservations. They are no projection, since they stand for writes that no entry shows yet."""

from typing import NamedTuple

from sqlalchemy import Connection, Integer, bindparam, func, literal

from ledger.fold.versions import Version
from ledger.journal.clusters import CLUSTER_ROWS, Cluster, read_cluster
from ledger.journal.schema import cluster_table, clusters, numbers, select_columns, texts
from ledger.store.store import Store

_TABLE = cluster_table(
    "reservations",
    *numbers("serial", key=True),
    *texts("namespace", "resource", "name", "uid"),
    *numbers("version"),
    *texts("scopes", "cost"),
    *numbers("expires"),
)


class Reservation(NamedTuple):
    """All that an object will hold if the write succeeds. `version` is the one that it replaces, and 0 for a create."""

    namespace: str
    resource: str
    name: str
    uid: str
    version: int
    scopes: str
    cost: str
    expires: int

    @property
    def key(self) -> str:
        return f"{self.resource}/{self.name}"

    def is_settled_by(self, seen: Version | None) -> bool:
        """An update succeeds as the very next version or never, so any later one settles it."""
        if seen is None or not seen.uid or seen.uid != self.uid:
            return False
        return not self.version or seen.version > self.version or bool(seen.gone)


_OWN = _TABLE.c.cluster_id == bindparam("cluster")
_ROWS = select_columns(_TABLE, ("serial", *Reservation._fields)).order_by(_TABLE.c.serial)
_NEWER = _ROWS.where(_OWN, _TABLE.c.serial > bindparam("after"))
_PURGE = _TABLE.delete().where(_OWN, _TABLE.c.expires < bindparam("before"))
_INSERT = _TABLE.insert()
_HEAD = CLUSTER_ROWS.where(clusters.c.name == bindparam("name"))
_LOCK = _HEAD.add_columns(func.pg_advisory_xact_lock(literal(int.from_bytes(b"resv"), Integer), clusters.c.id))


def lock_reservations(connection: Connection, cluster: str) -> Cluster:
    """Wait for the cluster's other reservers, and give its head as it was before that.

    On PostgreSQL this is not the recorders' lock, so that no request waits for an import or a replay.
    """
    if connection.dialect.name == "sqlite":
        return read_cluster(connection, cluster)
    *head, _lock = connection.execute(_LOCK, {"name": cluster}).one()
    return Cluster(*head)


def read_reservations(store: Store, after_serial: int) -> dict[int, Reservation]:
    return {
        serial: Reservation(*row) for serial, *row in store.run(_NEWER, cluster=store.cluster.id, after=after_serial)
    }


def save_reservation(store: Store, serial: int, reservation: Reservation) -> None:
    store.connection.execute(_INSERT, {"cluster_id": store.cluster.id, "serial": serial, **reservation._asdict()})


def purge_reservations(store: Store, expired_before: int) -> None:
    store.run(_PURGE, cluster=store.cluster.id, before=expired_before)
