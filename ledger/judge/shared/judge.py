"""Judging one version of a shared quota: its events in time order, into findings."""

from collections.abc import Iterable, Iterator
from functools import partial
from itertools import groupby
from operator import add, gt, itemgetter
from typing import NamedTuple

from ledger.coverage.completeness import FIRST_NAMESPACE
from ledger.fold.charges import Charge
from ledger.journal.observations import CLUSTER_WIDE
from ledger.judge.accounts import Counts
from ledger.judge.causes import MISCOUNTED_PART, ORPHANED_SHARE, TOTAL_DRIFT
from ledger.judge.episodes import DraftFinding, Vector
from ledger.judge.shared import shares
from ledger.judge.shared.answers import Answers
from ledger.judge.shared.attribution import Attribution
from ledger.judge.shared.counts import SharedCounts
from ledger.judge.shared.inputs import Denied, Event, Known, Listed, Lookups, Moved, Reported, Standing
from ledger.judge.shared.marks import TOTAL, Lag, Miscount, OpenQuota, Part, Share
from ledger.quota.objects import NAMESPACES
from ledger.times import BEGINNING, FOREVER

# A listing of namespaces that reaches one of these shows that all others are absent.
SHOWING_ALL = (CLUSTER_WIDE, FIRST_NAMESPACE)
_OF_NAMESPACES = f"count/{NAMESPACES}"


class Concluded(NamedTuple):
    """A finding under a namespace, or under TOTAL. `closed_at` is when it was seen to have ended `until`."""

    namespace: str
    finding: DraftFinding
    until: int = FOREVER
    closed_at: int = FOREVER


