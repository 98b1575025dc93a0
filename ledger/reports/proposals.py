"""The result of `ledger recommend`: its rows, and the quotas that they change."""

from collections import defaultdict
from collections.abc import Callable
from copy import deepcopy
from fractions import Fraction
from itertools import chain

import yaml

from ledger.books.cluster import ClusterBooks
from ledger.books.history import History, NamespaceHistory
from ledger.books.period import Period, period_of
from ledger.books.shared_history import SharedQuotas
from ledger.errors import LedgerError
from ledger.fold.charges import Charge
from ledger.journal.observations import read_part
from ledger.reports.recommendations import ranked, recommend, standing_quotas
from ledger.reports.rows import RecommendationRow
from ledger.results import Rows, keys_of
from ledger.sizing.needs import ClusterNeeds
from ledger.wording import printable


class Recommendations(Rows[RecommendationRow]):
    """`periods` are by cluster."""

    def __init__(self) -> None:
        super().__init__(keys_of(RecommendationRow))
        self.periods: dict[str, Period] = {}
        self._quotas: dict[tuple[str, str, str], Charge] = {}

    def gather(
        self,
        clusters: list[ClusterBooks],
        namespace: str | None,
        since: int | None,
        headroom: Fraction,
        progress: Callable[[int, int], None],
    ) -> None:
        for books in clusters:
            period = self.periods[books.cluster.name] = period_of(books, since, None)
            names, whole = [one for one in books.namespaces() if namespace in (None, one)], ClusterNeeds(books, period)
            own = (NamespaceHistory(books, name, period) for name in names)
            for done, history in enumerate(chain[History](own, SharedQuotas(books, period).histories(namespace))):
                progress(min(done, len(names)), len(names))
                self.extend(recommend(history, whole, headroom))
                self._quotas |= {(books.cluster.name, one.namespace, one.name): one for one in standing_quotas(history)}
        self[:] = ranked(self)
        if not self:
            self.notes.append(self._why_empty(namespace))

    def to_yaml(self) -> str:
        """The quotas that change, each with its reasons as comments. They must all be of one cluster."""
        changed = defaultdict(list)
        for row in (row for row in self if row.proposed != row.hard):
            changed[row.cluster, row.namespace or "", row.quota].append(row)
        if len(clusters := sorted({cluster for cluster, _, _ in changed})) > 1:
            raise LedgerError(f"a manifest names no cluster, so name one of {', '.join(clusters)} with --cluster")
        return "---\n".join(_manifest(self._quotas[key], changed[key]) for key in sorted(changed))

    def _why_empty(self, namespace: str | None) -> str:
        if self.periods and all(period.since >= period.measured_until for period in self.periods.values()):
            return "The record ends before --since, so there is nothing to go by."
        return (
            f"No quota{f' of namespace {namespace}' * bool(namespace)} is on record as existing now. "
            "A log shows one only once it is written to; a snapshot shows all."
        )


def _manifest(quota: Charge, rows: list[RecommendationRow]) -> str:
    reasons = "".join(printable(f"# {row.resource}: {row.hard} -> {row.proposed}. {row.reason}") + "\n" for row in rows)
    kind, spec, labels = quota.quota.kind, deepcopy(quota.quota.spec), read_part(quota.terms.labels)
    if quota.quota.shared and quota.terms.owner:
        return (
            printable(f"# Set these in {quota.terms.owner}, which would overwrite {kind.name} {quota.name}:")
            + f"\n{reasons}"
        )
    if not quota.opened_by and quota.quota.shared:
        return printable(f"# Set these in your file for {quota.name}, which is not the cluster's:") + f"\n{reasons}"
    kind.limits_in(spec)["hard"] |= {row.resource: str(row.proposed) for row in rows}
    metadata = {"name": quota.name, "namespace": quota.namespace, "labels": labels}
    manifest = {
        "apiVersion": kind.api_version,
        "kind": kind.name,
        "metadata": {key: value for key, value in metadata.items() if value},
        "spec": spec,
    }
    return reasons + yaml.safe_dump(manifest, sort_keys=False)
