"""Bringing the projections of the namespaces that new evidence touches up to date."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from sqlalchemy import Connection, bindparam, select

from ledger.coverage.spans import Coverage
from ledger.fold.bodiless import NAMELESS
from ledger.fold.charges import Costing
from ledger.fold.fold import fold, fold_order
from ledger.fold.state import FoldState, Past
from ledger.journal.clusters import Cluster
from ledger.journal.database import in_slices, make_room
from ledger.journal.entries import EntryReader
from ledger.journal.observations import CLUSTER_WIDE, EVERY_NAMESPACE, Entry
from ledger.judge.judge import Judge
from ledger.judge.marks import Inspector, Mark, decode_mark
from ledger.quota.objects import QUOTAS, RESOURCE_CLAIMS
from ledger.quota.rules import Rules
from ledger.store import tables
from ledger.store.namespace import Stored
from ledger.store.saving import Matches, NewRows, Saver
from ledger.times import BEGINNING, FOREVER

# Bounds on memory: entries read back at once, rows waiting to be written, and live objects kept between chunks.
PAGE = 50_000
_MOST_UNSAVED = 30_000
_MOST_CACHED = 250_000

_namespaces = tables.namespaces.c
_STATES = select(_namespaces.namespace, _namespaces.latest_at, _namespaces.serial).where(
    _namespaces.cluster_id == bindparam("cluster")
)
_NAMED = _STATES.where(_namespaces.namespace.in_(bindparam("names", expanding=True)))
_DUE = _STATES.where(_namespaces.due <= bindparam("horizon"))
_CHANGED = _STATES.where(_namespaces.changed_by > bindparam("position"))
_WAITING = _STATES.where(_namespaces.pending_at >= bindparam("since"))


def waiting_namespaces(connection: Connection, cluster: Cluster, since: int) -> Iterator[tuple[str, int]]:
    """Those to judge again, and from when, now that a live source has caught up from a moment on."""
    if since < FOREVER:
        for row in connection.execute(_WAITING, {"cluster": cluster.id, "since": since}).all():
            yield row.namespace, since


class Projector:
    """Keeps each namespace's judge, with its books, in memory between chunks. All of that is only a cache."""

    def __init__(self, cluster: Cluster, rules: Rules, inspector: Inspector | None = None) -> None:
        self.costing, self.reader, self.inspector = Costing(rules), EntryReader(cluster.id), inspector
        self.judges: dict[str, Judge] = {}
        self.matches: Matches | None = None

    def forget_changed(self, connection: Connection, cluster: Cluster, position: int) -> None:
        """Another writer has appended since `position`."""
        self.matches = None
        for row in connection.execute(_CHANGED, {"cluster": cluster.id, "position": position}):
            self.judges.pop(row.namespace, None)

    def warm_up(self, connection: Connection, cluster: Cluster, coverage: Coverage) -> None:
        projection = Projection(self, connection, cluster, coverage, any_voided=True, changed_by=cluster.position)
        projection.advance([], {None: FOREVER - 1})

    def tag(self, entries: Sequence[Entry], coverage: Coverage) -> None:
        """Give entries whose folding is put off the scope sets that they show among themselves."""
        for namespace, own in _by_namespace(entries).items():
            fold(FoldState(namespace, self.costing, coverage), sorted(own, key=fold_order), coverage, Past())


