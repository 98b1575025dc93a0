"""The ledger's figures for Prometheus, read from the database at each scrape, so that all servers give the same."""

import logging
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from ledger.errors import LedgerError
from ledger.library.backend import Backend
from ledger.times import SECOND, now
from ledger.wording import printable

_Family = GaugeMetricFamily | CounterMetricFamily
_PREFIX = "quota_ledger"
_FIGURES = {
    "used": "The ledger's own count at the horizon, in cores, bytes or objects.",
    "hard": "The quota's limit.",
    "reported": "The count in the quota's status.used.",
    "complete": "1 if the ledger's count is complete, and 0 if it may be wrong.",
}

log = logging.getLogger(__name__)


class Metrics:
    def __init__(self, backend: Backend) -> None:
        self.registry = registry = CollectorRegistry()
        registry.register(_Books(backend))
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
    def __init__(self, backend: Backend) -> None:
        self._backend = backend

    def collect(self) -> Iterator[Metric]:
        try:
            families = list(self._read())
        except LedgerError as error:
            log.warning("cannot read the metrics", extra={"error": str(error)})
            families = []
        yield GaugeMetricFamily(f"{_PREFIX}_database_up", "1 if the figures could be read.", value=bool(families))
        yield from families

    def _read(self) -> Iterator[Metric]:
        place = ["cluster", "namespace", "quota"]
        figures = {name: _gauge(name, text, *place, "resource") for name, text in _FIGURES.items()}
        findings = _gauge("open_findings", "Confirmed findings that last at the horizon.", *place, "kind", "cause")
        unconfirmed = _gauge(
            "unconfirmed_findings", "Those for which the log may be to blame.", *place, "kind", "cause"
        )
        ages = _gauge("horizon_age_seconds", "How far the cluster's record is behind the clock.", "cluster")
        refusals = CounterMetricFamily(f"{_PREFIX}_refusals", "Recorded refusals.", labels=[*place, "reason"])
        missing = _gauge("blocked_pods", "The pods that a workload lacks because of a quota.", *place, "workload")
        loosened = _gauge("loosened_limits", "Raises and removals in the last hour.", *place, "resource", "how")
        for one, blocked in self._backend.statistics():
            for namespace, each in blocked:
                _add(missing, [one.cluster, namespace, each.quota or "", each.subject], each.desired - each.existing)
            for namespace, figure in one.figures:
                for name, family in figures.items():
                    if (value := getattr(figure, name)) is not None:
                        _add(family, [one.cluster, namespace, figure.quota, figure.resource], float(value))
            tallies: list[tuple[_Family, Mapping[Any, int]]] = [
                (findings, one.findings),
                (unconfirmed, one.unconfirmed),
                (refusals, one.refusals),
                (loosened, one.loosened),
            ]
            for counter, counts in tallies:
                for labels, count in counts.items():
                    _add(counter, [one.cluster, *labels], count)
            if one.horizon is not None:
                _add(ages, [one.cluster], (now() - one.horizon) / SECOND)
        yield from (*figures.values(), findings, unconfirmed, refusals, missing, loosened, ages)


def _add(family: _Family, labels: list[str], value: float) -> None:
    """Labels end up in alerts and dashboards, where a control character could turn a line around."""
    family.add_metric(list(map(printable, labels)), value)


def _gauge(name: str, text: str, *labels: str) -> GaugeMetricFamily:
    return GaugeMetricFamily(f"{_PREFIX}_{name}", text, labels=labels)
