"""Where a miscount could have gone unseen, so that "no findings" isn't read as more than it is."""

import msgspec
from sqlalchemy import Connection, func, select

from ledger.books.usage import remedy_for
from ledger.journal.clusters import Cluster
from ledger.quota.costs import counted_resource
from ledger.store import tables
from ledger.times import FOREVER


def blind_spots(connection: Connection, cluster: Cluster, namespace: str | None = None) -> list[str]:
    """Sentences for the user; none if every figure is complete and there is no gap."""
    spaces, gaps = tables.namespaces.c, tables.gaps.c
    query = select(spaces.figures).where(spaces.cluster_id == cluster.id)
    texts = connection.execute(query if namespace is None else query.where(spaces.namespace == namespace)).scalars()
    figures = [figure for text in texts for quota in msgspec.json.decode(text) for figure in quota]
    incomplete = [counted_resource(resource) for _, resource, *_, complete in figures if not complete]
    in_gaps = select(func.count()).where(gaps.cluster_id == cluster.id, gaps.until < FOREVER)
    gap_count = connection.execute(
        in_gaps if namespace is None else in_gaps.where(gaps.namespace.in_(["", namespace]))
    ).scalar()

    sentences = []
    if incomplete:
        sentences.append(
            f"{len(incomplete)} of the {len(figures)} figures of cluster {cluster.name} are incomplete, and so prove "
            f"no miscount. To complete them: {remedy_for(cluster, set(incomplete))}"
        )
    if gap_count:
        sentences.append(
            f"Cluster {cluster.name} has {gap_count} gap{'s' * (gap_count > 1)}, in which nothing was compared: "
            "see `ledger sql 'SELECT * FROM gaps'`."
        )
    return sentences