class Projection:
    """One transaction's work. `reread` counts the stored entries that it had to fold again."""

    def __init__(
        self,
        projector: Projector,
        connection: Connection,
        cluster: Cluster,
        coverage: Coverage,
        *,
        any_voided: bool,
        changed_by: int,
    ) -> None:
        projector.matches = projector.matches or Matches(connection, cluster)
        self.projector, self.connection, self.cluster, self.coverage = projector, connection, cluster, coverage
        self.saver, self.changed_by = Saver(connection, cluster, projector.matches), changed_by
        self.any_voided, self.any_broadcast = any_voided, False
        self.horizon = BEGINNING if coverage.horizon is None else coverage.horizon
        self.reread = 0
        self._unwritten: dict[int, Entry] = {}

    def advance(self, fresh: Sequence[Entry], reopened: Mapping[str | None, int]) -> None:
        """Fold entries that are about to be appended, and go over each `reopened` namespace again from its time.

        The key None stands for a change of the gaps in all namespaces.
        """
        self._unwritten = {entry.position: entry for entry in fresh}
        grouped, reopened = _by_namespace(fresh), dict(reopened)
        broadcast = grouped.pop(EVERY_NAMESPACE, [])
        announces = bool(broadcast) or EVERY_NAMESPACE in reopened
        gaps_differ, announced = reopened.pop(None, FOREVER), reopened.pop(EVERY_NAMESPACE, FOREVER)
        names = {*grouped, *map(str, reopened), *([CLUSTER_WIDE] if announces else [])}
        bookmarks = self._bookmarks(names, everyone=announces or gaps_differ < FOREVER)
        self.any_broadcast = bookmarks.pop(EVERY_NAMESPACE, None) is not None or announces
        make_room(self.connection, len(self.projector.judges))
        if announces:
            self.saver.note_broadcast(EVERY_NAMESPACE)
        for namespace in sorted(names | bookmarks.keys()):
            own, unread = grouped.get(namespace, []) + broadcast, min(announced, reopened.get(namespace, FOREVER))
            self._advance(namespace, bookmarks.get(namespace), own, unread, gaps_differ)
            if len(self.saver) > _MOST_UNSAVED:
                self.saver.flush()
        self.saver.flush()
        judges = self.projector.judges
        if sum(len(judge.state.charges) + 10 for judge in judges.values()) > _MOST_CACHED:
            for namespace in list(judges)[: len(judges) // 2]:
                del judges[namespace]

    def afresh(self, namespaces: Iterable[str]) -> NewRows:
        """Project namespaces from their first entry, in memory, and touch nothing that is stored."""
        for namespace in namespaces:
            stored = Stored(self.connection, self.projector.reader, namespace, any_voided=self.any_voided)
            judge = self._resume(stored, namespace, None, BEGINNING)
            self._fold(stored, judge, self._entries(stored, [], BEGINNING, FOREVER), [], FOREVER)
        return self.saver.hand_over()

    def _bookmarks(self, names: Iterable[str], *, everyone: bool) -> dict[str, Any]:
        cluster = {"cluster": self.cluster.id}
        if everyone:
            return {row.namespace: row for row in self.connection.execute(_STATES, cluster)}
        rows = self.connection.execute(_DUE, {**cluster, "horizon": self.horizon}).all()
        for some in in_slices([EVERY_NAMESPACE, *names]):
            rows = [*rows, *self.connection.execute(_NAMED, {**cluster, "names": some})]
        return {row.namespace: row for row in rows}

    def _advance(self, namespace: str, bookmark: Any, fresh: list[Entry], unread: int, gaps_differ: int) -> None:
        """Both are times: from which the journal may hold unfolded entries, and from which the gaps have changed."""
        fresh.sort(key=fold_order)
        since = min(unread, gaps_differ, fresh[0].at if fresh else FOREVER)
        stored = Stored(
            self.connection,
            self.projector.reader,
            namespace,
            unwritten=self._unwritten,
            any_voided=self.any_voided,
            any_broadcast=self.any_broadcast,
        )
        judge = self.projector.judges.pop(namespace, None)
        if judge is not None and unread == FOREVER and since > max(judge.time, judge.state.open_until):
            judge = self._fold(stored, judge, fresh, fresh, FOREVER)
        elif bookmark is None and unread == FOREVER and not self.any_broadcast:
            judge = self._fold(stored, self._resume(stored, namespace, None, since), fresh, fresh, FOREVER)
        else:
            judge = self._resume(stored, namespace, bookmark, since)
            settled = bookmark is not None and unread == FOREVER and bookmark.latest_at <= judge.time
            for start, end in [(FOREVER, FOREVER)] if settled else stored.pages(judge.time + 1, PAGE):
                entries = fresh if settled else self._entries(stored, fresh, start, end)
                judge = self._fold(stored, judge, entries, fresh, end)
                if end < FOREVER:
                    self.saver.flush()
        self.projector.judges[namespace] = judge

    def _entries(self, stored: Stored, fresh: list[Entry], since: int, until: int) -> list[Entry]:
        entries = stored.entries(since, until)
        self.reread += len(entries)
        return sorted([*entries, *(entry for entry in fresh if since <= entry.at <= until)], key=fold_order)

    def _fold(self, stored: Stored, judge: Judge, entries: list[Entry], fresh: list[Entry], end: int) -> Judge:
        """Fold the entries up to `end` and judge them. Where they revise what was judged, go back and fold that too."""
        while True:
            state, folded = judge.state, judge.state.time
            known = len(state.revised)
            fold(state, entries, self.coverage, stored if folded > BEGINNING else Past())
            revised = min((since for since, _ in state.revised[known:]), default=FOREVER)
            if revised > max(folded, judge.time) or folded == BEGINNING:
                break
            judge = self._resume(stored, state.namespace, _Unknown(state.serial), revised)
            entries = self._entries(stored, fresh, judge.time + 1, end)
        judge.run(min(self.horizon, end), self.projector.inspector)
        self.saver.take(state, judge, self.changed_by)
        return judge

    def _resume(self, stored: Stored, namespace: str, bookmark: Any, before: int) -> Judge:
        """The namespace as it stood at its last mark before a moment, with all that came after undone."""
        state = FoldState(namespace, self.projector.costing, self.coverage, bookmark.serial if bookmark else 0)
        found = stored.mark_before(before) if bookmark else None
        state.time, mark = (found[0], decode_mark(found[1])) if found else (BEGINNING, Mark())
        if bookmark and bookmark.latest_at > state.time:
            stored.wind_back(state.time)
        if not found:
            return Judge(state, self.cluster.settle, mark)
        state.past = stored
        for charge in sorted(stored.charges_closed_after(state.time), key=lambda charge: charge.serial):
            key = f"{charge.resource}/{charge.name}"
            state.charges[key] = charge
            if charge.name.startswith(NAMELESS):
                state.nameless[charge.resource].append(key)
            if charge.resource == RESOURCE_CLAIMS:
                state.index_claim(key, None, charge)
        doubts = [doubt for doubt in stored.doubts_closed_after(state.time) if not doubt.concern.disputed]
        for doubt in doubts:
            state.open_doubts.setdefault(f"{doubt.resource}/{doubt.name}", []).append(doubt)
        state.anchors += stored.anchors_since(self.coverage.earliest_unbroken(namespace, state.time))
        state.fetch([key for key, charge in state.charges.items() if charge.resource == QUOTAS])
        judge = Judge(state, self.cluster.settle, mark, [doubt for doubt in doubts if doubt.until > state.time])
        if bookmark.latest_at > state.time:
            judge.republish()
        return judge


class _Unknown:
    """Stands for a namespace's stored state where anything may have to be undone."""

    latest_at = FOREVER

    def __init__(self, serial: int) -> None:
        self.serial = serial


def _by_namespace(entries: Iterable[Entry]) -> dict[str, list[Entry]]:
    grouped = defaultdict(list)
    for entry in entries:
        grouped[entry.namespace].append(entry)
    return grouped
