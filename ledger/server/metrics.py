"""The ledger's figures for Prometheus, read from the database at each scrape, so that all servers give the same."""

import logging
from collections.abc import Iterator, Mapping

import msgspec
from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from sqlalchemy import Connection, func, select

from ledger.books.quotas import read_global_quotas
from ledger.errors import LedgerError
from ledger.journal.clusters import Cluster, find_clusters
from ledger.journal.database import Database
from ledger.quota.objects import Object
from ledger.quota.quantity import UNIT
from ledger.store import tables
from ledger.times import FOREVER, SECOND, now

_PREFIX = "quota_ledger"
_FIGURES = {
    "used": "The ledger's own count at the horizon, in cores, bytes or objects.",
    "hard": "The quota's limit.",
    "reported": "The count in the quota's status.used.",
    "complete": "1 if the ledger's count is complete, and 0 if it may be wrong.",
}
_Figure = tuple[str, str, float, float, float | None, float]
_decode_figures = msgspec.json.Decoder(list[list[_Figure]]).decode

log = logging.getLogger(__name__)


class Metrics:
    def __init__(self, database: Database, extra_quotas: Mapping[str, Object]) -> None:
        self.registry = registry = CollectorRegistry()
        registry.register(_Books(database, extra_quotas))
        ProcessCollector(registry=registry)
        self.posts = Counter(
            f"{_PREFIX}_audit_posts", "Posts to this server's audit sink, by status.", ["code"], registry=registry
        )
        self.reviews = Counter(
            f"{_PREFIX}_admission_reviews", "This server's webhook answers.", ["cluster", "answer"], registry=registry
        )
        self.review_time = Histogram(
            f"{_PREFIX}_admission_duration_seconds", "How long the webhook took to answer.", registry=registry
        )
        # Without a first sample of zero, the first refusal would be no increase.
        for code in (200, 400, 401, 403, 413, 503):
            self.posts.labels(code)


class _Books(Collector):
    def __init__(self, database: Database, extra_quotas: Mapping[str, Object]) -> None:
        self._database, self._extra_quotas = database, extra_quotas

    def collect(self) -> Iterator[Metric]:
        try:
            with self._database.reading() as connection:
                families = list(self._read(connection))
        except LedgerError as error:
            log.warning("cannot read the metrics", extra={"error": str(error)})
            families = []
        yield GaugeMetricFamily(f"{_PREFIX}_database_up", "1 if the figures could be read.", value=bool(families))
        yield from families

    def _read(self, connection: Connection) -> Iterator[Metric]:
        place = ["cluster", "namespace", "quota"]
        figures = [_gauge(name, text, *place, "resource") for name, text in _FIGURES.items()]
        findings = _gauge("open_findings", "Confirmed findings that last at the horizon.", *place, "kind", "cause")
        unconfirmed = _gauge(
            "unconfirmed_findings", "Those for which the log may be to blame.", *place, "kind", "cause"
        )
        ages = _gauge("horizon_age_seconds", "How far the cluster's record is behind the clock.", "cluster")
        refusals = CounterMetricFamily(f"{_PREFIX}_refusals", "Recorded refusals.", labels=[*place, "reason"])
        found, denied = tables.findings.c, tables.denials.c
        for cluster in find_clusters(connection):
            for namespace, (quota, resource, *values) in self._figures(connection, cluster):
                for family, value in zip(figures, values, strict=True):
                    if value is not None:
                        family.add_metric([cluster.name, namespace, quota, resource], float(value))
            by_cause = (found.namespace, found.quota, found.kind, found.cause)
            lasting = (found.cluster_id == cluster.id, found.until == FOREVER)
            for counts, labels, wanted in (
                (findings, by_cause, (*lasting, found.confirmed == 1)),
                (unconfirmed, by_cause, (*lasting, found.confirmed == 0)),
                (refusals, (denied.namespace, denied.quota, denied.reason), (denied.cluster_id == cluster.id,)),
            ):
                for *names, count in connection.execute(select(*labels, func.count()).where(*wanted).group_by(*labels)):
                    counts.add_metric([cluster.name, *names], count)
            if cluster.horizon is not None:
                ages.add_metric([cluster.name], (now() - cluster.horizon) / SECOND)
        yield from (*figures, findings, unconfirmed, refusals, ages)

    def _figures(self, connection: Connection, cluster: Cluster) -> Iterator[tuple[str, _Figure]]:
        spaces = tables.namespaces.c
        query = select(spaces.namespace, spaces.figures).where(spaces.cluster_id == cluster.id)
        for namespace, text in connection.execute(query).all():
            yield from ((namespace, figure) for quota in _decode_figures(text) for figure in quota)
        for shared in read_global_quotas(connection, cluster, extra=self._extra_quotas):
            used, shortfalls = shared.total
            for name, hard in shared.hard.items():
                reported = shared.reported[name].nanos / UNIT if name in shared.reported else None
                yield (
                    "",
                    (shared.name, name, used[name].nanos / UNIT, hard.nanos / UNIT, reported, name not in shortfalls),
                )


def _gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"{_PREFIX}_{name}", text, labels=labels)
