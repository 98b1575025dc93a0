"""What every reader says about the state of its knowledge."""

from sqlalchemy import Connection

from ledger.cli.output import note
from ledger.journal.clusters import SANDBOX, Cluster, find_clusters
from ledger.journal.rule_choice import version_problem
from ledger.times import format_time


def clusters_to_read(connection: Connection, name: str | None, at: int | None = None) -> list[Cluster]:
    """The named cluster or all of them, with a warning for each whose answer needs one."""
    clusters = find_clusters(connection, name)
    for cluster in clusters:
        if problem := version_problem(cluster):
            note(f"Warning: {problem}.")
        if at is not None and cluster.horizon is not None and at > cluster.horizon and cluster.name != SANDBOX:
            note(
                f"Warning: {format_time(at)} is past the horizon of cluster {cluster.name}, "
                f"{format_time(cluster.horizon)}: this is its last known state."
            )
    return clusters
