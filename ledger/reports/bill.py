"""The priced rows of a chargeback, added up."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from fractions import Fraction

from ledger.reports.numbers import decimal
from ledger.reports.rows import BillRow, ChargebackRow

GROUP, TOTAL = "group", "total"


def bill_rows(chargeback: list[ChargebackRow], is_complete: Mapping[str, bool]) -> Iterator[BillRow]:
    """Each cluster's groups and its total, and with several clusters the same across them. The last is the whole."""
    priced = [row for row in chargeback if row.price is not None]
    scopes: list[str | None] = [*is_complete, *[None] * (len(is_complete) > 1)]
    for cluster in scopes if priced else ():
        rows, groups = [row for row in priced if cluster in (None, row.cluster)], defaultdict(list)
        for row in rows:
            groups[row.namespace or "", row.group or ""].append(row)
        for (namespace, group), own in sorted(groups.items()):
            yield _sum(own, GROUP, cluster, namespace or None, group or None, complete=all(r.complete for r in own))
        whole = all(complete for name, complete in is_complete.items() if cluster in (None, name))
        yield _sum(rows, TOTAL, cluster, None, None, complete=whole)


def _sum(
    rows: list[ChargebackRow],
    kind: str,
    cluster: str | None,
    namespace: str | None,
    group: str | None,
    *,
    complete: bool,
) -> BillRow:
    held = sum((Fraction(row.held_cost or 0) for row in rows), Fraction())
    unused = sum((Fraction(row.unused_cost or 0) for row in rows), Fraction())
    return BillRow(
        kind=kind,
        cluster=cluster,
        namespace=namespace,
        group=group,
        held_cost=decimal(held, 9),
        unused_cost=decimal(unused, 9),
        total_cost=decimal(held + unused, 9),
        complete=complete,
    )
