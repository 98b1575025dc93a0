"""What the record of a period is made of, and where it has holes."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import accumulate
from operator import attrgetter

from ledger.books.cluster import ClusterBooks
from ledger.books.history import NamespaceHistory
from ledger.books.period import Period
from ledger.coverage.doubts import REPORTED, Doubt
from ledger.coverage.spans import Coverage, Gap
from ledger.quota.objects import PODS, QUOTAS
from ledger.reports.rows import CoverageRow
from ledger.wording import counted


def batch_rows(books: ClusterBooks, period: Period, namespace: str | None) -> Iterator[CoverageRow]:
    """The batches that touch the period, and every retraction, since any of them can have changed its figures.

    A batch's origin, size and reason for retraction tell of all namespaces, so they are only for a reader of all.
    """
    is_told = books.only is None
    for batch in books.batches:
        spans = [span for span in batch.vouches.spans if namespace is None or span.namespace in (None, namespace)]
        since, until = min((s.since for s in spans), default=None), max((s.until for s in spans), default=None)
        row = CoverageRow(
            books.cluster.name,
            "batch",
            batch.batch,
            batch.source,
            batch.origin if is_told else None,
            since=since,
            until=until,
        )
        if not batch.vouches.spans or any(span.since < period.until and span.until >= period.since for span in spans):
            detail = f"{counted(batch.entries, 'new entry', 'new entries')}, {batch.repeated:,} repeated"
            detail += "; retracted" if batch.retracted_at else ""
            position = None if batch.retracted_at else batch.position
            yield replace(row, by=batch.by, at=batch.recorded, detail=detail * is_told, position=position)
        if batch.retracted_at:
            row = replace(row, kind="retraction", by=batch.retracted_by, at=batch.retracted_at)
            yield replace(row, detail=batch.reason * is_told, position=batch.position)


def bears_on(retraction: CoverageRow, books: ClusterBooks, period: Period) -> bool:
    """A period that reaches an end of the record may have been cut short there by the retraction itself."""
    first, last = books.coverage.beginning, books.coverage.horizon
    if retraction.since is None or retraction.until is None or first is None or last is None:
        return True
    is_earlier = retraction.until < period.since and period.since > first
    return not is_earlier and not (period.until <= retraction.since and period.until <= last)


def replay_rows(books: ClusterBooks) -> Iterator[CoverageRow]:
    for replay in books.replays():
        detail = f"from the rules {replay.old_rules} to {replay.rules}, version {replay.rules_version}"
        yield CoverageRow(
            books.cluster.name, "replay", by=replay.by, at=replay.at, detail=detail, position=replay.position
        )


def prune_rows(books: ClusterBooks) -> Iterator[CoverageRow]:
    for position, pruning in books.prunings():
        detail = f"the entries up to position {pruning.position} were dropped, the last with the hash {pruning.hash}"
        detail += "; they have since been restored" * (pruning.position > books.cluster.pruned_position)
        row = CoverageRow(books.cluster.name, "prune", origin=pruning.archive, until=pruning.before, by=pruning.by)
        yield replace(row, at=pruning.recorded, detail=detail, position=position)


def gap_rows(books: ClusterBooks, period: Period, namespace: str | None) -> Iterator[CoverageRow]:
    """Each is cut to the period."""
    coverage = books.coverage
    first, last = coverage.beginning, coverage.horizon
    if first is None or last is None:
        gaps = [("", "", period.since, period.until, "nothing vouches for this cluster")]
    elif coverage.endless:
        return
    else:
        inner = dict.fromkeys(_telling_gaps(coverage, namespace))
        gaps = [
            ("", "", period.since, first, "before the record begins"),
            *((g.namespace, g.resource, g.since + 1, min(g.until, last + 1), g.reason) for g in inner),
            ("", "", last + 1, period.until, "past the horizon"),
        ]
    for place, resource, since, until, reason in gaps:
        since, until = max(since, period.since), min(until, period.until)
        if since < until and (namespace is None or place in ("", namespace)):
            gap = CoverageRow(books.cluster.name, "gap", namespace=place or None, resource=resource or None)
            yield replace(gap, since=since, until=until, detail=reason)


def _telling_gaps(coverage: Coverage, namespace: str | None) -> Iterator[Gap]:
    """A watch vouches kind by kind, so one downtime would be a gap in each. It is told as one in all."""
    spans = sorted(coverage.spans, key=attrgetter("since"))
    starts, reach = [span.since for span in spans], list(accumulate((span.until for span in spans), max))
    for gap in coverage.gaps:
        if not gap.namespace and _is_followed_locally(coverage, gap, namespace):
            continue
        begun = bisect_left(starts, gap.until)
        all_was_missed = begun and reach[begun - 1] <= gap.since
        yield gap._replace(namespace="", resource="") if all_was_missed else gap


def _is_followed_locally(coverage: Coverage, gap: Gap, namespace: str | None) -> bool:
    """A kind such as Secrets is recorded only where a quota counts it, and the rest of the cluster doesn't lack it."""
    if coverage.stretches(None, gap.resource).periods or coverage.hides(gap.resource, gap.since + 1):
        return False
    if gap.resource in (PODS, QUOTAS):
        return bool(coverage.stretches(namespace, gap.resource).periods)
    return True


def doubt_rows(history: NamespaceHistory) -> Iterator[CoverageRow]:
    """The doubts about single objects, folded by kind and reason."""
    since, until, _ = history.period
    alike: dict[tuple[str, str], list[Doubt]] = defaultdict(list)
    for doubt in history.doubts:
        if doubt.aspect != REPORTED and max(doubt.since, since) < min(doubt.ends, until):
            alike[doubt.resource, doubt.reason].append(doubt)
    for (resource, reason), doubts in sorted(alike.items()):
        yield CoverageRow(
            history.cluster.name,
            "doubt",
            namespace=history.namespace,
            resource=resource,
            since=max(since, min(doubt.since for doubt in doubts)),
            until=min(until, max(doubt.ends for doubt in doubts)),
            detail=f"{reason} ({counted(len({doubt.name for doubt in doubts}), 'object')})",
            position=min(doubt.position for doubt in doubts) or None,
        )
