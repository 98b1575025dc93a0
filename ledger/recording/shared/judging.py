"""Judging the shared quotas again from their last mark before a change. It only reads, and returns the new rows."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from operator import itemgetter
from typing import Any

import msgspec

from ledger.books.cluster import ClusterBooks
from ledger.books.roster import Roster
from ledger.coverage.periods import period_around
from ledger.fold.charges import Charge
from ledger.fold.memberships import Membership, memberships, with_unseen_lives
from ledger.journal.observations import CLUSTER_WIDE, WATCHED
from ledger.judge.comparison import ADMISSION
from ledger.judge.judge import Published
from ledger.judge.shared.counts import shape_for
from ledger.judge.shared.inputs import Event, Reported
from ledger.judge.shared.judge import SHOWING_ALL, Concluded, SharedJudge
from ledger.judge.shared.marks import TOTAL, OpenQuota, SharedMark, decode_shared_mark
from ledger.recording.shared.figures import as_it_stands, knew_the_roster, rows_of
from ledger.recording.shared.lookups import StoredLookups
from ledger.recording.shared.window import Window
from ledger.store.changes import Changes
from ledger.store.namespace import NamespaceStore
from ledger.store.namespaces import read_latest
from ledger.store.periods import read_lives, read_shared_quotas
from ledger.store.shares import (
    Place,
    SharedRows,
    StoredShare,
    mark_before,
    quotas_over,
    read_memberships,
    read_shares,
    read_totals,
)
from ledger.store.spelling import spell_finding
from ledger.times import BEGINNING, FOREVER, MINUTE, SECOND

# Marks before the horizon, for the entries that come a little late.
_MARKS_BEHIND = (SECOND, 10 * SECOND, 2 * MINUTE)
_AT = itemgetter(0)


def judge_shared(books: ClusterBooks, changes: Changes, until: int, stops: Iterable[int] = ()) -> SharedRows | None:
    """None for a cluster that has never had one. A mark is left at each of the `stops` too."""
    if (start := _start(books, min(changes.since, until + 1))) is None:
        return None
    since, mark, is_first = start
    judging = _Judging(books, changes, decode_shared_mark(mark), since, max(since, until), everyone=is_first)
    rows = judging.run([*stops, *[since] * is_first, *(until - behind for behind in _MARKS_BEHIND)])
    rows.memberships = _changed_memberships(books, changes, everyone=is_first)
    return rows


def closing_mark(books: ClusterBooks, at: int) -> tuple[int, str] | None:
    """For an opening balance, with its moment."""
    if (start := _start(books, at + 1)) is None:
        return None
    since, mark, _ = start
    judging = _Judging(books, Changes(), decode_shared_mark(mark), since, max(since, at), everyone=True)
    judging.closes = True
    return max(judging.run([]).marks.items()) if since <= at else (at, "{}")


def _start(books: ClusterBooks, before: int) -> tuple[int, str, bool] | None:
    """A mark with its moment, and whether nothing that is stored can be gone on from."""
    opening = books.opening.shared
    if found := mark_before(books.store, max(before, opening[0] + 1) if opening else before):
        return *found, False
    if opening:
        return *opening, True
    firsts = [versions[0].since for versions in read_shared_quotas(books.store).values()]
    if not firsts and not read_totals(books.store):
        return None
    return max(min(firsts, default=before) - 1, books.cluster.pruned_before - 1), "{}", True


def _changed_memberships(books: ClusterBooks, changes: Changes, *, everyone: bool) -> dict[Place, list[Membership]]:
    store = books.store
    quotas, relabelled = read_shared_quotas(store), changes.relabelled | changes.new - {CLUSTER_WIDE}
    edited = quotas.keys() | changes.quotas if everyone else changes.quotas
    names = books.namespaces() if edited else relabelled
    lives, old = read_lives(store, None if edited else names), read_memberships(store, relabelled, edited)
    new = dict[Place, list[Membership]]()
    for name in names:
        own = with_unseen_lives(name, lives.get(name, []))
        for key in quotas if name in relabelled else edited:
            new[key, name] = memberships(quotas.get(key, ()), own)
    return {place: new.get(place, []) for place in new.keys() | old.keys() if new.get(place, []) != old.get(place, [])}


class _Judging:
    """Only the namespaces that have done something since the mark are read, and only the quotas that they are in."""

    def __init__(
        self, books: ClusterBooks, changes: Changes, mark: SharedMark, since: int, until: int, *, everyone: bool
    ) -> None:
        store, self._books, self._mark, self._since, self._until = books.store, books, mark, since, until
        self._wide, self._rows = NamespaceStore(store, CLUSTER_WIDE), SharedRows(since)
        self._versions, self._totals = read_shared_quotas(store, since, until), read_totals(store)
        self._statuses = {
            key: list(self._read_statuses(key)) for key in self._wide.written(self._versions, since + 1, until)
        }
        self._followed = {kind: at for kind, at in self._first_followed() if kind not in mark.followed}
        latest, edge = read_latest(store), books.coverage.next_edge
        everyone |= changes.everyone or bool(self._followed) or edge(CLUSTER_WIDE, since) <= until
        self._active = {
            n
            for n, at in latest.items()
            if everyone or at > since or n in changes.namespaces or edge(n, since) <= until
        }
        # A quota's rows are those of its latest version, so one that was edited has every namespace read.
        self._edited = changes.quotas | {
            key for key, own in self._versions.items() if own[-1].since > since or own[-1].until <= until
        }
        self._edited |= self._versions.keys() ^ self._totals.keys()
        is_known = not (everyone or self._edited) and all(map(knew_the_roster, self._totals.values()))
        self._roster = Roster(books, since, until + 1, self._active if is_known else None)
        self._everyone, self.closes = everyone, False

    def run(self, stops: list[int]) -> SharedRows:
        reading = {key: self._members_to_read(key) for key in self._versions}
        busy = {*self._edited, *self._statuses, *self._mark.quotas, *quotas_over(self._books.store, self._active)}
        keys = [
            key for key in self._versions if self._everyone or key in busy or reading[key] or self._roster_differs(key)
        ]
        names = {name for key in keys for name in reading[key]}
        names |= {name for key in keys for name in self._mark.quotas.get(key, OpenQuota()).shares} & self._active
        self._window = Window(
            self._books, self._roster, names, {key.partition("/")[2] for key in keys}, self._since, self._until
        )
        self._stops = sorted({*(stop for stop in stops if self._since <= stop < self._until), self._until})
        self._open: dict[int, dict[str, Any]] = defaultdict(dict)
        for key in keys:
            self._judge(key, reading[key])
        for key in self._totals.keys() - self._versions.keys():
            self._replace(key, read_shares(self._books.store, key), {})
        for stop in self._stops:
            followed = self._mark.followed | {kind: at for kind, at in self._followed.items() if at <= stop}
            self._rows.marks[stop] = msgspec.json.encode(SharedMark(self._open[stop], followed)).decode()
        return self._rows

    def _members_to_read(self, key: str) -> list[str]:
        quotas, lives = [version.quota for version in self._versions[key]], self._roster.lives
        names = lives if key in self._edited else self._active & lives.keys()
        return [name for name in names if any(quota.selects(life.traits) for quota in quotas for life in lives[name])]

    def _roster_differs(self, key: str) -> bool:
        pieces = self._roster.pieces(self._versions[key][-1].quota.reads_annotations)
        return any((not piece.doubt) != knew_the_roster(self._totals[key]) for piece in pieces)

    def _judge(self, key: str, members: list[str]) -> None:
        stored, state = read_shares(self._books.store, key), self._mark.quotas.get(key)
        idle = (
            {} if key in self._edited else {n: row for n, row in stored.items() if n != TOTAL and n not in self._active}
        )
        versions, rows = self._versions[key], {}
        for version, following in zip(versions, [*versions[1:], None], strict=True):
            state = state or OpenQuota(version.uid)
            judge = self._judge_version(version, state, members, idle)
            self._publish(version, judge.ended)
            if version.until > self._until:
                self._publish(version, judge.open_findings())
                rows = rows_of(judge, self._window, idle)
            elif not (following and following.since == version.until and following.uid == version.uid):
                end = version.until
                self._publish(version, (one._replace(until=end, closed_at=end) for one in judge.open_findings()))
                state = None
        self._replace(key, stored, rows)

    def _judge_version(
        self, quota: Charge, state: OpenQuota, members: list[str], idle: dict[str, StoredShare]
    ) -> SharedJudge:
        start, end = max(quota.since, self._since), min(quota.until - 1, self._until)
        if not (reports := self._reports(quota, start, end)) and state.is_empty():
            start = end  # With nothing to compare, only the last counts matter.
        events = sorted([*reports, *self._events(quota, members, idle, state, start, end)], key=_AT)
        judge, taken = (
            SharedJudge(quota, state, StoredLookups(self._books), self._books.cluster.settle),
            bisect_right(events, start, key=_AT),
        )
        judge.begin(start, events[:taken])
        for stop in [*self._stops[bisect_right(self._stops, start - 1) : bisect_right(self._stops, end - 1)], end]:
            judge.run(events[taken : (taken := bisect_right(events, stop, taken, key=_AT))], stop)
            if self.closes and stop == self._until:
                judge.carry_over(stop)
            if not state.is_empty():
                self._open[stop][quota.key] = msgspec.Raw(msgspec.json.encode(state))
        return judge

    def _events(
        self, quota: Charge, members: list[str], idle: dict[str, StoredShare], state: OpenQuota, start: int, end: int
    ) -> Iterator[Event]:
        followed = (self._followed | self._mark.followed).get(quota.resource, FOREVER)
        # With no time to settle, a listing is compared at its own moment.
        yield from self._window.of_quota(quota, followed if self._books.cluster.settle else BEGINNING, start, end)
        for name, row in idle.items():
            yield from as_it_stands(name, row, start)
        for name in members:
            yield from self._window.of_member(quota, shape_for(quota.quota), name, start, end)
        for name in {*members, *state.shares, *SHOWING_ALL}:
            yield from self._window.listings(name, start, end)

    def _reports(self, quota: Charge, start: int, end: int) -> list[Reported]:
        """From the one that stood at the start, unless all are empty."""
        reports = [one for one in self._statuses.get(quota.key, ()) if start < one.at <= end]
        if (seen := self._wide.last_seen(quota.key, start)) is not None and seen >= quota.since:
            reports[:0] = (Reported(start, *first[1:]) for first in self._wide.statuses(quota.key, seen, seen))
        return reports if any(one.status for one in reports) else []

    def _read_statuses(self, key: str) -> Iterator[Reported]:
        return map(Reported._make, self._wide.statuses(key, self._since + 1, self._until))

    def _first_followed(self) -> Sequence[tuple[str, int]]:
        """A log's policy may leave out what the controller writes, and then an old status would seem to stand."""
        found = []
        for key, statuses in self._statuses.items():
            kind = key.partition("/")[0]
            watched = self._books.coverage.stretches(CLUSTER_WIDE, kind).watched
            for at, _, entry in statuses:
                is_the_controllers = entry.subresource == "status" and entry.actor != ADMISSION
                if is_the_controllers or entry.type == WATCHED or period_around(watched, at):
                    found.append((kind, at))
                    break
        return sorted(found, reverse=True)

    def _publish(self, quota: Charge, findings: Iterable[Concluded]) -> None:
        for namespace, finding, until, closed_at in findings:
            key = " ".join([quota.resource, finding.kind, finding.cause, next(iter(finding.amounts), "")])
            row = spell_finding(
                self._books.cluster.name, namespace, Published(quota.name, key, finding, until, closed_at)
            )
            self._rows.findings[row.id] = row._replace(shared=quota.resource)

    def _replace(self, key: str, old: dict[str, StoredShare], new: dict[str, StoredShare]) -> None:
        self._rows.shares |= {
            (key, name): new.get(name) for name in old.keys() | new.keys() if old.get(name) != new.get(name)
        }
