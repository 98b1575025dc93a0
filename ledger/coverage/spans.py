"""Which time the batches vouch for, for each kind in each namespace."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from ledger.coverage.periods import Period, is_within, period_around, reach_from, united, without
from ledger.coverage.vouching import DEFAULT_JOIN, Vouching
from ledger.journal.batches import Chunk, Damage, Span
from ledger.quota.objects import QUOTAS
from ledger.times import BEGINNING, FOREVER, SECOND

# A node reports on a pod soon after it is bound, so a log that shows no node for this long after that hides them.
NODE_SILENCE = 10 * SECOND
WATCH_ONLY = "only a watch covers this time, so it shows no actor and no failed request"
_SAME_DAMAGE = 2 * SECOND


class Gap(NamedTuple):
    """Both ends are the nearest moments that are vouched for. An empty namespace or resource means all."""

    namespace: str
    resource: str
    since: int
    until: int
    reason: str


class CoverageChanges(NamedTuple):
    """How one coverage differs from an earlier one. A later horizon is no change.

    `reopened` holds for each namespace (None is all) the first moment that is now seen otherwise. A live source that
    trails the horizon has `caught_up` from a moment on, which matters only to those that were waiting for it.
    """

    reopened: dict[str | None, int]
    caught_up: int


class Stretches:
    """The periods without a gap, in order.

    A watch saw the `watched` periods, and in the `blind` ones the nodes' writes may be missing. `seen` holds lists of
    the edges of what the inputs themselves cover. The rest of `joined` is seams, which lie between two inputs.
    """

    def __init__(
        self,
        periods: list[Period],
        watched: Sequence[Period] = (),
        blind: Sequence[Period] = (),
        joined: Sequence[Period] = (),
        seen: Sequence[Sequence[int]] = (),
    ) -> None:
        self.periods, self.watched, self.blind, self._joined, self._seen = periods, watched, blind, joined, seen
        self._starts = [since for since, _ in periods]

    def around(self, at: int) -> Period | None:
        return period_around(self.periods, at)

    def may_cover(self, since: int, before: int) -> bool:
        """Whether a moment in [since, before) has no gap, or lies past the end, where a source may yet vouch."""
        index = bisect_right(self._starts, before - 1)
        return index > 0 and (index == len(self._starts) or since <= self.periods[index - 1][1])

    def unbroken_since(self, at: int) -> int:
        """How far back from `at` nothing was missed. A live source has yet to vouch for its newest entries."""
        index = bisect_right(self._starts, at)
        if index and (index == len(self._starts) or at <= self.periods[index - 1][1]):
            return self._starts[index - 1]
        return at

    def first_seam(self, since: int, until: int) -> int | None:
        """The first moment of a period from which only the joining of two inputs vouches for it."""
        for start, end in self._joined[max(bisect_right(self._joined, (since, FOREVER)) - 1, 0) :]:
            at = max(start, since)
            while at < min(end, until):
                if (reach := max(reach_from(edges, at) for edges in self._seen)) == at:
                    return at
                at = reach
            if end >= until:
                break
        return None


class Coverage:
    """Give it the `vouchings` of a `Summary`, so that the same batches always give the same coverage."""

    def __init__(self, batches: Iterable[Vouching]) -> None:
        self._batches = list(batches)
        self.spans = spans = [span for batch in self._batches for span in batch.spans]
        self._damage: dict[str | None, list[tuple[Vouching, Damage]]] = defaultdict(list)
        for batch in self._batches:
            for damage in batch.damage:
                self._damage[damage.namespace].append((batch, damage))
        self.endless = any(batch.source == "sandbox" for batch in self._batches)
        self.beginning = min((span.since for span in spans), default=None)
        self.horizon = max((span.until for span in spans), default=None)
        self._namespaces = {span.namespace for span in spans} | {None, *self._damage}
        self._resources = {
            None,
            *(name for span in spans for name in (*(span.resources or ()), *span.hidden, *span.blind)),
        }
        self._resources |= {damage.resource for batch in self._batches for damage in batch.damage}
        self._stretches: dict[tuple[str | None, str | None], Stretches] = {}
        self._edges: dict[str | None, list[int]] = {}
        self._hidden: dict[str, list[Period]] = {}

    def stretches(self, namespace: str | None, resource: str | None) -> Stretches:
        key = (namespace if namespace in self._namespaces else None, resource if resource in self._resources else None)
        if key not in self._stretches:
            self._stretches[key] = self._measure(*key)
        return self._stretches[key]

    def earliest_unbroken(self, namespace: str, at: int) -> int:
        return min(self.stretches(namespace, resource).unbroken_since(at) for resource in self._resources)

    def next_edge(self, namespace: str, after: int) -> int:
        """The next moment at which some kind passes into or out of a gap."""
        key = namespace if namespace in self._namespaces else None
        if key not in self._edges:
            kinds = [self.stretches(key, resource) for resource in self._resources]
            self._edges[key] = sorted(
                {edge for one in kinds for edge in self._outline(one.periods) + self._outline(one.blind)}
            )
        index = bisect_right(self._edges[key], after)
        return self._edges[key][index] if index < len(self._edges[key]) else FOREVER

    def hides(self, resource: str, at: int) -> bool:
        if resource not in self._hidden:
            self._hidden[resource] = united((s.since, s.until) for s in self.spans if resource in s.hidden + s.blind)
        return period_around(self._hidden[resource], at) is not None

    @cached_property
    def watched_until(self) -> int:
        spans = (span for batch in self._batches if batch.source == "watch" for span in batch.spans)
        return max((span.until for span in spans), default=BEGINNING)

    def changes_from(self, earlier: "Coverage", chunk: Chunk) -> CoverageChanges:
        """This one has one more chunk."""
        live = chunk.source in ("watch", "sink")
        reopened: dict[str | None, int] = {}
        caught_up = FOREVER
        for namespace in self._namespaces | earlier._namespaces:
            for resource in self._resources | earlier._resources:
                was, now = earlier.stretches(namespace, resource), self.stretches(namespace, resource)
                filled = (was.first_seam(s.since, s.until) for s in chunk.spans if _covers(s, namespace, resource))
                differing = [at for at in filled if at is not None]
                differing += [e - NODE_SILENCE for e in {*earlier._outline(was.blind)} ^ {*self._outline(now.blind)}]
                for old, new in (
                    (earlier._outline(was.periods), self._outline(now.periods)),
                    (_ends(was.watched), _ends(now.watched)),
                ):
                    if live and old and len(old) == len(new) and len(old) % 2 == 0 and old[-1] < new[-1]:
                        caught_up = min(caught_up, old.pop())
                        new.pop()
                    differing += {*old} ^ {*new}
                if differing:
                    reopened[namespace] = min(reopened.get(namespace, FOREVER), *differing)
        return CoverageChanges(reopened, caught_up if caught_up <= (earlier.horizon or BEGINNING) else FOREVER)

    @cached_property
    def gaps(self) -> list[Gap]:
        """The gaps between the beginning and the horizon, each under the widest namespace and kind that it has."""
        gaps = []
        for namespace in sorted(self._namespaces, key=lambda name: name or ""):
            for resource in sorted(self._resources, key=lambda name: name or ""):
                wider = {(None, resource), (namespace, None)} - {(namespace, resource)}
                known = {hole for key in wider for hole in self._holes(*key)}
                gaps += [
                    Gap(namespace or "", resource or "", *hole, self._why(namespace, resource, *hole))
                    for hole in self._holes(namespace, resource)
                    if hole not in known
                ]
        return gaps

    def _why(self, namespace: str | None, resource: str | None, since: int, until: int) -> str:
        for _, damage in self._damage_to(namespace, resource):
            if since <= damage.since and damage.until <= until:
                return f"a damaged record at {damage.where}"
        if self.hides(resource or "", since + 1):
            return "the log's policy hides writes"
        return WATCH_ONLY if self._watch_spans(namespace, resource, since, until) else "no input covers this time"

    def _holes(self, namespace: str | None, resource: str | None) -> list[Period]:
        stretches = self.stretches(namespace, resource)
        periods = stretches.periods
        if self.beginning is None or self.endless or not (periods or resource):
            return []
        for since, until in stretches.blind:
            periods = without(periods, since - 1, until + 1)
        bounds = [(self.beginning, self.beginning), *periods]
        holes = [(before[1], after[0]) for before, after in pairwise(bounds) if before[1] < after[0]]
        holes += [] if periods and periods[-1][1] == self.horizon else [(bounds[-1][1], FOREVER)]
        # A watch alone leaves no gap, so a log that begins after it or trails it makes none.
        return [
            (since, until)
            for since, until in holes
            if not (
                (since == self.beginning or until == FOREVER) and self._watch_spans(namespace, resource, since, until)
            )
        ]

    def _watch_spans(self, namespace: str | None, resource: str | None, since: int, until: int) -> bool:
        """Whether a watch ran all through a hole, and had no reason to follow this kind."""
        period = period_around(self.stretches(namespace, QUOTAS).watched, since + 1)
        ran = period is not None and period[1] >= min(until - 1, self.horizon or FOREVER)
        return ran and not self.stretches(namespace, resource).watched

    def _outline(self, periods: Sequence[Period]) -> list[int]:
        return _ends(periods)[:-1] if periods and periods[-1][1] in (self.horizon, FOREVER) else _ends(periods)

    def _measure(self, namespace: str | None, resource: str | None) -> Stretches:
        if self.endless:
            return Stretches([(BEGINNING, FOREVER)])
        own = [(span, batch) for batch in self._batches for span in batch.spans if _covers(span, namespace, resource)]
        spans = sorted(((span.since, span.until, batch) for span, batch in own), key=lambda span: span[:2])
        seen = united((since, until) for since, until, _ in spans)
        bridges = united(_bridges(spans))
        seams = [(a[1], b[0]) for a, b in pairwise(seen) if b[0] <= (period_around(bridges, a[1]) or a)[1]]
        periods = joined = united([*seen, *seams])
        for damaged, damage in self._damage_to(namespace, resource):
            if not any(_repairs(damage, *span) for span in spans if span[2] is not damaged):
                periods = without(periods, min(damage.since, damage.until - 1), damage.until)
        watched = united((since, until) for since, until, batch in spans if batch.source == "watch")
        files = {id(batch): batch.files for _, _, batch in spans if batch.files}
        others = united((since, until) for since, until, batch in spans if not batch.files)
        edges = [*files.values(), [edge for period in others for edge in period]]
        return Stretches(periods, watched, self._blind(own, resource, seams), joined, edges)

    def _blind(self, spans: list[tuple[Span, Vouching]], resource: str | None, seams: list[Period]) -> list[Period]:
        """Logging that an earlier file showed to be on is still on in the file that joins it."""
        if not (leads := [(span.since, span.until) for span, _ in spans if resource in span.blind]):
            return []
        sighted = [(span, batch.source) for span, batch in spans if resource not in span.blind]
        logs = united((span.since, span.until) for span, source in sighted if source == "log")
        starts, ends = map(set, zip(*leads, strict=True))
        joined = united([*leads, *(seam for seam in seams if seam[0] in ends or seam[1] in starts)])
        blind = [period for period in joined if not period_around(logs, period[0])]
        for since, until in united((span.since, span.until) for span, _ in sighted) if blind else ():
            blind = without(blind, since - 1, until + 1)
        return blind

    def _damage_to(self, namespace: str | None, resource: str | None) -> list[tuple[Vouching, Damage]]:
        candidates = (pair for key in {None, namespace} for pair in self._damage.get(key, ()))
        return [(batch, damage) for batch, damage in candidates if damage.resource in (None, resource)]


def _covers(span: Span, namespace: str | None, resource: str | None) -> bool:
    is_listed = span.resources is None or resource in span.resources
    return span.namespace in (None, namespace) and is_listed and resource not in span.hidden


def _ends(periods: Sequence[Period]) -> list[int]:
    return [edge for since, until in periods for edge in (since, until + 1)]


def _bridges(spans: list[tuple[int, int, Vouching]]) -> Iterator[Period]:
    """A log file joins another, or a snapshot. A stated --join beats the default, and the stricter of two wins."""
    latest: dict[tuple[str, int | None], int] = {}
    for since, until, batch in spans:
        if batch.source not in ("log", "snapshot"):
            continue
        for (source, join), end in latest.items():
            limit = min((stated for stated in (join, batch.join) if stated is not None), default=DEFAULT_JOIN)
            if "log" in (source, batch.source) and 0 < since - end < limit:
                yield end, since
        latest[batch.source, batch.join] = max(until, latest.get((batch.source, batch.join), until))


def _repairs(damage: Damage, since: int, until: int, other: Vouching) -> bool:
    """An input that is damaged at the same place is most likely a copy of the same record."""
    near = (
        d for d in other.damage if d.since - _SAME_DAMAGE <= damage.until and damage.since <= d.until + _SAME_DAMAGE
    )
    if other.files and not is_within(other.files, damage.since, damage.until):
        return False
    return other.source != "snapshot" and since <= damage.since and damage.until <= until and not any(near)
