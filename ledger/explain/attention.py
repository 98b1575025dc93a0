"""Which namespaces to look at first."""

from collections.abc import Iterator, Mapping
from decimal import Decimal

import msgspec
from sqlalchemy import Connection, exists, select

from ledger.books.moment import present
from ledger.books.quotas import read_global_quotas
from ledger.books.usage import read_usage
from ledger.explain.recent import LOOK_BACK
from ledger.explain.refusals import OTHER
from ledger.journal.clusters import Cluster
from ledger.journal.observations import CLUSTER_WIDE
from ledger.quota.objects import Object
from ledger.store import tables

_decode_figures = msgspec.json.Decoder(float_hook=Decimal).decode


def needing_attention(
    connection: Connection, cluster: Cluster, at: int | None, extra: Mapping[str, Object] | None
) -> list[str]:
    """Those with a finding that lasts, then with recent refusals, a recent finding, or a quota with no room left."""
    until = present(cluster) if at is None else at
    since = min(until, present(cluster)) - LOOK_BACK
    spaces, findings, denials = tables.namespaces.c, tables.findings.c, tables.denials.c
    found = (findings.cluster_id == cluster.id, findings.namespace == spaces.namespace, findings.since <= until)
    refused = (denials.cluster_id == cluster.id, denials.namespace == spaces.namespace, denials.reason != OTHER)
    query = select(
        spaces.namespace,
        exists().where(*found, findings.until > until),
        exists().where(*refused, denials.at.between(since, until)),
        exists().where(*found, findings.until >= since),
    ).where(spaces.cluster_id == cluster.id, spaces.namespace != CLUSTER_WIDE)
    full = set(_full(connection, cluster, at))
    for quota in read_global_quotas(connection, cluster, None, at, extra):
        used = quota.total.used
        if any(used[name] and hard <= used[name] for name, hard in quota.hard.items()):
            full.update(quota.shares)
    signs = {name: (*map(bool, rest), name in full) for name, *rest in connection.execute(query)}
    return sorted((name for name in sorted(signs) if any(signs[name])), key=signs.__getitem__, reverse=True)


def _full(connection: Connection, cluster: Cluster, at: int | None) -> Iterator[str]:
    if at is not None:
        yield from (f.namespace or "" for f in read_usage(connection, cluster, None, at) if f.used and f.hard <= f.used)
        return
    spaces = tables.namespaces.c
    for name, text in connection.execute(
        select(spaces.namespace, spaces.figures).where(spaces.cluster_id == cluster.id)
    ):
        figures = (figure for quota in _decode_figures(text) for figure in quota)
        if any(used and hard <= used for _, _, used, hard, *_ in figures):
            yield name