class SharedJudge:
    """`state` is what was open when it begins, and is kept up to date. `ended` collects the findings that end."""

    def __init__(self, quota: Charge, state: OpenQuota, lookups: Lookups, settle: int) -> None:
        self.counts, self.state, self._lookups, self._settle = SharedCounts(quota), state, lookups, settle
        self._answers = Answers(self.counts, state, lookups, settle, self._end)
        self._names, self._time, self._due = self.counts.shape.names, BEGINNING, FOREVER
        self.ended: list[Concluded] = []
        # Of each share that agreed until it moved: what was reported, and our count after each move.
        self._unanswered: dict[str, tuple[Counts, list[tuple[int, Vector]]]] = {}

    def begin(self, at: int, events: Iterable[Event]) -> None:
        """Given how things stood at a moment, whether or not that was judged already."""
        self._time = at
        for event in events:
            self._apply(event, {}, {})
        for namespace, share in self.state.shares.items():
            share.lags = {name: lag for name, lag in share.lags.items() if name in self._names}
            for one in share.miscounts:
                one.amounts = {name: amount for name, amount in one.amounts.items() if name in self._names}
            shares.drop_settled(share, at, partial(self._end_miscount, namespace))
        for namespace in self.counts.named() | self.state.shares.keys():
            self._compare(namespace)
        self._review()

    def run(self, events: Iterable[Event], until: int) -> None:
        """The events are in time order, and none is later than `until`."""
        for at, together in groupby(events, key=itemgetter(0)):
            if self._due < at or self._answers.are_open:
                self._pass_time(at - 1)
            self._time, first, *others = at, *together
            if others or not (isinstance(first, Moved) and self._put_off(first)):
                self._take([first, *others])
        self._pass_time(until)
        self._catch_up_with_all()

    def open_findings(self) -> Iterator[Concluded]:
        for namespace, share in self.state.shares.items():
            for one in share.miscounts:
                yield from (Concluded(*pair) for pair in _findings_of(namespace, one))
        yield from (Concluded(*pair) for pair in self._answers.open_findings())

    def carry_over(self, at: int) -> None:
        """For an opening balance: look now for what may turn out to be the cause of each difference."""
        counts = self.counts
        for namespace in self.state.shares.keys() & counts.members.keys():
            for name, lag in self.state.shares[namespace].lags.items():
                attribution = Attribution(self._lookups, counts.quota, counts.shape, namespace, lag.began, at)
                lag.carried = at, list(attribution.unreported(name, lag))

    def disputed(self, namespace: str) -> set[str]:
        """The names under which the controller counts a share otherwise, for no confirmed reason."""
        miscounts = self.state.shares[namespace].miscounts if namespace in self.state.shares else ()
        return {name for one in miscounts if not one.finding.confirmed for name in one.finding.amounts}

    def _put_off(self, moved: Moved) -> bool:
        """The everyday case, taken without bookkeeping: the next status will say the same, and no limit is near."""
        counts, name = self.counts, moved.namespace
        if name in self.state.shares or self._answers.are_open or self._due <= moved.at or not counts.has_shares:
            return False
        if (
            name not in counts.members
            or not self._settle
            or (moved.at < counts.joined(name) + self._settle and counts.listed(name) is counts.absent)
            or any(map(gt, map(add, counts.total, moved.delta), counts.shape.hard))
        ):
            return False
        counts.move(name, moved.delta)
        if name not in self._unanswered:
            self._unanswered[name], self._due = (counts.theirs(name), []), min(self._due, moved.at + self._settle)
        self._unanswered[name][1].append((moved.at, counts.held[name]))
        return True

    def _catch_up(self, namespace: str) -> None:
        theirs, moves = self._unanswered.pop(namespace)
        for at, ours in moves:
            self._compare_counts(namespace, at, ours, theirs)

    def _catch_up_with_all(self) -> None:
        for namespace in list(self._unanswered):
            self._catch_up(namespace)

    def _take(self, events: list[Event]) -> None:
        if any(isinstance(event, Known | Standing) for event in events):
            self._catch_up_with_all()
        counts, reported, moved_by = self.counts, dict[str, tuple[Counts, Reported]](), dict[str, int]()
        changed = {namespace for event in events for namespace in self._apply(event, reported, moved_by)}
        for namespace in changed if counts.has_shares else {TOTAL, *(changed & self.state.shares.keys())}:
            self._compare(namespace, reported.get(namespace), moved_by.get(namespace, 0))
        for event in events:
            if isinstance(event, Moved):
                if (
                    event.position
                    and event.namespace in counts.members
                    and any(map(gt, counts.total, counts.shape.hard))
                ):
                    self._answers.take_rise(event)
            elif isinstance(event, Denied):
                self._answers.take_refusal(event)
            elif isinstance(event, Listed):
                for namespace in {event.namespace, *(self.state.shares.keys() - counts.members.keys())}:
                    self._seek_witness(namespace)
        if self._due <= self._time or self._answers.are_open:
            self._review()

    def _apply(
        self, event: Event, reported: dict[str, tuple[Counts, Reported]], moved_by: dict[str, int]
    ) -> Iterable[str]:
        """Returns the shares that it may have changed."""
        counts = self.counts
        if isinstance(event, Moved):
            counts.move(event.namespace, event.delta)
        elif isinstance(event, Standing):
            if counts.stand(event):
                moved_by[event.namespace] = event.position
        elif isinstance(event, Reported):
            reported |= {name: (was, event) for name, was in counts.report(event.status, self.state.shares).items()}
            return reported
        elif isinstance(event, Known):
            counts.known = event
            return counts.named() | self.state.shares.keys()
        return [event.namespace]

    def _compare(self, namespace: str, report: tuple[Counts, Reported] | None = None, moved_by: int = 0) -> None:
        ours, theirs = self.counts.ours(namespace), self.counts.theirs(namespace)
        if namespace in self._unanswered:
            if ours == theirs:
                del self._unanswered[namespace]
                return
            self._catch_up(namespace)
        self._compare_counts(namespace, self._time, ours, theirs, report, moved_by)

    def _compare_counts(
        self,
        namespace: str,
        at: int,
        ours: Vector,
        theirs: Counts,
        report: tuple[Counts, Reported] | None = None,
        moved_by: int = 0,
    ) -> None:
        counts, share = self.counts, self.state.shares.get(namespace)
        if theirs in (ours, counts.absent) and not (share and share.miscounts):
            self.state.shares.pop(namespace, None)
            return
        share = self.state.shares[namespace] = share or Share()
        for slot, name in enumerate(self._names):
            own, other = ours[slot], theirs[slot] if counts.comparable(namespace, slot) else None
            if report and own == other and share.miscounts:
                self._settle_by_report(namespace, share, name)
            if namespace == TOTAL and counts.has_shares and other is not None:
                own, other = 0, other - own  # One write has both, so neither trails.
            earlier = share.lags.get(name)
            if lag := shares.note_counts(share, name, at, own, other):
                lag.moved_by, self._due = moved_by or lag.moved_by, min(self._due, lag.since + self._settle)
                if lag is not earlier and namespace != TOTAL and self._is_uncounted(namespace, slot, at, report):
                    lag.new_until = counts.joined(namespace) + self._settle
                if report and (step := (theirs[slot] or 0) - (report[0][slot] or 0)):
                    shares.note_report(lag, at, step, report[1].entry)
        if not (share.lags or share.miscounts):
            del self.state.shares[namespace]

    def _is_uncounted(self, namespace: str, slot: int, at: int, report: tuple[Counts, Reported] | None) -> bool:
        """Whether it has just joined, and the status had no share for it yet."""
        joined = self.counts.joined(namespace)
        had = report[0] if report else self.counts.listed(namespace)
        return at == joined or (at < joined + self._settle and had[slot] is None)

    def _settle_by_report(self, namespace: str, share: Share, name: str) -> None:
        for one in share.miscounts:
            one.amounts.pop(name, None)
        shares.drop_settled(share, self._time, partial(self._end_miscount, namespace))

    def _pass_time(self, until: int) -> None:
        while (due := min(self._due, self._answers.due)) <= until:
            self._time = max(due, self._time)
            self._review()

    def _review(self) -> None:
        if self._due <= self._time:
            for namespace in [
                name for name, own in self._unanswered.items() if own[1][0][0] + self._settle <= self._time
            ]:
                self._catch_up(namespace)
            for namespace, share in sorted(self.state.shares.items()):
                if lasted := {name: lag for name, lag in share.lags.items() if lag.since + self._settle <= self._time}:
                    self._account_for(namespace, share, lasted)
                    self._compare(namespace)
            lags = (lag for share in self.state.shares.values() for lag in share.lags.values())
            starts = [*(lag.since for lag in lags), *(moves[0][0] for _, moves in self._unanswered.values())]
            self._due = min(starts) + self._settle if starts else FOREVER
        self._answers.review(self._time)

    def _account_for(self, namespace: str, share: Share, lasted: dict[str, Lag]) -> None:
        counts, at = self.counts, self._time
        began = min(lag.began for lag in lasted.values())
        attribution = Attribution(self._lookups, counts.quota, counts.shape, namespace, began, at)
        for name, lag in sorted(lasted.items()):
            del share.lags[name]
            slot = self._names.index(name)
            ours, theirs = counts.ours(namespace)[slot], counts.theirs(namespace)[slot] or 0
            left = theirs - ours - shares.explained(share, name)
            if not (left := abs(shares.release(share, name, left, lag.since, partial(self._end_miscount, namespace)))):
                continue
            figures = {"used": ours, "reported": theirs, "hard": counts.shape.hard[slot]}
            sure = lag.by_hand or self._is_witnessed(namespace, name, lag.since)
            parts, is_member = list[Part](), namespace in counts.members
            if namespace == TOTAL:
                parts = [Part(TOTAL_DRIFT, lag.since, left, [], [])] * counts.has_shares
            elif not is_member:
                parts = [
                    Part(
                        ORPHANED_SHARE,
                        lag.since,
                        left,
                        [lag.moved_by] * bool(lag.moved_by),
                        [f"{NAMESPACES}/{namespace}"],
                    )
                ]
                if not (lag.moved_by or self._is_witnessed(namespace, _OF_NAMESPACES, lag.since)):
                    shares.suspect(share, name, lag, parts[0], figures)
                    continue
            elif counts.kind.part_label and attribution.is_its_parts(name, theirs):
                part = Part(MISCOUNTED_PART, lag.since, left, [], [])
                if sum(one.amount for one in attribution.parts(name, lag, through_a_part=True)) < left and not sure:
                    shares.suspect(share, name, lag, part, figures)
                    continue
                parts = [part]
            else:
                parts = attribution.parts(name, lag)
            shares.blame(share, name, lag, left, parts, figures, sure=sure)

    def _seek_witness(self, namespace: str) -> None:
        for one in self.state.shares[namespace].miscounts if namespace in self.state.shares else ():
            if not one.finding.confirmed and not self.state.shares[namespace].lags:
                names = [_OF_NAMESPACES] if one.finding.cause == ORPHANED_SHARE else one.amounts
                is_compared = all(self.counts.comparable(namespace, self._names.index(name)) for name in one.amounts)
                seen = (self._is_witnessed(namespace, name, self._time) for name in names)
                one.finding.confirmed = is_compared and all(seen)

    def _is_witnessed(self, namespace: str, name: str, since: int) -> bool:
        def is_seen(one: str) -> bool:
            return self._lookups.is_witnessed(one, name, since, self._time)

        if namespace == TOTAL:
            return all(map(is_seen, self.counts.members))
        return any(map(is_seen, [namespace, *SHOWING_ALL * (name == _OF_NAMESPACES)]))

    def _end_miscount(self, namespace: str, miscount: Miscount, until: int) -> None:
        for place, finding in _findings_of(namespace, miscount):
            self._end(place, finding, until)

    def _end(self, namespace: str, finding: DraftFinding, until: int) -> None:
        self.ended.append(Concluded(namespace, finding, max(until, finding.since), self._time))


def _findings_of(namespace: str, miscount: Miscount) -> list[tuple[str, DraftFinding]]:
    """A generated quota's miscount is found there. Only its harm, or the doubt that it casts, is the share's."""
    is_repeated = miscount.finding.cause == MISCOUNTED_PART and miscount.finding.confirmed
    return [*[(namespace, miscount.finding)] * (not is_repeated), *miscount.harms.items()]
