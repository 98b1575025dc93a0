"""The log of replays: who had a cluster counted again, when, and under which rules."""

from typing import Annotated

import msgspec
from sqlalchemy import Connection

from ledger.journal.clusters import Cluster
from ledger.journal.schema import replays, select_columns

# An export carries this log, so its values are checked on the way in.
StoredNumber = Annotated[int, msgspec.Meta(ge=-(2**63), le=2**63 - 1)]
StoredCount = Annotated[int, msgspec.Meta(ge=0, le=2**60)]
StoredText = Annotated[str, msgspec.Meta(pattern=r"^[^\x00]*\Z")]


class LoggedReplay(msgspec.Struct, frozen=True):
    at: StoredNumber
    position: StoredCount
    by: StoredText
    old_rules: StoredText
    rules: StoredText
    rules_version: StoredNumber
    settle: StoredCount


def read_replays(connection: Connection, cluster: Cluster) -> list[LoggedReplay]:
    query = select_columns(replays, LoggedReplay.__struct_fields__).where(replays.c.cluster_id == cluster.id)
    return [LoggedReplay(*row) for row in connection.execute(query.order_by(replays.c.number))]


def log_replay(connection: Connection, cluster: Cluster, replay: LoggedReplay) -> None:
    """It takes its number from the cluster's count of rebuilds."""
    values = msgspec.structs.asdict(replay)
    connection.execute(replays.insert().values(cluster_id=cluster.id, number=cluster.rebuilds, **values))
