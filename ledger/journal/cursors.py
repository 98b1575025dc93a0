"""Where each live source has got to, saved in the same transaction as what it recorded."""

from collections.abc import Mapping

from sqlalchemy import Connection, select

from ledger.journal.clusters import Cluster
from ledger.journal.schema import clusters, cursors


def read_cursors(connection: Connection, cluster: str) -> dict[str, str]:
    query = select(cursors.c.name, cursors.c.value).where(cursors.c.cluster_id == clusters.c.id)
    return dict(connection.execute(query.where(clusters.c.name == cluster)).all())


def has_live_source(connection: Connection, cluster: Cluster | None = None) -> bool:
    """Whether a watch or a sink has recorded here, and so may be waiting. On SQLite all clusters share one lock."""
    query = select(cursors.c.name).limit(1)
    if cluster and connection.dialect.name != "sqlite":
        query = query.where(cursors.c.cluster_id == cluster.id)
    return connection.execute(query).first() is not None


def save_cursors(connection: Connection, cluster: Cluster, values: Mapping[str, str]) -> None:
    if values:
        connection.execute(cursors.delete().where(cursors.c.cluster_id == cluster.id, cursors.c.name.in_(list(values))))
        rows = [{"cluster_id": cluster.id, "name": name, "value": value} for name, value in values.items()]
        connection.execute(cursors.insert(), rows)
