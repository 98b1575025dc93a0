"""Each cluster's chain: its head, its lock, and its name."""

import re
from dataclasses import asdict, dataclass
from typing import Any

from sqlalchemy import Connection, bindparam, select

from ledger.errors import LedgerError, NotOnRecord, excerpt
from ledger.journal.chain import GENESIS
from ledger.journal.database import Database
from ledger.journal.schema import PROJECTION_VERSION, PRUNING_COLUMNS, clusters, replays, select_columns
from ledger.quota.rules import DEFAULT, Rules
from ledger.times import BEGINNING, SECOND

SANDBOX = "sandbox"
DEFAULT_SETTLE = 10 * SECOND
UNPRUNED: dict[str, Any] = {"pruned_position": 0, "pruned_before": BEGINNING, "pruned_by": 0}

_NAME = re.compile(r"\S(?:.{0,251}\S)?")


@dataclass
class Cluster:
    """The head of a chain. `horizon` is the latest time that a source vouches for.

    The entries up to `pruned_position` were dropped, and the books begin at `pruned_before`. `pruned_by` is the
    position of the entry that says so.
    """

    id: int
    name: str
    position: int
    hash: bytes
    parts: int
    batches: int
    latest_at: int
    horizon: int | None
    rules: str
    rules_version: int
    settle: int
    rebuilds: int
    projection_version: int
    generation: int
    pruned_position: int
    pruned_before: int
    pruned_by: int

    @property
    def present(self) -> int:
        """Its "now": the horizon, or while nothing vouches for it, its latest entry."""
        return self.latest_at if self.horizon is None else self.horizon


CLUSTER_ROWS = select_columns(clusters, Cluster.__dataclass_fields__)
_NAMED = CLUSTER_ROWS.where(clusters.c.name == bindparam("name"))
_LOCK = _NAMED.with_for_update()
_SAVE = clusters.update().where(clusters.c.id == bindparam("cluster_id"))


def find_clusters(connection: Connection, name: str | None = None) -> list[Cluster]:
    """All clusters by name, or the named one."""
    known = [Cluster(*row) for row in connection.execute(CLUSTER_ROWS.order_by(clusters.c.name))]
    found = [cluster for cluster in known if name in (None, cluster.name)]
    if name is not None and not found:
        names = ", ".join(cluster.name for cluster in known) or "none"
        raise NotOnRecord(f"the ledger has no cluster {excerpt(name)} (it has: {names})")
    return found


def read_cluster(connection: Connection, name: str) -> Cluster:
    """One that is known to exist."""
    return Cluster(*connection.execute(_NAMED, {"name": name}).one())


def only_cluster(connection: Connection, name: str | None) -> Cluster:
    """For a question about one. The sandbox is meant only where it is named, or is all there is."""
    found = find_clusters(connection, name)
    found = [cluster for cluster in found if cluster.name != SANDBOX] or found
    if not found:
        raise LedgerError("the ledger is empty: import something, or give --live or --snapshot")
    if len(found) > 1:
        names = ", ".join(cluster.name for cluster in found)
        raise LedgerError(f"the ledger has several clusters ({names}): name one with --cluster")
    return found[0]


def cluster_for_writing(database: Database, flag: str | None, from_source: str | None = None) -> str:
    name = flag if flag is not None else from_source
    if name is None:
        with database.reading() as connection:
            names = [cluster.name for cluster in find_clusters(connection) if cluster.name != SANDBOX]
        if len(names) > 1:
            raise LedgerError(f"the ledger has several clusters ({', '.join(names)}): name one with --cluster")
        return names[0] if names else "default"
    if name == SANDBOX:
        raise LedgerError("the cluster sandbox is only for `ledger apply` and `ledger delete`: give another --cluster")
    return name


def lock_cluster(connection: Connection, name: str, rules: Rules | None = None, settle: int | None = None) -> Cluster:
    """Wait for the cluster's other writers. A cluster that is new starts with these rules and this settling time."""
    row = connection.execute(_LOCK, {"name": name}).first() if name.isprintable() else None
    if row is None:
        _create(connection, name, rules, settle)
        row = connection.execute(_LOCK, {"name": name}).one()
    return Cluster(*row)


def save_cluster(connection: Connection, cluster: Cluster) -> None:
    values = {key: value for key, value in asdict(cluster).items() if key not in ("id", "name", *PRUNING_COLUMNS)}
    connection.execute(_SAVE, {"cluster_id": cluster.id, **values})


def save_pruning(connection: Connection, cluster: Cluster) -> None:
    connection.execute(_SAVE, {"cluster_id": cluster.id, **{key: getattr(cluster, key) for key in PRUNING_COLUMNS}})


def _create(connection: Connection, name: str, rules: Rules | None, settle: int | None) -> None:
    if not (_NAME.fullmatch(name) and name.isprintable()):
        raise LedgerError(f"{excerpt(name)} cannot name a cluster: use 1 to 253 printable characters")
    if connection.dialect.name == "postgresql":
        connection.exec_driver_sql("SELECT pg_advisory_xact_lock(hashtext('quota-ledger: new cluster'))")
        if connection.execute(select(clusters.c.id).where(clusters.c.name == name)).first():
            return
    latest_choice = select(replays.c.rules, replays.c.rules_version).order_by(replays.c.at.desc()).limit(1)
    inherited = None if rules else connection.execute(latest_choice).first()
    rules_name, rules_version = inherited or ((rules or DEFAULT).name, (rules or DEFAULT).version)
    start = {"position": 0, "hash": GENESIS, "parts": 0, "batches": 0, "latest_at": BEGINNING, "rebuilds": 0}
    counted = {"rules": rules_name, "rules_version": rules_version, "projection_version": PROJECTION_VERSION}
    start |= {"generation": 1, **UNPRUNED}
    settle = DEFAULT_SETTLE if settle is None else settle
    connection.execute(clusters.insert().values(name=name, settle=settle, **counted, **start))
